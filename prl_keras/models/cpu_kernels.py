"""The convolutional autoencoder's layers, rewritten for XLA on a CPU.

XLA's CPU convolutions are slow, and their gradients slower. A 3×3 convolution of stride 2 is one
matrix product with the nine strided slices of its input (`_gather`); its input gradient, like the
transposed convolution, is a product whose nine slices are added back (`_scatter`).

Maps are (channels, height, width, N). With the batch last, every slice copies long contiguous rows,
however few the channels. The functions take Keras's own kernels, so there is one weight layout.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from prl_keras.core import internals

Size = tuple[int, int]
_TAPS = [(row, column) for row in range(3) for column in range(3)]
_POSITIONS = (1, 2, 3)


def suits(layer: keras.Layer) -> bool:
    """Whether these kernels are the faster ones here: under XLA, on one CPU device, in float32."""
    return (
        internals.is_tracing_for_xla()
        and layer.compute_dtype == "float32"
        and not tf.distribute.has_strategy()
        and not tf.config.get_visible_devices("GPU")
    )


def _materialize(x: tf.Tensor) -> tf.Tensor:
    """Make XLA store `x`, where it would work out its indices again inside each of its readers."""
    return internals.optimization_barrier(x) if internals.is_tracing_for_xla() else x


def swap_batch(x: tf.Tensor) -> tf.Tensor:
    """(N, H, W, C) -> (C, H, W, N), and back."""

    @tf.custom_gradient
    def swap(x: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        return _materialize(tf.transpose(x, (3, 1, 2, 0))), swap

    return swap(x)


def _matrix(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, (x.shape[0], -1))


def _maps(matrix: tf.Tensor, size: Size) -> tf.Tensor:
    return tf.reshape(matrix, (matrix.shape[0], *size, -1))


def _gather(x: tf.Tensor, pad: Size, small: Size) -> tf.Tensor:
    """(C, H, W, N) -> (9·C, h·w·N): what each tap of the kernel sees."""
    x = tf.pad(x, ((0, 0), (pad[0], pad[0]), (pad[1], pad[1]), (0, 0)))
    height, width = (2 * n - 1 for n in small)
    # Three by three, since XLA copies a stack of nine twice.
    columns = tf.stack([x[:, :, j : j + width : 2] for j in range(3)])
    return tf.reshape(tf.stack([columns[:, :, i : i + height : 2] for i in range(3)]), (9 * x.shape[0], -1))


def _scatter(columns: tf.Tensor, pad: Size, small: Size, large: Size) -> tf.Tensor:
    """The adjoint of `_gather`. A tap reaches one parity of rows and columns, so four sums interleave."""
    half = [(n + 1) // 2 for n in large]
    phases: dict[Size, list[tf.Tensor]] = {(0, 0): [], (0, 1): [], (1, 0): [], (1, 1): []}
    for (i, j), tap in zip(_TAPS, tf.split(_maps(columns, small), 9), strict=True):
        (down, row), (right, column) = divmod(i - pad[0], 2), divmod(j - pad[1], 2)
        tap = tap[:, max(0, -down) :, max(0, -right) :]
        margins = [(max(0, shift), half[axis] - small[axis] - shift) for axis, shift in enumerate((down, right))]
        phases[row, column].append(tf.pad(tap, ((0, 0), *margins, (0, 0))))
    sums = {phase: tf.add_n(taps) for phase, taps in phases.items()}
    rows = [tf.stack([sums[row, 0], sums[row, 1]], 3) for row in (0, 1)]
    whole = tf.reshape(tf.stack(rows, 2), (columns.shape[0] // 9, 2 * half[0], 2 * half[1], -1))
    return _materialize(whole[:, : large[0], : large[1]])


def convolve(x: tf.Tensor, kernel: tf.Tensor, pad: Size, small: Size) -> tf.Tensor:
    """Return what `Conv2D(F, 3, 2)` gives without its bias, (F, *small, N).

    Args:
        x: (C, H, W, N).
        kernel: (3, 3, C, F).
        pad: The zeros on each side of the rows and of the columns.
        small: The output's height and width.
    """
    large = (x.shape[1], x.shape[2])

    @tf.custom_gradient
    def product(x: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        patches = _gather(x, pad, small)

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            upstream = _matrix(upstream)
            to_input = _scatter(weights @ upstream, pad, small, large)
            return to_input, tf.matmul(patches, upstream, transpose_b=True)

        return _maps(tf.matmul(weights, patches, transpose_a=True), small), gradient

    return product(x, tf.reshape(kernel, (-1, kernel.shape[-1])))


def convolve_transposed(x: tf.Tensor, kernel: tf.Tensor, pad: Size, large: Size) -> tf.Tensor:
    """Return what `Conv2DTranspose(C, 3, 2)` gives without its bias, (C, *large, N).

    Args:
        x: (F, h, w, N).
        kernel: (3, 3, C, F).
        pad: The rows and columns that are cropped from the start.
        large: The output's height and width.
    """
    small = (x.shape[1], x.shape[2])

    @tf.custom_gradient
    def product(x: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            patches = _gather(upstream, pad, small)
            to_input = _maps(tf.matmul(weights, patches, transpose_a=True), small)
            return to_input, tf.matmul(patches, _matrix(x), transpose_b=True)

        return _scatter(weights @ _matrix(x), pad, small, large), gradient

    return product(x, tf.reshape(kernel, (-1, kernel.shape[-1])))


def by_channel(values: tf.Tensor) -> tf.Tensor:
    """Return one value for each channel, shaped to broadcast against maps."""
    return tf.reshape(values, (-1, 1, 1, 1))


def normalize_relu(x: tf.Tensor, bias: tf.Tensor, norm: keras.Layer, training: bool) -> tf.Tensor:
    """`relu(norm(x + bias))` for a `BatchNormalization` layer, whose moving statistics it updates."""
    if not (training and norm.trainable):
        scale = norm.gamma * tf.math.rsqrt(norm.moving_variance + norm.epsilon)
        return tf.nn.relu(x * by_channel(scale) + by_channel(norm.beta + (bias - norm.moving_mean) * scale))

    def mean_of(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(values, _POSITIONS)

    mean = tf.stop_gradient(mean_of(x))
    variance = tf.stop_gradient(mean_of(tf.square(x - by_channel(mean))))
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
            to_beta, to_gamma = mean_of(upstream), mean_of(upstream * centred) * precision
            to_input = upstream - by_channel(to_beta) - centred * by_channel(to_gamma * precision)
            count = tf.cast(tf.size(x) // x.shape[0], tf.float32)
            return to_input * by_channel(gamma * precision), to_gamma * count, to_beta * count

        return y, gradient

    # The batch mean cancels the bias. It stays in the graph, with gradient zero, so that it decays.
    return normalize(x, tf.convert_to_tensor(norm.gamma), norm.beta + 0.0 * bias)
