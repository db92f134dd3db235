"""Manipulations of waves (N, samples, ears). The task turns the result into a spectrogram."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import override

from prl_keras.core.component import register
from prl_keras.core.errors import UserError, check_number
from prl_keras.pipelines.manipulations.base import Manipulation, checked_levels
from prl_keras.pipelines.sources.sound_reading import RATE

__all__ = ["ITD", "FrequencyMask", "Interval", "LevelDifference", "TimeMask"]


class _Sound(Manipulation):
    domain = "sound"

    def __init__(self, name: str, values: Sequence[float], low: float, high: float, /, **kwargs: Any) -> None:
        values = checked_levels(name, values, low, high)
        super().__init__(values, **kwargs)
        self.values = np.array(values)


def _one_ear(waves: tf.Tensor, changed: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
    """Two ears, of which a random one hears `changed`."""
    return tf.where((seeds % 2)[:, None, None] == tf.range(2), changed, waves)


@register
class ITD(_Sound):
    """Interaural time difference: a random ear hears the sound `milliseconds` late.

    The paper's delays are far longer than a head's, which stay below 1 ms. What a delay pushes beyond the
    window is lost; the audit says how much.

    Args:
        milliseconds: The delay at each level.
        rate: The recordings' samples a second.

    Raises:
        UserError: If the levels are no list of different numbers within range.
    """

    variants = 2
    needs_mono = True  # a difference that the ears already have would add to every level

    def __init__(self, milliseconds: Sequence[float] = (0, 40, 80, 160), rate: int = RATE, **kwargs: Any) -> None:
        super().__init__("milliseconds", milliseconds, 0, 30_000, **kwargs)
        check_number("rate", rate, 1, whole=True)
        self.rate, self.delays = rate, np.rint(self.values * rate / 1000).astype(np.int32)

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        length, delayed = stimuli.shape[1], stimuli
        for index, delay in enumerate(self.delays):
            late = tf.pad(stimuli, ((0, 0), (delay, 0), (0, 0)))[:, :length]
            delayed = tf.where((level == index)[:, None, None], late, delayed)
        return _one_ear(stimuli, delayed, seeds)

    @override
    def cut_off(self, stimuli: np.ndarray, level: int) -> np.ndarray:
        power = np.square(stimuli).reshape(*stimuli.shape[:2], -1).sum(2)
        return power[:, max(0, power.shape[1] - self.delays[level]) :].sum(1) / np.maximum(power.sum(1), 1e-30)


@register
class LevelDifference(_Sound):
    """Interaural level difference: a random ear hears the sound `decibels` more quietly than the other.

    One ear gains half of it and the other loses half, so the mean level in dB stays. All levels are first
    turned down by half the largest difference, so that no ear passes the recording's peak.

    Args:
        decibels: The difference at each level, from 0 to 120.

    Raises:
        UserError: If the levels are no list of different numbers within range.
    """

    variants = 2
    needs_mono = True  # a difference that the ears already have would add to every level

    def __init__(self, decibels: Sequence[float], **kwargs: Any) -> None:
        super().__init__("decibels", decibels, 0, 120, **kwargs)

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        def scaled(sign: int) -> tf.Tensor:
            gains = 10 ** ((sign * self.values - self.values.max()) / 40)
            return stimuli * tf.gather(gains.astype(np.float32), level)[:, None, None]

        return _one_ear(scaled(1), scaled(-1), seeds)


@register
class Interval(_Sound):
    """Sound a recording together with a copy that is `semitones` higher, made by playing it faster.

    The faster copy ends sooner. So that duration is no confound, every level is cut to the length of the
    fastest one: half the window, if the largest interval is an octave.

    Args:
        semitones: The interval at each level, from 0 to 24.

    Raises:
        UserError: If the levels are no list of different numbers within range.
    """

    _TAPS = 16

    def __init__(self, semitones: Sequence[float], **kwargs: Any) -> None:
        super().__init__("semitones", semitones, 0, 24, **kwargs)
        self.ratios = 2 ** (self.values / 12)

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        length = int(stimuli.shape[1] / self.ratios.max())
        reach = int(np.ceil(self._TAPS / 2 * self.ratios.max()))
        ratios = self.ratios[:, None]
        times = np.arange(length) * ratios
        nearest = np.floor(times)
        # A windowed sinc, widened by the ratio so that it removes what would alias.
        offsets = (np.arange(-reach + 1, reach + 1)[:, None, None] + nearest - times) / ratios
        window = np.cos(np.pi * offsets / self._TAPS) ** 2 * (np.abs(offsets) < self._TAPS / 2)
        weights = (np.sinc(offsets) * window / ratios).astype(np.float32)
        padded = tf.pad(stimuli, ((0, 0), (reach - 1, reach + 1), (0, 0)))
        first = tf.gather(nearest.astype(np.int32), level)
        higher = tf.add_n(
            [
                tf.gather(padded, first + tap, batch_dims=1) * tf.gather(weight, level)[..., None]
                for tap, weight in enumerate(weights)
            ]
        )
        return (stimuli[:, :length] + higher) / 2


def _gaps(places: np.ndarray, widths: np.ndarray, extent: float, variants: int) -> np.ndarray:
    """(levels·variants, places): 0 inside a gap and 1 outside. The variants spread it over `extent`."""
    starts = (extent - widths[:, None]) * (np.arange(variants) + 0.5) / variants
    inside = (places >= starts[..., None]) & (places < (starts + widths[:, None])[..., None])
    return (~inside).reshape(-1, len(places)).astype(np.float32)


@register
class TimeMask(_Sound):
    """Silence a stretch of `milliseconds`, at one of four places in the window.

    Args:
        milliseconds: The length of the gap at each level.
        rate: The recordings' samples a second.

    Raises:
        UserError: If the levels are no list of different numbers, or when a gap is longer than the sounds.
    """

    variants = 4

    def __init__(self, milliseconds: Sequence[float], rate: int = RATE, **kwargs: Any) -> None:
        super().__init__("milliseconds", milliseconds, 0, 30_000, **kwargs)
        check_number("rate", rate, 1, whole=True)
        self.rate = rate

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        length, widths = stimuli.shape[1], np.rint(self.values * self.rate / 1000)
        if widths.max() > length:
            raise UserError(f"A mask of {self.values.max():g} ms is longer than the sounds.")
        gaps = _gaps(np.arange(length), widths, length, self.variants)
        return stimuli * tf.gather(gaps, level * self.variants + seeds % self.variants)[..., None]


@register
class FrequencyMask(_Sound):
    """Remove a band that is `hertz` wide, at one of four places below half the sample rate.

    Args:
        hertz: The width of the band at each level.
        rate: The recordings' samples a second.

    Raises:
        UserError: If the levels are no list of different numbers within range.
    """

    variants = 4

    def __init__(self, hertz: Sequence[float], rate: int = RATE, **kwargs: Any) -> None:
        check_number("rate", rate, 1, whole=True)
        super().__init__("hertz", hertz, 0, rate / 2, **kwargs)
        self.rate = rate

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        length = stimuli.shape[1]
        size = 2 ** int(np.ceil(np.log2(2 * length)))  # padded, so that ringing doesn't wrap around
        gaps = _gaps(np.fft.rfftfreq(size, 1 / self.rate), self.values, self.rate / 2, self.variants)
        gains = tf.gather(gaps, level * self.variants + seeds % self.variants)[:, None]
        spectrum = tf.signal.rfft(tf.transpose(stimuli, (0, 2, 1)), [size]) * tf.cast(gains, tf.complex64)
        return tf.transpose(tf.signal.irfft(spectrum, [size])[..., :length], (0, 2, 1))
