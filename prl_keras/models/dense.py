"""Autoencoders with one hidden layer."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import override

from prl_keras.core.component import register
from prl_keras.core.errors import check_number
from prl_keras.core.tensors import flat, sample_mean
from prl_keras.models.record import Record
from prl_keras.models.representation import Initializers, Representation, autoencoder_record, dense_stack

__all__ = ["LinearAutoencoder", "SparseAutoencoder"]


@register
class LinearAutoencoder(Representation):
    """Two affine maps. Trained on full batches, it finds the subspace of the leading principal components.

    Args:
        shape: That of one stimulus.
        latent: The size of the code.
        seed: Fixes the initial weights.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(self, shape: Sequence[int], latent: int = 6, seed: int = 0, **kwargs: Any) -> None:
        super().__init__(shape, latent, **kwargs)
        start = Initializers(seed).pytorch
        self.encoder = dense_stack([math.prod(shape), latent], start, "encoder")
        self.decoder = dense_stack([latent, math.prod(shape)], start, "decoder")

    @override
    def encode(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.encoder(flat(self.checked(x)))

    def decode(self, code: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Return the stimuli that a batch of `code` stands for. `training` is as in Keras."""
        return tf.reshape(self.decoder(code), (-1, *self.stimulus_shape))

    @override
    def record(self, x: tf.Tensor, seeds: tf.Tensor, step: tf.Tensor, training: bool) -> Record:
        code = self.encode(x)
        return autoencoder_record(self.checked(x), code, self.decode(code), penalty=self._penalty(code))

    def _penalty(self, code: tf.Tensor) -> tf.Tensor:
        return tf.zeros(tf.shape(code)[:1])


@register
class SparseAutoencoder(LinearAutoencoder):
    """One hidden ReLU layer, which is the code. The loss is mean squared error + `sparsity` × mean code.

    Args:
        shape: That of one stimulus.
        latent: The size of the code.
        sparsity: The weight of the mean code in the loss.
        seed: Fixes the initial weights.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(
        self, shape: Sequence[int], latent: int = 64, sparsity: float = 0.01, seed: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(shape, latent, seed, **kwargs)
        check_number("sparsity", sparsity, 0)
        self.sparsity = sparsity

    @override
    def encode(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.nn.relu(super().encode(x))

    def _penalty(self, code: tf.Tensor) -> tf.Tensor:
        return self.sparsity * sample_mean(code)
