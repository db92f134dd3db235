"""What `compile(loss=...)` costs each sample, and a batch in which the samples have weights.

The rule is Keras's loss on the winners alone: with weights of 0 and 1, a batch costs what Keras would charge for
a batch of just the samples with weight 1, under any `reduction`, mask or `ignore_class`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import keras
import tensorflow as tf

from prl_keras.core import internals
from prl_keras.core.errors import UserError
from prl_keras.core.tensors import per_sample, sample_mean, sample_sum

#: Takes this device's rows, and gives those of the whole batch.
Gather = Callable[[tf.Tensor], tf.Tensor]

_CLASSIFYING = (
    keras.losses.categorical_crossentropy,
    keras.losses.categorical_focal_crossentropy,
    keras.losses.categorical_hinge,
    keras.losses.sparse_categorical_crossentropy,
)
# These reduce the last axis, which for an output of shape (N,) is the batch.
_ELEMENTWISE = (
    keras.losses.binary_crossentropy,
    keras.losses.binary_focal_crossentropy,
    keras.losses.hinge,
    keras.losses.huber,
    keras.losses.kl_divergence,
    keras.losses.LogCosh().fn,
    keras.losses.mean_absolute_error,
    keras.losses.mean_absolute_percentage_error,
    keras.losses.mean_squared_error,
    keras.losses.mean_squared_logarithmic_error,
    keras.losses.poisson,
    keras.losses.squared_hinge,
)


@dataclass(frozen=True)
class LossTerm:
    """One output's loss.

    Attributes:
        each: (N,), each sample's own loss.
        batch_value: Takes the (N,) weights of the whole batch and a `Gather`. Gives the loss of the batch, and
            what Keras logs for it, which differs only under `reduction=None`.
        static_rows: The output's rows, if the trace knows them. Keras weights its log of the loss by them.
        factor: Its entry in `loss_weights`.
    """

    each: tf.Tensor
    batch_value: Callable[[tf.Tensor, Gather], tuple[tf.Tensor, tf.Tensor]]
    static_rows: int | None = None
    factor: float = 1.0


def weighted_sum(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Return Σ weight × value, to which a sample without weight adds nothing, even if its value is infinite.

    Args:
        values: (N,).
        weights: (N,).

    Example:
        >>> float(weighted_sum(tf.constant([3.0, float("inf")]), tf.constant([2.0, 0.0])))
        6.0
    """
    return tf.reduce_sum(weights * tf.where(weights == 0, 0.0, values))


class CompiledLoss:
    """The `loss` and `loss_weights` of `compile`, matched to a model's outputs by Keras itself.

    Args:
        loss: Anything that `keras.Model.compile` takes.
        loss_weights: The same.
        output_names: Those of a Functional model.

    Example:
        >>> (term,) = CompiledLoss("mae").terms(tf.zeros((2, 1)), tf.constant([[1.0], [3.0]]))
        >>> term.each.numpy().tolist()
        [1.0, 3.0]
    """

    def __init__(self, loss: Any, loss_weights: Any = None, output_names: list[str] | None = None) -> None:
        self.given = loss
        self._matcher = internals.LossMatcher(loss, loss_weights, output_names=output_names)

    @property
    def trackers(self) -> list[keras.Metric]:
        """The mean that Keras logs for each term. There are none for a single term, or before the first batch."""
        return list(self._matcher.trackers)

    @property
    def classifies(self) -> bool:
        """Whether this is one loss that takes the output for scores of classes."""
        if isinstance(self.given, str):
            return "categorical" in self.given.lower()
        return getattr(self.given, "fn", self.given) in _CLASSIFYING or "Categorical" in type(self.given).__name__

    def terms(self, targets: Any, outputs: Any, sample_weight: Any = None) -> list[LossTerm]:
        """Return a term for each output that has a loss.

        Args:
            targets: Keras's `y`.
            outputs: What the model returned.
            sample_weight: Keras's `sample_weight`.

        Raises:
            UserError: If losses, targets and outputs don't match, or a loss can't be told for each sample.
        """
        try:
            matches = self._matcher.match(targets, outputs, sample_weight)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"Keras knows no such loss, or can't match it to the targets and the outputs ({error}). Give compile "
                f"one loss or one for each output, and give fit a target for each. Received: loss={self.given!r}."
            ) from error
        if len(matches) > 1 and not tf.nest.is_nested(outputs):
            raise UserError(
                "One output takes one loss; Keras would drop all but the first. Write a function that adds them. "
                f"Received: loss={self.given!r}."
            )
        return [
            replace(_term(match), factor=match.factor, static_rows=tf.nest.flatten(match.output)[0].shape[0])
            for match in matches
        ]


