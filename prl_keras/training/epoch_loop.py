"""Training on a task without `fit`, whose callbacks and iterators cost more than a tiny epoch does."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from prl_keras.pipelines.plan import Plan
from prl_keras.training.epochs import Tally
from prl_keras.training.step import StepSettings


class EpochLoop:
    """Calls a model's compiled step on each batch of a plan. It is the step that `fit` calls, on the same batches.

    Args:
        model: A compiled `Prioritized`, on one device.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self._tally: Tally | None = None

    def start(self, plan: Plan, total_epochs: float) -> None:
        """Get ready for a `plan` of `total_epochs`. A later one must have the same steps, levels and rendering."""
        model, self._plan, self._total_epochs = self.model, plan, total_epochs
        self._tally = self._tally or Tally(plan)
        model.draw_seed.assign(plan.seed)
        if plan.schedule.changes:
            model.total_epochs.assign(math.ceil(total_epochs))
        model.use_step_settings(StepSettings(plan, self._tally, plan.batch_size, plan.has_batch_without_winner))
        model.make_train_function()
        model.train_function.begin_fit()

    def steps(self, epoch: int, start: int, stop: int) -> Iterator[dict[str, Any]]:
        """Train on an `epoch`'s batches from `start` to `stop`, and yield the logs: means since the metrics' reset."""
        for batch in itertools.islice(self._plan.batches_for_step(epoch, self._total_epochs), start, stop):
            yield self.model.train_function(iter([batch]))

    def tally(self) -> np.ndarray:
        """Return who was shown and who won in each step of an epoch, as it was when that step was last taken."""
        assert self._tally is not None
        return self._tally.counts.numpy()
