"""The convolutional autoencoder's layers, rewritten for XLA on a CPU.

XLA's CPU convolutions are slow, and their gradients slower. Here a 3×3 convolution of stride 2 goes from a large map
to a small one as sums of positions, matrix products over the channels, and sums of those; `product_groups.py` says
which. The transposed convolution takes the same steps backwards, and each is the other's gradient.

Maps are (positions, channels, N). With the batch last, every sum runs over long contiguous rows, however few the
channels. The functions take Keras's own kernels, so there is one weight layout.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from prl_keras.core import internals
from prl_keras.core.tensors import flat, materialize, sparse_product
from prl_keras.models.product_groups import Group

_ALL_BUT_CHANNELS = (0, 2)


def suits(layer: keras.Layer) -> bool:
    """Whether these kernels are the faster ones here: under XLA, on one CPU device, in float32."""
    return (
        internals.is_tracing_for_xla()
        and layer.compute_dtype == "float32"
        and not tf.distribute.has_strategy()
        and not tf.config.get_visible_devices("GPU")
    )


def batch_last(images: tf.Tensor) -> tf.Tensor:
    """Return `images`, (N, H, W, C), as maps, (H·W, C, N)."""
    _, height, width, channels = shape = images.shape

    @tf.custom_gradient
    def move(images: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        maps = tf.reshape(tf.transpose(flat(images)), (height * width, channels, -1))
        return materialize(maps), lambda upstream: batch_first(upstream, shape[1:])

    return move(images)


def batch_first(maps: tf.Tensor, shape: tf.TensorShape) -> tf.Tensor:
    """Return `maps`, (H·W, C, N), as N images of this `shape`, (H, W, C)."""

    @tf.custom_gradient
    def move(maps: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        rows = tf.transpose(tf.reshape(maps, (shape.num_elements(), -1)))
        return tf.reshape(rows, (-1, *shape)), batch_last

    return move(maps)


def convolve(x: tf.Tensor, kernel: tf.Tensor, groups: Sequence[Group]) -> tf.Tensor:
    """Return what `Conv2D(F, 3, 2)` gives without its bias, (small positions, F, N).

    Args:
        x: (large positions, C, N).
        kernel: (3, 3, C, F).
        groups: The `product_groups` of the two sizes and the padding.
    """

    @tf.custom_gradient
    def product(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        patches = _patches(x, groups)

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            terms = _terms(upstream, groups)
            return _to_large(terms, kernel, groups), _to_kernel(patches, terms, groups)

        return _to_small(patches, kernel, groups), gradient

    return product(x, tf.convert_to_tensor(kernel))


def convolve_transposed(x: tf.Tensor, kernel: tf.Tensor, groups: Sequence[Group]) -> tf.Tensor:
    """Return what `Conv2DTranspose(C, 3, 2)` gives without its bias, (large positions, C, N).

    Args:
        x: (small positions, F, N).
        kernel: (3, 3, C, F).
        groups: The `product_groups` of the two sizes and the cropping.
    """

    @tf.custom_gradient
    def product(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        terms = _terms(x, groups)

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            patches = _patches(upstream, groups)
            return _to_small(patches, kernel, groups), _to_kernel(patches, terms, groups)

        return _to_large(terms, kernel, groups), gradient

    return product(x, tf.convert_to_tensor(kernel))


def _patches(large: tf.Tensor, groups: Sequence[Group]) -> list[tf.Tensor]:
    """For each group, what its terms see of a large map: (terms, depth·C, N)."""
    large, channels = materialize(large), large.shape[1]
    # Stored before they are reshaped, or else XLA would divide to find each element's place.
    sums = [materialize(sparse_product(group.inputs, large)) for group in groups]
    return [tf.reshape(x, (group.terms, group.depth * channels, -1)) for x, group in zip(sums, groups, strict=True)]


def _terms(small: tf.Tensor, groups: Sequence[Group]) -> list[tf.Tensor]:
    """For each group, what its terms see of a small map: (terms, F, N)."""
    small = materialize(small)
    return [sparse_product(group.outputs, small) for group in groups]


def _weights(kernel: tf.Tensor, group: Group) -> tf.Tensor:
    """The matrix of each term, (terms, depth·C, F); or the one that all share, (depth·C, F)."""
    if group.shares_weights:
        return tf.reshape(kernel, (-1, kernel.shape[3]))
    return tf.reshape(group.taps @ tf.reshape(kernel, (9, -1)), (group.terms, -1, kernel.shape[3]))


def _times(weights: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Each term of `x` times its matrix, or times the shared one."""
    return weights @ x if len(weights.shape) == 3 else tf.einsum("ij,tjn->tin", weights, x)


