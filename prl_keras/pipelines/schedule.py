"""Which levels are shown when."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from prl_keras.core.errors import UserError, check_number, unknown
from prl_keras.core.typed_tables import label_key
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
    """Return the place of a level among `names`. It is given by name, in any case, and 90 stands for "90" or "90.0".

    Raises:
        UserError: If it is none of them.

    Example:
        >>> level_index(45, ["0.0", "45.0"]), level_index("Cat", ["cat", "dog"])
        (1, 0)
    """
    name = level_name(level)
    matches = [name] if name in names else [other for other in names if label_key(other) == label_key(name)]
    if len(matches) != 1:
        raise unknown("level", name, names)
    return names.index(matches[0])


class Schedule:
    """Stages, as each level's probability at each step.

    Args:
        stages: The stages; or None for one in which all levels are equally likely.
        names: The levels' names.

    Attributes:
        is_given: Whether there were stages. Without, classes come as often as they are in the data.

    Raises:
        UserError: If there is no stage, or one shows no level or an unknown one.
    """

    def __init__(self, stages: Sequence[Stage] | None, names: Sequence[str]) -> None:
        self.is_given = stages is not None
        stages = [Stage(1)] if stages is None else stages
        if not stages:
            raise UserError("A schedule needs at least one stage.")
        self.probabilities = np.zeros((len(stages), len(names)))
        for row, stage in zip(self.probabilities, stages, strict=True):
            check_number("a stage's length", stage.length, 1e-9)
            levels = names if stage.levels is None else stage.levels
            levels = [levels] if isinstance(levels, str | int | float) else levels
            frequencies = levels if isinstance(levels, Mapping) else dict.fromkeys(levels, 1)
            for level, frequency in frequencies.items():
                check_number("a level's frequency", frequency, 0)
                row[level_index(level, names)] = frequency
            if not row.any():
                raise UserError("Each stage of a schedule must show some level.")
            row /= row.sum()
        lengths = np.array([stage.length for stage in stages], float)
        self.ends = lengths.cumsum() / lengths.sum()

    @property
    def changes(self) -> bool:
        """Whether there is more than one stage."""
        return len(self.ends) > 1

    def overall(self) -> np.ndarray:
        """Return each level's probability over the whole of training."""
        return np.diff(self.ends, prepend=0) @ self.probabilities

    def boundaries(self, total_steps: int) -> np.ndarray:
        """Return the first step of each stage but the first, in a training of `total_steps`.

        Raises:
            UserError: If a stage would get no step.
        """
        boundaries = np.rint(self.ends * total_steps).astype(int)
        if (np.diff(boundaries, prepend=0) == 0).any():
            raise UserError(f"With {total_steps} training steps, a stage of the schedule gets none. Train for longer.")
        return boundaries[:-1]

    def at(self, steps: np.ndarray, total_steps: int) -> np.ndarray:
        """Return each level's probability at some `steps` of `total_steps`: (steps, levels)."""
        if not self.changes:
            return self.probabilities[np.zeros_like(steps)]
        return self.probabilities[np.searchsorted(self.boundaries(total_steps), steps, side="right")]
