"""Selectors that train on whatever passes a threshold (López et al., Appendix B.2)."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import override

from prl_keras.core import randomness, tensors
from prl_keras.core.component import register
from prl_keras.core.errors import check_number
from prl_keras.selectors.base import Draw, Scheduled, Selector, check_scheduled, descending

__all__ = ["AdaptiveThreshold", "Threshold"]


def _wins_by_chance(draw: Draw, epsilon: Scheduled) -> tf.Tensor:
    return randomness.uniform(draw.seeds, "lottery") < draw.share(epsilon)


@register
class Threshold(Selector):
    """Weight 1 for scores above `threshold`, and for each of the others with probability `epsilon`.

    Args:
        threshold: In standard deviations above the batch's mean, or a Keras schedule.
        epsilon: A probability, or a Keras schedule.
        standardise: False compares the raw scores.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(
        self, threshold: Scheduled = 0.5, epsilon: Scheduled = 0.01, standardise: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        check_scheduled("threshold", threshold)
        check_scheduled("epsilon", epsilon, 0, 1)
        self.threshold, self.epsilon, self.standardise = threshold, epsilon, standardise

    @override
    def call(self, scores: tf.Tensor, draw: Draw) -> tf.Tensor:
        scores = tensors.standardise(scores) if self.standardise else scores
        return (scores > tf.cast(draw.value(self.threshold), tf.float32)) | _wins_by_chance(draw, self.epsilon)


@register
class AdaptiveThreshold(Selector):
    """A threshold that follows the scores, so that about `share` of them reach it.

    It starts at the first batch's quantile, and after each batch moves by `rate` towards that batch's.
    Each sample below it wins with probability `epsilon`.

    Args:
        share: The share of a batch that should reach the threshold.
        rate: How fast it follows, from 0 to 1.
        epsilon: A probability, or a Keras schedule.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(self, share: float = 0.2, rate: float = 0.1, epsilon: Scheduled = 0.01, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_number("share", share, 1e-6, 1)
        check_number("rate", rate, 0, 1)
        check_scheduled("epsilon", epsilon, 0, 1)
        self.share, self.rate, self.epsilon = share, rate, epsilon
        self.threshold = self.add_state("threshold", value=-math.inf)

    @override
    def call(self, scores: tf.Tensor, draw: Draw) -> tf.Tensor:
        usable = scores > -math.inf
        passing = tf.round(self.share * tf.reduce_sum(tf.cast(usable, tf.float32)))
        quantile = tf.gather(scores, descending(scores)[tf.maximum(tf.cast(passing, tf.int32) - 1, 0)])
        threshold = tf.where(tf.math.is_finite(self.threshold), self.threshold, quantile)
        moved = threshold + self.rate * (quantile - threshold)
        self.threshold.assign(tf.where(tf.math.is_finite(moved), moved, self.threshold))
        return (usable & (scores >= threshold)) | _wins_by_chance(draw, self.epsilon)
