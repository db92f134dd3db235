"""Selectors that give every sample some weight (López et al., Appendices A.1 and B.2)."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import override

from prl_keras.core import randomness, tensors
from prl_keras.core.component import register
from prl_keras.selectors.base import Draw, Scheduled, Selector, check_scheduled

__all__ = ["ConstantEntropy", "Proportional", "Softmax"]


def _softmax(scores: tf.Tensor, temperature: tf.Tensor) -> tf.Tensor:
    """All zeros if no sample has a score."""
    best = tf.reduce_max(scores)
    weights = tf.exp(tf.where(scores == best, 0.0, scores - best) / temperature)
    weights = tf.where(scores > -math.inf, weights, 0.0)
    return tf.math.divide_no_nan(weights, tf.reduce_sum(weights))


def _with_noise(weights: tf.Tensor, draw: Draw, epsilon: Scheduled) -> tf.Tensor:
    noise, share = randomness.uniform(draw.seeds, "noise"), draw.share(epsilon)
    return (1 - share) * weights + share * noise / tf.reduce_sum(noise)


@register
class Softmax(Selector):
    """Weights softmax(score / temperature), of which the share `epsilon` is dealt out at random.

    Args:
        temperature: In standard deviations of the batch's scores, or a Keras schedule.
        epsilon: A share, or a Keras schedule.
        standardise: False takes the raw scores.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(
        self, temperature: Scheduled = 0.25, epsilon: Scheduled = 0.04, standardise: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        check_scheduled("temperature", temperature, 1e-30)
        check_scheduled("epsilon", epsilon, 0, 1)
        self.temperature, self.epsilon, self.standardise = temperature, epsilon, standardise

    @override
    def call(self, scores: tf.Tensor, draw: Draw) -> tf.Tensor:
        scores = tensors.standardise(scores) if self.standardise else scores
        temperature = tf.maximum(tf.cast(draw.value(self.temperature), tf.float32), 1e-30)
        return _with_noise(_softmax(scores, temperature), draw, self.epsilon)


@register
class ConstantEntropy(Selector):
    """A softmax whose temperature is solved for in each batch, so that exp(entropy) = `share` × N.

    The weights are then as spread out as if `share` of the batch had won outright. After that, the share
    `epsilon` of the weight is dealt out at random. Both accept Keras schedules.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(self, share: Scheduled = 0.2, epsilon: Scheduled = 0.04, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_scheduled("share", share, 1e-6, 1)
        check_scheduled("epsilon", epsilon, 0, 1)
        self.share, self.epsilon = share, epsilon

    @override
    def call(self, scores: tf.Tensor, draw: Draw) -> tf.Tensor:
        scores = tensors.standardise(scores)
        goal = tf.math.log(draw.share(self.share) * tf.cast(tf.shape(scores)[0], tf.float32))

        def halve(low: tf.Tensor, high: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            middle = (low + high) / 2
            weights = _softmax(scores, tf.exp(middle))
            too_flat = -tf.reduce_sum(tf.math.xlogy(weights, weights)) > goal
            return tf.where(too_flat, low, middle), tf.where(too_flat, middle, high)

        # Entropy rises with the temperature, so bisect its logarithm.
        low, _ = tf.while_loop(lambda *_: True, halve, (-20.0, 12.0), maximum_iterations=24)
        return _with_noise(_softmax(scores, tf.exp(low)), draw, self.epsilon)


@register
class Proportional(Selector):
    """Weights p^α / Σ p^α with p = 1/rank + ε, as in prioritized replay (Eq. 4). Equal scores share a rank.

    Args:
        alpha: 0 is uniform; larger is greedier. It and `epsilon` accept Keras schedules.
        epsilon: Added to every p.
        ranks: False takes p = score / largest score + ε, after shifting the scores up if any is negative.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(self, alpha: Scheduled = 0.7, epsilon: Scheduled = 0.0, ranks: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_scheduled("alpha", alpha, 0)
        check_scheduled("epsilon", epsilon, 0, 1)
        self.alpha, self.epsilon, self.ranks = alpha, epsilon, ranks

    @override
    def call(self, scores: tf.Tensor, draw: Draw) -> tf.Tensor:
        usable = scores > -math.inf
        scores = tf.clip_by_value(scores, -1e37, 1e37)
        if self.ranks:
            p = 1 / tf.cast(1 + tf.searchsorted(tf.sort(-scores), -scores), tf.float32)
        else:
            p = scores - tf.minimum(tf.reduce_min(tf.where(usable, scores, math.inf)), 0)
            p = tf.where(tf.reduce_max(p) > 0, p / tf.reduce_max(p), 1.0)
        p = tf.where(usable, p, 0.0) + draw.share(self.epsilon)
        weights = p ** tf.cast(tf.maximum(draw.value(self.alpha), 0), tf.float32)
        return tf.math.divide_no_nan(weights, tf.reduce_sum(weights))
