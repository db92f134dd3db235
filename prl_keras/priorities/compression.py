"""The preference for inputs that compress well."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import override

from prl_keras.core.component import register
from prl_keras.core.errors import UserError, check_choice
from prl_keras.core.tensors import standardise
from prl_keras.models.record import Record
from prl_keras.priorities.base import Priority
from prl_keras.priorities.energy import Energy, as_energy, laplacian_energy

__all__ = ["Compression"]


@register
class Compression(Priority):
    """Prefer inputs that are reconstructed well for their energy. An input with no energy ranks last.

    The energy is always that of the input, also where the model reconstructs a target of its own.

    Args:
        energy: "laplacian", "sobel", "gaussian", "spectrogram", or a function from (N, ...) to (N,).
        form: "ratio" is -error / energy (López et al., Eq. 6). "difference" is energy - error, each
            standardised over the batch (Eq. 5).

    Raises:
        UserError: If a name is unknown.

    Example:
        >>> record = Record(inputs=tf.constant([[1.0, 1.0], [0.0, 0.0]]), error=tf.constant([0.5, 0.0]))
        >>> Compression()(record).numpy().tolist()
        [-0.25, -inf]
    """

    def __init__(self, energy: str | Energy = laplacian_energy, form: str = "ratio", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("form", form, ("ratio", "difference"))
        self.energy, self.form = as_energy(energy), form

    @override
    def call(self, record: Record) -> tf.Tensor:
        error, energy = record.error, tf.cast(self.energy(record.inputs), tf.float32)
        if len(energy.shape) != 1:
            raise UserError(f"energy must give one number for each sample. Received: shape {tuple(energy.shape)}.")
        if self.form == "ratio":
            return tf.where(energy > 0, -error / energy, -math.inf)
        return tf.add_n([standardise(tf.where(energy > 0, term, -math.inf)) for term in (energy, -error)])
