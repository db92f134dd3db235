"""Tiny data and settings that tests share."""

import gzip
import html
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import prl_keras as prl
from prl_keras.runs.learners import choose_learner
from prl_keras.runs.planning import Request
from prl_keras.settings.reading import given_settings

ROOT = Path(__file__).parents[1]
PRL = [sys.executable, "-m", "prl_keras"]
# A run on the bundled digits that takes a moment, since its model compiles at once.
TINY = {"n_train": 100, "n_test": 20, "batch_size": 50, "k": 10, "epochs": 2, "model": "LinearAutoencoder"}
TINY_TOML = 'experiment = "disparity"\n' + "".join(f"{key} = {value!r}\n" for key, value in TINY.items())


def images(count, side=8, channels=1, seed=0):
    return np.random.default_rng(seed).random((count, side, side, channels), np.float32)


def tiny_source(count=50, side=8):
    return prl.sources.arrays(images(count, side), np.arange(count) % 2)


def tiny_task(manipulation=None, expected=0, **options):
    return prl.Task(tiny_source(), manipulation or prl.manipulations.Disparity([0, 1, 2]), expected, **options)


def linear(task, selector=None, priority=None, **options):
    model = prl.Prioritized(
        prl.models.LinearAutoencoder(task.shape, 3), priority, selector or prl.selectors.TopK(4, 0.25), **options
    )
    model.compile(task.optimizer())
    return model


def request(subject, changes):
    return Request.parse(*choose_learner(given_settings(subject, changes)))


def run_settings(subject, changes):
    return request(subject, changes).settings


def page_text(path):
    """What a reader sees of a report, without its pictures."""
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", path.read_text(encoding="utf-8"), flags=re.DOTALL))


def same_weights(a, b, atol=0.0):
    for ours, theirs in zip(a.get_weights(), b.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=atol)


def write_idx(folder, pictures, labels, split):
    for kind, values in (("images-idx3", pictures), ("labels-idx1", labels)):
        header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
        (folder / f"{split}-{kind}-ubyte.gz").write_bytes(gzip.compress(header + values.astype("u1").tobytes(), 1))


def command(*arguments, **options):
    return subprocess.run([*PRL, *map(str, arguments)], capture_output=True, text=True, **options)


def python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def wait_for(condition, seconds=240):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.01)
