"""What a finished run found, as typed values. `result.json` holds all their fields side by side."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.storage.history import Entry, by_level

ByLevel = dict[str, float | None]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True)

    def level_entries(self) -> list[Entry]:
        """Return the numbers that concern one level each."""
        return []


class AuditResult(BaseModel):
    """What else differs between the levels: the `findings` in words, and a row of measures for each of `levels`."""

    findings: list[str]
    levels: list[dict[str, Any]]


class Preferences(_Part):
    """How a learner did on a task's test stimuli. The manual's page on the method defines each measure."""

    bias: float | None
    chance: float | None
    interval: tuple[float, float] | None
    priority_bias: float | None
    error_all: float | None
    error_expected: float | None
    error_other: float | None
    error_by_level: dict[str, float]
    share_by_level: dict[str, float]
    priority_share_by_level: ByLevel | None
    chance_by_level: dict[str, float]
    task: str
    levels: tuple[str, ...]
    expected: list[str]
    paired: bool
    sound: bool
    measure: str
    classes: int
    n_train: int
    n_test: int
    audit: AuditResult
    by_ranks: bool = False  # format 1 let only the best fifth of unpaired stimuli vote
    probe_accuracy: float | None = None
    probe_accuracy_converged: float | None = None

    @property
    def has_levels(self) -> bool:
        """Whether there are levels to prefer. Stimuli that people rated one by one need none."""
        return len(self.levels) > 1

    def level_entries(self) -> list[Entry]:
        """Return each level's error, and its share of the votes by error and by priority."""
        return [
            *by_level("error", self.error_by_level),
            *by_level("share", self.share_by_level),
            *by_level("priority_share", self.priority_share_by_level),
        ]


class Learning(_Part):
    """Whether the learner beat its yardstick on held-out stimuli. The fields are those of `analysis.learning.Check`."""

    learned: bool
    gain: float | None
    yardstick: str
    remedy: str | None


class Weighting(_Part):
    """How a passive learner trained. One that didn't train has no winners."""

    winners_only: bool
    effective_epsilon: float | None
    untrained_bias: float | None
    n_monitored: int
    epochs: int
    won_by_level: dict[str, float] | None = None
    shown_by_level: dict[str, float] | None = None

    def level_entries(self) -> list[Entry]:
        """Return each level's share of the winners and of the exposure."""
        return [*by_level("won", self.won_by_level), *by_level("shown", self.shown_by_level)]


class Choices(_Part):
    """What a bandit chose. `survey` has the mean reward of each sampling strategy, under each named priority."""

    agent: str
    reward: str
    standardised: bool
    share_by_arm: dict[str, float]
    pulls: int
    trained_on: int
    disentangled_share: float | None = None
    survey: dict[str, ByLevel] = {}

    def level_entries(self) -> list[Entry]:
        """Return each arm's share of the pulls."""
        return by_level("pulled", self.share_by_arm)


class Steering(_Part):
    """Where an agent steers, in its task's `unit`, on `n_steered` test stimuli. The manual's page on it has more."""

    final_error: float
    final_error_as_reared: float | None
    error_by_move: list[float]
    preferred_offset: float
    unit: str
    n_steered: int
    trained_on: int


class CodeScores(_Part):
    """How well the units of the code follow the world's `factors`."""

    mir: float
    mig: float | None
    dci_disentanglement: float | None
    dci_completeness: float | None
    dci_informativeness: float | None
    factors: tuple[str, ...]


# Their fields share one namespace, and a stored part is recognised by its first.
_PARTS: dict[str, type[_Part]] = {
    "preferences": Preferences,
    "learning": Learning,
    "weighting": Weighting,
    "choices": Choices,
    "steering": Steering,
    "code": CodeScores,
}


