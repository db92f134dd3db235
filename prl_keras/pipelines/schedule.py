"""Which levels are shown when."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from prl_keras.core.errors import UserError, check_number, unknown
from prl_keras.pipelines.manipulations.base import level_name


@dataclass(frozen=True)
class Stage:
    """A part of training in which some levels are shown.

    Attributes:
        length: Relative to the other stages: lengths 1, 1 and 4 take 1/6, 1/6 and 4/6 of the steps.
        levels: A list of levels, shown equally often; a dict from levels to relative frequencies; or
            None for all.
    """

    length: float
    levels: Sequence[Any] | Mapping[Any, float] | None = None


def level_index(level: Any, names: Sequence[str]) -> int:
    """Levels are given by name, and 90 stands for "90"."""
    if level_name(level) not in names:
        raise unknown("level", level_name(level), names)
    return names.index(level_name(level))


class Schedule:
    """Stages, as each level's probability at each step."""

    def __init__(self, stages: Sequence[Stage], names: Sequence[str]) -> None:
        if not stages:
            raise UserError("A schedule needs at least one stage.")
        self.probabilities = np.zeros((len(stages), len(names)))
        for row, stage in zip(self.probabilities, stages, strict=True):
            check_number("a stage's length", stage.length, 1e-9)
            levels = names if stage.levels is None else stage.levels
            levels = [levels] if isinstance(levels, str | int | float) else levels
            for level, frequency in (levels if isinstance(levels, Mapping) else dict.fromkeys(levels, 1)).items():
                check_number("a level's frequency", frequency, 0)
                row[level_index(level, names)] = frequency
            if not row.any():
                raise UserError("Each stage of a schedule must show some level.")
            row /= row.sum()
        lengths = np.array([stage.length for stage in stages], float)
        self.ends = lengths.cumsum() / lengths.sum()

    @property
    def changes(self) -> bool:
        return len(self.ends) > 1

    def boundaries(self, total_steps: int) -> np.ndarray:
        """The first step of each stage but the first."""
        boundaries = np.rint(self.ends * total_steps).astype(int)
        if (np.diff(boundaries, prepend=0) == 0).any():
            raise UserError(f"With {total_steps} training steps, a stage of the schedule gets none. Train for longer.")
        return boundaries[:-1]

    def at(self, steps: np.ndarray, total_steps: int) -> np.ndarray:
        """(steps, levels)."""
        if not self.changes:
            return self.probabilities[np.zeros_like(steps)]
        return self.probabilities[np.searchsorted(self.boundaries(total_steps), steps, side="right")]
