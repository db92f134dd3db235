"""Whether a model has learned anything. The preference of one that hasn't is that of its initial weights."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from prl_keras.analysis.measurement import Observer, rendered_batches
from prl_keras.analysis.preferences import Preference
from prl_keras.core import warm
from prl_keras.pipelines.sources.source import Split
from prl_keras.tasks.task import Task

#: The share by which a model's error must lie below its yardstick's, at one level or more.
LEAST_GAIN = 0.1
_STIMULI_AT_A_LEVEL = 500
_FEW_STIMULI, _AMPLE_STEPS, _PAPERS_STEPS = 1000, 1000, 7200
Yardstick = Literal["constant", "untrained"]
Remedy = Literal["steps", "stimuli", "both", "settings"]


class Check(NamedTuple):
    """How a model stands against its yardstick.

    Attributes:
        gain: The share by which its error is lower, at its best level; NaN if the yardstick makes no error.
        yardstick: "constant" for the model that always answers with the mean training input, or "untrained".
        remedy: What to change if it hasn't learned, and else None.
    """

    gain: float
    yardstick: Yardstick
    remedy: Remedy | None


def best_gain(errors: np.ndarray, yardstick: np.ndarray) -> float:
    """Return the largest share by which one of `errors`, one for each level, lies below that of the `yardstick`.

    Example:
        >>> best_gain(np.array([1.0, 9.0]), np.array([4.0, 4.0]))
        0.75
    """
    can_be_beaten = np.abs(yardstick) > 1e-12
    gains = (yardstick - errors)[can_be_beaten] / np.abs(yardstick[can_be_beaten])
    return float(gains.max()) if len(gains) else np.nan


def choose_remedy(gain: float, steps: int, stimuli: int, fits_training: bool = False) -> Remedy | None:
    """Return what a model needs in order to learn, or None if it has.

    Args:
        gain: Its `best_gain` on held-out stimuli.
        steps: How long it has trained.
        stimuli: How many it has trained on.
        fits_training: Whether it beats the yardstick on those, so that it has learnt them by heart.
    """
    if gain >= LEAST_GAIN:
        return None
    has_few = stimuli < _FEW_STIMULI
    if fits_training or (has_few and steps >= _AMPLE_STEPS):
        return "stimuli"
    if steps >= _PAPERS_STEPS:
        return "settings"
    return "both" if has_few else "steps"


def check_learning(observer: Observer, task: Task, steps: int, untrained: Callable[[], Preference] | None) -> Check:
    """Hold a model against the constant model, or against its untrained self if it doesn't reconstruct.

    Args:
        observer: Has the model, and has shown it something.
        task: What it trained on. The test split is held out.
        steps: How long it trained.
        untrained: Gives a test of the untrained model on that split, if that is needed.
    """
    train, test = task.source.train, task.source.test
    if observer.measure != "error":
        assert untrained is not None
        before = untrained()
        now = observer.at_every_level(task, np.unique(task.design.versions(test, before.rows)), ["error"])["error"]
        was_shown = task.exposure > 0
        gain = best_gain(np.nanmean(now, (0, 1))[was_shown], np.nanmean(before.errors, 0)[was_shown])
        return Check(gain, "untrained", choose_remedy(gain, steps, len(train)))

    constant = warm.reuse("constant model", task, lambda: ConstantModel(task), most=2)
    gain = constant.gain_of(observer, test)
    fits_training = not gain >= LEAST_GAIN and constant.gain_of(observer, train) >= LEAST_GAIN
    return Check(gain, "constant", choose_remedy(gain, steps, len(train), fits_training))


class ConstantModel:
    """Always answers with the mean input of a `task`'s training, in which each level counts by its exposure."""

    def __init__(self, task: Task) -> None:
        self.task = task
        means = [self._mean(task.source.train, level, lambda inputs: inputs) for level in range(len(task.levels))]
        self.answer = np.average(means, 0, task.exposure)
        self._errors: dict[Split, np.ndarray] = {}

    def _draws(self, split: Split, level: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, levels and variants that stand for one level of a split."""
        available, variants = self.task.design.rows_at(split, level), self.task.variants
        rows = available[split.subset(available).spread(_STIMULI_AT_A_LEVEL)]
        return rows.repeat(variants), np.full(len(rows) * variants, level), np.tile(np.arange(variants), len(rows))

    def _mean(self, split: Split, level: int, measure: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        draws = self._draws(split, level)
        batches = rendered_batches(self.task, split, *draws)
        sums = (measure(batch.inputs[: batch.size]).sum(0, dtype=float) for batch in batches)
        return np.asarray(sum(sums)) / len(draws[0])

    def errors(self, split: Split) -> np.ndarray:
        """Return the mean squared error at each level, on the stimuli of a `split`."""

        def error(inputs: np.ndarray) -> np.ndarray:
            return np.square(inputs - self.answer).reshape(len(inputs), -1).mean(1)

        if split not in self._errors:
            self._errors[split] = np.array([self._mean(split, level, error) for level in range(len(self.task.levels))])
        return self._errors[split]

    def gain_of(self, observer: Observer, split: Split) -> float:
        """Return the `best_gain` of the `observer`'s model over this one, on the stimuli of a `split`."""
        levels = np.flatnonzero(self.task.exposure).tolist()  # a level that it never saw can be easy by accident
        rows, shown_at, variants = np.concatenate([self._draws(split, level) for level in levels], 1)
        errors = observer.show(self.task, split, rows, shown_at, variants)["error"]
        theirs = [errors[shown_at == level].mean() for level in levels]
        return best_gain(np.array(theirs, float), self.errors(split)[levels])