@dataclass(frozen=True)
class Result:
    """A run's findings. It has the parts that suit its learner and its task, and None for the others.

    Attributes:
        method: The name of the run's method.
        data: The name of its data.
        steps: The steps that it trained for.
        preferences: If it was tested on a task.
        learning: If it was held against a yardstick, which runs of format 1 weren't.
        weighting: If it weighted batches.
        choices: If it chose among arms.
        steering: If it moved its sensors.
        code: If the factors behind its stimuli are known.
        other: Any further numbers, by name. Studies compare them too.

    Raises:
        UserError: If one of `other` has the name of a part's field.
    """

    method: str
    data: str
    steps: int
    preferences: Preferences | None = None
    weighting: Weighting | None = None
    choices: Choices | None = None
    code: CodeScores | None = None
    other: Mapping[str, float | None] = field(default_factory=dict)
    learning: Learning | None = None
    steering: Steering | None = None

    def __post_init__(self) -> None:
        taken = {"method", "data", "steps"}.union(*(part.model_fields for part in _PARTS.values()))
        for name in taken & set(self.other):
            raise UserError(f"A result has an entry {name!r} of its own. Give your number another name.")

    @property
    def is_trained(self) -> bool:
        """Whether its network has trained. That of an untrained control hasn't, even if its policy has."""
        return (self.steering.trained_on if self.steering else self.steps) > 0

    @property
    def failed_to_learn(self) -> bool:
        """Whether it trained and didn't beat its yardstick. The untrained control is exempt."""
        return self.is_trained and self.learning is not None and not self.learning.learned

    @property
    def level_preferences(self) -> Preferences | None:
        """Its `preferences`, if they are among levels."""
        return self.preferences if self.preferences and self.preferences.has_levels else None

    @property
    def headline_preferences(self) -> Preferences | None:
        """Its `level_preferences`, if a study's answer is about them. That of an agent is about its final error."""
        return None if self.steering else self.level_preferences

    def _parts(self) -> list[_Part]:
        return [getattr(self, name) for name in _PARTS if getattr(self, name) is not None]

    def level_entries(self) -> list[Entry]:
        """Return all the numbers that concern one level or arm each."""
        return [entry for part in self._parts() for entry in part.level_entries()]

    def to_json(self) -> dict[str, Any]:
        """Return what `result.json` holds."""
        fields: dict[str, Any] = {"method": self.method, "data": self.data}
        for part in self._parts():
            fields.update(part.model_dump(exclude_unset=True))
        return files.plain({**fields, "steps": self.steps, **self.other})

    def single_values(self) -> dict[str, Any]:
        """Return the entries of `result.json` that are one number or word each."""
        return {name: value for name, value in self.to_json().items() if not isinstance(value, dict | list)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Return the result whose `to_json` gave `stored`.

        Raises:
            ValueError: If a part of it is incomplete.
            KeyError: If it lacks the method, the data or the steps.
        """
        rest = dict(stored)
        common = {name: rest.pop(name) for name in ("method", "data", "steps")}
        parts: dict[str, Any] = {}
        for name, part in _PARTS.items():
            first_field = next(iter(part.model_fields))
            if first_field in rest:
                parts[name] = part.model_validate({key: rest.pop(key) for key in part.model_fields if key in rest})
        return cls(**common, **parts, other=rest)


@dataclass(frozen=True, eq=False)
class StimulusErrors:
    """Each test stimulus's error at each level.

    Attributes:
        stimuli: (stimuli,), their file names or row numbers.
        levels: (levels,), the levels' names.
        errors: (stimuli, levels), with NaN where a stimulus has no version at a level.
        labels: (stimuli,), their classes; or empty if they have none.
        priorities: Like `errors`; or empty if the learner has no priority.
        files: (stimuli, levels), the file of each version where the stimuli are items in conditions; and else empty.
    """

    stimuli: np.ndarray
    levels: np.ndarray
    errors: np.ndarray
    labels: np.ndarray
    priorities: np.ndarray = field(default_factory=lambda: np.array([]))
    files: np.ndarray = field(default_factory=lambda: np.array([], str))

    def wide(self) -> pd.DataFrame:
        """Return the view that `stimuli.csv` holds, with a column error_LEVEL for each level."""
        known = {"stimulus": self.stimuli, **({"label": self.labels} if len(self.labels) else {})}
        errors = {f"error_{level}": column for level, column in zip(self.levels, self.errors.T, strict=True)}
        files = {f"file_{level}": column for level, column in zip(self.levels, self.files.T, strict=False)}
        return pd.DataFrame(known | errors | files)

    def by_file(self) -> pd.DataFrame:
        """Return each file's `error` and `priority`. It is for stimuli that were shown as they are."""
        was_shown = ~np.isnan(self.errors)
        files = self.files if self.files.size else np.broadcast_to(self.stimuli[:, None], self.errors.shape)
        priorities = self.priorities[was_shown] if self.priorities.size else np.nan
        return pd.DataFrame({"error": self.errors[was_shown], "priority": priorities}, files[was_shown].astype(str))


@dataclass(frozen=True, eq=False)
class Outcome:
    """All that a learner hands over at its end.

    Attributes:
        result: Becomes `result.json`.
        arrays: For each NAME, the arrays of a file `NAME.npz`.
        stimuli: Becomes `stimuli.csv`, if the learner was tested on a task.
    """

    result: Result
    arrays: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    stimuli: StimulusErrors | None = None

    def extended(self, arrays: Mapping[str, Mapping[str, Any]] | None = None, **fields: Any) -> "Outcome":
        """Return a copy with further `arrays`, and with these `fields` of the result replaced."""
        return Outcome(replace(self.result, **fields), {**self.arrays, **(arrays or {})}, self.stimuli)