def _to_small(patches: Sequence[tf.Tensor], kernel: tf.Tensor, groups: Sequence[Group]) -> tf.Tensor:
    """The convolution, from the `_patches` of its input."""
    parts = []
    for x, group in zip(patches, groups, strict=True):
        # XLA's fast product takes no transposed first factor.
        weights = materialize(tf.linalg.matrix_transpose(_weights(kernel, group)))
        parts.append(sparse_product(group.outputs.T, _times(weights, x)))
    return materialize(tf.add_n(parts))


def _to_large(terms: Sequence[tf.Tensor], kernel: tf.Tensor, groups: Sequence[Group]) -> tf.Tensor:
    """The transposed convolution, from the `_terms` of its input."""
    parts = []
    for x, group in zip(terms, groups, strict=True):
        products = _times(_weights(kernel, group), x)
        products = tf.reshape(products, (group.terms * group.depth, kernel.shape[2], -1))
        parts.append(sparse_product(group.inputs.T, products))
    return materialize(tf.add_n(parts))


def _to_kernel(patches: Sequence[tf.Tensor], terms: Sequence[tf.Tensor], groups: Sequence[Group]) -> tf.Tensor:
    """The kernel's gradient, from one side's values and the other side's gradient."""
    parts = []
    for large, small, group in zip(patches, terms, groups, strict=True):
        if group.shares_weights:
            parts.append(tf.einsum("tin,tjn->ij", large, small))
        else:
            to_weights = tf.matmul(large, small, transpose_b=True)
            parts.append(group.taps.T @ tf.reshape(to_weights, (group.terms * group.depth, -1)))
    return tf.reshape(tf.add_n(parts), (3, 3, -1, terms[0].shape[1]))


def by_channel(values: tf.Tensor) -> tf.Tensor:
    """Return one value for each channel, shaped to broadcast against maps."""
    return tf.reshape(values, (-1, 1))


def normalize_relu(x: tf.Tensor, bias: tf.Tensor, norm: keras.Layer, training: bool) -> tf.Tensor:
    """`relu(norm(x + bias))` for a `BatchNormalization` layer, whose moving statistics it updates."""
    if not (training and norm.trainable):
        scale = norm.gamma * tf.math.rsqrt(norm.moving_variance + norm.epsilon)
        return tf.nn.relu(x * by_channel(scale) + by_channel(norm.beta + (bias - norm.moving_mean) * scale))

    def mean_of(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(values, _ALL_BUT_CHANNELS)

    mean = tf.stop_gradient(mean_of(x))
    # With a mean of its own, this difference isn't shared with the one below, and so is never stored.
    variance = tf.stop_gradient(mean_of(tf.square(x - by_channel(materialize(mean)))))
    for moving, value in ((norm.moving_mean, mean + bias), (norm.moving_variance, variance)):
        moving.assign(moving * norm.momentum + value * (1 - norm.momentum))
    precision = tf.math.rsqrt(variance + norm.epsilon)

    @tf.custom_gradient
    def normalize(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        centred = x - by_channel(mean)
        y = tf.nn.relu(centred * by_channel(gamma * precision) + by_channel(beta))

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            # Two reductions give all three gradients, the paths through mean and variance included.
            upstream = tf.where(y > 0, upstream, 0.0)
            to_beta = mean_of(upstream)
            to_gamma = (mean_of(upstream * x) - mean * to_beta) * precision
            to_input = upstream - by_channel(to_beta) - centred * by_channel(to_gamma * precision)
            count = tf.cast(tf.size(x) // x.shape[1], tf.float32)
            return to_input * by_channel(gamma * precision), to_gamma * count, to_beta * count

        return y, gradient

    # The batch mean cancels the bias. It stays in the graph, with gradient zero, so that it decays.
    return normalize(x, tf.convert_to_tensor(norm.gamma), norm.beta + 0.0 * bias)