def _term(match: internals.LossMatch) -> LossTerm:
    """The steps of `keras.losses.Loss.__call__`, with the samples kept apart."""
    loss, function = match.loss, getattr(match.loss, "fn", None)
    has_stock_call = type(loss).__call__.__module__.startswith("keras.")
    if not has_stock_call:
        raise UserError(
            f"{type(loss).__name__} overrides __call__, which gives one number for the whole batch. Move its code "
            "to call(y_true, y_pred), and return a value for each sample."
        )
    target, output = (
        tf.nest.map_structure(lambda part: keras.ops.convert_to_tensor(part, loss.dtype), parts)
        for parts in (match.target, match.output)
    )
    if function in (keras.losses.dice, keras.losses.tversky) and _pools_samples(loss, output):
        return _overlap_term(match, *internals.match_ranks(target, output))

    if function in _ELEMENTWISE and len(output.shape) == len(target.shape) == 1:
        return _flat_term(match, target, output)

    values = loss.call(target, output)
    rows = tf.nest.flatten(output)[0].shape[:1]
    if len(values.shape) == 0 or not values.shape[:1].is_compatible_with(rows):
        raise UserError(
            f"The loss {loss.name} gives one number for the whole batch, or mixes its samples, so they can't be "
            "weighted. Return a per-sample loss: reduce over any axis but the first. Received: values of shape "
            f"{tuple(values.shape)}."
        )
    masks = [mask for mask in (internals.mask_of(match.output), internals.mask_of(values)) if mask is not None]
    mask = tf.cast(masks[0] & masks[-1], tf.float32) if masks else None
    return _separable_term(tf.cast(values, tf.float32), match.sample_weight, mask, loss.reduction)


def _separable_term(values: tf.Tensor, sample_weight: Any, mask: tf.Tensor | None, reduction: str | None) -> LossTerm:
    """The term of a loss that is a sum or a mean of `values` (N, ...)."""
    scale = None if sample_weight is None else _align(sample_weight, values)
    if mask is not None:
        mask = _align(mask, values)
        scale = mask if scale is None else scale * mask
    scaled = values if scale is None else values * scale

    # A sample's loss is its numerator over its denominator, and a batch's mean is the ratio of their sums.
    size = sample_sum(tf.ones_like(scaled))
    if mask is None:
        each = numerators = sample_mean(scaled)
        denominators = tf.ones_like(each)
    else:
        numerators, denominators = sample_mean(scaled), sample_mean(mask)
        each = tf.math.divide_no_nan(numerators, denominators)
    if reduction == "mean_with_sample_weight" and scale is not None:
        denominators = sample_sum(scale) / size
    is_summed = reduction in ("sum", "none", None)
    if is_summed:
        each = sample_sum(scaled)

    def batch_value(weights: tf.Tensor, gather: Gather) -> tuple[tf.Tensor, tf.Tensor]:
        if not is_summed:
            mean = _ratio(gather(numerators), gather(denominators), weights)
            return mean, mean
        total = weighted_sum(gather(each), _with_mean_one(weights))
        return total, total if reduction == "sum" else _ratio(gather(each), gather(size), weights)

    return LossTerm(each, batch_value)


