"""The losses that layers add on their own: activity regularisers and `add_loss`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core import internals
from prl_keras.core.errors import UserError

_SUMS_OVER_VALUES = (keras.regularizers.L1, keras.regularizers.L2, keras.regularizers.L1L2)
_READS_ONLY_THE_SHAPE = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}


@contextmanager
def activity_penalties(model: keras.Model, rows: int | None) -> Iterator[list[tf.Tensor]]:
    """Collect each sample's activity penalties from the calls of `model` within this block.

    They are then left out of `model.losses`. A regulariser that isn't a sum over samples stays there.

    Args:
        model: Any Keras model.
        rows: The size of the batch, if it is known.

    Yields:
        A list that gains an (N,) tensor for each regularised output.

    Raises:
        UserError: If a regularised output hasn't one row for each sample.
    """
    penalties = []
    graph = tf.compat.v1.get_default_graph()

    def collect(regularizer: Any, output: tf.Tensor) -> tf.Tensor:
        # Keras builds a model by calling it in a graph that is then thrown away.
        is_other_graph = tf.is_symbolic_tensor(output) and output.graph is not graph
        if is_other_graph or not _is_sum_over_samples(regularizer, output.shape):
            return regularizer(output)
        if not output.shape[:1].is_compatible_with([rows]):
            raise UserError(
                f"A layer with an activity regulariser must give one row for each of the batch's {rows} samples. "
                f"Received: an output of shape {tuple(output.shape)}. Keep the batch as the first axis, or reshape "
                "the output and put keras.layers.ActivityRegularization after that."
            )
        penalties.append(tf.vectorized_map(lambda one: regularizer(one[None]), tf.cast(output, tf.float32)))
        return tf.zeros(())

    with internals.divert_activity_regularizers(model, collect):
        yield penalties


def _is_sum_over_samples(regularizer: Any, shape: tf.TensorShape) -> bool:
    """Whether a batch's penalty is the sum of its samples'. One on the batch's mean activity is not."""
    if len(shape) == 0 or isinstance(regularizer, keras.regularizers.OrthogonalRegularizer):
        return False
    if type(regularizer) in _SUMS_OVER_VALUES:
        return True
    sizes = [size or 2 for size in shape[1:]]
    with tf.init_scope():
        # Activities as after a sigmoid, and wide ones, which reach any threshold that the penalty may have.
        for low, high in ((0.05, 0.95), (-100, 100)):
            batch = tf.constant(np.random.default_rng(0).uniform(low, high, (3, *sizes)), tf.float32)
            apart = sum(regularizer(batch[row : row + 1]) for row in range(3))
            if not np.allclose(regularizer(batch), apart, rtol=1e-3, atol=0, equal_nan=True):
                return False
    return True


def depends_on_samples(loss: tf.Tensor, inputs: Any) -> bool:
    """Return whether a loss that a layer added is a function of the model's inputs, and not of weights alone.

    Args:
        loss: An entry of `model.losses`.
        inputs: What the model was called on, in the same trace. Without a trace there is nothing to follow, and
            every loss but zero counts.
    """
    if not tf.is_symbolic_tensor(loss):
        return bool(tf.reduce_any(loss != 0))
    sources = {part.op for part in tf.nest.flatten(inputs, expand_composites=True) if tf.is_symbolic_tensor(part)}
    seen, waiting = set(), [loss.op]
    while waiting:
        operation = waiting.pop()
        if operation in sources:
            return True
        if operation not in seen and operation.type not in _READS_ONLY_THE_SHAPE:
            seen.add(operation)
            waiting.extend(tensor.op for tensor in operation.inputs)
    return False
