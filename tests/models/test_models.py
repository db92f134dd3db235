import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import images
from scipy.linalg import subspace_angles
from scipy.special import logsumexp

import prl_keras as prl
from prl_keras import models

SEEDS = tf.range(6)
SMALL = {
    "SparseAutoencoder": {},
    "VAE": {"hidden": 8},
    "ContrastiveEncoder": {"hidden": 8},
    "DiscreteVAE": {"latent": 2, "categories": 4, "filters": 2, "hidden": 8},
    "GroupedAutoencoder": {"hidden": 8},
}


@pytest.mark.parametrize("name", SMALL)
def test_each_model_learns_saves_and_works_alone(name, tmp_path):
    x = images(16)
    model = prl.Prioritized(
        getattr(models, name)((8, 8, 1), **SMALL[name]), prl.priorities.Loss(), prl.selectors.TopK(8)
    )
    model.compile(keras.optimizers.Adam(0.01))
    losses = model.fit(tf.data.Dataset.from_tensors(x).repeat(10), epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.model.save(tmp_path / "alone.keras")
    np.testing.assert_allclose(prl.load_model(tmp_path / "alone.keras")(x), model(x), atol=1e-6)


def test_the_linear_autoencoder_finds_the_principal_subspace():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(200, 5)) * [3, 2, 0.5, 0.3, 0.1] @ np.linalg.qr(rng.normal(size=(5, 5)))[0] + 1).astype("f")
    model = prl.Prioritized(models.LinearAutoencoder((5,), 2), selector=prl.selectors.Full())
    model.compile(keras.optimizers.Adam(0.02), steps_per_execution=500)
    model.fit(tf.data.Dataset.from_tensors(x).repeat(1500), verbose=0)
    components = np.linalg.svd(x - x.mean(0), full_matrices=False)[2][:2]
    assert subspace_angles(model.model.decoder.get_weights()[0].T, components.T).max() < 0.01


def test_adam_equals_pytorchs_with_coupled_decay():
    start = np.array([1.0, -2.0, 0.5])
    variable, optimizer = keras.Variable(start, dtype="float32"), models.CoupledAdam(0.1, 1e-5)
    w, m, v = start.copy(), 0, 0
    for t, gradient in enumerate(np.array([[0, 1e-8, 1], [0, 2e-5, -3], [0, 0, 2]]), 1):
        optimizer.apply([tf.constant(gradient, tf.float32)], [variable])
        g = gradient + 1e-5 * w
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        w -= 0.1 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    np.testing.assert_allclose(variable.numpy(), w, atol=2e-5)


def test_the_vaes_loss_is_cross_entropy_plus_kl():
    model, x = models.VAE((8, 8, 1), 2, 8, beta=0.5), images(6)
    record = model.record(x, SEEDS, 0, False)
    mean, log_variance = np.split(model.encoder(x.reshape(6, -1)).numpy(), 2, 1)
    kl = 0.5 * (mean**2 + np.exp(log_variance) - log_variance - 1).sum(1)
    p = record.reconstruction.numpy()
    nll = -(x * np.log(p) + (1 - x) * np.log(1 - p)).sum((1, 2, 3))
    np.testing.assert_allclose([record.negative_elbo, record.loss], [nll + kl, nll + 0.5 * kl], rtol=1e-5)


def test_the_discrete_vae_has_the_published_shape_and_schedule():
    model = models.DiscreteVAE((64, 64, 3))
    kernels = [tuple(w.shape) for w in model.weights if "kernel" in w.path]
    assert kernels[:6] == [(4, 4, 3, 32), (4, 4, 32, 32), (2, 2, 32, 64), (2, 2, 64, 64), (1024, 256), (256, 640)]
    assert kernels[6:] == [(10, 256), (256, 1024), (4, 4, 64, 64), (4, 4, 32, 64), (4, 4, 32, 32), (4, 4, 3, 32)]
    np.testing.assert_allclose(
        model.noise_scale(tf.constant([0, 150_000, 300_000, 400_000])), [0.5, 1.25, 2, 2], atol=1e-6
    )
    record = model.record(images(2, 64, 3), SEEDS[:2], 0, False)
    q = record.posterior.numpy().astype(float)
    np.testing.assert_allclose(record.code, q @ np.linspace(-1, 1, 64), atol=1e-6)
    np.testing.assert_allclose(record.penalty, (q * np.log(64 * q)).sum((1, 2)), atol=1e-4)


def test_the_contrastive_loss_equals_its_twin():
    def augment(x, seeds):
        return x * tf.cast(seeds % 7, tf.float32)[:, None]

    model, x = models.ContrastiveEncoder((5,), 3, 8, 0.5, augment), np.random.default_rng(0).random((6, 5), "f")
    z = np.concatenate(
        [model.encode(augment(x, prl.models.contrastive.randomness.mix(SEEDS, view))) for view in (0, 1)]
    )
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    losses = [logsumexp(np.delete(z @ z[i], i) / 0.5) - z[i] @ z[(i + 6) % 12] / 0.5 for i in range(12)]
    np.testing.assert_allclose(model.record(x, SEEDS, 0, True).loss, np.reshape(losses, (2, 6)).mean(0), rtol=1e-4)


def test_the_grouped_loss_equals_its_twin_over_the_winners():
    model, x = models.GroupedAutoencoder((5,), 2, 2), np.random.default_rng(0).normal(size=(6, 5)).astype("f")
    record = model.record(x, SEEDS, 0, True)
    z, y = record.code.numpy(), record.reconstruction.numpy()
    np.testing.assert_allclose(record.loss, ((y - x) ** 2).sum(1) + (z**2 + 10 * np.maximum(-z, 0)).sum(1), rtol=1e-5)
    rho = np.corrcoef(z[:4].T)
    twin = 20 * (1 - (rho[0, 1] + rho[2, 3]) / 2 + np.mean(rho[:2, 2:] ** 2))
    assert float(model.batch_loss(record, tf.constant([1.0, 1, 1, 1, 0, 0]))) == pytest.approx(twin, rel=1e-3)
