"""What Keras offers beside losses works under `Prioritized`, or is refused before training."""

import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import same_weights
from keras import layers

import prl_keras as prl
from prl_keras.priorities import Loss, MemoryDistance, WeightedSum
from prl_keras.selectors import Full, TopK

X = np.random.default_rng(0).random((8, 3), np.float32)
Y = np.arange(8) % 3


def wrap(network, selector=None, loss="mse", priority=None, jit_compile=False, **options):
    model = prl.Prioritized(network, priority or Loss(), selector or Full(), **options)
    model.compile("sgd", loss, jit_compile=jit_compile)
    return model


def stack(*inner, shape=(3,), dtype=None):
    return keras.Sequential([keras.Input(shape, dtype=dtype), *inner])


def exported(model, folder):
    model.export(folder / "saved")
    return tf.saved_model.load(str(folder / "saved"))


@pytest.mark.parametrize("method", ["compute_loss", "train_step", "test_step", "compute_metrics"])
def test_a_method_that_would_be_ignored_is_refused(method):
    own = type("Own", (keras.Sequential,), {method: lambda self, *args, **kwargs: None})
    model = wrap(own([keras.Input((3,)), layers.Dense(3)]))
    for start in (model.fit, model.train_on_batch, model.evaluate):
        with pytest.raises(prl.UserError, match=f"Own has its own {method}.*Remove the method"):
            start(X, X)


class Costly(layers.Dense):
    def __init__(self, of_weights=False):
        super().__init__(3, kernel_initializer="ones")
        self.of_weights = of_weights

    def call(self, x):
        y = super().call(x)
        self.add_loss(keras.ops.mean((self.kernel if self.of_weights else y) ** 2))
        return y


def mean_activity(output):
    return tf.reduce_sum(tf.reduce_mean(output, 0) ** 2)


def first_rows(record):
    return -tf.range(tf.shape(record.inputs)[0])


@pytest.mark.parametrize("make", [Costly, lambda: layers.Dense(3, activity_regularizer=mean_activity)])
def test_a_loss_of_the_whole_batch_never_trains_on_losers(make):
    layer = make()
    model = wrap(stack(layer), TopK(3, 0), priority=first_rows)
    plain = stack(make())
    plain.set_weights(layer.get_weights())
    with pytest.raises(prl.UserError, match=r"trained on losers.*winners_only=True"):
        model.train_on_batch(X, X)

    wrap(model.model, TopK(3, 0), priority=first_rows, winners_only=True).train_on_batch(X, X)
    plain.compile("sgd", "mse")
    plain.train_on_batch(X[:3], X[:3])
    same_weights(model.model, plain, atol=1e-6)


def test_add_loss_of_weights_alone_suits_any_selector_and_may_be_the_only_loss_under_full():
    error = np.mean((X.sum(1, keepdims=True) - X)[:3] ** 2)
    assert wrap(stack(Costly(True)), TopK(3, 0), priority=first_rows).train_on_batch(X) == pytest.approx(error + 1)
    alone = wrap(stack(Costly()), loss=None, priority=first_rows)
    assert alone.train_on_batch(X) == pytest.approx(np.mean(X.sum(1) ** 2))


def test_train_on_batch_checks_k_and_scales_it_for_a_short_batch():
    model = wrap(stack(layers.Dense(3)), TopK(4, 0))
    with pytest.raises(prl.UserError, match=r"batch size \(2\)"):
        model.train_on_batch(X[:2])
    with model.record_winners() as winners:
        model.train_on_batch(X)
        model.train_on_batch(X[:4])
    assert winners.table().groupby("step")["won"].sum().tolist() == [4, 2]


def test_data_that_turns_out_to_be_empty_is_refused():
    with pytest.raises(prl.UserError, match="data is empty"):
        wrap(stack(layers.Dense(3))).fit(tf.data.Dataset.from_tensors(X).filter(lambda x: False), verbose=0)


def test_a_model_without_xla_kernels_trains_by_default_also_after_loading(tmp_path):
    def network():
        return stack(layers.Conv2D(1, 2, 2, kernel_initializer="ones"), bicubic(), shape=(4, 4, 1))

    def bicubic():
        return layers.UpSampling2D(interpolation="bicubic")

    x = np.random.default_rng(0).random((4, 4, 4, 1), np.float32)
    plain, model = network(), wrap(network(), jit_compile="auto")
    model.save(tmp_path / "m.keras")
    plain.compile("sgd", "mse")
    plain.fit(x, x, verbose=0)
    model.fit(x, verbose=0)
    same_weights(plain, model.model, atol=1e-6)
    assert (model.jit_compile, int(model.steps_done.numpy())) == (False, 1)
    np.testing.assert_allclose(prl.load_model(tmp_path / "m.keras").predict(x, verbose=0), network()(x), atol=1e-5)
    task = prl.Task(
        prl.sources.arrays(np.tile(x, (3, 1, 1, 1)), layout="NHWC"), prl.manipulations.Contrast([1, 0.5]), 1
    )
    assert prl.analysis.preference(network(), task).errors.shape[1] == 2


