"""Manipulations that move an image's content."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import override

from prl_keras.core.component import register
from prl_keras.core.errors import UserError, check_choice, check_number
from prl_keras.core.tensors import flat, materialize, per_sample
from prl_keras.pipelines.manipulations.base import Manipulation, checked_levels

__all__ = ["Disparity", "Rotate", "Shift", "Symmetry"]

_BUNDLE = 8  # images that are turned together, as many as a vector register holds


def _shift_matrix(size: int, margin: int, shift: float) -> np.ndarray:
    """(size, size): pad an axis by `margin`, shift it, and shrink it back (bilinear, antialiased)."""
    padded = size + 2 * margin
    scale = padded / size
    centres = (np.arange(size) + 0.5) * scale - 0.5
    shrink = np.maximum(0, 1 - np.abs(np.arange(padded) - centres[:, None]) / scale)
    move = np.maximum(0, 1 - np.abs(np.arange(padded)[:, None] - (np.arange(size) + margin + shift)))
    return (shrink / shrink.sum(1, keepdims=True) @ move).astype(np.float32)


def _shifted_copies(x: tf.Tensor, margin: int, shifts: Sequence[Sequence[float]], choice: tf.Tensor) -> tf.Tensor:
    """Each image shifted sideways by every entry of its row of `shifts`: (N, H, W, entries·C)."""
    _, height, width, channels = x.shape
    vertical = _shift_matrix(height, margin, 0)
    # (choices, W, W·entries): one product gives all of an image's copies, already interleaved.
    table = np.stack([np.stack([_shift_matrix(width, margin, s).T for s in row], -1) for row in shifts])
    table = table.reshape(len(shifts), width, -1)
    shrunk = tf.reshape(tf.transpose(x, (0, 3, 2, 1)), (-1, height)) @ vertical.T
    planes = tf.linalg.matrix_transpose(tf.reshape(shrunk, (-1, channels, width, height)))
    moved = tf.matmul(tf.reshape(planes, (-1, channels * height, width)), tf.gather(table, choice))
    moved = tf.reshape(moved, (-1, channels, height, width, len(shifts[0])))
    return tf.reshape(tf.transpose(moved, (0, 2, 3, 4, 1)), (-1, height, width, len(shifts[0]) * channels))


def _bundles(level: tf.Tensor, levels: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Samples in bundles of one level: their rows (bundles, _BUNDLE), and each sample's place among those, (N,).

    The number of bundles depends only on the batch's size. Spare places hold row 0.
    """
    count = tf.shape(level)[0]
    is_at = tf.one_hot(level, levels, dtype=tf.int32)
    first_bundle = tf.cumsum((tf.reduce_sum(is_at, 0) + _BUNDLE - 1) // _BUNDLE, exclusive=True)
    places = tf.reduce_sum(is_at * (_BUNDLE * first_bundle + tf.cumsum(is_at, exclusive=True)), 1)
    bundles = tf.minimum(count, (count + levels * (_BUNDLE - 1)) // _BUNDLE)
    rows = tf.scatter_nd(places[:, None], tf.range(count), [bundles * _BUNDLE])
    return tf.reshape(rows, (-1, _BUNDLE)), places


def _share_beyond(stimuli: np.ndarray, pixels: float) -> np.ndarray:
    """The share of each image in its last `pixels` columns; if negative, in its first."""
    profile = np.abs(stimuli).sum((1, 3))[:, :: -1 if pixels > 0 else 1]
    lost = profile @ np.clip(abs(pixels) - np.arange(profile.shape[1]), 0, 1)
    return lost / np.maximum(profile.sum(1), 1e-30)


@register
class Disparity(Manipulation):
    """Two eyes' views, shifted in opposite directions with a random sign; the channels double.

    The image is padded by `margin`, shifted, and resized to what it was.

    Args:
        pixels: δ at each level.
        shift: Each eye moves by δ ("full") or by δ/2 ("half").
        margin: Padding on each side; by default the largest δ, so that nothing is cut off.

    Raises:
        UserError: If the levels are no list of different numbers within range.

    Example:
        >>> Disparity([0, 2])(np.zeros((3, 28, 28, 1)), level=1).shape
        TensorShape([3, 28, 28, 2])
    """

    variants = 2

    def __init__(
        self, pixels: Sequence[float] = (0, 2, 4, 6, 8), shift: str = "full", margin: int | None = None, **kwargs: Any
    ) -> None:
        pixels = checked_levels("pixels", pixels, 0, 512)
        super().__init__(pixels, **kwargs)
        check_choice("shift", shift, ("full", "half"))
        self.margin = math.ceil(max(pixels)) if margin is None else margin
        check_number("margin", self.margin, 0, 512, whole=True)
        self.shifts = np.array(pixels) * (1 if shift == "full" else 0.5)

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        eyes = [(sign * shift, -sign * shift) for shift in self.shifts for sign in (1, -1)]
        return _shifted_copies(stimuli, self.margin, eyes, 2 * level + seeds % 2)

    @override
    def cut_off(self, stimuli: np.ndarray, level: int) -> np.ndarray:
        excess = max(0, self.shifts[level] - self.margin)
        return (_share_beyond(stimuli, excess) + _share_beyond(stimuli, -excess)) / 2


@register
class Shift(Manipulation):
    """Move the image right or down by whole pixels; negative ones move it left or up.

    Args:
        pixels: The shift at each level.
        axis: "horizontal" or "vertical".
        margin: Black added on both ends of that axis, which makes the image larger. By default it is
            the largest shift, so that nothing is cut off and nothing is resampled.

    Raises:
        UserError: If the levels are no list of different numbers within range.
    """

    def __init__(
        self, pixels: Sequence[int], axis: str = "horizontal", margin: int | None = None, **kwargs: Any
    ) -> None:
        pixels = checked_levels("pixels", pixels, -512, 512, whole=True)
        super().__init__(pixels, **kwargs)
        check_choice("axis", axis, ("horizontal", "vertical"))
        self.pixels, self.axis = np.array(pixels, np.int32), 2 if axis == "horizontal" else 1
        self.margin = max(map(abs, pixels)) if margin is None else margin
        check_number("margin", self.margin, 0, 512, whole=True)

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        size = stimuli.shape[self.axis]
        origin = np.arange(size + 2 * self.margin) - self.margin - self.pixels[:, None]
        origin = np.where((origin >= 0) & (origin < size), origin, size).astype(np.int32)
        padded = tf.pad(stimuli, [(0, int(axis == self.axis)) for axis in range(4)])
        return tf.gather(padded, tf.gather(origin, level), axis=self.axis, batch_dims=1)

    @override
    def cut_off(self, stimuli: np.ndarray, level: int) -> np.ndarray:
        shift = int(self.pixels[level])
        return _share_beyond(stimuli.swapaxes(self.axis, 2), math.copysign(max(0, abs(shift) - self.margin), shift))


@register
class Symmetry(Manipulation):
    """Mirror one half of the image onto the other. Which half is kept is random.

    Args:
        axes: The levels: two or more of "both", "left-right", "top-bottom" and "none".

    Raises:
        UserError: If one is another.
    """

    variants = 4

    def __init__(self, axes: Sequence[str] = ("both", "left-right", "top-bottom", "none"), **kwargs: Any) -> None:
        super().__init__(axes, **kwargs)
        for name in axes:
            check_choice("symmetry", name, ("both", "left-right", "top-bottom", "none"))

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        for name, axis, keep_first in (("left-right", 2, seeds % 2 == 0), ("top-bottom", 1, seeds % 4 < 2)):
            size = stimuli.shape[axis]
            mirrored = tf.gather([each in (name, "both") for each in self.levels], level)
            second = np.arange(size).reshape([size if other == axis else 1 for other in range(4)]) >= size / 2
            replaced = per_sample(mirrored, stimuli) & (per_sample(keep_first, stimuli) == second)
            stimuli = tf.where(replaced, tf.reverse(stimuli, [axis]), stimuli)
        return stimuli


@register
class Rotate(Manipulation):
    """Turn the image anticlockwise about its centre.

    Two confounds are avoided by default. A round aperture hides the corners, which only some angles would
    cut off. And every angle is resampled through the same Gaussian: bilinear interpolation would blur
    45° but leave 0° and 90° sharp.

    Args:
        degrees: The angle at each level.
        aperture: Fade to black outside the largest circle that fits.
        resampling: "gaussian" (σ = 0.8 pixels) or "bilinear".

    Raises:
        UserError: If the levels are no list of different numbers, or when the aperture meets an image under 8 pixels.
    """

    def __init__(
        self, degrees: Sequence[float], aperture: bool = True, resampling: str = "gaussian", **kwargs: Any
    ) -> None:
        degrees = checked_levels("degrees", degrees)
        super().__init__(degrees, **kwargs)
        check_choice("resampling", resampling, ("gaussian", "bilinear"))
        self.angles, self.aperture, self.resampling = np.radians(degrees), aperture, resampling

    def _origins(self, height: int, width: int, sign: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The row and column that each pixel comes from: two arrays (levels, H·W)."""
        y, x = np.indices((height, width)).reshape(2, -1) - np.array([[height - 1], [width - 1]]) / 2
        cos, sin = np.cos(self.angles)[:, None], np.sin(sign * self.angles)[:, None]
        return np.round(cos * y + sin * x + (height - 1) / 2, 9), np.round(cos * x - sin * y + (width - 1) / 2, 9)

    def _window(self, height: int, width: int) -> np.ndarray:
        if not self.aperture:
            return np.ones(height * width, np.float32)
        if min(height, width) < 8:
            raise UserError(f"A round aperture needs images of 8 pixels a side or more. Received: {height}×{width}.")
        radius = np.hypot(*(np.indices((height, width)).reshape(2, -1) - np.array([[height - 1], [width - 1]]) / 2))
        # It closes short of the border, where the Gaussian would reach beyond the image.
        inside = np.clip((min(height, width) / 2 - 1 - radius) / 2, 0, 1)
        return (np.sin(inside * np.pi / 2) ** 2).astype(np.float32)

    def _taps(self, origins: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Pixels and weights along one axis: two arrays (taps, levels, H·W)."""
        gaussian = self.resampling == "gaussian"
        pixels = np.floor(origins) + (np.arange(-2, 4) if gaussian else np.arange(2))[:, None, None]
        weights = np.exp(-((pixels - origins) ** 2) / (2 * 0.8**2)) if gaussian else 1 - np.abs(pixels - origins)
        weights /= weights.sum(0)
        if not self.aperture:
            weights *= (pixels >= 0) & (pixels < size)
        return pixels.clip(0, size - 1).astype(np.int32), weights.astype(np.float32)

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        _, height, width, channels = stimuli.shape
        # Images of one angle become further channels of one image, so that each place is looked up once for all.
        rows, places = _bundles(level, len(self.levels))
        bundled = tf.transpose(tf.gather(flat(stimuli), rows), (0, 2, 1))
        bundled = materialize(tf.reshape(bundled, (-1, height * width, channels * _BUNDLE)))
        turned = materialize(self._turned(bundled, tf.gather(level, rows[:, 0]), height, width))
        images = tf.transpose(tf.reshape(turned, (-1, height * width * channels, _BUNDLE)), (0, 2, 1))
        return tf.gather(tf.reshape(images, (-1, height, width, channels)), places)

    def _turned(self, pixels: tf.Tensor, level: tf.Tensor, height: int, width: int) -> tf.Tensor:
        """Images, (N, H·W, C), each at its `level`."""
        down, across = (
            [[tf.gather(tap, level) for tap in table] for table in self._taps(origins, size)]
            for origins, size in zip(self._origins(height, width), (height, width), strict=True)
        )
        terms = [
            tf.gather(pixels, row * width + column, batch_dims=1) * (row_weight * column_weight)[..., None]
            for row, row_weight in zip(*down, strict=True)
            for column, column_weight in zip(*across, strict=True)
        ]
        return tf.add_n(terms) * self._window(height, width)[:, None]

    @override
    def cut_off(self, stimuli: np.ndarray, level: int) -> np.ndarray:
        _, height, width, _ = stimuli.shape
        rows, columns = (places[level] for places in self._origins(height, width, sign=-1))
        inside = (np.abs(rows - (height - 1) / 2) <= height / 2) & (np.abs(columns - (width - 1) / 2) <= width / 2)
        mass = np.abs(stimuli).sum(3).reshape(len(stimuli), -1)
        return mass @ (1 - inside * self._window(height, width)) / np.maximum(mass.sum(1), 1e-30)
