"""Hashing a user's own functions, classes and objects, so that a stored result is never that of other code.

A hash covers the code as it is in memory, every value that it reads, the files of the user's own modules that it
comes from or imports, and any file whose path it holds. When in doubt, the code has changed.
"""

import contextlib
import dis
import functools
import hashlib
import importlib
import os
import sys
import types
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from prl_keras.core import own_files
from prl_keras.core.errors import UserError
from prl_keras.core.origin import is_own_file

T = TypeVar("T")
_VERSION = "__prl_code_version__"
_ATOMS = (type(None), bool, int, float, complex, bytes, str)
_METHOD_KINDS = (types.FunctionType, staticmethod, classmethod, property)


def code_version(version: str | int) -> Callable[[T], T]:
    """Return a decorator by which a function or class is known by this version, and no longer by its source.

    Stored results are then reused after any edit, until you change the version. The values that a function was
    made with (its defaults and those of enclosing functions) and a part's arguments still count.

    Args:
        version: Any text or whole number.

    Raises:
        UserError: If `version` is neither.

    Example:
        >>> @code_version(2)
        ... def hardest(record):
        ...     return record.error
    """
    if not isinstance(version, str | int):
        raise UserError(
            f'code_version takes text or a whole number: write @prl.code_version("1"). Received: {version}.'
        )

    def mark(thing: T) -> T:
        setattr(thing, _VERSION, version)
        return thing

    return mark


