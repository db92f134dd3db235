"""The contract of a priority."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from typing_extensions import override

from prl_keras.core.component import Component, register
from prl_keras.core.errors import UserError
from prl_keras.core.tensors import nan_last
from prl_keras.models.record import Record

__all__ = ["Function", "Loss", "Priority", "as_priority"]


class Priority(Component):
    """Record -> (N,) scores. Write `call`; a priority with state adds `build`, `calibrate` or `update`.

    Scoring never changes state, so measuring a model leaves it as it was. No gradient flows through
    the scores, and NaN becomes -inf, which ranks last.
    """

    def __call__(self, record: Record) -> tf.Tensor:
        """Return the scores of a `record`, (N,), as float32.

        Raises:
            UserError: If `call` gives another shape, or the record lacks a field that it reads.
        """
        self.prepare(record)
        scores = tf.cast(self.call(record), tf.float32)
        if len(scores.shape) != 1:
            raise UserError(
                f"A priority must give one score for each sample, shape (N,). Received: {tuple(scores.shape)}."
            )
        return tf.stop_gradient(nan_last(scores))

    def call(self, record: Record) -> tf.Tensor:
        """Return a score for each sample of `record`, (N,). Higher is preferred.

        Raises:
            UserError: If the model lacks a field that the priority reads. The message gives the remedy.
        """
        raise NotImplementedError

    def state_shape(self, record: Record) -> tuple[int | None, ...]:
        """Return the shape that `build` gets, for a model that gives this `record`."""
        return (None,)

    def prepare(self, record: Record) -> None:
        """Build the state for a model that gives this `record`, unless it is built."""
        if not self.built:
            shape = self.state_shape(record)
            with tf.init_scope():
                self.build(shape)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        """Make the state, if there is any."""

    def calibrate(self, record: Record) -> None:
        """Adapt to the network as it is now. Called before scoring, whenever the network has changed."""

    def update(self, record: Record, weights: tf.Tensor) -> None:
        """Learn from the samples that were chosen: those with positive `weights` (N,)."""


@register
class Function(Priority):
    """Any function of the record, written in TensorFlow or `keras.ops`.

    Args:
        function: From a record to N scores.

    Raises:
        UserError: If it can't be called.
    """

    def __init__(self, function: Callable[[Record], tf.Tensor], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not callable(function):
            raise UserError(f"A priority must be a Priority or a function of the record. Received: {function!r}.")
        self.function = function

    @override
    def call(self, record: Record) -> tf.Tensor:
        return self.function(record)


@register
class Loss(Priority):
    """Prefer samples with a high loss. It suits any model, classifiers included."""

    @override
    def call(self, record: Record) -> tf.Tensor:
        return record.loss


def as_priority(priority: Any) -> Priority:
    """Return `priority` as a `Priority`, wrapping a plain function.

    Raises:
        UserError: If it is a class, or can't be called.
    """
    if isinstance(priority, type):
        raise UserError(f"priority must be an instance. Received the class: write {priority.__name__}().")
    return priority if isinstance(priority, Priority) else Function(priority)


def code_shape(record: Record) -> tuple[None, int]:
    """Return the shape of a `record`'s codes, for a priority whose state depends on it."""
    return (None, int(record.code.shape[1]))


def finite_rows(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """(N, D) with rows that aren't finite set to zero, and which rows are; so that one can't spoil the rest."""
    usable = tf.reduce_all(tf.math.is_finite(values), 1)
    return tf.where(usable[:, None], values, 0.0), usable


def distances(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Euclidean distances between the rows of (N, D) and (M, D): (N, M), without an (N, M, D) array."""
    a, b = tf.cast(a, tf.float64), tf.cast(b, tf.float64)
    squares = tf.reduce_sum(a * a, 1)[:, None] + tf.reduce_sum(b * b, 1) - 2 * tf.matmul(a, b, transpose_b=True)
    return tf.cast(tf.sqrt(tf.maximum(squares, 0)), tf.float32)
