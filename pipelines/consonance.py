"""Consonance: does compression make a learner prefer the intervals that people find consonant?

Each stimulus is a harmonic tone with a copy some semitones higher. The fourth (5) and the fifth (7) are
consonant; the tritone (6) between them and the major seventh (11) are not. The octave is left out: its
copy adds no partial of its own, so any learner would find it easy.

    python pipelines/consonance.py runs/consonance [key=value ...]
"""

import sys

import numpy as np

import prl_keras as prl
from prl_keras.settings.reading import parse_assignments

RATE = 8000


def tones(count=2500):
    """Six harmonics on a fundamental of 200 to 320 Hz, with a random roll-off and random phases."""
    rng, time = np.random.default_rng(0), np.arange(RATE // 2) / RATE
    pitch, roll_off = 200 * 1.6 ** rng.random((count, 1)), rng.uniform(0.5, 1.5, (count, 1))
    partials = (n**-roll_off * np.sin(2 * np.pi * (n * pitch * time + rng.random((count, 1)))) for n in range(1, 7))
    return prl.sources.arrays(sum(partials) / 4, rate=RATE, name="synthetic harmonic tones")


if __name__ == "__main__":
    prl.configure(threads=1)
    # The paper's 28 bands can't tell neighbouring partials apart.
    front_end = prl.Spectrogram(bands=96, fft_size=512, hop=280)
    intervals = prl.manipulations.Interval([5, 6, 7, 11])
    small = {"filters": 8, "hidden": 128}
    task = prl.Task(tones(), intervals, [5, 7], spectrogram=front_end, architecture=small, name="consonance")
    print(prl.analysis.audit(task))
    settings = {"epochs": 160, "methods": ["prl", "uniform", "untrained"], "seeds": [20, 21, 22, 23, 24]}
    study = prl.Study(task, **{**settings, **parse_assignments(sys.argv[2:])})
    print(study.run(sys.argv[1]).groupby("method")[["bias", "priority_bias"]].mean())
