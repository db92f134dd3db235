"""What all settings share: their types, their checks and their errors."""

import functools
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from prl_keras.core.errors import UserError, unknown
from prl_keras.settings.describe import describe
from prl_keras.settings.tables import nested


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value.item() if isinstance(value, np.generic) else value


Whole = Annotated[int, BeforeValidator(_number), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_number), Field(ge=1, le=10**9)]
Seed = Annotated[int, BeforeValidator(_number), Field(ge=0, lt=2**31)]
Share = Annotated[float, BeforeValidator(_number), Field(ge=0, le=1)]
Number = Annotated[float, BeforeValidator(_number), Field(allow_inf_nan=False)]
Size = Annotated[float, BeforeValidator(_number), Field(ge=0, allow_inf_nan=False)]
#: A name, a table with a name and arguments, or (from Python) the object itself.
Part = Annotated[Any, BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value)]


class Settings(BaseModel):
    """Checked settings whose errors fit on one line.

    Attributes:
        kind: What `config.json` calls a folder with these settings.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())
    kind: ClassVar[str]

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Return the settings with these values, whose keys may be dotted, as in "priority.energy".

        Raises:
            UserError: Naming each setting that is unknown, missing or wrong.
        """
        try:
            return cls.model_validate(nested(values))
        except ValidationError as error:
            raise UserError(" ".join(cls._explain(problem) for problem in error.errors())) from None

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        name = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            return str(unknown("setting", name, cls.model_fields))
        message = problem["msg"].removeprefix("Value error, ")
        if not name or isinstance(problem.get("ctx", {}).get("error"), UserError):  # an inner table's own words
            return message
        if problem["type"] == "missing":
            return f"The setting {name} is missing."
        return f"{name}: {message.replace('Input should', 'it must')}. Received: {problem['input']!r}."

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with some values changed, which are checked as by `parse`."""
        return self.parse(nested(changes, dict(self)))

    def as_json(self) -> dict[str, Any]:
        """Return every setting in JSON's types."""
        return describe(dict(self))

    def refuse_unused(self, names: tuple[str, ...], reason: str) -> None:
        """Refuse settings that would have no effect.

        Args:
            names: The settings that must be at their defaults.
            reason: Why they would have none.

        Raises:
            UserError: If one of them was given.
        """
        for name in names:
            if getattr(self, name) != type(self).model_fields[name].default:
                raise UserError(f"The setting {name} has no effect here: {reason}.")

    @classmethod
    def length(cls, described: Mapping[str, Any], data: Mapping[str, Any]) -> int | None:
        """Return the steps of the `described` run on this `data`; or None if such runs can't be trained further."""
        return None

    @classmethod
    def essential(cls, described: Mapping[str, Any], data: Mapping[str, Any]) -> dict[str, Any]:
        """Return what makes two runs on this `data` the same: those of `described` that aren't defaults."""
        defaults = _described_defaults(cls)
        # Data is known by its fingerprint, so that it may move.
        kept = described.keys() - {"data", "test_data"}
        return {name: value for name, value in described.items() if name in kept and value != defaults.get(name)}


@functools.cache
def _described_defaults(schema: Any) -> dict[str, Any]:
    return {name: describe(field.get_default(call_default_factory=True)) for name, field in schema.model_fields.items()}
