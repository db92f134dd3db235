"""What `compile(loss=...)` and activity regularisers cost each sample; Keras only gives their batch means."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from prl_keras.core.errors import UserError
from prl_keras.core.tensors import sample_mean, sample_sum


def compiled_loss(
    losses: Any, loss_weights: Any, names: list[str] | None, targets: Any, outputs: Any, sample_weight: Any
) -> tf.Tensor:
    """(N,): the weighted sum over the model's outputs, times the user's own `sample_weight`."""
    if isinstance(outputs, Mapping):
        names = list(outputs)
        outputs = list(outputs.values())
    elif not isinstance(outputs, list | tuple):
        outputs = [outputs]

    def of_output(value: Any, index: int, what: str) -> Any:
        if isinstance(value, Mapping):
            if len(outputs) == 1 and len(value) == 1:
                return next(iter(value.values()))
            if not names or not set(value) <= set(names):
                raise UserError(f"The keys of {what} must name outputs ({names}). Received: {list(value)}.")
            return value.get(names[index])
        if isinstance(value, list | tuple):
            if len(value) != len(outputs):
                raise UserError(f"{what} needs {len(outputs)} entries, one for each output. Received: {len(value)}.")
            return value[index]
        return value

    total = 0.0
    for index, output in enumerate(outputs):
        loss = of_output(losses, index, "loss")
        if loss is not None:
            target, weight = of_output(targets, index, "y"), of_output(sample_weight, index, "sample_weight")
            factor = of_output(loss_weights, index, "loss_weights")
            total += (1.0 if factor is None else factor) * _one_loss(loss, target, output, weight)
    return total


def _one_loss(loss: Any, target: Any, output: tf.Tensor, sample_weight: tf.Tensor | None) -> tf.Tensor:
    if target is None:
        raise UserError("compile(loss=...) needs targets, since the output is no reconstruction. Pass y to fit.")
    mask = getattr(output, "_keras_mask", None)
    target, output = tf.cast(target, tf.float32), tf.cast(output, tf.float32)
    if isinstance(loss, str) and loss in ("crossentropy", "ce"):
        raise UserError(f"Name the loss in full, such as 'categorical_crossentropy'. Received: loss={loss!r}.")
    try:
        loss = keras.losses.get(loss)
    except ValueError as error:
        raise UserError(f"Keras knows no such loss. Received: loss={loss!r}.") from error
    if isinstance(loss, keras.losses.Loss):
        values = loss.call(target, output)
    else:
        # (N,) against (N, 1) would broadcast to (N, N).
        column = len(target.shape) == len(output.shape) - 1 and output.shape[-1] == 1
        values = loss(target[..., None] if column else target, output)
    if len(values.shape) == 0:
        raise UserError(
            "The loss gives one number for the whole batch, so samples can't be weighted. Return a "
            "per-sample loss: reduce over every axis but the first."
        )

    def spread(weight: tf.Tensor) -> tf.Tensor:
        weight = tf.cast(weight, tf.float32)
        while len(weight.shape) > len(values.shape):
            weight = tf.squeeze(weight, -1)
        return weight[(..., *[None] * (len(values.shape) - len(weight.shape)))] * tf.ones_like(values)

    values = tf.cast(values, tf.float32)
    weighted = values if sample_weight is None else values * spread(sample_weight)
    if mask is None:
        return sample_mean(weighted)
    return tf.math.divide_no_nan(sample_sum(weighted * spread(mask)), sample_sum(spread(mask)))


class _Collector:
    """Stands in for an activity regulariser, and keeps each sample's penalty out of Keras's batch total."""

    # Under MirroredStrategy each device traces in a thread of its own, in turns.
    current = threading.local()

    def __init__(self, regularizer: Any) -> None:
        self.regularizer, self.users = regularizer, 0

    def __call__(self, output: tf.Tensor) -> tf.Tensor:
        each = tf.vectorized_map(lambda one: self.regularizer(one[None]), tf.cast(output, tf.float32))
        self.current.penalties.append(each)
        return tf.zeros(())


@contextmanager
def activity_penalties(model: keras.Model) -> Iterator[list[tf.Tensor]]:
    """While open, the model's activity regularisers add (N,) penalties to the list, and nothing to `losses`."""
    layers = [layer for layer in all_layers(model) if layer.activity_regularizer is not None]
    for layer in layers:
        if not isinstance(layer.activity_regularizer, _Collector):
            layer.activity_regularizer = _Collector(layer.activity_regularizer)
        layer.activity_regularizer.users += 1
    _Collector.current.penalties = []
    try:
        yield _Collector.current.penalties
    finally:
        for layer in layers:
            layer.activity_regularizer.users -= 1
            if not layer.activity_regularizer.users:
                layer.activity_regularizer = layer.activity_regularizer.regularizer


def all_layers(model: keras.Layer) -> list[keras.Layer]:
    return model._flatten_layers()
