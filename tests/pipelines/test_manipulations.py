import importlib.util
import inspect
import sys

import librosa
import numpy as np
import pytest
import tensorflow as tf
from helpers import images, linear, tiny_source
from PIL import Image
from scipy import ndimage

import prl_keras as prl
from prl_keras import manipulations as m
from prl_keras.pipelines.plan import find_plan

TIME = np.arange(2400) / 12000
WAVES = np.stack([np.sin(2 * np.pi * hertz * TIME) for hertz in (400, 500, 600, 700)]).astype("f")
ALL = [
    m.Disparity(),
    m.Symmetry(),
    m.Colour(),
    m.Rotate([0, 30]),
    m.Rotate([0, 30], aperture=False, resampling="bilinear"),
    m.Shift([-2, 1], "vertical"),
    m.Blur([0, 1]),
    m.Contrast([1, 0.5]),
    m.Noise([0, 0.2]),
    m.Crossed(m.Symmetry(), m.Noise([0, 0.1])),
    m.ITD(),
    m.LevelDifference([0, 6]),
    m.Interval([0, 7]),
    m.TimeMask([0, 50]),
    m.FrequencyMask([0, 900]),
]


def test_the_contract_covers_every_manipulation():
    shipped = {cls for _, cls in inspect.getmembers(m, inspect.isclass)} - {m.Manipulation, m.Function}
    assert shipped == {type(manipulation) for manipulation in ALL}


@pytest.mark.parametrize("manipulation", ALL, ids=lambda manipulation: type(manipulation).__name__)
def test_contract(manipulation):
    x = WAVES if manipulation.domain == "sound" else images(4, 10)
    level, seeds = np.arange(4) % len(manipulation.levels), np.array([5, 2, 7, 4])
    y = manipulation(x, level, seeds).numpy()
    copy = type(manipulation).from_config(manipulation.get_config())
    np.testing.assert_allclose(
        tf.function(lambda *a: copy(*a), jit_compile=True, autograph=False)(x, level, seeds), y, atol=1e-5
    )
    np.testing.assert_allclose(manipulation(x[1:2], level[1:2], seeds[1:2]), y[1:2], atol=1e-5)
    assert manipulation.domain == "sound" or -1e-6 <= y.min() <= y.max() <= 1 + 1e-6
    assert np.array_equal(manipulation(x, level, seeds + manipulation.variants), y) != manipulation.noisy


@pytest.mark.parametrize(("level", "seed"), [(0, 0), (1, 0), (4, 1)])
def test_disparity_is_pad_shift_and_antialiased_resize(level, seed):
    x = images(1, 28, 3)
    shift = 2 * level * (1 - 2 * seed)
    twin = [
        Image.fromarray(np.roll(np.pad(plane, 8), s, 1)).resize((28, 28), Image.Resampling.BILINEAR)
        for s in (shift, -shift)
        for plane in np.moveaxis(x[0], 2, 0)
    ]
    np.testing.assert_allclose(m.Disparity()(x, level, [seed])[0], np.stack(twin, 2), atol=1e-5)


def test_symmetry_keeps_each_half_in_turn():
    x = np.tile(np.array([[1, 2], [3, 4]], "f")[None, ..., None], (4, 1, 1, 1))
    shown = [m.Symmetry()(x, level, range(4)).numpy().reshape(4, 4).tolist() for level in range(4)]
    assert shown[0] == [[value] * 4 for value in (1, 2, 3, 4)]
    assert shown[1] == [[1, 1, 3, 3], [2, 2, 4, 4]] * 2
    assert shown[2] == [[1, 2, 1, 2]] * 2 + [[3, 4, 3, 4]] * 2
    assert shown[3] == [[1, 2, 3, 4]] * 4


def test_known_answers_for_images():
    x = images(3, 12)
    np.testing.assert_array_equal(m.Colour()(x, [2, 0, 1]), x * np.eye(3, dtype="f")[[2, 0, 1], None, None])
    np.testing.assert_allclose(m.Rotate([0, 90], False, "bilinear")(x, 1), np.rot90(x, axes=(1, 2)), atol=1e-6)
    np.testing.assert_allclose(m.Rotate([0, 90])(x, 1), np.rot90(m.Rotate([0, 90])(x, 0), axes=(1, 2)), atol=1e-3)
    np.testing.assert_array_equal(m.Shift([-2, 1])(x, 1), np.pad(x, ((0, 0), (0, 0), (3, 1), (0, 0))))
    np.testing.assert_array_equal(
        m.Shift([-2, 1], "vertical", 0)(x, 0), np.pad(x[:, 2:], ((0, 0), (0, 2), (0, 0), (0, 0)))
    )
    np.testing.assert_allclose(m.Blur([0, 1.5])(x, 1), ndimage.gaussian_filter(x, (0, 1.5, 1.5, 0)), atol=1e-5)
    np.testing.assert_allclose(np.std(m.Contrast([1, 0.5])(x, 1), (1, 2)), x.std((1, 2)) / 2, rtol=1e-4)
    noise = m.Noise([0, 0.1])(np.zeros((50, 12, 12, 1)), 1) - m.Noise([0, 0.1])(np.zeros((50, 12, 12, 1)), 0)
    assert (np.mean(noise), np.std(noise)) == pytest.approx((0, 0.1), abs=0.003)


