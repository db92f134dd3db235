"""The base of priorities, selectors, manipulations and models: their config is their arguments."""

import abc
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeVar

import keras
import numpy as np

from prl_keras.core.errors import UserError, check_choice, unknown
from prl_keras.core.origin import is_shipped

T = TypeVar("T")
_BY_POSITION = "*"  # among a part's arguments, those of a constructor that takes *args
register = keras.saving.register_keras_serializable("prl")


class _Construction:
    """How a part was made. The box keeps Keras from tracking, and so rewriting, what is in it.

    Attributes:
        arguments: Every argument of the constructor, by name.
        mirrored: The plain arguments that the part keeps as attributes of the same name.
        fixed: The attributes that only the part itself may assign. There are none until it is made.
    """

    def __init__(self, cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        signature = inspect.signature(cls.__init__)  # type: ignore[misc]
        bound = signature.bind_partial(None, *args, **kwargs)
        bound.apply_defaults()
        self.arguments: dict[str, Any] = {}
        for name, value in list(bound.arguments.items())[1:]:
            kind = signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_KEYWORD:
                self.arguments.update(_copied(value))
            elif kind is inspect.Parameter.VAR_POSITIONAL:
                if value:  # then all before it must be given by position too
                    self.arguments = {_BY_POSITION: _copied(list(args))}
            else:
                self.arguments[name] = _copied(value)
        self.mirrored: set[str] = set()
        self.fixed: set[str] = set()
        self.is_finished = False

    def forbids(self, part: Any, name: str) -> bool:
        is_addition = self.is_finished and not name.startswith("_") and name not in _keras_names()
        return name in self.fixed or (is_addition and not isinstance(part, keras.Model))  # callbacks add to models

    def finish(self, part: Any) -> None:
        attributes, self.is_finished = vars(part), True
        self.fixed = {name for name in {*dir(part), *self.arguments} - _keras_names() if not name.startswith("_")}
        for name in self.fixed & set(attributes):
            value = attributes[name]
            if name in self.arguments and _is_plain(value) and _is_plain(self.arguments[name]):
                if _copied(value) == self.arguments[name]:
                    self.mirrored.add(name)
            elif isinstance(value, np.ndarray) and is_shipped(type(part)):
                value.setflags(write=False)


def _copied(value: Any) -> Any:
    """`value` with lists, dicts and arrays of its own, which whoever gave it can't change any more."""
    if isinstance(value, list):
        return [_copied(item) for item in value]
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    if type(value) is tuple:
        return tuple(map(_copied, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float)


@functools.cache
def _keras_names() -> set[str]:
    return {*dir(keras.Model(name="blank")), "dtype", "name"}


class _Sealing(abc.ABCMeta):
    """Gives a constructor copies of its arguments, and fixes the part's attributes once it returns."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        part = super().__call__(*_copied(args), **_copied(kwargs))
        part._construction.finish(part)
        return part

    @property
    def __signature__(cls) -> inspect.Signature:
        """What `help` shows: the constructor's arguments, and not those of `__call__` above."""
        return inspect.signature(functools.partial(cls.__init__, None))  # type: ignore[misc]


class Configured(metaclass=_Sealing):
    """Gives a Keras layer or model `get_config` and `from_config` from its constructor's arguments.

    What is saved must be what ran. So the part takes copies of the lists that it is given, and can't be changed
    from outside once it is made.
    """

    _construction: _Construction

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Note the arguments, before any constructor runs."""
        instance = super().__new__(cls, *args, **kwargs)
        object.__setattr__(instance, "_construction", _Construction(cls, args, kwargs))
        return instance

    def __setattr__(self, name: str, value: Any) -> None:
        construction = vars(self).get("_construction")
        # A part's own methods may assign, as `build` does.
        if construction and construction.forbids(self, name) and sys._getframe(1).f_locals.get("self") is not self:
            kind = type(self).__name__
            example = f"{kind}({name}=...)" if name in construction.arguments else f"{kind}(...)"
            raise UserError(
                f"{name} can't be changed once a {kind} is made, since a compiled step or a saved file would keep "
                f"the old value. Make a new one: {example}."
            )
        super().__setattr__(name, value)

    @property
    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments that would make this part as it is now."""
        construction = self._construction
        return _copied(construction.arguments | {name: getattr(self, name) for name in construction.mirrored})

    def get_config(self) -> dict[str, Any]:
        """Return the arguments as Keras saves them.

        Raises:
            UserError: If one is a function or class that Keras could not find again.
        """
        return {name: serialize(value) for name, value in self.arguments.items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Return the part whose `get_config` gave `config`."""
        return _construct(cls, {name: keras.saving.deserialize_keras_object(value) for name, value in config.items()})


class Component(Configured, keras.layers.Layer):
    """A small layer that always computes in float32, whatever the global precision policy."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})

    def add_state(self, name: str, shape: tuple[int, ...] = (), value: float = 0.0) -> keras.Variable:
        """Return a saved variable that no optimizer touches. Every device must write the same value to it.

        Args:
            name: Its name in saved files.
            shape: Its shape.
            value: What it is filled with at first.
        """
        start = keras.initializers.Constant(value)
        return self.add_weight(name=name, shape=shape, initializer=start, trainable=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # Keras pickles through a saved file, which plain functions can't enter. State stays behind.
        return _construct, (type(self), self.arguments)


def _construct(cls: Callable[..., T], arguments: dict[str, Any]) -> T:
    by_name = dict(arguments)
    return cls(*by_name.pop(_BY_POSITION, ()), **by_name)


def serialize(value: Any) -> Any:
    """Return `value` as Keras saves it.

    Raises:
        UserError: If it is a function or class that Keras could not find again when loading.
    """
    if isinstance(value, np.ndarray | range):
        value = np.asarray(value).tolist()
    if isinstance(value, list | tuple):
        return [serialize(item) for item in value]
    if isinstance(value, Component) or (callable(value) and not hasattr(value, "get_config")):
        thing = type(value) if isinstance(value, Component) else value
        name = getattr(thing, "__name__", None)
        if not name or keras.saving.get_registered_object(keras.saving.get_registered_name(thing)) is None:
            raise UserError(
                f"Cannot save {name or thing!r}, because Keras could not find it again when loading. Put "
                "@keras.saving.register_keras_serializable() above its `def` or `class`."
            )
    return keras.saving.serialize_keras_object(value)


def _subclasses(base: type) -> Iterator[type]:
    """Ours and Keras's only: a run's identity takes a name to mean the same code everywhere."""
    cls: type
    for cls in filter(is_shipped, base.__subclasses__()):
        yield cls
        yield from _subclasses(cls)


def call_checked(make: Callable[..., T], arguments: Mapping[str, Any], **defaults: Any) -> T:
    """Call a function or class with arguments that a user typed, and return its result.

    Args:
        make: The function or class.
        arguments: The user's.
        **defaults: Further ones, of which only those that `make` takes are passed.

    Raises:
        UserError: If an argument is unknown, or one that is needed is missing.
    """
    parameters = {
        name: parameter
        for name, parameter in inspect.signature(make.__init__ if isinstance(make, type) else make).parameters.items()  # type: ignore[misc]
        if name != "self" and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }
    for name in arguments:
        if name not in parameters:
            raise unknown(f"setting of {make.__name__}", name, parameters)
    given = {**{name: value for name, value in defaults.items() if name in parameters}, **arguments}
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in given:
            raise UserError(f"{make.__name__} needs the setting {name!r}.")
    return make(**given)


def build_part(base: type[T], spec: str | Mapping[str, Any], **defaults: Any) -> T:
    """Return the shipped part that a setting names.

    Args:
        base: The base class of its family.
        spec: A name, as "Full", or a table, as {"name": "TopK", "k": 25}. A table with a name among the arguments is a
            part too, or one of Keras's schedules.
        **defaults: As for `call_checked`.

    Raises:
        UserError: If the name or an argument is unknown or wrong.
    """
    arguments = {"name": spec} if isinstance(spec, str) else dict(spec)
    schedule = keras.optimizers.schedules.LearningRateSchedule
    parts = {cls.__name__: cls for cls in _subclasses(base) if not cls.__name__.startswith("_")}
    schedules = {cls.__name__: cls for cls in _subclasses(schedule)}

    def resolve(value: Any) -> Any:
        if isinstance(value, list):
            return [resolve(item) for item in value]
        if not (isinstance(value, Mapping) and "name" in value):
            return value
        return build_part(schedule, value) if value["name"] in schedules else build_part(base, value, **defaults)

    name = str(arguments.pop("name", None))
    check_choice(base.__name__.lower(), name, parts)
    try:
        return call_checked(parts[name], {key: resolve(value) for key, value in arguments.items()}, **defaults)
    except TypeError as error:
        raise UserError(f"A setting of {name} has the wrong type ({error}). Received: {arguments}.") from error
