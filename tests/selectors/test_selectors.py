import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import prl_keras as prl
from prl_keras import selectors as s
from prl_keras.core.component import build_part

decay = keras.optimizers.schedules.PolynomialDecay


@keras.saving.register_keras_serializable("tests")
def best_only(scores):
    return scores == tf.reduce_max(scores)


ALL = [
    s.TopK(3, 0.4),
    s.TopK(decay(4.0, 10, 2.0), decay(0.5, 10, 0.0)),
    s.Uniform(3),
    s.Full(),
    s.Threshold(epsilon=0.2),
    s.AdaptiveThreshold(0.5),
    s.Softmax(decay(1.0, 10, 0.1)),
    s.ConstantEntropy(0.5),
    s.Proportional(epsilon=0.01),
    s.Proportional(ranks=False),
    s.Shuffled(s.AdaptiveThreshold(0.5)),
    s.WeightFunction(best_only),
]
SCORES = np.array([-4, -1, -6, -2, -5, -3], "f") * 1e-5
HOSTILE = [
    SCORES,
    [0] * 6,
    [np.nan] * 6,
    [np.nan, -np.inf, np.inf, 0, 1, 2],
    [3e38, -3e38, 0, 1e-38, 1, 1],
    SCORES[::-1],
]


def fresh(selector):
    return type(selector).from_config(selector.get_config())


def test_the_contract_covers_every_selector():
    shipped = {cls for _, cls in inspect.getmembers(s, inspect.isclass)} - {s.Selector, s.Draw}
    assert shipped == {type(selector) for selector in ALL}


@pytest.mark.parametrize("template", ALL, ids=lambda selector: type(selector).__name__)
def test_contract(template, tmp_path):
    eager, compiled = fresh(template), fresh(template)
    under_xla = tf.function(lambda scores, step: compiled(scores, 5, step), jit_compile=True, autograph=False)
    for step, scores in enumerate(HOSTILE):
        scores = tf.constant(scores, tf.float32)
        with tf.GradientTape() as tape:
            tape.watch(scores)
            weights = eager(scores, 5, step)
        assert tape.gradient(weights, scores) is None
        assert weights.shape == (6,) and np.isfinite(weights).all() and np.min(weights) >= 0
        assert template.may_reject_all or np.sum(weights) > 0
        np.testing.assert_allclose(under_xla(scores, tf.constant(step)), weights, atol=1e-4)
    assert np.isfinite(eager([0.3])).all()
    for scale in (1e-20, 1e20):
        np.testing.assert_allclose(fresh(template)(SCORES * scale), fresh(template)(SCORES), atol=1e-4)

    prl.Prioritized(prl.models.LinearAutoencoder((2,)), selector=eager).save(tmp_path / "m.keras")
    loaded = prl.load_model(tmp_path / "m.keras").selector
    np.testing.assert_equal(loaded.get_weights(), eager.get_weights())
    np.testing.assert_array_equal(loaded(SCORES, 5, 7), eager(SCORES, 5, 7))


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1), st.integers(0, 99))
def test_top_k_has_k_winners_among_them_the_best(count, k, epsilon, seed):
    scores, k = np.random.default_rng(seed).permutation(count), min(k, count)
    weights = s.TopK(k, epsilon)(scores, seed).numpy()
    assert sorted(weights) == [0] * (count - k) + [1] * k
    assert weights[np.argsort(-scores)[: k - round(k * epsilon)]].all()


def test_random_winners_and_ties_are_uniform():
    def rates(selector, scores):
        select = tf.function(lambda step: selector(scores, 0, step), autograph=False)
        return np.mean([select(tf.constant(step)) for step in range(1000)], 0)

    np.testing.assert_allclose(rates(s.TopK(4, 0.5), np.arange(10)), [0.25] * 8 + [1, 1], atol=0.05)
    np.testing.assert_allclose(rates(s.TopK(4, 0), np.zeros(10)), 0.4, atol=0.05)
    np.testing.assert_allclose(rates(s.Uniform(4), np.arange(10)), 0.4, atol=0.05)
    np.testing.assert_allclose(rates(s.Shuffled(s.TopK(4, 0)), np.arange(10)), 0.4, atol=0.05)
    np.testing.assert_allclose(rates(s.Threshold(0, 0.3), np.arange(10)), [0.3] * 5 + [1] * 5, atol=0.05)
    np.testing.assert_allclose(rates(s.Softmax(1e-3, 0.5), np.arange(10)), [0.05] * 9 + [0.55], atol=0.005)


@pytest.mark.parametrize(("count", "winners"), [(250, 50), (100, 20), (13, 3), (1, 1)])
def test_a_short_batch_scales_k(count, winners):
    assert np.sum(s.TopK(50)(np.arange(count), batch_size=250)) == winners


def test_known_answers():
    z = stats.zscore(SCORES)
    assert s.TopK(12, 0.04).effective_epsilon == 0 and s.TopK().effective_epsilon == 0.04
    assert s.Full()(SCORES).numpy().tolist() == [1] * 6
    assert s.Threshold(0.5, 0)(SCORES).numpy().tolist() == [0, 1, 0, 1, 0, 0]
    assert s.Threshold(0, 0, standardise=False)(SCORES).numpy().tolist() == [0] * 6
    np.testing.assert_allclose(s.Softmax(0.5, 0)(SCORES), np.exp(2 * z) / np.exp(2 * z).sum(), rtol=1e-4)
    assert np.exp(stats.entropy(s.ConstantEntropy(0.5, 0)(SCORES))) == pytest.approx(3, rel=1e-3)
    p = (1 / np.array([4, 1, 6, 2, 5, 3]) + 0.1) ** 0.7
    np.testing.assert_allclose(s.Proportional(0.7, 0.1)(SCORES), p / p.sum(), rtol=1e-5)
    np.testing.assert_allclose(s.Proportional(1, ranks=False)(SCORES), np.array([2, 5, 0, 4, 1, 3]) / 15, atol=1e-6)
    np.testing.assert_allclose(s.Proportional()([2, 2, 2, 2]), 0.25)


def test_the_adaptive_threshold_follows_the_scores():
    selector = s.AdaptiveThreshold(0.5, rate=0.5, epsilon=0)
    assert selector([1, 2, 3, 4]).numpy().tolist() == [0, 0, 1, 1]
    assert selector([5, 6, 7, 8]).numpy().tolist() == [1, 1, 1, 1]
    assert selector([4, 5, 6, 7]).numpy().tolist() == [0, 1, 1, 1]


def test_a_schedule_by_name_follows_the_step():
    schedule = {"name": "PolynomialDecay", "initial_learning_rate": 6.0, "decay_steps": 4, "end_learning_rate": 2.0}
    selector = build_part(s.Selector, {"name": "TopK", "k": schedule})
    assert [np.sum(selector(SCORES, step=step)) for step in (0, 2, 9)] == [6, 4, 2]


@pytest.mark.parametrize("arguments", [{"k": 0}, {"k": 2.5}, {"k": "5"}, {"epsilon": 1.1}, {"epsilon": np.nan}])
def test_bad_arguments_are_named(arguments):
    with pytest.raises(prl.UserError, match=f"Received: {next(iter(arguments))}="):
        s.TopK(**arguments)
