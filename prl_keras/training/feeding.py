"""Handing batches to Keras's compiled step, so that the first one can be looked at without being lost."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core.errors import UserError
from prl_keras.models.compilation import XLA_FAILURES
from prl_keras.training.batches import as_tensors, count_samples, has_columns
from prl_keras.training.step import SCORES, WEIGHTS, PrioritizedStep, StepSettings


class Feeder:
    """Stands in for Keras's `predict_function`, and gives up XLA if it can't compile the step.

    Args:
        model: The model whose function this is.
        make_function: Has Keras make its own function anew, and returns it.
    """

    def __init__(self, model: PrioritizedStep, make_function: Callable[[], Callable[[Any], Any]]) -> None:
        self.model, self._make_function = model, make_function
        self._function: Callable[[Any], Any] | None = None

    def __call__(self, batches: Any) -> Any:
        """Return the predictions for a list of batches."""
        if self._function is None:
            return self._first_call(lambda: batches)
        return self._function(batches)

    def _first_call(self, make_argument: Callable[[], Any]) -> Any:
        function = self._make_function()
        try:
            result = function(make_argument())
        except XLA_FAILURES:
            if not (self.model.jit_compile and self.model.chooses_xla):
                raise
            self.model.jit_compile = False
            function = self._make_function()
            try:
                result = function(make_argument())
            except XLA_FAILURES:
                self.model.jit_compile = True  # the fault wasn't XLA's
                raise
        self._function = function
        return result

    def _step(self, batch: Any) -> dict[str, Any]:
        if self._function is None:
            return self._first_call(lambda: iter([batch]))
        return self._function(iter([batch]))

    def _take(self, iterator: Iterator[Any]) -> list[Any]:
        """The batches of one execution."""
        batches = list(itertools.islice(iterator, self.model.steps_per_execution))
        if not batches:
            raise StopIteration  # Keras's sign that an epoch is over
        return batches


class EvaluationFeeder(Feeder):
    """Stands in for Keras's `test_function`, and prepares the model on the first batch."""

    def __call__(self, iterator: Any) -> Any:
        """Return the logs after evaluating the next batches of `iterator`."""
        if self._function is not None:
            return self._function(iterator)
        batches = self._take(iterator)
        self.model.prepare(batches[0], training=False)
        return [self._step(batch) for batch in batches][-1]


class TrainingFeeder(Feeder):
    """Stands in for Keras's `train_function`. It checks the first batch of a fit, and notes the winners if asked.

    Its `model` and `make_function` are those of any `Feeder`.
    """

    def __init__(self, model: PrioritizedStep, make_function: Callable[[], Callable[[Any], Any]]) -> None:
        super().__init__(model, make_function)
        self._traced_for = StepSettings()
        self._rehearsed_on: Any = None
        self._fitting = self._is_checked = False
        self._largest_single_batch = 0
        self._fed: Iterator[Any] | None = None

    def feed(self, batches: Iterator[Any]) -> None:
        """Train on these `batches` in place of Keras's, until there are others or the fit ends."""
        self._fed = batches

    def begin_fit(self) -> None:
        """Have the next batch checked. It gives the size of a full batch, unless the model's settings do."""
        self._fitting, self._is_checked, self._largest_single_batch = True, False, 0

    def end_fit(self) -> None:
        """Have every batch checked, since each now comes from `train_on_batch`."""
        self._fitting = self._is_checked = False
        self._fed = None

    def __call__(self, iterator: Any) -> Any:
        """Return the logs after training on the next batches of `iterator`."""
        iterator = self._fed or iterator
        if self._is_checked and self._function is not None and self.model.winners is None:
            return self._function(iterator)
        try:
            batches = self._take(iterator)
        except StopIteration:
            if not self._is_checked:
                raise UserError("The data is empty.") from None
            raise
        if not self._is_checked:
            self._check(batches[0])
            self._is_checked = self._fitting
        return [self._train_on(batch) for batch in batches][-1]

    def _check(self, batch: Any) -> None:
        model, tensors = self.model, as_tensors(batch)
        parts = model.distribute_strategy.experimental_local_results(tensors)
        size = sum(map(count_samples, parts))
        settings = model.step_settings
        if not self._fitting:
            # As in a fit, the first batch is a full one, and k shrinks with a shorter one.
            size = max(size, self._largest_single_batch)
            settings = StepSettings()
        batch_size = settings.batch_size or size
        model.selector.check(batch_size)
        settings = replace(settings, batch_size=batch_size, reports_selection=model.winners is not None)
        model.use_step_settings(settings)
        if not settings.traces_like(self._traced_for):
            self._function, self._traced_for = None, settings

        # A rehearsal takes as long as a trace, so a loop of single batches has one for each kind of batch.
        kind = [(path, part.shape[1:]) for path, part in keras.tree.flatten_with_path(parts[0]) if part is not None]
        if self._function is None or kind != self._rehearsed_on:
            model.prepare(tensors)
            self._rehearsed_on = kind
        if not self._fitting:
            self._largest_single_batch = size

    def _train_on(self, batch: Any) -> dict[str, Any]:
        winners = self.model.winners
        if winners is None:
            return self._step(batch)
        if not self._fitting:
            winners.start_epoch(0)
        step, logs = int(self.model.steps_done.numpy()), self._step(batch)
        winners.add(step, np.asarray(logs.pop(SCORES)), np.asarray(logs.pop(WEIGHTS)), self._columns(batch))
        return logs

    def _columns(self, batch: Any) -> dict[str, np.ndarray]:
        x, _, _ = keras.utils.unpack_x_y_sample_weight(as_tensors(batch))
        names = {"sample", "level"} & set(x) if has_columns(x) else set()
        parts_of = self.model.distribute_strategy.experimental_local_results
        return {name: tf.concat(parts_of(x[name]), 0).numpy() for name in names}
