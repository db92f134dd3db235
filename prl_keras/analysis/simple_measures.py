"""Measures of a stimulus that need no learning. A model that only tracks one of them explains nothing new."""

import zlib

import numpy as np
import pandas as pd
from scipy import signal

from prl_keras.analysis.measurement import rendered_batches
from prl_keras.tasks.task import Task

__all__ = ["baselines"]

_PARTIALS, _LOWEST_PITCH, _HIGHEST_PITCH = 100, 30, 2000


def baselines(task: Task) -> pd.DataFrame:
    """Measure each of a task's test stimuli, as the model gets it.

    Pictures and spectrograms have their `compressed size` (bytes, by zlib), `edge density` (the mean step between
    neighbours) and `contrast` (the standard deviation). Pictures also have their left-right `symmetry`. Sounds have
    their spectrogram's `spectral sum`, their `roughness` (Sethares's sum over pairs of partials) and their
    `harmonicity` (the highest autocorrelation at the period of a pitch).

    Args:
        task: A task whose stimuli are shown as they are, without a manipulation.

    Returns:
        A row for each test stimulus, by its name, and a column for each measure.
    """
    task = task.test_task
    split, rate = task.source.test, task.source.rate
    rows: list[dict[str, float]] = []
    everything = np.arange(len(split))
    levels = task.design.levels_for(split, everything, np.zeros_like(everything))
    for batch in rendered_batches(task, split, everything, levels, np.zeros_like(everything)):
        for x in batch.inputs[: batch.size]:
            own = _of_a_sound(x, split.take([len(rows)])[0], rate) if rate else _of_a_picture(x)
            rows.append({**_of_any_input(x), **own})
    return pd.DataFrame(rows, split.identifiers.astype(str))


def _of_any_input(x: np.ndarray) -> dict[str, float]:
    steps = [np.abs(np.diff(x, axis=axis)).mean() for axis in range(min(2, x.ndim)) if x.shape[axis] > 1]
    return {
        "compressed size": len(zlib.compress(np.rint(255 * x.clip(0, 1)).astype(np.uint8).tobytes())),
        "edge density": float(np.mean(steps)) if steps else 0.0,
        "contrast": float(x.std()),
    }


def _of_a_picture(x: np.ndarray) -> dict[str, float]:
    if x.ndim != 3:
        return {}
    centred = (x - x.mean((0, 1))).astype(float)
    power = np.square(centred).sum()
    return {"symmetry": float((centred * centred[:, ::-1]).sum() / power) if power > 1e-12 else 1.0}


def _of_a_sound(spectrogram: np.ndarray, wave: np.ndarray, rate: int) -> dict[str, float]:
    mono = wave.reshape(len(wave), -1).mean(1)
    return {
        "spectral sum": float(spectrogram.sum()),
        "roughness": roughness(mono, rate),
        "harmonicity": harmonicity(mono, rate),
    }


def roughness(wave: np.ndarray, rate: int) -> float:
    """Return the sensory dissonance of the strongest partials of a `wave` at this `rate`, whatever its loudness.

    Example:
        >>> second = np.arange(8000) / 8000
        >>> pair = lambda hertz: np.sin(2 * np.pi * 400 * second) + np.sin(2 * np.pi * hertz * second)
        >>> roughness(pair(425), 8000) > 50 * roughness(pair(600), 8000)
        True
    """
    spectrum = np.abs(np.fft.rfft(wave * np.hanning(len(wave))))
    peaks = signal.find_peaks(spectrum, height=spectrum.max() / 100)[0]
    peaks = peaks[np.argsort(-spectrum[peaks])[:_PARTIALS]]
    if len(peaks) < 2:
        return 0.0
    hertz, amplitudes = peaks * rate / len(wave), spectrum[peaks] / np.linalg.norm(spectrum[peaks])
    # Plomp and Levelt's curve, with the constants of Sethares (1993).
    distances = 0.24 * np.abs(hertz[:, None] - hertz) / (0.021 * np.minimum(hertz[:, None], hertz) + 19)
    return float(amplitudes @ (np.exp(-3.5 * distances) - np.exp(-5.75 * distances)) @ amplitudes / 2)


def harmonicity(wave: np.ndarray, rate: int) -> float:
    """Return how nearly a `wave` at this `rate` repeats itself at some pitch from 30 to 2,000 Hz; 1 is exactly."""
    correlation = np.fft.irfft(np.abs(np.fft.rfft(wave, 2 * len(wave))) ** 2)[: len(wave)]
    peaks = signal.find_peaks(correlation[: rate // _LOWEST_PITCH + 1])[0]
    peaks = peaks[peaks >= rate / _HIGHEST_PITCH]
    return float(correlation[peaks].max() / correlation[0]) if len(peaks) else 0.0
