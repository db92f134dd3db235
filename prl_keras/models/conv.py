"""The convolutional autoencoder of López et al. (2024), for any image size."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from typing_extensions import override

from prl_keras.core.component import register
from prl_keras.core.errors import UserError, check_choice, check_number
from prl_keras.core.tensors import flat, sample_sum
from prl_keras.models import cpu_kernels
from prl_keras.models.product_groups import Size, product_groups
from prl_keras.models.record import Record
from prl_keras.models.representation import Initializers, Representation, built

__all__ = ["ConvAutoencoder"]


class _Stage(keras.layers.Layer):
    """A 3×3 convolution of stride 2 or its transpose, padded as in PyTorch; then batch norm and ReLU."""

    def __init__(
        self, convolution: keras.Layer, pad: Size, input_size: Size, size: Size, normalized: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.convolution = convolution
        self.transposed = isinstance(convolution, keras.layers.Conv2DTranspose)
        self.pad, self.input_size, self.size = map(tf.TensorShape, (pad, input_size, size))
        self.norm = None
        if normalized:
            on_several_devices = tf.distribute.get_strategy().num_replicas_in_sync > 1
            norm = keras.layers.BatchNormalization(
                momentum=0.9, epsilon=1e-5, synchronized=on_several_devices, dtype=self.dtype_policy
            )
            self.norm = built(norm, *size, convolution.filters)
        self.built = True

    @override
    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:  # (N, H, W, C)
        (top, left), (height, width), count = self.pad, self.size, tf.shape(x)[0]
        # A device's part of a batch may be empty, and oneDNN's convolution of that has the wrong shape.
        spare = (0, int(tf.distribute.has_strategy()))
        if self.transposed:
            # An even size without padding has a last row that no tap reaches: it holds the bias alone.
            x = self.convolution(tf.pad(x, (spare, (0, 1), (0, 1), (0, 0))))
            x = x[:, top : top + height, left : left + width]
        else:
            x = self.convolution(tf.pad(x, (spare, (top, top), (left, left), (0, 0))))
        if any(spare):
            x = x[:count]
        return x if self.norm is None else tf.nn.relu(self.norm(x, training=training))

    @override
    def tuned(self, x: tf.Tensor, training: bool) -> tf.Tensor:  # (H·W, C, N)
        apply = cpu_kernels.convolve_transposed if self.transposed else cpu_kernels.convolve
        large, small = (self.size, self.input_size) if self.transposed else (self.input_size, self.size)
        kernel = self.convolution.kernel
        x = apply(x, kernel, product_groups(tuple(self.pad), tuple(small), tuple(large), kernel.shape[2]))
        if self.norm is None:
            return x + cpu_kernels.by_channel(self.convolution.bias)
        return cpu_kernels.normalize_relu(x, self.convolution.bias, self.norm, training)


@register
class ConvAutoencoder(Representation):
    """Three strided convolutions, two dense layers, a linear code, and the mirror image of all that.

    The loss is Eq. 2: mean squared error + `sparsity` × the mean of all hidden activations.

    Args:
        shape: (height, width, channels).
        latent: Size of the code.
        filters: Filters of the first convolution; the next two double them.
        hidden: Units of the dense layer on each side of the code.
        sparsity: η.
        output: "sigmoid" or "linear".
        seed: Fixes the initial weights.
        kernels: "auto" takes the tuned kernels under XLA on a CPU and Keras's layers elsewhere; "tuned"
            and "stock" force one. They share their weights and agree to rounding.

    Raises:
        UserError: If `shape` is no image's, or a number is out of range.

    Example:
        >>> model = ConvAutoencoder((28, 28, 2))
        >>> model.encode(tf.zeros((5, 28, 28, 2))).shape
        TensorShape([5, 6])
    """

    def __init__(
        self,
        shape: Sequence[int],
        latent: int = 6,
        filters: int = 16,
        hidden: int = 256,
        sparsity: float = 0.01,
        output: str = "sigmoid",
        seed: int = 0,
        kernels: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(shape, latent, **kwargs)
        if len(shape) != 3:
            raise UserError(
                f"ConvAutoencoder takes images of shape (height, width, channels). Received: shape={tuple(shape)}. "
                "For vectors use SparseAutoencoder."
            )
        check_number("filters", filters, 1, 1024, whole=True)
        check_number("hidden", hidden, 1, 65536, whole=True)
        check_number("sparsity", sparsity, 0)
        check_choice("output", output, ("sigmoid", "linear"))
        check_choice("kernels", kernels, ("auto", "tuned", "stock"))
        self.sparsity, self.sigmoid, self.kernels = sparsity, output == "sigmoid", kernels

        start, policy = Initializers(seed), {"dtype": self.dtype_policy}
        channels = [shape[2], filters, 2 * filters, 4 * filters]
        sizes: list[Any] = [(shape[0], shape[1])]
        pads: list[Any] = []
        for depth in range(3):
            # The paper's third convolution has no padding; a small image needs it all the same.
            pads.append(tuple(int(depth < 2 or n < 3) for n in sizes[-1]))
            sizes.append(tuple((n + 2 * p - 3) // 2 + 1 for n, p in zip(sizes[-1], pads[-1], strict=True)))
        self.bottom = tf.TensorShape((*sizes[3], channels[3]))

        def stage(kind: type, depth: int, source: int, target: int, name: str) -> _Stage:
            layer = kind(channels[target], 3, 2, **start.pytorch(9 * channels[depth]), **policy)
            layer = built(layer, None, None, channels[source])  # type: ignore[arg-type]
            return _Stage(layer, pads[depth], sizes[source], sizes[target], normalized=target > 0, name=name, **policy)

        def dense(inputs: int, units: int, name: str) -> keras.Layer:
            return built(keras.layers.Dense(units, name=name, **start.pytorch(inputs), **policy), inputs)

        width = math.prod(self.bottom)
        self.down = [stage(keras.layers.Conv2D, d, d, d + 1, f"down_{d + 1}") for d in range(3)]
        self.to_hidden, self.to_code = dense(width, hidden, "to_hidden"), dense(hidden, latent, "to_code")
        self.from_code, self.to_maps = dense(latent, hidden, "from_code"), dense(hidden, width, "to_maps")
        self.up = [stage(keras.layers.Conv2DTranspose, d, d + 1, d, f"up_{3 - d}") for d in (2, 1, 0)]
        maps = [math.prod(size) * count for size, count in zip(sizes[1:], channels[1:], strict=True)]
        self.hidden_units = 2 * (sum(maps) + hidden)

    def _tuned(self) -> bool:
        return self.kernels == "tuned" or (self.kernels == "auto" and cpu_kernels.suits(self))

    def _as_maps(self, images: tf.Tensor) -> tf.Tensor:
        """From Keras's layout to that of the kernels in use."""
        return cpu_kernels.batch_last(images) if self._tuned() else images

    def _as_images(self, maps: tf.Tensor, shape: tf.TensorShape) -> tf.Tensor:
        """From the layout of the kernels in use to Keras's, in which each image has this `shape`."""
        return cpu_kernels.batch_first(maps, shape) if self._tuned() else maps

    def _sums(self, maps: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(maps, (0, 1)) if self._tuned() else sample_sum(maps)

    def _through(self, stages: list[_Stage], x: tf.Tensor, training: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """The stages' output, and each sample's summed hidden activity."""
        activity = 0.0
        for stage in stages:
            x = stage.tuned(x, training) if self._tuned() else stage(x, training=training)
            if stage.norm is not None:
                activity += self._sums(x)
        return x, activity

    def _encode(self, maps: tf.Tensor, training: bool) -> tuple[tf.Tensor, tf.Tensor]:
        maps, activity = self._through(self.down, maps, training)
        hidden = tf.nn.relu(self.to_hidden(flat(self._as_images(maps, self.bottom))))
        return self.to_code(hidden), activity + sample_sum(hidden)

    def _decode(self, code: tf.Tensor, training: bool) -> tuple[tf.Tensor, tf.Tensor]:
        hidden = tf.nn.relu(self.from_code(code))
        maps = tf.nn.relu(self.to_maps(hidden))
        y, activity = self._through(self.up, self._as_maps(tf.reshape(maps, (-1, *self.bottom))), training)
        y = tf.cast(y, tf.float32)
        return tf.sigmoid(y) if self.sigmoid else y, activity + sample_sum(hidden) + sample_sum(maps)

    @override
    def encode(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self._encode(self._as_maps(self.checked(x)), training)[0]

    def decode(self, code: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Return the stimuli that a batch of `code` stands for. `training` is as in Keras."""
        return self._as_images(self._decode(code, training)[0], self.stimulus_shape)

    @override
    def record(self, x: tf.Tensor, seeds: tf.Tensor, step: tf.Tensor, training: bool) -> Record:
        # The error is taken in the kernels' layout, so a step needn't bring the reconstruction back.
        maps = self._as_maps(self.checked(x))
        code, encoding = self._encode(maps, training)
        y, decoding = self._decode(code, training)
        error = self._sums(tf.square(y - maps)) / self.stimulus_shape.num_elements()
        penalty = self.sparsity * (encoding + decoding) / self.hidden_units
        y, code = self._as_images(y, self.stimulus_shape), tf.cast(code, tf.float32)
        return Record(code=code, reconstruction=y, output=y, error=error, penalty=penalty, loss=error + penalty)
