"""The settings of a study: its conditions, at each point of its grid."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from prl_keras.core.errors import UserError, listed
from prl_keras.settings.describe import PYTHON, describe
from prl_keras.settings.tables import flattened, nested

MAX_RUNS = 12_000


class Setting(NamedTuple):
    """One condition at one point of the grid: its `labels` in tables, and the `values` of its runs' settings."""

    labels: dict[str, Any]
    values: dict[str, Any]


class Grid:
    """What a study varies beside its seeds and methods.

    Args:
        axes: From a setting to its values.
        conditions: From a name to settings.

    Attributes:
        keys: The labels that tell the settings apart.

    Raises:
        UserError: If either is no such table, or both set the same thing.
    """

    def __init__(self, axes: Any, conditions: Any) -> None:
        each_condition = conditions.values() if isinstance(conditions, Mapping) else ()
        if not all(isinstance(table, Mapping) for table in [axes, conditions, *each_condition]):
            raise UserError("grid is a table of lists, and conditions a table of tables of settings.")
        self.axes = {key: distinct(f"grid.{key}", values) for key, values in flattened(axes).items()}
        self.conditions = conditions
        for key in {key for changes in conditions.values() for key in flattened(changes)}:
            for axis in (axis for axis in self.axes if f"{key}.".startswith(f"{axis}.")):
                raise UserError(f"A condition sets {key}, which the grid's {axis} would replace. Keep one of the two.")
        self.keys = ["condition", *self.axes] if conditions else list(self.axes)

    @property
    def varied(self) -> set[str]:
        """The names of the settings that it changes."""
        return {*self.axes, *(key for changes in self.conditions.values() for key in changes)}

    @property
    def size(self) -> int:
        """The number of its settings."""
        return math.prod(map(len, [self.conditions or [None], *self.axes.values()]))

    def settings(self, base: Mapping[str, Any]) -> Iterator[Setting]:
        """Yield each condition at each point, laid over the `base` settings."""
        axes = [list(zip(_labels(values), values, strict=True)) for values in self.axes.values()]
        for condition, changes in (self.conditions or {None: {}}).items():
            for point in itertools.product(*axes):
                labels = {} if condition is None else {"condition": condition}
                labels.update({key: label for key, (label, _) in zip(self.axes, point, strict=True)})
                chosen = {key: value for key, (_, value) in zip(self.axes, point, strict=True)}
                yield Setting(labels, nested(chosen, nested(flattened(changes), base)))


def distinct(name: str, values: Any) -> list[Any]:
    """Return the values of a setting that lists seeds, methods or the points of a grid.

    Args:
        name: The setting's name, for the message.
        values: What was given.

    Raises:
        UserError: If it is no list, or is empty, too long, or has an entry twice.
    """
    if isinstance(values, str | Mapping) or not hasattr(values, "__len__") or not len(values):
        raise UserError(f"{name} must be a list with at least one entry. Received: {values!r}.")
    if len(values) > MAX_RUNS:
        raise UserError(f"{name} has {len(values):,} entries, and a study's limit is {MAX_RUNS:,} runs.")
    if len({json.dumps(describe(value), sort_keys=True) for value in values}) < len(values):
        raise UserError(f"{name} lists an entry twice, which would count one run as two. Received: {listed(values)}.")
    return [value.item() if hasattr(value, "item") else value for value in values]


def _labels(values: Sequence[Any]) -> list[Any]:
    """Short names for a grid's values, as long as they tell them apart."""
    described = [describe(value) for value in values]
    short = [value.get(PYTHON) or value.get("name") if isinstance(value, dict) else value for value in described]
    if all(isinstance(name, str | int | float) for name in short) and len(set(short)) == len(short):
        return short
    return [json.dumps(value, ensure_ascii=False) for value in described]
