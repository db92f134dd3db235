"""The base of the shipped models."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from typing_extensions import override

from prl_keras.core.component import Configured
from prl_keras.core.errors import UserError, check_number
from prl_keras.core.tensors import sample_mean
from prl_keras.models.record import Record

__all__ = ["Representation"]


class Representation(Configured, keras.Model):
    """A model with `encode`, perhaps `decode`, and a `record` that holds its own per-sample loss.

    It is built when it is made, and calling it gives the reconstruction.

    Args:
        shape: That of one stimulus.
        latent: The size of the code.
        **kwargs: For `keras.Model`.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(self, shape: Sequence[int], latent: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_number("latent", latent, 1, 65536, whole=True)
        self.stimulus_shape = tf.TensorShape(shape)
        self.latent = latent
        self.built = True

    def encode(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:  # (N, latent)
        """Return the codes of a batch `x`, (N, latent). `training` is as in Keras."""
        raise NotImplementedError

    def record(self, x: tf.Tensor, seeds: tf.Tensor, step: tf.Tensor, training: bool) -> Record:
        """Return what one forward pass tells of each sample.

        Args:
            x: A batch of stimuli.
            seeds: (N,), for any random draw.
            step: The number of training steps so far, for any schedule.
            training: As in Keras.
        """
        raise NotImplementedError

    @override
    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.decode(self.encode(x, training), training)

    @override
    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape

    def checked(self, x: tf.Tensor) -> tf.Tensor:
        """Return the batch `x` as float32.

        Raises:
            UserError: If its stimuli don't have this model's shape.
        """
        x = tf.convert_to_tensor(x)
        if not x.shape[1:].is_compatible_with(self.stimulus_shape):
            raise UserError(
                f"{type(self).__name__} takes stimuli of shape {tuple(self.stimulus_shape)}. "
                f"Received: a batch of shape {tuple(x.shape)}."
            )
        return tf.ensure_shape(tf.cast(x, tf.float32), (None, *self.stimulus_shape))


def autoencoder_record(x: tf.Tensor, code: tf.Tensor, reconstruction: tf.Tensor, **fields: Any) -> Record:
    """Return the record of an autoencoder.

    Args:
        x: Its inputs.
        code: Their codes.
        reconstruction: Its outputs.
        **fields: Further fields. Unless `loss` is among them, it is the error plus any `penalty`.
    """
    reconstruction = tf.cast(reconstruction, tf.float32)
    error = sample_mean(tf.square(reconstruction - x))
    fields.setdefault("loss", error + fields.get("penalty", 0.0))
    code = tf.cast(code, tf.float32)
    return Record(code=code, reconstruction=reconstruction, output=reconstruction, error=error, **fields)


class Initializers:
    """Initial weights for one layer after another, all from one seed."""

    def __init__(self, seed: int) -> None:
        check_number("seed", seed, 0, 2**31 - 1, whole=True)
        self._seeds = np.random.default_rng(seed)

    def _next(self) -> int:
        return int(self._seeds.integers(2**31 - 1))

    def pytorch(self, fan_in: int) -> dict[str, Any]:
        """Return PyTorch's default for a layer's arguments: kernel and bias uniform in ±1/sqrt(`fan_in`)."""
        bound = 1 / math.sqrt(fan_in)
        return {
            name: keras.initializers.RandomUniform(-bound, bound, seed=self._next())
            for name in ("kernel_initializer", "bias_initializer")
        }

    def glorot(self) -> dict[str, Any]:
        """Return Keras's default for a layer's arguments, with a seed."""
        return {"kernel_initializer": keras.initializers.GlorotUniform(seed=self._next())}


def built(layer: keras.Layer, *shape: int) -> keras.Layer:
    """Return `layer`, built for batches of inputs of this `shape`."""
    layer.build((None, *shape))
    return layer


def dense_stack(sizes: Sequence[int], start: Any, name: str, **options: Any) -> keras.Sequential:
    """Dense layers from `sizes[0]` to `sizes[-1]`, with ReLU between. `start(fan_in)` gives initializers."""
    layers = [
        keras.layers.Dense(size, "relu" if index < len(sizes) - 2 else None, **start(sizes[index]), **options)
        for index, size in enumerate(sizes[1:])
    ]
    return keras.Sequential([keras.Input((sizes[0],)), *layers], name=name)
