"""Similarity-based novelty (Becker et al., 2024), as Li uses it."""

import itertools
import math
from typing import Any

import tensorflow as tf
from typing_extensions import override

from prl_keras.core.component import register
from prl_keras.core.errors import UserError, check_choice, check_number
from prl_keras.core.tensors import flat
from prl_keras.models.record import Record
from prl_keras.priorities.base import Priority, finite_rows

__all__ = ["SimilarityNovelty"]

_KINDS = ("tuning", "pairs", "activations", "normalised", "posterior")


@register
class SimilarityNovelty(Priority):
    """-ln p, summed over groups, where p = Σ w·k is a mixture of components fitted to the inputs chosen so far.

    The weights start at 1/C, and the t-th input moves them by (w·k/p - w)/(t + C). Several inputs chosen
    at once share the same w.

    Args:
        components: What k is. "tuning": Gaussian tuning curves over a group's mean activity (ours).
            "pairs": their products for each pair of groups (ours). "activations": the group's rectified
            units (the paper's); "normalised": the same, summing to one. "posterior": a discrete VAE's.
        group_size: Consecutive units of the code that form a group.
        curves: Tuning curves for each group.
        rate: A fixed learning rate in place of 1/(t + C), so that old inputs are forgotten.

    Raises:
        UserError: If an argument is out of range, or when the code doesn't divide into groups.
    """

    def __init__(
        self,
        components: str = "tuning",
        group_size: int = 1,
        curves: int = 8,
        rate: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice("components", components, _KINDS)
        check_number("group_size", group_size, 1, whole=True)
        check_number("curves", curves, 2, 256, whole=True)
        if rate is not None:
            check_number("rate", rate, 0, 1)
        if components == "normalised" and group_size == 1:
            raise UserError("Normalised activations of a single unit are constant. Raise group_size.")
        self.kind, self.group_size, self.curves, self.rate = components, group_size, curves, rate

    def _groups(self, record: Record) -> tuple[tf.Tensor, tf.Tensor]:
        """(N, groups, units), and which samples are finite."""
        if self.kind == "posterior":
            values, shape = flat(record.posterior), record.posterior.shape[1:]
        else:
            values, shape = record.code, (record.code.shape[1] // self.group_size, self.group_size)
            if values.shape[1] % self.group_size or (self.kind == "pairs" and shape[0] < 2):
                wanted = "two or more groups" if self.kind == "pairs" else "groups"
                raise UserError(
                    f"A code of {values.shape[1]} units doesn't form {wanted} of {self.group_size}. Change group_size."
                )
        values, usable = finite_rows(values)
        return tf.reshape(values, (-1, *shape)), usable

    @override
    def state_shape(self, record: Record) -> tuple[int | None, ...]:
        return (None, *self._groups(record)[0].shape[1:])

    @override
    def build(self, input_shape: tuple[Any, ...]) -> None:
        _, groups, units = input_shape
        shapes = {"tuning": (groups, self.curves), "pairs": (math.comb(groups, 2), self.curves**2)}
        shape = shapes.get(self.kind, (groups, units))
        self.mixture = self.add_state("mixture", shape, 1 / shape[1])
        self.seen = self.add_state("seen")
        self.low, self.high = self.add_state("low", (groups,)), self.add_state("high", (groups,), 1.0)

    def calibrate(self, record: Record) -> None:
        """Spread the tuning curves over the range of the codes in `record`."""
        self.prepare(record)
        groups, usable = self._groups(record)
        activity, any_usable = tf.reduce_mean(groups, 2), tf.reduce_any(usable)
        low = tf.reduce_min(tf.where(usable[:, None], activity, math.inf), 0)
        high = tf.reduce_max(tf.where(usable[:, None], activity, -math.inf), 0)
        self.low.assign(tf.where(any_usable, low, self.low))
        self.high.assign(tf.where(any_usable, high, self.high))

    def _components(self, groups: tf.Tensor) -> tf.Tensor:
        """k: (N, mixtures, C)."""
        if self.kind == "posterior":
            return groups
        if self.kind in ("activations", "normalised"):
            k = tf.nn.relu(groups) + 1e-3
            return k / tf.reduce_sum(k, 2, keepdims=True) if self.kind == "normalised" else k
        place = tf.math.divide_no_nan(tf.reduce_mean(groups, 2) - self.low, self.high - self.low)
        offset = self.curves * tf.clip_by_value(place, 0, 1)[..., None] - tf.range(0.5, self.curves)
        k = tf.nn.softmax(-tf.square(offset) / 2)
        if self.kind == "tuning":
            return k
        first, second = zip(*itertools.combinations(range(groups.shape[1]), 2), strict=True)
        products = tf.gather(k, first, axis=1)[..., None] * tf.gather(k, second, axis=1)[..., None, :]
        return tf.reshape(products, (-1, len(first), self.curves**2))

    def _familiarity(self, k: tf.Tensor) -> tf.Tensor:
        return tf.maximum(tf.reduce_sum(self.mixture * k, 2), 1e-30)

    @override
    def call(self, record: Record) -> tf.Tensor:
        groups, usable = self._groups(record)
        novelty = -tf.reduce_sum(tf.math.log(self._familiarity(self._components(groups))), 1)
        # Each group is in M - 1 pairs.
        return tf.where(usable, novelty / (groups.shape[1] - 1 if self.kind == "pairs" else 1), -math.inf)

    @override
    def update(self, record: Record, weights: tf.Tensor) -> None:
        groups, usable = self._groups(record)
        k = self._components(groups)
        counts = tf.where(usable, tf.math.divide_no_nan(weights, tf.reduce_max(weights)), 0.0)
        count = tf.reduce_sum(counts)
        claims = self.mixture * k / self._familiarity(k)[..., None]
        target = tf.math.divide_no_nan(tf.reduce_sum(counts[:, None, None] * claims, 0), count)
        step = count / (self.seen + count + k.shape[2]) if self.rate is None else 1 - (1 - self.rate) ** count
        self.mixture.assign(self.mixture + step * (target - self.mixture))
        self.seen.assign(self.seen + count)
