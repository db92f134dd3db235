import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import images
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import prl_keras as prl
from prl_keras import priorities as p
from prl_keras.core.component import build_part
from prl_keras.models import Record
from prl_keras.models.reader import Reader


@keras.saving.register_keras_serializable("tests")
def brightest(record):
    return tf.reduce_max(record.inputs, (1, 2, 3))


ALL = [
    p.Compression(),
    p.Compression("sobel", "difference"),
    p.Compression("gaussian"),
    p.Compression("spectrogram"),
    p.ReconstructionError(),
    p.NegativeElbo(),
    p.Loss(),
    p.BatchDistance(),
    p.BatchDistance("inputs"),
    p.MemoryDistance(7, 2),
    p.Saliency(),
    p.ViewDistance(),
    p.ClusterDistance(3),
    p.SimilarityNovelty(),
    p.SimilarityNovelty("pairs", 2),
    p.SimilarityNovelty("activations", 2, rate=0.1),
    p.SimilarityNovelty("normalised", 2),
    p.SimilarityNovelty("posterior"),
    p.Function(brightest),
    p.Negated(p.MemoryDistance(7, 2)),
    p.WeightedSum([p.Compression(), p.ClusterDistance(2), brightest], [1, -2, 0.5]),
]


def fresh(priority):
    return type(priority).from_config(priority.get_config())


def record(**fields):
    return Record(**{name: tf.constant(value, tf.float32) for name, value in fields.items()})


def test_the_contract_covers_every_priority():
    shipped = {cls for _, cls in inspect.getmembers(p, inspect.isclass)} - {p.Priority}
    assert shipped == {type(priority) for priority in ALL}


@pytest.fixture(scope="module")
def network():
    return prl.models.DiscreteVAE((8, 8, 1), latent=4, categories=3, filters=2, hidden=4)


@pytest.mark.parametrize("template", ALL, ids=lambda priority: type(priority).__name__)
def test_contract(template, network, tmp_path):
    reader, eager, compiled = Reader(network), fresh(template), fresh(template)

    def turn(priority, seen):
        priority.calibrate(seen)
        scores = priority(seen)
        priority.update(seen, tf.ones_like(scores))
        return scores

    def fields(x):
        seen = reader(tf.constant(x))
        return {name: getattr(seen, name) for name in seen.names()}

    compiled(reader(tf.constant(images(2))))
    under_xla = tf.function(lambda f: turn(compiled, Record(rerun=reader, **f)), jit_compile=True, autograph=False)
    spoilt = images(6)
    spoilt[0] = np.nan
    for x in (images(6), np.zeros((6, 8, 8, 1), "f"), spoilt, images(6, seed=1)):
        scores = turn(eager, reader(tf.constant(x))).numpy()
        assert scores.shape == (6,) and not np.isnan(scores).any() and (scores < np.inf).all()
        assert np.isfinite(scores[1:]).all() or not x.any()
        np.testing.assert_allclose(under_xla(fields(x)), scores, rtol=2e-3, atol=1e-3)
    assert not np.isnan(turn(eager, reader(tf.constant(images(1))))).any()
    assert all(np.isfinite(state).all() for state in eager.get_weights())

    x, state = tf.constant(images(6, seed=2)), eager.get_weights()
    with tf.GradientTape() as tape:
        scores = eager(reader(x))
    assert tape.gradient(scores, network.trainable_weights) == [None] * len(network.trainable_weights)
    np.testing.assert_equal(eager.get_weights(), state)

    prl.Prioritized(network, eager).save(tmp_path / "m.keras")
    loaded = prl.load_model(tmp_path / "m.keras").priority
    np.testing.assert_equal(loaded.get_weights(), state)
    np.testing.assert_array_equal(turn(loaded, reader(x)), turn(eager, reader(x)))


@given(st.integers(1, 7), st.integers(1, 7), st.integers(1, 3))
def test_energies_equal_scipys_filters_on_each_channel(height, width, channels):
    x = np.random.default_rng(0).random((2, height, width, channels), np.float32)

    def filtered(kernel):
        return ndimage.correlate(x, np.array(kernel, float)[None, :, :, None], mode="constant")

    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    twins = {
        p.laplacian_energy: filtered([[0, 1, 0], [1, -4, 1], [0, 1, 0]]),
        p.sobel_energy: np.hypot(filtered(sobel), filtered(sobel.T)),
        p.gaussian_energy: x - filtered(np.outer([1, 2, 1], [1, 2, 1]) / 16),
        p.spectrogram_energy: x,
    }
    for energy, twin in twins.items():
        np.testing.assert_allclose(energy(tf.constant(x)), np.abs(twin).sum((1, 2, 3)), rtol=1e-4)


