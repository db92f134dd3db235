"""The grouped non-negative autoencoder of the novelty paper."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from typing_extensions import override

from prl_keras.core.component import register
from prl_keras.core.errors import check_number
from prl_keras.core.tensors import flat, sample_sum
from prl_keras.models.record import Record
from prl_keras.models.representation import Initializers, Representation, autoencoder_record, dense_stack

__all__ = ["GroupedAutoencoder"]


@register
class GroupedAutoencoder(Representation):
    """A code of `groups` × `group_size` units, pushed to be small, non-negative, and alike within groups.

    Per sample: Σ(ŷ - y)² + Σz² + `negativity` × Σmax(-z, 0). Per batch: `weight_penalty` × ΣW², and
    `grouping` × (mean(1 - ρ) within groups + mean(ρ²) between them), where ρ is the correlation of two
    units over the samples that are trained on. The paper names these terms; their forms are ours.

    Args:
        shape: That of one stimulus.
        groups: Groups in the code.
        group_size: Units in each.
        hidden: Units of the layer on each side of the code.
        negativity: The weight of the term against negative units.
        weight_penalty: That of the squared kernels.
        grouping: That of the correlations.
        seed: Fixes the initial weights.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(
        self,
        shape: Sequence[int],
        groups: int = 3,
        group_size: int = 4,
        hidden: int = 32,
        negativity: float = 10.0,
        weight_penalty: float = 0.1,
        grouping: float = 20.0,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        for name, count in (("groups", groups), ("group_size", group_size), ("hidden", hidden)):
            check_number(name, count, 1, 4096, whole=True)
        for name, weight in (("negativity", negativity), ("weight_penalty", weight_penalty), ("grouping", grouping)):
            check_number(name, weight, 0)
        super().__init__(shape, groups * group_size, **kwargs)
        self.group_size, self.negativity, self.grouping = group_size, negativity, grouping
        glorot, sizes = Initializers(seed).glorot, [math.prod(shape), hidden, self.latent]
        decay = keras.regularizers.L2(weight_penalty)
        self.encoder = dense_stack(sizes, lambda _: glorot(), "encoder", kernel_regularizer=decay)
        self.decoder = dense_stack(sizes[::-1], lambda _: glorot(), "decoder", kernel_regularizer=decay)

    @override
    def encode(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.encoder(flat(self.checked(x)))

    def decode(self, code: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Return the stimuli that a batch of `code` stands for. `training` is as in Keras."""
        return tf.reshape(self.decoder(code), (-1, *self.stimulus_shape))

    @override
    def record(self, x: tf.Tensor, seeds: tf.Tensor, step: tf.Tensor, training: bool) -> Record:
        x, code = self.checked(x), self.encode(x)
        reconstruction = tf.cast(self.decode(code), tf.float32)
        penalty = sample_sum(tf.square(code) + self.negativity * tf.nn.relu(-code))
        loss = sample_sum(tf.square(reconstruction - x)) + penalty
        return autoencoder_record(x, code, reconstruction, loss=loss, penalty=penalty)

    def batch_loss(self, record: Record, weights: tf.Tensor) -> tf.Tensor:
        """Return the correlation terms of a `record`'s codes. A sample whose entry in `weights` is zero has no part."""
        share = tf.math.divide_no_nan(weights, tf.reduce_sum(weights))[:, None]
        centred = record.code - tf.reduce_sum(share * record.code, 0)
        covariance = tf.matmul(share * centred, centred, transpose_a=True)
        precision = tf.math.rsqrt(tf.linalg.diag_part(covariance) + 1e-6)
        correlation = covariance * precision * precision[:, None]
        group = np.arange(self.latent) // self.group_size
        between = group != group[:, None]
        within = ~between & ~np.eye(self.latent, dtype=bool)

        def mean_over(pairs: np.ndarray, values: tf.Tensor) -> tf.Tensor:
            return tf.reduce_sum(values * pairs.astype("float32")) / max(1, int(pairs.sum()))

        return self.grouping * (mean_over(within, 1 - correlation) + mean_over(between, tf.square(correlation)))