def test_known_answers_for_sounds():
    def spectrum(waves):
        return np.abs(np.fft.rfft(waves[0, :, 0]))

    delayed = m.ITD()(WAVES[:2], 1, [0, 1]).numpy()
    np.testing.assert_array_equal(delayed[0], np.column_stack([np.pad(WAVES[0], (480, 0))[:2400], WAVES[0]]))
    np.testing.assert_array_equal(delayed[1, :, 0], WAVES[1])
    ears = np.std(m.LevelDifference([0, 20])(WAVES[:1], 1, [0])[0], 0)
    assert ears[1] / ears[0] == pytest.approx(10, rel=1e-4)
    octave = m.Interval([7, 12])(WAVES, 1).numpy()
    np.testing.assert_allclose(
        octave[0, 20:-20, 0], (WAVES[0] + np.sin(2 * np.pi * 800 * TIME))[20:1180] / 2, atol=2e-3
    )
    assert sorted(np.argsort(-spectrum(m.Interval([7, 12])(WAVES, 0).numpy()))[:2] * 10) == [400, 600]
    assert np.sum(m.TimeMask([0, 50])(1 + 0 * WAVES, 1, range(4)) == 0, (1, 2)).tolist() == [600] * 4
    kept = np.std(m.FrequencyMask([0, 4000])(WAVES[[0] * 4], 1, range(4)), (1, 2)) / WAVES[0].std()
    np.testing.assert_allclose(kept, [0, 1, 1, 1], atol=0.1)


def test_crossing_covers_every_pair_of_levels_and_variants():
    crossed, x = m.Crossed(m.Disparity([0, 1]), m.Symmetry(["none", "both"])), images(1)
    assert crossed.levels == ("0/none", "0/both", "1/none", "1/both") and crossed.variants == 8
    for seed in range(8):
        np.testing.assert_array_equal(
            crossed(x, 3, [seed]), crossed.second(crossed.first(x, 1, [seed % 2]), 1, [seed // 2])
        )


@pytest.mark.parametrize("function", [lambda x, gain: np.asarray(x) * gain, lambda x, gain, seed: tf.multiply(x, gain)])
def test_a_plain_function_is_a_manipulation(function):
    task = prl.Task(tiny_source(), function, "dim", levels={"bright": 1.0, "dim": 0.5})
    np.testing.assert_array_equal(task.examples(2)[0] / 2, task.examples(2)[1])
    assert "share_dim" in linear(task).fit(task.train(20), verbose=0).history


def test_the_spectrogram_equals_librosas_whether_cached_or_not():
    task = prl.tasks.itd(prl.sources.sample_vowels().limited(8, 2))
    batch = next(iter(task.train(8)))
    waves = task.source.train.take(find_plan(task.train(8)).draws(0, 1)["row"])
    for wave, shown, level, seed in zip(waves, batch["stimuli"], batch["level"], batch["seed"], strict=True):
        ears = np.stack([np.pad(wave, (12 * int(task.levels[level]), 0))[:12000], wave])
        mel = librosa.feature.melspectrogram(y=ears, sr=12000, n_fft=1024, hop_length=430, n_mels=28)
        twin = 1 + np.log10(np.clip(mel / mel[1].max(), 1e-6, 1)) / 6
        np.testing.assert_allclose(shown, np.moveaxis(twin[:: 1 - 2 * (int(seed) % 2)], 0, 2), atol=1e-4)
    np.testing.assert_allclose(
        task.presenter.render(tf.constant(waves), batch["level"], batch["seed"]), batch["stimuli"], atol=1e-4
    )


def test_silence_gives_a_blank_spectrogram():
    assert not prl.Spectrogram()(tf.zeros((1, 12000, 2)), tf.zeros((1, 12000)), 12000).numpy().any()


def test_the_tensorflow_io_front_end(monkeypatch):
    source, front_end = prl.sources.sample_vowels().limited(4, 4), prl.Spectrogram(library="tensorflow-io")
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "tensorflow_io", None)
        with pytest.raises(prl.UserError, match=r"extra \[io\]"):
            prl.tasks.itd(source, spectrogram=front_end)
    if not importlib.util.find_spec("tensorflow_io"):
        pytest.skip("tensorflow-io is not installed")
    theirs, ours = prl.tasks.itd(source, spectrogram=front_end).examples(4), prl.tasks.itd(source).examples(4)
    assert theirs.shape == ours.shape and 0.7 < np.corrcoef(theirs.ravel(), ours.ravel())[0, 1] < 0.999
