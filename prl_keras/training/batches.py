"""Making sense of whatever `fit` was given."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core.errors import UserError
from prl_keras.pipelines.plan import Plan


class Batch(NamedTuple):
    """Keras's (x, y, sample_weight), and the other columns of a task's batch."""

    x: Any
    y: Any
    sample_weight: Any
    columns: Mapping[str, tf.Tensor]

    @property
    def count(self) -> tf.Tensor:  # type: ignore[override]
        return tf.shape(tf.nest.flatten(self.x)[0])[0]

    def map(self, change: Any) -> "Batch":
        return tf.nest.map_structure(lambda part: None if part is None else change(part), self)


def unpack(data: Any, plan: Plan | None = None) -> Batch:
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    if not (isinstance(x, Mapping) and {"level", "seed", "step"} <= set(x)):
        return Batch(x, y, sample_weight, {})
    columns = dict(x)
    if "stimuli" in columns:
        return Batch(columns.pop("stimuli"), y, sample_weight, columns)
    if plan is None:
        raise UserError("A Dataset made with in_step=True is for fit alone. Here use task.test().")
    return Batch(plan.task.render(columns.pop("originals"), x["level"], x["seed"]), y, sample_weight, columns)


def peek(x: Any, y: Any, sample_weight: Any, batch_size: int | None) -> tuple[Any, Any, int]:
    """A first batch, `x` with nothing taken from it, and the size of a full batch."""
    if isinstance(x, tf.data.Dataset | keras.utils.PyDataset | Iterator) or hasattr(x, "batch_sampler"):
        first = x[0] if isinstance(x, keras.utils.PyDataset) else next(iter(x), None)
        if first is None:
            raise UserError("The data is empty.")
        if isinstance(x, Iterator):
            x = (batch for batch in itertools.chain([first], x))
        leaves = [leaf for leaf in tf.nest.flatten(first) if leaf is not None]
        if not np.ndim(leaves[0]):
            raise UserError("The data must come in batches. Call .batch(size) on the Dataset.")
        return first, x, len(leaves[0])
    data = keras.utils.pack_x_y_sample_weight(x, y, sample_weight)
    return tf.nest.map_structure(lambda part: None if part is None else part[:8], data), x, batch_size or 32


def as_tensor(values: Any) -> tf.Tensor:
    tensor = tf.convert_to_tensor(values if tf.is_tensor(values) else np.asarray(values))
    return tf.cast(tensor, tf.float32) if tensor.dtype == tf.float64 else tensor
