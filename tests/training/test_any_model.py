import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import same_weights
from keras import layers

import prl_keras as prl
from prl_keras.priorities import BatchDistance, Compression, Loss, NegativeElbo
from prl_keras.selectors import Full, TopK

RNG = np.random.default_rng(0)
X, Y, W = RNG.random((12, 4), np.float32), np.arange(12) % 3, RNG.random(12, np.float32)


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.inner, self.outer = layers.Dense(2), layers.Dense(4)

    def build(self, input_shape):
        self.inner.build(input_shape)
        self.outer.build((None, 2))

    def encode(self, x):
        return self.inner(x)

    def call(self, x):
        return self.outer(self.encode(x))


def classifier():
    hidden = layers.Dense(5, "tanh", kernel_regularizer="l2", activity_regularizer="l1", name="code")
    return keras.Sequential([keras.Input((4,)), hidden, layers.BatchNormalization(), layers.Dense(3, "softmax")])


def two_headed():
    inputs = {name: keras.Input((4,), name=name) for name in "ab"}
    code = layers.Dense(3, name="code")(layers.Concatenate()(list(inputs.values())))
    return keras.Model(
        inputs, {"kind": layers.Dense(3, "softmax", name="kind")(code), "size": layers.Dense(1, name="size")(code)}
    )


def listed():
    inputs = [keras.Input((4,)), keras.Input((4,))]
    encoder = keras.Sequential([keras.Input((4,)), layers.Dense(3)], name="code")
    code = encoder(layers.Add()(inputs))
    return keras.Model(inputs, [layers.Dense(1, name="one")(code), layers.Dense(2, name="two")(code)])


CASES = {
    "classifier": (classifier, {"loss": "sparse_categorical_crossentropy", "metrics": ["accuracy"]}, (X, Y, W)),
    "dicts": (
        two_headed,
        {
            "loss": {"kind": "sparse_categorical_crossentropy", "size": keras.losses.Huber()},
            "loss_weights": {"kind": 2, "size": 0.5},
        },
        ({"a": X, "b": X**2}, {"kind": Y, "size": W}, None),
    ),
    "lists": (listed, {"loss": ["mse", "mae"]}, ((X, X**2), (W, X[:, :2]), None)),
    "subclassed": (Subclassed, {"loss": "mse", "metrics": ["mae"]}, (X, X, None)),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_with_every_sample_selected_it_is_keras(case, tmp_path):
    make, options, (x, y, weight) = CASES[case]
    plain, inner = make(), make()
    plain(x), inner(x)
    inner.set_weights(plain.get_weights())
    model = prl.Prioritized(inner, BatchDistance(), Full())
    histories = []
    for each in (plain, model):
        each.compile(keras.optimizers.SGD(0.1), **options)
        fitted = each.fit(x, y, sample_weight=weight, validation_data=(x, y), batch_size=6, shuffle=False, verbose=0)
        histories.append(fitted.history)
    same_weights(plain, inner, atol=1e-5)
    assert {"loss", "val_loss", *options.get("metrics", [])} <= set(histories[1])
    for name, values in histories[1].items():
        assert values == pytest.approx(histories[0][name], rel=1e-4), name

    model.save(tmp_path / "m.keras")
    loaded = prl.load_model(tmp_path / "m.keras")
    assert loaded.evaluate(x, y, verbose=0) == pytest.approx(model.evaluate(x, y, verbose=0), rel=1e-5)
    prl.load_model(tmp_path / "m.keras").export(tmp_path / "exported")
    exported = tf.saved_model.load(str(tmp_path / "exported"))
    assert exported.encode(list(x) if case == "lists" else x)["code"].shape[0] == 12


def test_an_activity_regulariser_does_not_train_on_losers():
    def after(x):
        keras.utils.set_random_seed(0)
        inner = keras.Sequential([keras.Input((4,)), layers.Dense(2, activity_regularizer="l2"), layers.Dense(4)])
        model = prl.Prioritized(inner, lambda record: -tf.range(12), TopK(3, 0))
        model.compile("sgd", "mse")
        model.fit(tf.data.Dataset.from_tensors(x), verbose=0)
        assert isinstance(inner.layers[0].activity_regularizer, keras.regularizers.L2)
        return inner

    same_weights(after(X), after(np.concatenate([X[:3], 50 * X[3:]])))


def test_masked_steps_cost_nothing():
    inner = keras.Sequential(
        [keras.Input((3,), dtype="int32"), layers.Embedding(4, 2, mask_zero=True), layers.Dense(1)]
    )
    model, x = prl.Prioritized(inner, Loss(), Full()), np.array([[1, 2, 0], [3, 1, 0]])
    model.compile(loss="mse", jit_compile=False)
    y = np.array([[0, 0, 99], [0, 0, 99]], "f")[..., None]
    assert model.evaluate(x, y, verbose=0) == pytest.approx(np.square(inner(x).numpy()[:, :2]).mean(), rel=1e-4)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.slow
def test_mixed_precision_follows_float32(policy):
    def loss(name):
        keras.mixed_precision.set_global_policy(name)
        try:
            network = prl.models.ConvAutoencoder((2, 2, 1), 2, 2, 4)
            model = prl.Prioritized(network, selector=TopK(6))
            model.compile(keras.optimizers.Adam(0.01), jit_compile=False)
        finally:
            keras.mixed_precision.set_global_policy("float32")
        assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer) == (name == "mixed_float16")
        return model.fit(tf.data.Dataset.from_tensors(X.reshape(12, 2, 2, 1)).repeat(20), epochs=2, verbose=0).history[
            "loss"
        ]

    mixed = loss(policy)
    assert mixed[1] < mixed[0] == pytest.approx(loss("float32")[0], rel=0.2)


