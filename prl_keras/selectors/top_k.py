"""k-winners-take-all, the paper's selector, and its uniform control."""

from typing import Any

import tensorflow as tf
from typing_extensions import override

from prl_keras.core import randomness
from prl_keras.core.component import register
from prl_keras.core.errors import UserError
from prl_keras.selectors.base import Draw, Scheduled, Selector, check_scheduled, descending

__all__ = ["TopK", "Uniform"]


def _is_among_first(order: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """True for the samples in the first `count` places of `order`."""
    # Not invert_permutation: XLA tries to fold it, and so interprets the whole network while compiling.
    return tf.scatter_nd(order[:, None], tf.range(tf.shape(order)[0]), tf.shape(order)) < count


@register
class TopK(Selector):
    """Weight 1 for k samples: round(k·ε) drawn at random from the rest, after the best have been taken.

    Ties are broken at random. A short batch scales k with it, to at least 1.

    Args:
        k: Winners in a full batch, or a Keras schedule of them.
        epsilon: The share of winners that are random, or a Keras schedule.

    Raises:
        UserError: If a number is out of range, or when k is larger than the batch.

    Example:
        >>> TopK(k=2, epsilon=0)([0.1, 0.9, float("nan"), 0.5]).numpy().tolist()
        [0.0, 1.0, 0.0, 1.0]
    """

    may_reject_all = False

    def __init__(self, k: Scheduled = 50, epsilon: Scheduled = 0.04, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_scheduled("k", k, 1, whole=True)
        check_scheduled("epsilon", epsilon, 0, 1)
        self.k, self.epsilon = k, epsilon

    @property
    def effective_epsilon(self) -> float | None:
        """The share of random winners after rounding; None under a schedule."""
        if callable(self.k) or callable(self.epsilon):
            return None
        return round(self.k * self.epsilon) / self.k

    @override
    def check(self, batch_size: int) -> None:
        k = round(float(self.k(0))) if callable(self.k) else self.k
        if k > batch_size:
            raise UserError(
                f"k must be between 1 and the batch size ({batch_size}). Received: k={k}. Lower k or raise batch_size."
            )

    @override
    def winners(self, count: Any, batch_size: int | None) -> Any:
        return None if callable(self.k) else _winners_in_batch(tf.constant(self.k, tf.float64), count, batch_size)

    @override
    def call(self, scores: tf.Tensor, draw: Draw) -> tf.Tensor:
        k = _winners_in_batch(draw.value(self.k), tf.shape(scores)[0], draw.batch_size)
        epsilon = tf.clip_by_value(draw.value(self.epsilon), 0, 1)
        lucky = tf.cast(tf.round(tf.cast(k, tf.float64) * epsilon), tf.int32)
        shuffled = draw.order("ties")
        best = _is_among_first(tf.gather(shuffled, descending(tf.gather(scores, shuffled))), k - lucky)
        tickets = tf.where(best, -1, randomness.integers(draw.seeds, "lottery"))
        return best | _is_among_first(descending(tickets), lucky)


def _winners_in_batch(k: tf.Tensor, count: Any, batch_size: int | None) -> tf.Tensor:
    if batch_size is not None:
        k = k * tf.cast(tf.minimum(count, batch_size), tf.float64) / batch_size
    return tf.minimum(tf.maximum(tf.cast(tf.round(k), tf.int32), 1), count)


@register
class Uniform(TopK):
    """The control that trains on k random samples: `TopK` with ε = 1."""

    def __init__(self, k: Scheduled = 50, **kwargs: Any) -> None:
        super().__init__(k, 1.0, **kwargs)
