"""Surprise as saliency (López et al., Appendix B.5.2)."""

from typing import Any

import tensorflow as tf
from typing_extensions import override

from prl_keras.core import randomness
from prl_keras.core.component import register
from prl_keras.core.errors import check_number
from prl_keras.core.tensors import sample_sum
from prl_keras.models.record import MissingField, Record
from prl_keras.priorities.base import Priority

__all__ = ["Saliency"]


@register
class Saliency(Priority):
    """Prefer inputs in which a hidden patch is hard to predict from the rest. It costs a second pass.

    A patch at a random place is set to zero, and the score is the mean squared error of the frozen
    model's reconstruction inside it.

    Args:
        patch: The patch's side, as a share of each side of an image or of a vector's length.

    Raises:
        UserError: If `patch` is not between 0.001 and 1.
    """

    def __init__(self, patch: float = 0.3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_number("patch", patch, 0.001, 1)
        self.patch = patch

    def hidden(self, record: Record) -> tf.Tensor:
        """Ones inside each sample's patch, shaped like the inputs."""
        x = record.inputs
        mask = tf.ones_like(x)
        for axis in (1, 2) if len(x.shape) == 4 else (1,):
            size = x.shape[axis] or tf.shape(x)[axis]  # a model may take images of any size
            length = tf.maximum(1, tf.cast(tf.round(self.patch * tf.cast(size, tf.float64)), tf.int32))
            start = randomness.integers(record.seeds, f"patch {axis}") % (size - length + 1)
            offset = tf.range(size) - start[:, None]
            shape = [-1] + [size if other == axis else 1 for other in range(1, len(x.shape))]
            mask *= tf.reshape(tf.cast((offset >= 0) & (offset < length), tf.float32), shape)
        return mask

    @override
    def call(self, record: Record) -> tf.Tensor:
        if record.has("target"):
            raise MissingField(
                "Saliency compares a reconstruction with the stimulus, but this model names another target. Choose "
                "another priority, such as prl.priorities.ReconstructionError()."
            )
        x, mask = record.inputs, self.hidden(record)
        guess = record.rerun(x * (1 - mask)).reconstruction
        return sample_sum(mask * tf.square(guess - x)) / sample_sum(mask)
