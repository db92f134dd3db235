"""A model that reconstructs a frozen network's features, and not the stimulus."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import images, same_weights, tiny_task
from keras import layers

import prl_keras as prl


def feature_autoencoder(task, seed=0, frozen=True):
    keras.utils.set_random_seed(seed)
    stimuli = keras.Input(task.shape)
    features = layers.Dense(5, "tanh", trainable=frozen is False, name="features")(layers.Flatten()(stimuli))
    code = layers.Dense(2, name="code")(layers.Flatten()(stimuli))
    return keras.Model(stimuli, {"reconstruction": layers.Dense(5)(code), "target": features})


def error_of(network, x):
    output = network(x)
    return np.mean((output["reconstruction"] - output["target"]) ** 2, 1)


def test_it_trains_as_keras_does_on_the_features():
    task, x = tiny_task(), images(6, channels=2)
    model = prl.Prioritized(feature_autoencoder(task), selector=prl.selectors.Full())
    twin = feature_autoencoder(task)
    plain = keras.Model(twin.input, twin.output["reconstruction"])
    for each in (model, plain):
        each.compile("sgd", "mse", metrics=["mae"], jit_compile=False)
    assert model.train_on_batch(x) == pytest.approx(plain.train_on_batch(x, twin(x)["target"]))
    same_weights(model.model, twin, atol=1e-6)
    with pytest.raises(prl.UserError, match="Leave y out"):
        model.train_on_batch(x, twin(x)["target"])
    with pytest.raises(prl.UserError, match="names another target"):
        prl.priorities.Saliency()(model.reader(tf.constant(x)))


def test_no_gradient_reaches_the_target():
    network = feature_autoencoder(tiny_task(), frozen=False)
    with tf.GradientTape() as tape:
        error = prl.Prioritized(network).reader(tf.constant(images(2, channels=2))).error
    assert tape.gradient(error, network.get_layer("features").kernel) is None


@pytest.mark.slow
def test_a_run_measures_and_exports_the_error_of_the_features(tmp_path):
    task = tiny_task()
    result = prl.run(task, model=feature_autoencoder, loss="mse", epochs=1, batch_size=20, k=5, out=tmp_path)
    model, rows = prl.load_model(tmp_path / "model.keras"), np.arange(len(task.source.test))
    shown = [
        task.present(task.source.test, rows, 1, task.presenter.test_seeds(rows, variant))
        for variant in range(task.variants)
    ]
    errors = np.mean([error_of(model.model, x) for x in shown], 0)
    assert result["measure"] == "target error"
    np.testing.assert_allclose(prl.analysis.preference(model, task).errors[:, 1], errors, rtol=1e-4)

    saved, x = tf.saved_model.load(str(tmp_path / "savedmodel")), tf.constant(shown[0])
    np.testing.assert_allclose(saved.reconstruct(x)["target"], model.model(x)["target"], atol=1e-6)
    compression = -error_of(model.model, x) / prl.priorities.laplacian_energy(x)
    np.testing.assert_allclose(saved.priority(x)["priority"], compression, rtol=1e-4)
