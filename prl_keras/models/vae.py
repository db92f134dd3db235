"""A variational autoencoder with a Gaussian code."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import override

from prl_keras.core import randomness
from prl_keras.core.component import register
from prl_keras.core.errors import check_number
from prl_keras.core.tensors import flat, sample_sum
from prl_keras.models.record import Record
from prl_keras.models.representation import Initializers, Representation, autoencoder_record, dense_stack

__all__ = ["VAE"]


def bernoulli_record(
    x: tf.Tensor, code: tf.Tensor, logits: tf.Tensor, divergence: tf.Tensor, beta: float, **fields: Any
) -> Record:
    """The record of a variational model whose pixels are Bernoulli variables.

    Args:
        x: Its inputs.
        code: Their codes.
        logits: The decoder's outputs.
        divergence: (N,), the KL term.
        beta: Its weight in the loss.
        **fields: Further fields.
    """
    logits = tf.cast(logits, tf.float32)
    surprise = sample_sum(tf.nn.sigmoid_cross_entropy_with_logits(x, logits))
    penalty = beta * divergence
    fields.update(loss=surprise + penalty, penalty=penalty, negative_elbo=surprise + divergence)
    return autoencoder_record(x, code, tf.sigmoid(logits), **fields)


@register
class VAE(Representation):
    """A dense VAE. The loss is cross-entropy summed over pixels + `beta` × KL to a standard normal.

    The code is the posterior's mean; training decodes a sample, and evaluation the mean.

    Args:
        shape: That of one stimulus.
        latent: The size of the code.
        hidden: Units of the layer on each side of the code.
        beta: The weight of the KL term.
        seed: Fixes the initial weights.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(
        self,
        shape: Sequence[int],
        latent: int = 6,
        hidden: int = 256,
        beta: float = 1.0,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(shape, latent, **kwargs)
        check_number("hidden", hidden, 1, 65536, whole=True)
        check_number("beta", beta, 0)
        self.beta = beta
        start = Initializers(seed).pytorch
        self.encoder = dense_stack([math.prod(shape), hidden, 2 * latent], start, "encoder")
        self.decoder = dense_stack([latent, hidden, math.prod(shape)], start, "decoder")

    def _posterior(self, x: tf.Tensor) -> list[tf.Tensor]:
        """Mean and log variance."""
        return tf.split(tf.cast(self.encoder(flat(self.checked(x))), tf.float32), 2, axis=1)

    def _logits(self, code: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self.decoder(code), (-1, *self.stimulus_shape))

    @override
    def encode(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self._posterior(x)[0]

    def decode(self, code: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Return the stimuli that a batch of `code` stands for. `training` is as in Keras."""
        return tf.sigmoid(self._logits(code))

    @override
    def record(self, x: tf.Tensor, seeds: tf.Tensor, step: tf.Tensor, training: bool) -> Record:
        mean, log_variance = self._posterior(x)
        sample = mean
        if training:
            sample += tf.exp(log_variance / 2) * randomness.normal(seeds, "VAE", (self.latent,))
        divergence = sample_sum(tf.square(mean) + tf.exp(log_variance) - log_variance - 1) / 2
        return bernoulli_record(self.checked(x), mean, self._logits(sample), divergence, self.beta)