@pytest.mark.parametrize(
    ("priority", "loss", "message"),
    [
        (Compression(), "mse", "reconstruction.*Loss"),
        (BatchDistance(), "mse", "no per-sample code.*code='name of a layer'"),
        (NegativeElbo(), "mse", "VAE"),
        (Loss(), None, r"compile\(loss="),
        (Loss(), lambda y, output: tf.reduce_mean(output), "one number for the whole batch"),
        (lambda record: record.output, "mse", "one score for each sample"),
    ],
)
def test_what_is_missing_is_said_before_training(priority, loss, message):
    model = prl.Prioritized(keras.Sequential([keras.Input((4,)), layers.Dense(1)]), priority, TopK(2))
    model.compile(loss=loss)
    with pytest.raises(prl.UserError, match=message):
        model.fit(X, W, verbose=0)


def test_saving_an_unregistered_function_fails_and_keeps_the_file(tmp_path):
    (tmp_path / "m.keras").write_text("earlier")
    with pytest.raises(prl.UserError, match="register_keras_serializable"):
        prl.Prioritized(classifier(), lambda record: record.loss).save(tmp_path / "m.keras")
    assert (tmp_path / "m.keras").read_text() == "earlier"


def test_a_model_may_take_text():
    words = layers.TextVectorization(vocabulary=["a", "b"], output_mode="count")
    model = prl.Prioritized(
        keras.Sequential([keras.Input((), dtype="string"), words, layers.Dense(1)]), Loss(), TopK(1)
    )
    model.compile(loss="mse")
    data = tf.data.Dataset.from_tensors((["a b", "b b"], [0.0, 1.0]))
    first, second = model.fit(data, epochs=2, verbose=0).history["loss"]
    assert second < first


def test_a_generator_loses_no_batch():
    model = prl.Prioritized(prl.models.LinearAutoencoder((4,)), selector=TopK(2))
    model.compile()
    model.fit(((X[i : i + 4],) for i in (0, 4, 8)), steps_per_epoch=3, shuffle=False, verbose=0)
    assert int(model.steps_done.numpy()) == 3
