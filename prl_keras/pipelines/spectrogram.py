"""From waves to the spectrograms that a model gets."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from prl_keras.core.component import call_checked
from prl_keras.core.errors import UserError, check_choice, check_number


@dataclass(frozen=True)
class Spectrogram:
    """A mel spectrogram in which the `range_db` below a recording's peak are mapped to [0, 1].

    Attributes:
        bands: Mel bands, which become rows.
        fft_size: Samples in a frame.
        hop: Samples from one frame to the next. Frames become columns.
        range_db: The range that is kept.
        library: "librosa" uses its filter bank, and equals its `melspectrogram`. "tensorflow-io" uses
            that extra's frames and mel scale, which are different ones.
    """

    bands: int = 28
    fft_size: int = 1024
    hop: int = 430
    range_db: float = 60.0
    library: str = "librosa"

    def __post_init__(self) -> None:
        check_number("bands", self.bands, 1, 512, whole=True)
        check_number("fft_size", self.fft_size, 16, 16384, whole=True)
        check_number("hop", self.hop, 1, whole=True)
        check_number("range_db", self.range_db, 1, 200)
        check_choice("library", self.library, ("librosa", "tensorflow-io"))

    def power(self, waves: tf.Tensor, rate: int) -> tf.Tensor:
        """Return the mel power of `waves`, (..., samples) at `rate` a second, as (..., frames, bands)."""
        if self.library == "tensorflow-io":
            return self._power_by_tensorflow_io(waves, rate)
        import librosa

        half = self.fft_size // 2
        centred = tf.pad(waves, [(0, 0)] * (len(waves.shape) - 1) + [(half, half)])
        # Slices, since tf.signal.frame gathers sample by sample when the hop doesn't divide the frame.
        starts = range(0, centred.shape[-1] - self.fft_size + 1, self.hop)
        frames = tf.stack([centred[..., start : start + self.fft_size] for start in starts], -2)
        spectrum = tf.signal.rfft(frames * librosa.filters.get_window("hann", self.fft_size).astype("float32"))
        return tf.tensordot(tf.square(tf.math.real(spectrum)) + tf.square(tf.math.imag(spectrum)), self.bank(rate).T, 1)

    def bank(self, rate: int) -> np.ndarray:
        """Return each band's weight on each frequency of a frame's spectrum at this `rate`: (bands, frequencies)."""
        import librosa

        return librosa.filters.mel(sr=rate, n_fft=self.fft_size, n_mels=self.bands)

    def as_settings(self) -> dict[str, Any]:
        """Return the table from which `front_end` makes it again."""
        return asdict(self)

    def _power_by_tensorflow_io(self, waves: tf.Tensor, rate: int) -> tf.Tensor:
        import warnings

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about its native operations, which aren't used here
                import tensorflow_io as tfio
        except ImportError as error:
            raise UserError("This front end needs tensorflow-io: install prl_keras with the extra [io].") from error
        magnitude = tfio.audio.spectrogram(waves, nfft=self.fft_size, window=self.fft_size, stride=self.hop)
        return tfio.audio.melscale(tf.square(magnitude), rate=rate, mels=self.bands, fmin=0, fmax=rate / 2)

    def __call__(self, waves: tf.Tensor, original: tf.Tensor, rate: int) -> tf.Tensor:
        """(N, samples, ears) -> (N, bands, frames, ears). The peak is that of `original`'s loudest ear."""
        return self.image(waves, original, rate, lambda ears: self.power(ears, rate))

    def image(
        self, waves: tf.Tensor, original: tf.Tensor, rate: int, power: Callable[[tf.Tensor], tf.Tensor]
    ) -> tf.Tensor:
        """Return what a call returns, with another way to work out the same `power` of (N, ears, samples).

        Raises:
            UserError: If the sounds are too long.
        """
        frames = 1 + waves.shape[1] // self.hop
        if frames > 512:
            longest = math.floor(511 * self.hop / rate * 100) / 100
            raise UserError(
                f"The spectrogram would have {frames} frames, and the limit is 512. Raise its hop, or use shorter "
                f"sounds: the source's setting seconds={longest:g} cuts files to the most that fits."
            )
        ears = original[:, None] if len(original.shape) == 2 else tf.transpose(original, (0, 2, 1))
        peak = tf.reduce_max(power(ears), (1, 2, 3), keepdims=True)
        relative = tf.math.divide_no_nan(power(tf.transpose(waves, (0, 2, 1))), peak)
        decibels = 10 / math.log(10) * tf.math.log(tf.maximum(relative, 1e-30))
        return tf.transpose(tf.clip_by_value(1 + decibels / self.range_db, 0, 1), (0, 3, 2, 1))


@dataclass(frozen=True)
class LogSpectrogram(Spectrogram):
    """A spectrogram whose bands are evenly spaced in pitch. By default it resolves a semitone from about 110 Hz up.

    Attributes:
        lowest: The first band's frequency in Hz.
        per_octave: Bands in an octave. The other attributes are those of `Spectrogram`.
    """

    bands: int = 208
    fft_size: int = 8192
    hop: int = 2048
    lowest: float = 65.406
    per_octave: int = 36

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("lowest", self.lowest, 1)
        check_number("per_octave", self.per_octave, 1, 240, whole=True)
        check_choice("library", self.library, ("librosa",))

    @property
    def frequencies(self) -> np.ndarray:
        """Each band's centre in Hz."""
        return self.lowest * 2 ** (np.arange(self.bands) / self.per_octave)

    def bank(self, rate: int) -> np.ndarray:
        """Return triangles that reach to their neighbours' centres, and at least to the spectrum's next frequency.

        Raises:
            UserError: If the highest band lies above half the `rate`.
        """
        centres = self.frequencies[:, None]
        if centres.max() >= rate / 2:
            fitting = np.count_nonzero(centres < rate / 2)
            raise UserError(
                f"At {rate} samples a second, the spectrogram has room for {fitting} bands. Set bands to that."
            )
        reach = np.maximum(centres * (2 ** (1 / self.per_octave) - 1), rate / self.fft_size)
        distances = np.abs(np.fft.rfftfreq(self.fft_size, 1 / rate) - centres)
        return np.maximum(0, 1 - distances / reach).astype(np.float32)

    def as_settings(self) -> dict[str, Any]:
        """Return the table from which `front_end` makes it again."""
        return {"scale": "log", **asdict(self)}


def front_end(settings: Mapping[str, Any]) -> Spectrogram:
    """Return the spectrogram that a table of `settings` describes, whose `scale` is "mel" or "log".

    Raises:
        UserError: If a setting is unknown or wrong.
    """
    kinds, arguments = {"mel": Spectrogram, "log": LogSpectrogram}, dict(settings)
    scale = arguments.pop("scale", "mel")
    check_choice("scale", scale, kinds)
    return call_checked(kinds[scale], arguments)
