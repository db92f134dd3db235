"""Energies: how much there is in a stimulus to encode. Each maps (N, ...) to (N,).

Filters run on each channel separately, with zeros beyond the border. The energy of anything that
isn't an image is its absolute sum.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from prl_keras.core.component import register
from prl_keras.core.errors import check_choice
from prl_keras.core.tensors import materialize, sample_sum

__all__ = ["gaussian_energy", "laplacian_energy", "sobel_energy", "spectrogram_energy"]

Energy = Callable[[tf.Tensor], tf.Tensor]


def _filtered(x: tf.Tensor, kernel: np.ndarray) -> tf.Tensor:
    # Shifted slices fuse into one loop under XLA. The channels join the columns, to keep its rows long.
    height, width, channels = tf.shape(x)[1], tf.shape(x)[2], tf.shape(x)[3]
    rows = tf.reshape(x, (-1, height, width * channels))
    rows = tf.pad(rows, ((0, 0), (1, 1), (channels, channels)))
    filtered = tf.add_n(
        [
            float(weight) * rows[:, i : i + height, j * channels : (j + width) * channels]
            for (i, j), weight in np.ndenumerate(kernel)
            if weight
        ]
    )
    return materialize(filtered)  # or else the sum that follows would have each slice stored


@register
def spectrogram_energy(x: tf.Tensor) -> tf.Tensor:
    """The absolute sum (López et al., Eq. 11)."""
    return sample_sum(tf.abs(x))


@register
def laplacian_energy(x: tf.Tensor) -> tf.Tensor:
    """The absolute sum after a 3×3 Laplacian (López et al., Eq. 10).

    >>> dot = np.pad(np.ones((1, 1, 1, 1), "float32"), ((0, 0), (1, 1), (1, 1), (0, 0)))
    >>> float(laplacian_energy(dot)[0])
    8.0
    """
    kernel = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]])
    return spectrogram_energy(_filtered(x, kernel) if len(x.shape) == 4 else x)


@register
def sobel_energy(x: tf.Tensor) -> tf.Tensor:
    """The summed magnitude of the Sobel gradient."""
    if len(x.shape) != 4:
        return spectrogram_energy(x)
    kernel = np.outer([1, 2, 1], [-1, 0, 1])
    return sample_sum(tf.sqrt(tf.square(_filtered(x, kernel)) + tf.square(_filtered(x, kernel.T))))


@register
def gaussian_energy(x: tf.Tensor) -> tf.Tensor:
    """The absolute sum of what a 3×3 Gaussian blur takes away.

    The blurred image's own sum would only measure brightness, not local change.
    """
    kernel = -np.outer([1, 2, 1], [1, 2, 1]) / 16
    kernel[1, 1] += 1
    return spectrogram_energy(_filtered(x, kernel) if len(x.shape) == 4 else x)


def as_energy(energy: str | Energy) -> Energy:
    """Return the function that `energy` is or names.

    Raises:
        UserError: If the name is unknown.
    """
    if callable(energy):
        return energy
    functions = (laplacian_energy, sobel_energy, gaussian_energy, spectrogram_energy)
    named = {function.__name__.removesuffix("_energy"): function for function in functions}
    check_choice("energy", energy, named)
    return named[energy]