@dataclass
class OwnCode:
    """Hashes a user's objects, and remembers what another process needs to have the same code.

    Attributes:
        files: The hash of each file that was counted.
        globals_read: The value of each (module or class, name) that the code reads. The running program may have
            changed it, which a process that imports the module anew wouldn't see.
        described: Each object that was described as a setting, with its description, by its id.
    """

    files: dict[Path, str | None] = field(default_factory=dict)
    globals_read: dict[tuple[Any, str], Any] = field(default_factory=dict)
    _sent: list["_SentValue"] = field(default_factory=list)
    described: dict[int, tuple[Any, Any]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        sent = [_SentValue.of(owner, name, value) for (owner, name), value in self.globals_read.items()]
        return OwnCode, (self.files, {}, sent or self._sent)

    def hash(self, thing: Any) -> str:
        """Return a hash of any object, which is the same in every process that has the same code and values."""
        return hashlib.sha256(repr(_Walk(self).facts(thing)).encode()).hexdigest()[:16]

    def check_files(self) -> None:
        """Refuse to go on if a file was edited since it was hashed.

        Raises:
            UserError: Naming the file.
        """
        for path, planned in self.files.items():
            if own_files.file_hash(path) != planned:
                raise UserError(
                    f"{path} changed after the runs were planned. Repeat the command to use it as it is now."
                )

    def adopt_globals(self) -> None:
        """Give a process that this was sent to the values that were hashed.

        Raises:
            UserError: If one differs here, and can't be sent.
        """
        is_replaced = [sent.adopt() for sent in self._sent]
        for sent, replaced in zip(self._sent, is_replaced, strict=True):
            if not replaced and not sent.is_present():
                raise UserError(
                    f"{sent.owner.__name__}.{sent.name} is not what importing its module gives, and can't be sent to "
                    "another process. Set it up in its own module, or pass what differs as an argument."
                )


@dataclass(frozen=True)
class _SentValue:
    """A global on its way to another process. `pickled` is None if it can't travel, or would only be imported."""

    owner: Any
    name: str
    hash: str
    pickled: bytes | None

    @classmethod
    def of(cls, owner: Any, name: str, value: Any) -> "_SentValue":
        pickled = None
        is_defined_here = callable(value) and getattr(value, "__qualname__", None) == name
        if not (is_defined_here and getattr(value, "__module__", "__main__") != "__main__"):
            with contextlib.suppress(Exception):  # pickle raises anything
                pickled = cloudpickle.dumps(value)
        return cls(owner, name, OwnCode().hash(value), pickled)

    def is_present(self) -> bool:
        return OwnCode().hash(vars(self.owner).get(self.name)) == self.hash

    def adopt(self) -> bool:
        if self.pickled is None or self.is_present():
            return False
        setattr(self.owner, self.name, cloudpickle.loads(self.pickled))
        return True


class _Walk:
    """One pass through all that an object refers to. It gives nested lists, with no addresses or line numbers."""

    def __init__(self, code: OwnCode) -> None:
        self.code = code
        self.seen: dict[int, tuple[int, Any]] = {}  # the object is kept, so that no other gets its id

    def facts(self, thing: Any) -> Any:
        if isinstance(thing, os.PathLike) or type(thing) is str:
            return self._text(str(thing))
        if type(thing) in _ATOMS:
            return thing
        if type(thing) in (tuple, frozenset, set):
            items = [self.facts(item) for item in (thing if type(thing) is tuple else sorted(thing, key=repr))]
            return type(thing).__name__, items
        if id(thing) in self.seen:
            return "as before", self.seen[id(thing)][0]
        self.seen[id(thing)] = (len(self.seen), thing)
        if type(thing) is list:
            return [self.facts(item) for item in thing]
        if type(thing) in (dict, types.MappingProxyType):
            return "dict", [self.facts(pair) for pair in thing.items()]
        if isinstance(thing, types.CodeType):
            signature = (thing.co_argcount, thing.co_kwonlyargcount, thing.co_varnames)
            return thing.co_code, thing.co_exceptiontable, thing.co_names, signature, self.facts(thing.co_consts)
        if isinstance(thing, types.ModuleType):
            return thing.__name__, self._source(thing.__name__)
        if isinstance(thing, types.FunctionType):
            return self._function(thing)
        if isinstance(thing, type):
            return self._class(thing)
        return self._instance(thing)

    def _text(self, text: str) -> Any:
        # Unlike the methods of Path, these take any text.
        if os.path.isfile(text):  # noqa: PTH113
            return text, self._file(Path(text))
        if os.path.isdir(text) and any(map(str.isalnum, text)):  # noqa: PTH112
            inside = sorted(path for path in Path(text).glob("[!.]*") if path.suffix not in (".py", ".ipynb"))
            return text, [(path.name, own_files.file_hash(path)) for path in inside if path.is_file()]
        return text

    def _file(self, path: Path) -> str | None:
        path = path.resolve()
        self.code.files[path] = own_files.file_hash(path)
        return self.code.files[path]

    def _source(self, module_name: str) -> list[tuple[str, str | None]]:
        """A script or notebook has none: its settings and plots may change, while the code that is used may not."""
        file = getattr(sys.modules.get(module_name), "__file__", None)
        if module_name == "__main__" or file is None or not is_own_file(module_name, file):
            return []
        return [(name, self._file(path)) for name, path in sorted(own_files.module_files(module_name, file).items())]

    def _function(self, function: types.FunctionType) -> Any:
        code, module_name = function.__code__, function.__globals__.get("__name__", "__main__")
        name = (module_name, code.co_qualname)
        is_own = _is_own(module_name)
        if not is_own and "<locals>" not in code.co_qualname:
            return name
        enclosed = [_contents(cell) for cell in function.__closure__ or ()]
        given = [*enclosed, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        if _VERSION in vars(function):
            return name, getattr(function, _VERSION), self.facts(given)
        if not is_own:
            return name, self.facts(given)  # a library's wrapper, perhaps of the user's function

        names = sorted({name for inner in _nested_code(code) for name in inner.co_names})
        module = sys.modules.get(module_name)
        read = self._members(module, function.__globals__, names)
        imported = _own_imports(code, function.__globals__.get("__package__") or "")
        values = [*given, *read.values(), *imported]
        attributes = self._attributes(values, names)
        texts = [text for inner in _nested_code(code) for text in inner.co_consts if isinstance(text, str)]
        environment = [os.environ.get(text) for text in texts] if {"environ", "getenv"} & set(names) else []
        return self.facts([code, vars(function), list(read), values, attributes, environment]), self._source(
            module_name
        )

    def _members(self, owner: Any, members: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
        """Those of a module's or class's `members` that have one of `names`."""
        found = {name: members[name] for name in names if name in members and name != "__file__"}
        importable = owner is not None and getattr(owner, "__module__", owner.__name__) != "__main__"
        if importable:
            for name, value in found.items():
                is_method = isinstance(owner, type) and hasattr(value, "__get__")
                if not (is_method or isinstance(value, types.ModuleType)):
                    self.code.globals_read[owner, name] = value
        return found

    def _attributes(self, values: list[Any], names: list[str]) -> list[dict[str, Any]]:
        """What code with these `names` can read from the user's modules among `values`, as in `helpers.SIGN`."""
        found, visited, waiting = [], set(), list(values)
        while waiting:
            module = waiting.pop()
            if isinstance(module, types.ModuleType) and _is_own(module.__name__) and module not in visited:
                visited.add(module)
                found.append(self._members(module, vars(module), names))
                waiting += found[-1].values()
        return found

    def _class(self, cls: type) -> Any:
        name = (cls.__module__, cls.__qualname__)
        if _VERSION in vars(cls):
            return name, getattr(cls, _VERSION)
        if not _is_own(cls.__module__):
            return name
        names = [name for name, member in sorted(vars(cls).items()) if not _is_pythons_note(name, member)]
        return (
            cls.__qualname__,
            self.facts([cls.__bases__, self._members(cls, vars(cls), names)]),
            self._source(name[0]),
        )

    def _instance(self, thing: Any) -> Any:
        cls = type(thing)
        if isinstance(thing, np.ndarray | np.generic):
            content = thing.tolist() if thing.dtype.hasobject else hashlib.sha256(thing.tobytes()).hexdigest()
            return str(thing.dtype), thing.shape, self.facts(content)
        return self.facts([cls, _state(thing)])


def _is_pythons_note(name: str, member: Any) -> bool:
    """Python and pickle keep notes of their own in a class, under special names, some only once it is used."""
    if name.startswith("__annotate"):  # from Python 3.14, a function that refers to all the other notes
        return True
    return name.startswith(("__", "_abc_")) and not isinstance(member, _METHOD_KINDS)


def _state(thing: Any) -> Any:
    """What an object is made of, beside its class."""
    cls = type(thing)
    if isinstance(thing, types.MethodType):
        return thing.__func__, thing.__self__
    if isinstance(thing, property):
        return thing.fget, thing.fset
    if isinstance(thing, functools.cached_property):
        return thing.func
    if hasattr(thing, "__wrapped__"):  # static and class methods, tf.function, functools.cache
        own_state = vars(thing) if _is_own(cls.__module__) else None
        return thing.__wrapped__, getattr(thing, _VERSION, None), own_state
    if hasattr(cls, "get_weights"):  # Keras layers, whose pickle is a file with a date in it
        return (
            _layer_config(thing),
            thing.get_weights(),
            getattr(thing, "layers", None),
            getattr(thing, "function", None),
        )
    if hasattr(cls, "get_config"):  # Keras's losses and the like, which pickle their config alone
        return {name: value for name, value in vars(thing).items() if name != "name"}
    if thing is os.environ:  # a function counts the variables that it names
        return None
    if hasattr(cls, "numpy") and hasattr(cls, "shape"):  # tensors and variables
        return thing.numpy()
    if hasattr(cls, "current_fingerprint"):  # a source of stimuli
        return thing.current_fingerprint()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            recipe = thing.__reduce_ex__(4)
    except Exception:  # locks, open files and the like have no state that could be compared
        return getattr(thing, "__dict__", None)
    if isinstance(recipe, str):
        return recipe
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _layer_config(layer: Any) -> Any:
    if hasattr(type(layer), "arguments"):
        return layer.arguments
    attributes = {name: value for name, value in vars(layer).items() if not name.startswith("_") and name != "name"}
    try:
        config = _without_names(layer.get_config())
    except (NotImplementedError, TypeError, ValueError):  # its constructor takes objects that Keras can't save
        return attributes
    return config, {name: value for name, value in attributes.items() if isinstance(value, int | float | np.ndarray)}


def _without_names(config: Any) -> Any:
    """Keras numbers layers and shared objects by what the process made before them."""
    if isinstance(config, Mapping):
        return {key: _without_names(value) for key, value in config.items() if key not in ("name", "shared_object_id")}
    return [_without_names(item) for item in config] if isinstance(config, list | tuple) else config


def _is_own(module_name: str) -> bool:
    module = sys.modules.get(module_name)
    if module is None or module_name == "__main__":
        return True
    file = getattr(module, "__file__", None)
    if file is not None:
        return is_own_file(module_name, file)
    return own_files.own_module(module_name) is not None


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # a variable that has no value yet
        return None


def _nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested_code(constant)


def _own_imports(code: types.CodeType, package: str) -> list[types.ModuleType]:
    """The user's modules that a function imports only when it is called."""
    names: list[str] = []
    for inner in _nested_code(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                names += own_files.imported_names(step.argval, level.argval, list(members.argval or ()), package)
        if {"import_module", "__import__"} & set(inner.co_names):
            names += [constant for constant in inner.co_consts if isinstance(constant, str)]
    return [importlib.import_module(name) for name in names if own_files.own_module(name)]
