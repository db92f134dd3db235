"""A contrastive encoder, and the random views that it compares."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import override

from prl_keras.core import randomness
from prl_keras.core.component import register
from prl_keras.core.errors import check_number
from prl_keras.core.tensors import flat, per_sample
from prl_keras.models.record import Record
from prl_keras.models.representation import Initializers, Representation, dense_stack

__all__ = ["ContrastiveEncoder", "random_view"]

Augment = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


@register
def random_view(x: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
    """Shift an image by up to a tenth of each side; scale any input by 0.7 to 1 and add noise of 0.05.

    Args:
        x: A batch of stimuli.
        seeds: (N,), which fix each one's view.

    Returns:
        The views, shaped like `x`.
    """
    if len(x.shape) == 4:
        for axis in (1, 2):
            size = x.shape[axis]
            reach = max(1, size // 10)
            shift = randomness.integers(seeds, f"view {axis}") % (2 * reach + 1) - reach
            origin = tf.clip_by_value(tf.range(size) + shift[:, None], 0, size - 1)
            x = tf.gather(x, origin, axis=axis, batch_dims=1)
    gain = per_sample(0.7 + 0.3 * randomness.uniform(seeds, "view gain"), x)
    return gain * x + 0.05 * randomness.normal(seeds, "view noise", tuple(x.shape[1:]))


@register
class ContrastiveEncoder(Representation):
    """A dense encoder trained as in SimCLR: each of two random views must pick the other out of the batch.

    A sample's loss is the mean of its two cross-entropies. Samples that aren't selected still serve as
    negatives. Calling the model gives the code; there is no reconstruction.

    Args:
        shape: That of one stimulus.
        latent: The size of the code.
        hidden: Units of each of the two hidden layers.
        temperature: Divides the cosine similarities.
        augment: (stimuli, seeds) -> a random view of each.
        seed: Fixes the initial weights.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(
        self,
        shape: Sequence[int],
        latent: int = 16,
        hidden: int = 256,
        temperature: float = 0.2,
        augment: Augment = random_view,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(shape, latent, **kwargs)
        check_number("hidden", hidden, 1, 65536, whole=True)
        check_number("temperature", temperature, 1e-4)
        self.temperature, self.augment = temperature, augment
        self.encoder = dense_stack([math.prod(shape), hidden, hidden, latent], Initializers(seed).pytorch, "encoder")

    @override
    def encode(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.cast(self.encoder(flat(self.checked(x))), tf.float32)

    @override
    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.encode(x)

    @override
    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (input_shape[0], self.latent)

    @override
    def record(self, x: tf.Tensor, seeds: tf.Tensor, step: tf.Tensor, training: bool) -> Record:
        x = self.checked(x)
        views = [self.encode(self.augment(x, randomness.mix(seeds, view))) for view in (0, 1)]
        first, second = (tf.math.l2_normalize(view, 1) for view in views)
        match = tf.reduce_sum(first * second, 1) / self.temperature
        itself = 1e9 * tf.eye(tf.shape(x)[0])

        def cross_entropy(anchor: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
            across = tf.matmul(anchor, other, transpose_b=True)
            among = tf.matmul(anchor, anchor, transpose_b=True) - itself
            return tf.reduce_logsumexp(tf.concat([across, among], 1) / self.temperature, 1) - match

        code = self.encode(x)
        return Record(loss=(cross_entropy(first, second) + cross_entropy(second, first)) / 2, code=code, output=code)
