"""Showing stimuli to a frozen model."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core.errors import UserError
from prl_keras.models.compilation import CompiledFunction, suits_xla
from prl_keras.models.reader import Reader
from prl_keras.pipelines.sources.source import Split
from prl_keras.priorities import as_priority
from prl_keras.tasks.task import Task

BATCH = 250
_MAX_BATCH_VALUES = 2**25


def most_at_once(task: Task) -> int:
    """Return how many of a `task`'s stimuli may be measured together. Only very large ones make that a limit."""
    return max(1, _MAX_BATCH_VALUES // math.prod(task.shape))


class RenderedBatch(NamedTuple):
    """A model's `inputs`, with their `seeds` and any `labels`. Those after the first `size` only fill it up."""

    inputs: np.ndarray
    seeds: np.ndarray
    labels: np.ndarray | None
    size: int


def rendered_batches(
    task: Task, split: Split, rows: np.ndarray, levels: np.ndarray, variants: np.ndarray
) -> Iterator[RenderedBatch]:
    """Yield some stimuli in batches of one shape, which compiles once. The arguments are those of `Observer.show`."""
    # Whole sets of levels in each batch, for priorities that compare an input with its batch.
    most = min(BATCH, most_at_once(task))
    size = max(1, most // len(task.levels)) * len(task.levels)
    for start in range(0, len(rows), size):
        part = np.arange(start, start + size) % len(rows)
        seeds = task.presenter.test_seeds(rows[part], variants[part])
        labels = None if split.labels is None or not task.gives_labels else split.labels[rows[part]].astype(np.int32)
        yield RenderedBatch(
            task.present(split, rows[part], levels[part], seeds), seeds, labels, min(size, len(rows) - start)
        )


class Observer:
    """A compiled pass that gives each input's `error`, and its `code` and `priority` if the model has them.

    For a model that doesn't reconstruct, the loss stands in for the error, and `measure` says so.
    It is "target error" for a model that reconstructs a target of its own, and not the stimulus.

    Args:
        model: A `Prioritized`, or any model that it could wrap.
        priority: In place of the model's own.
    """

    def __init__(self, model: keras.Model, priority: Any = None) -> None:
        self.reader: Reader = getattr(model, "reader", None) or Reader(model)
        self.priority = getattr(model, "priority", None) if priority is None else as_priority(priority)
        self.measure, self.has_code = "error", False  # both are known after the first batch
        jit = model.jit_compile if model.compiled else suits_xla(model)
        self._observe = CompiledFunction(self._fields, try_xla=bool(jit))

    def _fields(self, x: tf.Tensor, seeds: tf.Tensor, labels: tf.Tensor | None) -> dict[str, tf.Tensor]:
        record = self.reader(x, labels=labels, seeds=seeds)
        self.measure = "error" if record.has("error") else "loss"
        fields = {"error": getattr(record, self.measure)}
        if record.has("target"):
            self.measure = "target error"
        self.has_code = record.has("code")
        if self.has_code:
            fields["code"] = record.code
        if self.priority is not None:
            fields["priority"] = self.priority(record)
        return fields

    def show(
        self, task: Task, split: Split, rows: np.ndarray, levels: np.ndarray, variants: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Show some stimuli, in batches of consecutive entries.

        Args:
            task: Renders them.
            split: Holds them.
            rows: (N,), their positions in the split.
            levels: (N,), the level of each.
            variants: (N,), the variant of each.

        Returns:
            Each field's values, (N, ...).

        Raises:
            UserError: If an error isn't finite.
        """
        parts = []
        for batch in rendered_batches(task, split, rows, levels, variants):
            fields = self._observe(batch.inputs, batch.seeds, batch.labels)
            parts.append({name: values.numpy() for name, values in fields.items()})
        found = {name: np.concatenate([part[name] for part in parts])[: len(rows)] for name in parts[0]}
        if not np.isfinite(found["error"]).all():
            raise UserError(f"The model's {self.measure} is not finite for some stimuli: it has diverged.")
        return found

    def at_every_level(self, task: Task, rows: np.ndarray, fields: Sequence[str]) -> dict[str, np.ndarray]:
        """Show some test stimuli in every variant of every level at which they can be shown.

        Args:
            task: Has the stimuli.
            rows: Their positions in its test split.
            fields: The fields that are wanted, if the model has them.

        Returns:
            Each field's values, (variants, stimuli, levels, ...), with NaN where a stimulus has no such level.
        """
        split = task.source.test
        order = np.random.default_rng(0).permutation(len(rows))  # so that no batch is all of one class
        available = task.design.availability(split)[rows[order]]
        shape = (task.variants, *available.shape)
        variants, places, levels = np.nonzero(np.broadcast_to(available, shape))
        found = self.show(task, split, rows[order[places]], levels, variants)
        tables = {}
        for name in found.keys() & fields:
            tables[name] = np.full(shape + found[name].shape[1:], np.nan, found[name].dtype)
            tables[name][variants, order[places], levels] = found[name]
        return tables
