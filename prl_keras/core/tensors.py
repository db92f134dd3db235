"""Per-sample reductions, scores on a common scale, and operations that XLA needs help with."""

import math

import numpy as np
import tensorflow as tf
from scipy import sparse

from prl_keras.core import internals


def materialize(x: tf.Tensor) -> tf.Tensor:
    """Return `x`. XLA must store it, where it would work it out again inside each of its readers."""
    return internals.optimization_barrier(x) if internals.is_tracing_for_xla() else x


def sparse_product(matrix: np.ndarray | sparse.sparray, x: tf.Tensor) -> tf.Tensor:
    """Return `matrix` times `x` along the first axis of `x`, for a constant matrix with few entries in a row.

    It is a weighted sum of gathers, which XLA fuses into one loop. That is fast if the other axes are long.

    Example:
        >>> sparse_product(np.array([[1, 0, -1], [0, 2, 0]]), tf.constant([[1.0], [2.0], [4.0]])).numpy().tolist()
        [[-3.0], [4.0]]
    """
    matrix = sparse.csr_array(matrix, dtype=np.float32, copy=True)
    matrix.eliminate_zeros()
    counts = np.diff(matrix.indptr)
    # A row with fewer entries than the longest is filled up with zeros.
    is_entry = np.arange(max(1, counts.max())) < counts[:, None]
    columns, factors = np.zeros(is_entry.shape, np.int32), np.zeros(is_entry.shape, np.float32)
    columns[is_entry], factors[is_entry] = matrix.indices, matrix.data
    if np.array_equal(factors, np.ones((x.shape[0], 1))) and np.array_equal(columns[:, 0], np.arange(x.shape[0])):
        return x
    shape = (-1,) + (1,) * (len(x.shape) - 1)
    entries = zip(columns.T, factors.T, strict=True)
    return tf.add_n([tf.gather(x, rows) * factor.reshape(shape) for rows, factor in entries])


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
