"""Manipulations that change how an image looks, and leave its content in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import ndimage
from typing_extensions import override

from prl_keras.core import randomness
from prl_keras.core.component import register
from prl_keras.core.errors import UserError, check_choice
from prl_keras.pipelines.manipulations.base import Manipulation, checked_levels, of_level

__all__ = ["Blur", "Colour", "Contrast", "Noise"]

_COLOURS = ("red", "green", "blue")


@register
class Colour(Manipulation):
    """Show a grey image in one channel of three.

    Args:
        colours: The levels: two or three of "red", "green" and "blue".

    Raises:
        UserError: If one is another, or when it is called on images that aren't grey.
    """

    def __init__(self, colours: Sequence[str] = _COLOURS, **kwargs: Any) -> None:
        super().__init__(colours, **kwargs)
        for colour in colours:
            check_choice("colour", colour, _COLOURS)

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        if stimuli.shape[3] != 1:
            raise UserError(
                f"Colour takes grey images. Received: {stimuli.shape[3]} channels. "
                "Read them with colour=False; in settings, that is source.colour = false."
            )
        channel = tf.gather([_COLOURS.index(colour) for colour in self.levels], level)
        return stimuli * tf.one_hot(channel, 3)[:, None, None]


@register
class Blur(Manipulation):
    """Gaussian blur of `sigmas` pixels. Borders reflect, so the mean intensity stays.

    Args:
        sigmas: The standard deviation at each level, from 0 to 512.

    Raises:
        UserError: If the levels are no list of different numbers within range.
    """

    def __init__(self, sigmas: Sequence[float], **kwargs: Any) -> None:
        sigmas = checked_levels("sigmas", sigmas, 0, 512)
        super().__init__(sigmas, **kwargs)
        self.sigmas = np.array(sigmas)

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        def matrices(size: int) -> tf.Tensor:
            eye = np.eye(size, dtype=np.float32)
            return tf.gather(np.stack([ndimage.gaussian_filter(eye, (sigma, 0)) for sigma in self.sigmas]), level)

        stimuli = tf.einsum("nih,nhwc->niwc", matrices(stimuli.shape[1]), stimuli)
        return tf.einsum("njw,nhwc->nhjc", matrices(stimuli.shape[2]), stimuli)


@register
class Contrast(Manipulation):
    """Scale each channel about its mean, which stays. `factors` end at 1, since more would clip.

    Args:
        factors: The factor at each level, from 0 to 1.

    Raises:
        UserError: If the levels are no list of different numbers within range.
    """

    def __init__(self, factors: Sequence[float], **kwargs: Any) -> None:
        factors = checked_levels("factors", factors, 0, 1)
        super().__init__(factors, **kwargs)
        self.factors = np.array(factors)

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        mean = tf.reduce_mean(stimuli, (1, 2), keepdims=True)
        return mean + of_level(self.factors, level, stimuli) * (stimuli - mean)  # type: ignore[arg-type]


@register
class Noise(Manipulation):
    """Add uniform noise with the standard deviations `sigmas`, up to 0.28.

    Clipped noise would brighten dark images. So every level first shrinks the image towards grey by the
    same amount, just enough to keep the strongest noise inside [0, 1].

    Args:
        sigmas: The standard deviation at each level.

    Raises:
        UserError: If the levels are no list of different numbers within range.
    """

    noisy = True

    def __init__(self, sigmas: Sequence[float], **kwargs: Any) -> None:
        sigmas = checked_levels("sigmas", sigmas, 0, 0.28)
        super().__init__(sigmas, **kwargs)
        self.reach = np.sqrt(3) * np.array(sigmas)

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        room = float(self.reach.max())
        noise = 2 * randomness.uniform(seeds, "pixel noise", tuple(stimuli.shape[1:])) - 1
        return room + (1 - 2 * room) * stimuli + of_level(self.reach, level, stimuli) * noise  # type: ignore[arg-type]
