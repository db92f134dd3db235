"""Which level a model prefers."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import pandas as pd

from prl_keras.analysis.measurement import Observer
from prl_keras.analysis.statistics import wilson
from prl_keras.tasks.task import Task

__all__ = ["Preference", "preference"]

_TIE = 1e-6  # relative; the same stimulus can differ this much from one place in a batch to another


@dataclass(frozen=True, eq=False)
class Preference:
    """A model's preference among the levels of a task, on its test stimuli.

    A stimulus prefers the level at which its error is lowest; ties split its vote. Classes have no paired
    stimuli, so there a class's share is the probability that, of one stimulus drawn from each, its own has the
    lowest error.

    Attributes:
        levels: The levels' names.
        expected: Indices of the expected levels.
        rows: (stimuli,), indices into the test split. Of an item with versions, that of its first.
        errors: (stimuli, levels), averaged over variants. For classes, NaN but in a stimulus's own.
        priorities: The same for the learner's priority, or None.
        measure: "error", or "loss" for a model that doesn't reconstruct.
        data: The source's name.
    """

    levels: tuple[str, ...]
    expected: tuple[int, ...]
    rows: np.ndarray
    errors: np.ndarray
    priorities: np.ndarray | None = None
    measure: str = "error"
    data: str = ""

    @property
    def paired(self) -> bool:
        """Whether every stimulus was shown at every level."""
        return not np.isnan(self.errors).any()

    def _shares(self, scores: np.ndarray) -> np.ndarray:
        if self.paired:
            best = scores.max(1, keepdims=True)
            votes = np.isclose(scores, best, rtol=_TIE, atol=0)
            return (votes / votes.sum(1, keepdims=True)).mean(0)
        return _chances_of_being_best(scores)

    @property
    def _voters(self) -> int:
        """With classes, a share varies no more than one of as many votes as the smallest class has stimuli."""
        return int((~np.isnan(self.errors)).sum(0).min())

    def _expected_part(self, shares: np.ndarray | None) -> float | None:
        return float(shares[list(self.expected)].sum()) if self.expected and shares is not None else None

    @property
    def shares(self) -> np.ndarray:
        """(levels,): the preference profile by error."""
        return self._shares(-self.errors)

    @property
    def priority_shares(self) -> np.ndarray | None:
        """(levels,): the profile by the learner's own priority."""
        return None if self.priorities is None else self._shares(self.priorities)

    @property
    def exposure(self) -> np.ndarray:
        """(levels,): the profile of a model that is indifferent."""
        return np.full(len(self.levels), 1 / len(self.levels))

    @property
    def bias(self) -> float | None:
        """The share of votes for the expected levels. Compare it with a paired control, not with `chance`."""
        return self._expected_part(self.shares)

    @property
    def priority_bias(self) -> float | None:
        """The share of votes for the expected levels, by the learner's own priority."""
        return self._expected_part(self.priority_shares)

    @property
    def chance(self) -> float | None:
        """The bias of a model that is indifferent."""
        return self._expected_part(self.exposure)

    @property
    def interval(self) -> tuple[float, float] | None:
        """95% interval of `bias`. It covers the choice of stimuli only, not the variation between seeds."""
        return None if self.bias is None else wilson(self.bias, self._voters)

    @property
    def error_by_level(self) -> dict[str, float]:
        """Each level's mean error."""
        return dict(zip(self.levels, np.nanmean(self.errors, 0, dtype=float).tolist(), strict=True))

    def mean_error(self, expected: bool | None = None) -> float | None:
        """Return the mean error over all levels, or over those that are `expected` (True) or not (False)."""
        means = list(self.error_by_level.values())
        if expected is not None:
            means = [mean for i, mean in enumerate(means) if self.expected and (i in self.expected) == expected]
        return float(np.mean(means)) if means else None

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each level, with its error, its shares of the votes, and chance."""
        errors = pd.DataFrame(self.errors, dtype=float)
        return pd.DataFrame(
            {
                "level": self.levels,
                "expected": [index in self.expected for index in range(len(self.levels))],
                "error": errors.mean(),
                "error_se": errors.sem(),
                "share": self.shares,
                "priority_share": np.nan if self.priorities is None else self.priority_shares,
                "chance": self.exposure,
            }
        )


def _chances_of_being_best(scores: np.ndarray) -> np.ndarray:
    """For `scores` with NaN but in each stimulus's class: how often each class's draw beats one from every other."""
    classes = (~np.isnan(scores)).argmax(1)
    own = scores[np.arange(len(scores)), classes]
    order = np.argsort(own)
    is_higher = ~np.isclose(own[order][1:], own[order][:-1], rtol=_TIE, atol=0)
    ranks = np.append(0, is_higher.cumsum())
    at_rank = np.zeros((ranks[-1] + 1, scores.shape[1]))
    np.add.at(at_rank, (ranks, classes[order]), 1)
    at_rank /= at_rank.sum(0)
    below_rank = at_rank.cumsum(0) - at_rank

    # Ties go to the highest of uniform tickets. Over one's own ticket that is a polynomial, which Gauss's rule
    # integrates exactly.
    nodes, weights = np.polynomial.legendre.leggauss(scores.shape[1] // 2 + 1)
    chances = np.zeros(scores.shape[1])
    for ticket, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
        beaten = below_rank + ticket * at_rank
        own_part = np.divide(at_rank, beaten, out=np.zeros_like(beaten), where=at_rank > 0)
        chances += weight * beaten.prod(1) @ own_part
    return chances.clip(0, 1)


def preference(model: keras.Model, task: Task, *, limit: int | None = None, priority: Any = None) -> Preference:
    """Show each test stimulus at every level, and see where the model does best.

    Args:
        model: A `Prioritized`, or any model that it could wrap.
        task: Gives the stimuli and levels.
        limit: Use at most this many stimuli.
        priority: Judge by this priority, in place of the model's own.

    Returns:
        The errors at each level, and the votes that follow from them.

    Raises:
        UserError: If the model's error is not finite, or it lacks what the priority needs.

    Example:
        >>> import prl_keras as prl
        >>> task = prl.tasks.symmetry(prl.sources.load("sample").limited(10, 10))
        >>> found = preference(prl.models.LinearAutoencoder(task.shape), task)
        >>> found.errors.shape, found.chance
        ((10, 4), 0.25)
    """
    return observe_preference(Observer(model, priority), task, limit)


def observe_preference(observer: Observer, task: Task, limit: int | None = None) -> Preference:
    """Return what `preference` does, through an observer, which compiles its pass once for any number of tests.

    Args:
        observer: Has the model.
        task: Gives the stimuli and levels.
        limit: Use at most this many stimuli.
    """
    task = task.test_task
    rows = task.design.test_rows(task.source.test, limit)
    found = observer.at_every_level(task, rows, ["error", "priority"])
    versions = task.design.versions(task.source.test, rows)
    places, levels = np.searchsorted(rows, versions), np.arange(len(task.levels))
    means = {name: values.mean(0, dtype=float)[places, levels] for name, values in found.items()}
    errors, priorities = means["error"], means.get("priority")
    return Preference(
        task.levels, task.expected, versions[:, 0], errors, priorities, observer.measure, task.source.name
    )