@pytest.mark.parametrize(
    "priority", [lambda: MemoryDistance(5, 1), lambda: WeightedSum([Loss(), MemoryDistance(5, 1)])]
)
@pytest.mark.filterwarnings("ignore:Skipping variable loading for optimizer")
def test_load_weights_restores_a_prioritys_state(priority, tmp_path):
    trained, fresh = (wrap(stack(layers.Dense(2, name="code"), layers.Dense(3)), priority=priority()) for _ in "ab")
    trained.train_on_batch(X)
    trained.save_weights(tmp_path / "m.weights.h5")
    fresh.load_weights(tmp_path / "m.weights.h5")
    assert np.any(trained.priority.get_weights()[0])
    same_weights(trained, fresh)


def test_export_holds_lookup_tables(tmp_path):
    words = layers.TextVectorization(vocabulary=["a", "b"], output_mode="count")
    network, text = stack(words, layers.Dense(1), shape=(), dtype="string"), tf.constant(["a b", "b b c"])
    saved = exported(wrap(network), tmp_path)
    np.testing.assert_allclose(saved.serve(text)["output"], network(text), rtol=1e-6)


@pytest.mark.parametrize("priority", [prl.priorities.Compression, prl.priorities.Saliency])
def test_export_keeps_image_sizes_free(priority, tmp_path):
    network = stack(layers.Conv2D(2, 3, name="code"), layers.Conv2DTranspose(1, 3), shape=(None, None, 1))
    model = wrap(network, priority=priority())
    saved = exported(model, tmp_path)
    for size in ((5, 6), (9, 4)):
        x = tf.random.uniform((2, *size, 1))
        np.testing.assert_allclose(saved.reconstruct(x)["reconstruction"], network(x), atol=1e-6)
        np.testing.assert_allclose(saved.priority(x)["priority"], model.priority(model.reader(x)), rtol=1e-4)


@keras.saving.register_keras_serializable("tests")
def own_crossentropy(target, output):
    return keras.losses.sparse_categorical_crossentropy(target, output)


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        ("categorical_crossentropy", np.eye(3)[Y]),
        (own_crossentropy, Y),
        ("binary_crossentropy", np.eye(3, dtype=int)[Y]),
    ],
)
def test_a_classifier_with_as_many_classes_as_inputs_is_no_autoencoder(loss, y, tmp_path):
    model = wrap(stack(layers.Dense(3, "softmax")), loss=loss)
    model.train_on_batch(X, y)
    model.save(tmp_path / "m.keras")
    saved = exported(prl.load_model(tmp_path / "m.keras"), tmp_path)
    assert set(saved.signatures) == {"serve", "serving_default"}
    np.testing.assert_allclose(saved.serve(X)["output"], model.model(X), atol=1e-6)


def double(x):
    return 2 * x


@keras.saving.register_keras_serializable("tests")
def triple(x):
    return 3 * x


@pytest.mark.parametrize(
    ("layer", "loss"),
    [
        (lambda: layers.Lambda(lambda x: 2 * x), "mse"),
        (lambda: layers.Lambda(double), "mse"),
        (lambda: layers.Dense(3), lambda target, output: output),
    ],
)
@pytest.mark.filterwarnings("ignore:The object being serialized includes a `lambda`")
def test_a_model_that_could_not_be_loaded_is_not_saved(layer, loss):
    with pytest.raises(prl.UserError, match=r"Cannot save.*register_keras_serializable"):
        wrap(stack(layer()), loss=loss).check_savable()


def test_a_lambda_layer_with_a_registered_function_is_saved_and_missing_code_is_named(tmp_path):
    wrap(stack(layers.Lambda(triple), layers.Dense(3, kernel_initializer="identity"))).save(tmp_path / "m.keras")
    np.testing.assert_allclose(prl.load_model(tmp_path / "m.keras")(X), 3 * X)
    with zipfile.ZipFile(tmp_path / "m.keras") as saved, zipfile.ZipFile(tmp_path / "other.keras", "w") as other:
        for name in saved.namelist():
            other.writestr(name, saved.read(name).replace(b"triple", b"absent") if "json" in name else saved.read(name))
    with pytest.raises(prl.UserError, match=r"absent.*import your code"):
        prl.load_model(tmp_path / "other.keras")


def test_a_file_with_code_is_refused_and_its_weights_still_load(tmp_path):
    def make():
        return wrap(stack(layers.Lambda(lambda x: 2 * x), layers.Dense(3)))

    model, again = make(), make()
    keras.saving.save_model(model, tmp_path / "m.keras")
    with pytest.raises(prl.UserError, match=r"never runs a file's code.*load_weights"):
        prl.load_model(tmp_path / "m.keras", safe_mode=False)
    again.load_weights(tmp_path / "m.keras")
    same_weights(model, again)
