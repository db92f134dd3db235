"""Preferences for the unfamiliar (López et al., Appendix B.5.1)."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import override

from prl_keras.core.component import register
from prl_keras.core.errors import check_choice, check_number
from prl_keras.core.tensors import flat
from prl_keras.models.record import Record
from prl_keras.priorities.base import Priority, code_shape, distances, finite_rows

__all__ = ["BatchDistance", "MemoryDistance", "NegativeElbo", "ReconstructionError"]


@register
class ReconstructionError(Priority):
    """Prefer inputs that are reconstructed badly."""

    @override
    def call(self, record: Record) -> tf.Tensor:
        return record.error


@register
class NegativeElbo(Priority):
    """Prefer inputs that a variational model finds improbable: -log ρ ≈ reconstruction NLL + KL (Eq. 7)."""

    @override
    def call(self, record: Record) -> tf.Tensor:
        return record.negative_elbo


@register
class BatchDistance(Priority):
    """Prefer inputs that are far, on average, from the others in their batch.

    Args:
        space: Measure between the "code"s or between the "inputs".

    Raises:
        UserError: If `space` is neither.
    """

    def __init__(self, space: str = "code", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("space", space, ("code", "inputs"))
        self.space = space

    @override
    def call(self, record: Record) -> tf.Tensor:
        points, usable = finite_rows(flat(getattr(record, self.space)))
        counted = tf.cast(usable, tf.float32)
        total = tf.reduce_sum(distances(points, points) * counted, 1)
        return tf.where(usable, total / tf.maximum(tf.reduce_sum(counted) - 1, 1), -math.inf)


@register
class MemoryDistance(Priority):
    """Prefer codes that are far from their nearest `neighbours` among the last `size` codes trained on.

    While the memory is empty, every score is zero.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(self, size: int = 1000, neighbours: int = 5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_number("size", size, 1, 100_000, whole=True)
        check_number("neighbours", neighbours, 1, size, whole=True)
        self.size, self.neighbours = size, neighbours

    @override
    def state_shape(self, record: Record) -> tuple[int | None, ...]:
        return code_shape(record)

    @override
    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.memory = self.add_state("memory", (self.size, input_shape[1]))  # newest first
        self.filled = self.add_state("filled", (self.size,))

    @override
    def call(self, record: Record) -> tf.Tensor:
        code, usable = finite_rows(record.code)
        apart = tf.where(self.filled > 0, distances(code, self.memory), math.inf)
        nearest = -tf.math.top_k(-apart, self.neighbours).values
        known = tf.math.is_finite(nearest)
        total, count = tf.reduce_sum(tf.where(known, nearest, 0.0), 1), tf.reduce_sum(tf.cast(known, tf.float32), 1)
        return tf.where(usable, tf.math.divide_no_nan(total, count), -math.inf)

    @override
    def update(self, record: Record, weights: tf.Tensor) -> None:
        code, usable = finite_rows(record.code)
        filled = tf.concat([tf.cast(usable & (weights > 0), tf.float32), self.filled], 0)
        # top_k keeps the order of equal values, so the new codes push the oldest ones out.
        kept = tf.math.top_k(filled, self.size).indices
        self.memory.assign(tf.gather(tf.concat([code, self.memory], 0), kept))
        self.filled.assign(tf.gather(filled, kept))
