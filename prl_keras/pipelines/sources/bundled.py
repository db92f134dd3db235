"""Data that needs no download: some of MNIST, and synthetic vowels."""

from functools import cache
from importlib import resources

import numpy as np

from prl_keras.pipelines.sources.sound_reading import RATE
from prl_keras.pipelines.sources.source import Source, Split, frozen

__all__ = ["sample_digits", "sample_vowels"]

# Rough first and second formants in Hz.
_VOWELS = {"a": (750, 1200), "e": (450, 2000), "i": (290, 2400), "o": (480, 850), "u": (320, 750)}


@cache
def sample_digits() -> Source:
    """Load the bundled part of MNIST (LeCun, Cortes and Burges; CC BY-SA 3.0).

    Returns:
        Its first 12,000 training and 1,500 test images.

    Example:
        >>> sample_digits().shape
        (28, 28, 1)
    """
    file = resources.files(__package__) / "mnist_sample.npz"
    with file.open("rb") as stream, np.load(stream) as data:
        train, test = (
            Split.whole(frozen(data[f"x_{s}"][..., None]), data[f"y_{s}"].astype(int)) for s in ("train", "test")
        )
    return Source("MNIST sample", train, test, tuple("0123456789"))


@cache
def sample_vowels() -> Source:
    """Synthesise vowels: harmonics that are shaped by two formants.

    Returns:
        1,000 training and 200 test vowels, each within one second.
    """
    rng = np.random.default_rng(0)
    labels = np.arange(1200) % len(_VOWELS)
    formants = np.array(list(_VOWELS.values()))
    waves = frozen(np.stack([_vowel(formants[label], rng) for label in labels]))
    train, test = Split.whole(waves[:1000], labels[:1000]), Split.whole(waves[1000:], labels[1000:])
    return Source("synthetic vowels", train, test, tuple(_VOWELS), RATE)


def _vowel(formants: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    period = int(rng.integers(50, 125))  # samples: a pitch of 96 to 240 Hz
    harmonics = np.fft.rfftfreq(period, 1 / RATE)[:, None]
    amplitudes = (1 / (1 + ((harmonics - formants * rng.uniform(0.9, 1.1)) / 90) ** 2)).sum(1)
    amplitudes[0] = 0
    cycle = np.fft.irfft(amplitudes * np.exp(2j * np.pi * rng.random(len(amplitudes))), period)
    start, length = int(rng.uniform(0, 0.15) * RATE), int(rng.uniform(0.3, 0.65) * RATE)
    wave = np.zeros(RATE, np.float32)
    wave[start : start + length] = np.resize(cycle / np.abs(cycle).max(), length) * np.hanning(length) / 2
    return wave
