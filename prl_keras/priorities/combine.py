"""Priorities made of other priorities."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import override

from prl_keras.core.component import register
from prl_keras.core.errors import UserError, check_number
from prl_keras.core.tensors import standardise
from prl_keras.models.record import Record
from prl_keras.priorities.base import Priority, as_priority

__all__ = ["Negated", "WeightedSum"]


def _multiplied(scores: tf.Tensor, factor: float) -> tf.Tensor:
    """An input that had no score still ranks last, whatever the sign."""
    return tf.where(scores == -math.inf, scores, factor * scores)


class _Composite(Priority):
    def __init__(self, priorities: Sequence[Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.parts = [as_priority(part) for part in priorities]

    @override
    def calibrate(self, record: Record) -> None:
        for part in self.parts:
            part.calibrate(record)

    @override
    def update(self, record: Record, weights: tf.Tensor) -> None:
        for part in self.parts:
            part.update(record, weights)


@register
class Negated(_Composite):
    """Prefer what `priority` avoids."""

    def __init__(self, priority: Any, **kwargs: Any) -> None:
        super().__init__([priority], **kwargs)

    @override
    def call(self, record: Record) -> tf.Tensor:
        return _multiplied(self.parts[0](record), -1)


@register
class WeightedSum(_Composite):
    """Σ weight × priority, each priority standardised over the batch so that its scale doesn't matter.

    Args:
        priorities: Priorities, or functions of the record.
        weights: One for each; by default all 1.

    Raises:
        UserError: If there is no priority, or the weights don't match them.
    """

    def __init__(self, priorities: Sequence[Any], weights: Sequence[float] | None = None, **kwargs: Any) -> None:
        super().__init__(priorities, **kwargs)
        self.factors = [1.0] * len(priorities) if weights is None else list(weights)
        if not priorities or len(self.factors) != len(priorities):
            raise UserError(
                f"WeightedSum needs priorities and a weight for each. Received: {len(priorities)} priorities "
                f"and {len(self.factors)} weights."
            )
        for factor in self.factors:
            check_number("weights", factor)

    @override
    def call(self, record: Record) -> tf.Tensor:
        terms = [standardise(part(record)) for part in self.parts]
        used = [_multiplied(term, factor) for term, factor in zip(terms, self.factors, strict=True) if factor]
        return tf.add_n(used) if used else tf.zeros_like(terms[0])
