"""Per-sample reductions, and scores on a common scale."""

import math

import tensorflow as tf


def flat(x: tf.Tensor) -> tf.Tensor:
    """Return `x`, (N, ...), as (N, D), even if the batch is empty."""
    rest = x.shape[1:]
    width = rest.num_elements() if rest.is_fully_defined() else tf.reduce_prod(tf.shape(x)[1:])
    return tf.reshape(x, (tf.shape(x)[0], width))


def sample_sum(x: tf.Tensor) -> tf.Tensor:
    """Return the sum of each sample of `x` in float32, (N,)."""
    return tf.reduce_sum(flat(tf.cast(x, tf.float32)), 1)


def sample_mean(x: tf.Tensor) -> tf.Tensor:
    """Return the mean of each sample of `x` in float32, (N,)."""
    return tf.reduce_mean(flat(tf.cast(x, tf.float32)), 1)


def per_sample(values: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Give (N,) values trailing axes, so that they broadcast against `like`."""
    return tf.reshape(values, (-1,) + (1,) * (len(like.shape) - 1))


def nan_last(scores: tf.Tensor) -> tf.Tensor:
    """Return `scores` with -inf for NaN, which would otherwise rank first."""
    return tf.where(tf.math.is_nan(scores), -math.inf, scores)


def standardise(scores: tf.Tensor) -> tf.Tensor:
    """z-scores over the finite entries of (N,). NaN and -inf give -inf; +inf joins the largest.

    >>> standardise(tf.constant([-1e-30, -3e-30, float("nan")])).numpy().round(3).tolist()
    [1.0, -1.0, -inf]
    """
    scores = nan_last(scores)
    largest = tf.reduce_max(tf.where(tf.math.is_finite(scores), scores, -math.inf))
    largest = tf.where(tf.math.is_finite(largest), largest, 0.0)
    usable = scores > -math.inf
    # Measured from the largest in float64, equal scores give exact zeros and tiny ones don't underflow.
    values = tf.cast(tf.minimum(scores, largest), tf.float64) - tf.cast(largest, tf.float64)
    zero = tf.zeros_like(values)
    count = tf.maximum(tf.reduce_sum(tf.cast(usable, tf.float64)), 1)
    centred = tf.where(usable, values - tf.reduce_sum(tf.where(usable, values, zero)) / count, zero)
    spread = tf.sqrt(tf.reduce_sum(tf.square(centred)) / count)
    return tf.where(usable, tf.cast(tf.math.divide_no_nan(centred, spread), tf.float32), -math.inf)