def _pooled_term(match: internals.LossMatch, each: tf.Tensor, pool: Callable[..., tf.Tensor]) -> LossTerm:
    """The term of a stock loss that gives Keras one number for the batch, which is `pool(weights, gather)`."""

    def batch_value(weights: tf.Tensor, gather: Gather) -> tuple[tf.Tensor, tf.Tensor]:
        pooled = pool(weights, gather)
        if match.sample_weight is None and len(pooled.shape) == 0:
            return pooled, pooled
        if match.sample_weight is None:  # a value for each class, say
            mean, is_summed = tf.reduce_mean(pooled), match.loss.reduction in ("sum", "none", None)
            total = tf.reduce_sum(pooled) if is_summed else mean
            return total, total if match.loss.reduction == "sum" else mean
        # Keras multiplies the pooled loss by each sample's weight, and reduces the products.
        repeated = tf.ones_like(each)[:, None] * tf.reshape(pooled, (1, -1))
        return _separable_term(repeated, match.sample_weight, None, match.loss.reduction).batch_value(weights, gather)

    if internals.mask_of(match.output) is not None:
        raise UserError(
            f"The loss {match.loss.name} pools the samples of a batch, so Keras can't apply the output's mask to "
            "it. Pass axis=-1 to the loss, or give an output of shape (N,) the shape (N, 1)."
        )
    return LossTerm(each, batch_value)


def _flat_term(match: internals.LossMatch, target: tf.Tensor, output: tf.Tensor) -> LossTerm:
    """The term of an output of shape (N,), over whose samples the loss itself takes the mean or the sum."""
    each = tf.cast(match.loss.call(target[:, None], internals.as_column(output)), tf.float32)

    def pool(weights: tf.Tensor, gather: Gather) -> tf.Tensor:
        if match.loss.fn is keras.losses.kl_divergence:
            return weighted_sum(gather(each), _with_mean_one(weights))
        return _ratio(gather(each), tf.ones_like(weights), weights)

    return _pooled_term(match, each, pool)


def _pools_samples(loss: keras.losses.Loss, output: tf.Tensor) -> bool:
    axis = getattr(loss, "axis", None)
    return axis is None or any(one % len(output.shape) == 0 for one in tf.nest.flatten(axis))


def _overlap_term(match: internals.LossMatch, target: tf.Tensor, output: tf.Tensor) -> LossTerm:
    """Dice's or Tversky's loss of sums over the whole batch, to which each sample adds by its weight."""
    loss = match.loss
    target, output = tf.cast(target, tf.float32), tf.cast(output, tf.float32)
    parts = (target * output, (1 - target) * output, target * (1 - output))

    def from_sums(hits: tf.Tensor, false_alarms: tf.Tensor, misses: tf.Tensor) -> tf.Tensor:
        if loss.fn is keras.losses.dice:
            return 1 - 2 * hits / (2 * hits + false_alarms + misses + keras.config.epsilon())
        alpha, beta = getattr(loss, "alpha", 0.5), getattr(loss, "beta", 0.5)
        return 1 - hits / (hits + alpha * false_alarms + beta * misses + keras.config.epsilon())

    def pool(weights: tf.Tensor, gather: Gather) -> tf.Tensor:
        weights = per_sample(_with_mean_one(weights), output)
        weighted = (weights * tf.where(weights == 0, 0.0, gather(part)) for part in parts)
        return from_sums(*(tf.reduce_sum(part, getattr(loss, "axis", None)) for part in weighted))

    return _pooled_term(match, from_sums(*map(sample_sum, parts)), pool)


def _align(scale: Any, values: tf.Tensor) -> tf.Tensor:
    """Weights or a mask with the rank of `values`. Their first axis is the batch."""
    scale = tf.cast(scale, tf.float32)
    while len(scale.shape) > len(values.shape) and scale.shape[-1] == 1:
        scale = tf.squeeze(scale, -1)
    missing_axes = len(values.shape) - len(scale.shape)
    if missing_axes < 0 or len(scale.shape) == 0:
        raise UserError(
            f"sample_weight and masks need an entry for each sample, or for each value of the loss, whose shape is "
            f"{tuple(values.shape)}. Received: shape {tuple(scale.shape)}."
        )
    return scale[(..., *[None] * missing_axes)]


def _ratio(numerators: tf.Tensor, denominators: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(weighted_sum(numerators, weights), tf.reduce_sum(weights * denominators))


def _with_mean_one(weights: tf.Tensor) -> tf.Tensor:
    """The weights, scaled so that the winners' average 1. A selector's scale then can't change a sum."""
    winners = tf.reduce_sum(tf.cast(weights != 0, tf.float32))
    return weights * tf.math.divide_no_nan(winners, tf.reduce_sum(weights))
