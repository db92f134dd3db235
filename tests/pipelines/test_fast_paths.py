"""The shortcuts of rendering, each against the obvious way."""

import numpy as np
import pytest
import tensorflow as tf

import prl_keras as prl
from prl_keras.pipelines import manipulations
from prl_keras.pipelines.presenter import _distinct_rows


@pytest.mark.parametrize("level", [[2], [0, 1, 2] * 9, [1] * 17, [2] * 9 + [0] * 9 + [1]])
def test_rotate_gives_each_image_of_a_batch_what_it_gives_it_unbundled(level):
    rotate = manipulations.Rotate([0, 30, 100])
    x = tf.constant(np.random.default_rng(0).random((len(level), 9, 11, 2), np.float32))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        fast = rotate(x, level)
        plain = tf.reshape(rotate._turned(tf.reshape(x, (-1, 99, 2)), tf.constant(level), 9, 11), x.shape)
    np.testing.assert_allclose(fast, plain, atol=1e-6)
    np.testing.assert_allclose(tape.gradient(fast, x, x), tape.gradient(plain, x, x), atol=1e-5)


def test_rows_count_as_repeats_only_if_they_are_equal():
    values = np.array([[2, 0], [0, 1], [2, 0], [np.nan, 0], [3, 3]], np.float32)  # the first two have one sum
    distinct, places = _distinct_rows(values)
    assert distinct.tolist() == [0, 1, 3, 4]
    np.testing.assert_array_equal(values[distinct][places], values)


@pytest.mark.parametrize("manipulation", [manipulations.ITD([0, 40, 80]), manipulations.Interval([0, 7])])
def test_cached_spectrograms_are_the_rendered_ones(manipulation):
    task = prl.Task(prl.tasks.itd().source.limited(13, 4), manipulation)
    split = task.source.train
    rows, level, seeds = np.indices((13, len(task.levels), task.variants), np.int32).reshape(3, -1)
    rendered = task.presenter.render(tf.constant(split.take(rows)), level, seeds)
    assert task.presenter.cache(split)
    np.testing.assert_allclose(task.present(split, rows, level, seeds), rendered, atol=1e-4)


@pytest.mark.parametrize("make", [prl.tasks.disparity, prl.tasks.itd])
def test_making_a_task_compiles_nothing(make, monkeypatch):
    monkeypatch.setattr(tf, "function", None)
    assert make().shape == (28, 28, 2)