def test_known_answers_without_state():
    seen = record(
        inputs=[[1, 0], [1, -2], [0, 0]], error=[4, 2, 0], loss=[1, 2, 3], negative_elbo=[7, 8, 9], code=[[0], [1], [4]]
    )
    answers = [
        (p.Compression(), [-4, -2 / 3, -np.inf]),
        (p.Compression(form="difference"), [-2, 2, -np.inf]),
        (p.Compression(lambda x: tf.ones(3)), [-4, -2, 0]),
        (p.Negated(p.Compression()), [4, 2 / 3, -np.inf]),
        (p.ReconstructionError(), [4, 2, 0]),
        (p.Loss(), [1, 2, 3]),
        (p.NegativeElbo(), [7, 8, 9]),
        (p.BatchDistance(), [2.5, 2, 3.5]),
        (p.Function(lambda r: r.loss / r.error), [0.25, 1, np.inf]),
        (p.WeightedSum([p.Loss(), lambda r: 1e-9 * r.error], [3, 1]), np.array([-2, 0, 2]) * 1.5**0.5),
    ]
    for priority, answer in answers:
        np.testing.assert_allclose(priority(seen), answer, atol=1e-5)


def test_memory_keeps_the_last_winners():
    priority, probe = p.MemoryDistance(size=3, neighbours=2), record(code=[[0], [10]])
    assert priority(probe).numpy().tolist() == [0, 0]
    priority.update(record(code=[[1], [50]]), tf.constant([1.0, 0]))
    assert priority(probe).numpy().tolist() == [1, 9]
    priority.update(record(code=[[2], [4], [8]]), tf.ones(3))
    assert priority(probe).numpy().tolist() == [3, 4]


def test_cluster_centres_follow_the_codes():
    priority, seen = p.ClusterDistance(2, rate=0.5), record(code=[[0], [10], [2], [14]])
    priority.calibrate(seen)
    np.testing.assert_allclose(priority(seen), [0.5, 1, 1.5, 3])


def test_saliency_is_the_error_inside_the_hidden_patch_and_a_view_is_a_goal():
    x = tf.ones((3, 10, 10, 2)) * tf.constant([1.0, 2, 3])[:, None, None, None]
    seen = Record(inputs=x, seeds=tf.range(3), rerun=lambda y: Record(reconstruction=y, code=y[:, 0, 0]))
    assert p.Saliency(0.3).hidden(seen).numpy().sum((1, 2, 3)).tolist() == [18] * 3
    np.testing.assert_allclose(p.Saliency(0.3)(seen), [1, 4, 9])
    np.testing.assert_allclose(
        p.ViewDistance(lambda y, seeds: 2 * y)(seen), np.sqrt(2) * np.array([1, 2, 3]), rtol=1e-6
    )


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12))
def test_one_hot_components_count_and_groups_add(sequence):
    priority, counts = p.SimilarityNovelty("posterior"), np.zeros(4)
    for t, state in enumerate(sequence):
        seen = record(posterior=np.eye(4)[[[state, state]]])
        assert priority(seen).numpy().item() == pytest.approx(-2 * np.log((counts[state] + 1) / (t + 4)), rel=1e-4)
        priority.update(seen, tf.ones(1))
        counts[state] += 1


@pytest.mark.parametrize("kind", ["tuning", "pairs", "activations", "normalised"])
@pytest.mark.parametrize("rate", [None, 0.2])
def test_similarity_novelty_equals_its_twin(kind, rate):
    codes = np.random.default_rng(0).normal(size=(6, 6))
    means = codes.reshape(6, 3, 2).mean(2)
    curves = np.exp(-((8 * ((means - means.min(0)) / np.ptp(means, axis=0))[..., None] - np.arange(8) - 0.5) ** 2) / 2)
    curves /= curves.sum(2, keepdims=True)
    active = np.maximum(codes.reshape(6, 3, 2), 0) + 1e-3
    pairs = np.array([[np.outer(c[a], c[b]).ravel() for a, b in ((0, 1), (0, 2), (1, 2))] for c in curves])
    components = {
        "tuning": curves,
        "pairs": pairs,
        "activations": active,
        "normalised": active / active.sum(2, keepdims=True),
    }[kind]
    priority, w = p.SimilarityNovelty(kind, 2, rate=rate), np.full(components.shape[1:], 1 / components.shape[2])
    priority.calibrate(record(code=codes))
    for t, k in enumerate(components, 1):
        familiarity, seen = (w * k).sum(1, keepdims=True), record(code=codes[t - 1 : t])
        assert priority(seen).numpy().item() == pytest.approx(
            -np.log(familiarity).sum() / (2 if kind == "pairs" else 1), abs=1e-4
        )
        priority.update(seen, tf.ones(1))
        w += (rate or 1 / (t + k.shape[1])) * (w * k / familiarity - w)


def test_parts_by_name_nest_and_name_the_nearest_spelling():
    spec = {"name": "WeightedSum", "priorities": [{"name": "Negated", "priority": {"name": "Compression"}}]}
    assert build_part(p.Priority, spec, energy="sobel").parts[0].parts[0].energy is p.sobel_energy
    with pytest.raises(prl.UserError, match="Did you mean 'Compression'"):
        build_part(p.Priority, "compresion")
    with pytest.raises(prl.UserError, match="Did you mean 'energy'"):
        build_part(p.Priority, {"name": "Compression", "enrgy": "sobel"})
