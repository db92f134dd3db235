"""The training step against a NumPy twin and against ordinary Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import images, same_weights

import prl_keras as prl
from prl_keras.priorities import Compression, Loss
from prl_keras.selectors import Full, Softmax, Threshold, TopK

X = np.random.default_rng(0).random((10, 4), np.float32)


def trained(x, selector, network=None, optimizer=None, priority=None, batch_size=10, **options):
    model = prl.Prioritized(network or prl.models.SparseAutoencoder((4,), 3, 0.1), priority, selector, **options)
    model.compile(optimizer or keras.optimizers.SGD(1.0))
    return model, model.fit(x, batch_size=batch_size, shuffle=False, verbose=0).history["loss"][0]


def twin(parameters, x):
    w1, b1, w2, b2 = parameters
    code = np.maximum(x @ w1 + b1, 0)
    error = ((code @ w2 + b2 - x) ** 2).mean(1)
    return error + 0.1 * code.mean(1), -error / np.abs(x).sum(1)


@pytest.mark.parametrize("soft", [False, True])
def test_loss_and_gradient_equal_finite_differences_with_the_weights_held(soft):
    start = [w.astype(float) for w in prl.models.SparseAutoencoder((4,), 3).get_weights()]
    losses, scores = twin(start, X)
    weights = np.exp((scores - scores.mean()) / scores.std()) if soft else scores >= np.sort(scores)[-3]
    model, loss = trained(X, Softmax(1, 0) if soft else TopK(3, 0))
    assert loss == pytest.approx(np.average(losses, weights=weights), rel=1e-5)
    for parameter, after in zip(start, model.model.get_weights(), strict=True):
        for index in np.ndindex(parameter.shape):
            parameter[index] += 1e-7
            slope = np.average(twin(start, X)[0] - losses, weights=weights) / 1e-7
            parameter[index] -= 1e-7
            assert parameter[index] - after[index] == pytest.approx(slope, abs=1e-5)


def first_three(record):
    return -tf.range(tf.shape(record.loss)[0])


@pytest.mark.parametrize("winners_only", [False, True])
def test_without_batch_norm_losers_contribute_exactly_nothing(winners_only):
    other = np.concatenate([X[:3], 100 * X[3:][::-1]])
    a, b = (trained(x, TopK(3, 0), priority=first_three, winners_only=winners_only)[0] for x in (X, other))
    same_weights(a.model, b.model)
    same_weights(a.model, trained(X[:3], Full())[0].model, atol=1e-6)


def test_with_batch_norm_the_papers_step_sees_the_losers_and_winners_only_does_not():
    def statistics(count, selector, **options):
        network = prl.models.ConvAutoencoder((8, 8, 1), 2, 1, 2, kernels="stock")
        model = prl.Prioritized(network, first_three, selector, **options)
        model.compile("sgd", run_eagerly=True)
        model.fit(images(10)[:count], batch_size=count, shuffle=False, verbose=0)
        return network.down[0].norm.moving_mean.numpy()

    np.testing.assert_allclose(statistics(10, TopK(3, 0)), statistics(10, Full()))
    np.testing.assert_allclose(statistics(10, TopK(3, 0), winners_only=True), statistics(3, Full()), rtol=1e-5)
    assert not np.allclose(statistics(10, Full()), statistics(3, Full()), rtol=1e-4)


@pytest.mark.slow
def test_k_equal_to_the_batch_is_ordinary_training_short_last_batch_included():
    plain = prl.models.LinearAutoencoder((4,), 2)
    plain.compile("adam", "mse")
    loss = plain.fit(X, X, batch_size=4, shuffle=False, verbose=0).history["loss"][0]
    model, ours = trained(X, TopK(4), prl.models.LinearAutoencoder((4,), 2), "adam", batch_size=4)
    same_weights(model.model, plain, atol=1e-6)
    assert ours == pytest.approx(loss, rel=1e-5)


def test_blank_inputs_rank_last_and_a_blank_batch_is_finite():
    blanks = np.concatenate([np.zeros((7, 4), "f"), X[:3]])
    same_weights(trained(blanks, TopK(3, 0))[0].model, trained(X[:3], Full())[0].model, atol=1e-6)
    model, loss = trained(0 * X, TopK(3, 0), priority=Compression(form="difference"))
    assert np.isfinite(loss) and all(np.isfinite(w).all() for w in model.get_weights())


def test_a_batch_without_winners_changes_nothing():
    selector, optimizer = Threshold(0.5, 0, standardise=False), prl.models.CoupledAdam
    with_blank = np.concatenate([X, 0 * X])

    def bright(record):
        return record.inputs[:, 0]

    (a, loss), (b, same_loss) = (trained(x, selector, optimizer=optimizer(), priority=bright) for x in (X, with_blank))
    same_weights(a.model, b.model)
    assert (loss, int(a.optimizer.iterations.numpy())) == (same_loss, int(b.optimizer.iterations.numpy()))


def test_evaluation_is_not_weighted_and_xla_is_on():
    model, _ = trained(X, TopK(3), priority=Loss())
    assert model.jit_compile is True
    assert model.evaluate(X, batch_size=3, verbose=0) == pytest.approx(
        twin(model.model.get_weights(), X)[0].mean(), rel=1e-5
    )


def test_k_beyond_the_batch_is_refused():
    with pytest.raises(prl.UserError, match=r"batch size \(10\). Received: k=11"):
        trained(X, TopK(11))
