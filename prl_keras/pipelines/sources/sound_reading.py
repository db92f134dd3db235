"""How a recording becomes a stimulus: its sample rate, its duration and its channels."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from prl_keras.core.errors import UserError, check_number
from prl_keras.pipelines.sources.reading import Reading, check_switch, new_note
from prl_keras.pipelines.sources.sound_decoding import decode_sound, distinct_channels

__all__ = ["SoundReading"]

RATE = 12_000
MAX_WINDOW_SECONDS = 30
MAX_CHANNELS = 8


@dataclass(frozen=True)
class SoundReading(Reading):
    """How recordings become stimuli.

    Attributes:
        rate: Samples a second.
        samples: The stimuli's length. A recording is padded with silence, or cut, at its end.
        channels: With 1, a recording's channels are mixed. With more, a mono recording is in all of them.
        from_arrays: Whether the source's own stimuli came as arrays of this shape, and not from files.

    Example:
        >>> print(SoundReading(8000, 4000, 2))
        Recordings were read in stereo at 8,000 Hz to 0.5 s, padded with silence or cut at the end.
    """

    kind: ClassVar[str] = "recordings"

    rate: int
    samples: int
    channels: int = 1
    from_arrays: bool = False

    @property
    def seconds(self) -> float:
        """The stimuli's duration."""
        return self.samples / self.rate

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one stimulus. Mono has no axis for channels."""
        return (self.samples,) if self.channels == 1 else (self.samples, self.channels)

    def __str__(self) -> str:
        channels = {1: "mono", 2: "stereo"}.get(self.channels, f"{self.channels} channels")
        form = f"in {channels} at {self.rate:,} Hz"
        if self.from_arrays:
            return f"Recordings were given as arrays of {self.seconds:.4g} s, and used {form}."
        return f"Recordings were read {form} to {self.seconds:.4g} s, padded with silence or cut at the end."

    def decode(self, file: Path) -> tuple[np.ndarray, np.ndarray]:
        """Read a sound file, as `Reading.decode` describes."""
        return self.fit(*decode_sound(file, self.seconds))

    def fit(self, wave: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
        """Bring a decoded recording to this reading's shape.

        Args:
            wave: (samples, channels).
            rate: Its sample rate.

        Returns:
            The stimulus, and a `NOTE` on it.

        Raises:
            UserError: If it has several channels, but not as many as this reading.
        """
        in_window = round(self.seconds * rate)
        note = new_note(cut=_share_lost(_energy(wave[:in_window]), _energy(wave)))
        if self.channels == 1 or distinct_channels(wave) == 1:
            note["mixed"] = share_in_channels(wave)
            wave = wave.mean(1, keepdims=True)
        elif wave.shape[1] != self.channels:
            raise UserError(f"it has {wave.shape[1]} channels where others have {self.channels}; mono=true mixes them")
        if rate != self.rate:
            import librosa

            before = _energy(wave[:in_window]) / rate
            # Half a second beyond the window is more than the resampling filter reaches.
            wave = librosa.resample(wave[: int(rate * (self.seconds + 0.5))].T, orig_sr=rate, target_sr=self.rate).T
            note["filtered"] = _share_lost(_energy(wave[: self.samples]) / self.rate, before)
        return self.pad(wave[None, : self.samples])[0], note

    def pad(self, waves: np.ndarray) -> np.ndarray:
        """Add silence at the end, and put mono into every channel.

        Args:
            waves: (N, samples) or (N, samples, channels), no longer than this reading.

        Returns:
            The waves in this reading's shape.
        """
        padded = np.zeros((len(waves), self.samples, self.channels), np.float32)
        padded[:, : waves.shape[1]] = np.atleast_3d(waves)
        return padded.reshape(len(waves), *self.shape)


def choose_sound_reading(
    lengths: Callable[[], np.ndarray],
    channels: Callable[[], np.ndarray],
    rate: int,
    seconds: float | None,
    mono: bool | None,
) -> SoundReading:
    """Settle what the settings leave open, so that no recording loses anything but resolution.

    Args:
        lengths: Gives a row for each recording: its number of samples, and its sample rate.
        channels: Gives each recording's number of channels, or 1 where they are all the same.
        rate: The stimuli's sample rate.
        seconds: Their duration; None takes that of the longest recording.
        mono: Whether to mix the channels; None keeps them if they differ in any recording.

    Returns:
        The reading.

    Raises:
        UserError: If a setting is invalid, or the recordings pass a limit.
    """
    check_number("rate", rate, 1000, 96_000, whole=True)
    check_switch("mono", mono)
    if seconds is None:
        own_samples, own_rates = lengths().T
        samples = max(1, int(np.ceil(own_samples * rate / own_rates).max()))
        if samples > MAX_WINDOW_SECONDS * rate:
            raise UserError(
                f"The longest recording lasts {samples / rate:.4g} s, and the limit of a stimulus is "
                f"{MAX_WINDOW_SECONDS} s. Pass seconds=... to say how much of each to keep."
            )
    else:
        check_number("seconds", seconds, 0.01, MAX_WINDOW_SECONDS)
        samples = round(rate * seconds)
    found = 1 if mono else int(channels().max())
    return SoundReading(int(rate), samples, channels_to_keep(found, mono))


def channels_to_keep(found: int, mono: bool | None) -> int:
    """Settle the stimuli's number of channels.

    Args:
        found: The most channels that any recording needs.
        mono: True gives one channel, False at least two, and None as many as were found.

    Returns:
        The number.

    Raises:
        UserError: If there are too many.
    """
    if mono is not None:
        found = 1 if mono else max(2, found)
    if found > MAX_CHANNELS:
        raise UserError(f"The recordings have {found} channels, and the limit is {MAX_CHANNELS}. Pass mono=true.")
    return found


def sound_version(reading: SoundReading, seconds: float | None) -> int:
    """Find the `Source.version` of recordings.

    Args:
        reading: How they were read.
        seconds: The setting, as it was given.

    Returns:
        1 if they are mono, and last one second or as long as was asked; else 2.
    """
    return 1 if reading.channels == 1 and (seconds is not None or reading.samples == reading.rate) else 2


def share_in_channels(wave: np.ndarray) -> float:
    """Measure what mixing to mono loses.

    Args:
        wave: (samples, channels).

    Returns:
        The share of its energy that lies in the differences between its channels.
    """
    return _share_lost(_energy(wave.mean(1, keepdims=True)), _energy(wave))


def _energy(wave: np.ndarray) -> float:
    return float(np.square(wave).sum()) / wave.shape[1]


def _share_lost(kept: float, whole: float) -> float:
    return max(0.0, 1 - kept / whole) if whole else 0.0
