"""The convolutional discrete VAE of Friede et al. (2023)."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf
from typing_extensions import override

from prl_keras.core import randomness
from prl_keras.core.component import register
from prl_keras.core.errors import UserError, check_number
from prl_keras.core.tensors import sample_sum
from prl_keras.models.record import Record
from prl_keras.models.representation import Initializers, Representation
from prl_keras.models.vae import bernoulli_record

__all__ = ["DiscreteVAE"]


@register
class DiscreteVAE(Representation):
    """Categorical latents, each read out as a point on a grid from -1 to 1.

    Training decodes softmax(logits + s·Gumbel), with s rising from 0.5 to 2 on a half cosine; evaluation
    adds no noise. The loss is cross-entropy summed over pixels + `beta` × KL to the uniform distribution.

    Args:
        shape: (height, width, channels). Each convolution halves the image, down to a side of 4 or four
            times; 64×64 gives the published network.
        latent: Number of categorical latents.
        categories: Categories of each.
        filters: Filters of the outer convolutions; the inner ones have twice as many.
        hidden: Units of the dense layers.
        beta: Weight of the KL term.
        anneal_steps: Training steps over which s rises.
        seed: Fixes the initial weights.

    Raises:
        UserError: If the sides can't be halved often enough, or a number is out of range.
    """

    def __init__(
        self,
        shape: Sequence[int],
        latent: int = 10,
        categories: int = 64,
        filters: int = 32,
        hidden: int = 256,
        beta: float = 1.0,
        anneal_steps: int = 300_000,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(shape, latent, **kwargs)
        check_number("categories", categories, 2, 4096, whole=True)
        check_number("filters", filters, 1, 1024, whole=True)
        check_number("hidden", hidden, 1, 65536, whole=True)
        check_number("beta", beta, 0)
        check_number("anneal_steps", anneal_steps, 1, whole=True)
        depth = min(4, int(math.log2(min(shape[:2]) / 4))) if len(shape) == 3 else 0
        if depth < 1 or shape[0] % 2**depth or shape[1] % 2**depth:
            raise UserError(
                "DiscreteVAE takes images whose sides are 8, 16, 32 or multiples of 16 from 64 up. "
                f"Received: shape={tuple(shape)}."
            )
        self.categories, self.beta, self.anneal_steps = categories, beta, anneal_steps
        layers, start = keras.layers, Initializers(seed).glorot
        strided = {"strides": 2, "padding": "same"}
        down = [(filters, 4), (filters, 4), (2 * filters, 2), (2 * filters, 2)][:depth]
        up = [2 * filters, filters, filters][4 - depth :]
        bottom = (shape[0] // 2**depth, shape[1] // 2**depth, 2 * filters)
        self.encoder = keras.Sequential(
            [
                keras.Input(tuple(shape)),
                *(layers.Conv2D(n, size, activation="relu", **strided, **start()) for n, size in down),
                layers.Flatten(),
                layers.Dense(hidden, "relu", **start()),
                layers.Dense(latent * categories, **start()),
                layers.Reshape((latent, categories), dtype="float32"),
            ],
            name="encoder",
        )
        self.decoder = keras.Sequential(
            [
                keras.Input((latent,)),
                layers.Dense(hidden, "relu", **start()),
                layers.Dense(math.prod(bottom), "relu", **start()),
                layers.Reshape(bottom),
                *(layers.Conv2DTranspose(n, 4, activation="relu", **strided, **start()) for n in up),
                layers.Conv2DTranspose(shape[2], 4, **strided, **start()),
            ],
            name="decoder",
        )

    def _on_grid(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(logits) * tf.linspace(-1.0, 1.0, self.categories), -1)

    @override
    def encode(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self._on_grid(self.encoder(self.checked(x)))

    def decode(self, code: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Return the stimuli that a batch of `code` stands for. `training` is as in Keras."""
        return tf.sigmoid(self.decoder(code))

    def noise_scale(self, step: tf.Tensor) -> tf.Tensor:
        """Return s, the scale of the Gumbel noise, at a `step` of training."""
        progress = tf.minimum(tf.cast(step, tf.float32) / self.anneal_steps, 1.0)
        return 1.25 - 0.75 * tf.cos(math.pi * progress)

    @override
    def record(self, x: tf.Tensor, seeds: tf.Tensor, step: tf.Tensor, training: bool) -> Record:
        x = self.checked(x)
        logits = self.encoder(x)
        sample = code = self._on_grid(logits)
        if training:
            uniform = randomness.uniform(seeds, "Gumbel", (self.latent, self.categories))
            sample = self._on_grid(logits - self.noise_scale(step) * tf.math.log(-tf.math.log(uniform)))
        posterior = tf.nn.softmax(logits)
        divergence = sample_sum(posterior * (tf.nn.log_softmax(logits) + math.log(self.categories)))
        return bernoulli_record(x, code, self.decoder(sample), divergence, self.beta, posterior=posterior)
