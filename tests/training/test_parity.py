"""Under `Full()`, a wrapped model's weights, logs and exports are plain Keras's.

A case is a kind of model, an output structure with its losses, and a kind of data.
"""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import same_weights
from keras import layers, losses

import prl_keras as prl

RNG = np.random.default_rng(0)
COUNT, BATCH = 10, 4  # the last batch is short
X = RNG.random((COUNT, 4), np.float32)
KIND, SIZE, WEIGHT = np.arange(COUNT) % 3, RNG.random(COUNT, np.float32), RNG.random(COUNT, np.float32)
SPARSE = "sparse_categorical_crossentropy"


class Jitter(layers.Layer):
    """Draws random numbers in any mode, adds a loss and keeps a metric, as a VAE's sampling layer does."""

    def __init__(self):
        super().__init__()
        self.seeds, self.spread = keras.random.SeedGenerator(1), keras.metrics.Mean(name="spread")

    def call(self, x):
        self.add_loss(0.1 * keras.ops.mean(x**2))
        self.spread.update_state(keras.ops.std(x))
        return x + 0.01 * keras.ops.cast(keras.random.randint((5,), 0, 9, seed=self.seeds), x.dtype)


def mean_activity(output):
    return keras.ops.sum(keras.ops.mean(output, 0) ** 2)


def body():
    return [
        layers.Dense(5, "tanh", kernel_regularizer="l2", activity_regularizer="l1", name="code"),
        layers.BatchNormalization(name="norm"),
    ]


def heads():
    return layers.Dense(3, "softmax", name="kind"), layers.Dense(1, name="size")


class Subclassed(keras.Model):
    """Its `call` takes no `training`, so Keras's `fit` leaves its batch norm frozen."""

    def __init__(self, arrange, *extra):
        super().__init__()
        self.arrange, self.body, self.heads = arrange, [*body(), *extra], heads()
        self.activity = keras.metrics.Mean(name="activity")

    def call(self, x):
        for layer in self.body:
            x = layer(x)
        self.activity.update_state(keras.ops.mean(x))
        return self.arrange(*(head(x) for head in self.heads))


def functional(arrange, stack):
    x = inputs = keras.Input((4,))
    for layer in stack:
        x = layer(x)
    return keras.Model(inputs, arrange(*(head(x) for head in heads())))


MODELS = {
    "functional": lambda arrange: functional(arrange, body()),
    "nested": lambda arrange: functional(arrange, [keras.Sequential(body(), name="code")]),
    "subclassed": Subclassed,
    "add_loss": lambda arrange: functional(
        arrange, [layers.Dense(5, activity_regularizer=mean_activity, name="code"), Jitter()]
    ),
}
# How the two heads make the output; the arguments of `compile`; the targets; the sample weights.
OUTPUTS = {
    "one": (
        lambda kind, size: keras.ops.concatenate([kind, size], 1),
        lambda: {"loss": losses.Huber(0.1, reduction="sum"), "loss_weights": 0.5, "metrics": ["mae"]},
        X[::-1].copy(),
        WEIGHT,
    ),
    "flat": (lambda kind, size: size[:, 0] + kind[:, 0], lambda: {"loss": "mse", "metrics": ["mae"]}, SIZE, None),
    "ignoring": (
        lambda kind, size: keras.ops.softmax(kind * size),
        lambda: {"loss": losses.SparseCategoricalCrossentropy(ignore_class=1), "weighted_metrics": ["accuracy"]},
        KIND,
        WEIGHT,
    ),
    "list": (
        lambda kind, size: [kind, size],
        lambda: {"loss": ["crossentropy", "mse"], "loss_weights": [2.0, 0.5], "metrics": [["accuracy"], ["mae"]]},
        (KIND, SIZE),
        (WEIGHT, 1 - WEIGHT),
    ),
    "named list": (
        lambda kind, size: [kind, size],
        lambda: {"loss": {"size": "mae", "kind": SPARSE}, "metrics": {"kind": "accuracy"}},
        {"kind": KIND, "size": SIZE},
        None,
    ),
    "unsorted dict": (
        lambda kind, size: {"z": size, "a": kind},
        lambda: {"loss": [SPARSE, losses.MeanSquaredError(reduction="mean_with_sample_weight")]},
        {"z": SIZE, "a": KIND},
        WEIGHT,
    ),
    "nested dict": (
        lambda kind, size: {"kind": kind, "more": {"size": size, "twice": 2 * size}},
        lambda: {"loss": {"kind": SPARSE, "more": {"size": "mse", "twice": None}}},
        {"kind": KIND, "more": {"size": SIZE, "twice": SIZE}},
        None,
    ),
}


def in_batches(data):
    return [keras.tree.map_structure(lambda part, at=at: part[at : at + BATCH], data) for at in range(0, COUNT, BATCH)]


class Batches(keras.utils.PyDataset):
    def __init__(self, data):
        super().__init__()
        self.batches = in_batches(data)

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return self.batches[index]


def fit_arrays(model, data):
    x, y, weight = keras.utils.unpack_x_y_sample_weight(data)
    options = {"batch_size": BATCH, "epochs": 2, "validation_data": data, "shuffle": False, "verbose": 0}
    return model.fit(x, y, sample_weight=weight, **options).history


def fit_shuffled(model, data):
    dataset = tf.data.Dataset.from_tensor_slices(data).shuffle(COUNT, seed=1).batch(BATCH)
    return model.fit(dataset, epochs=2, shuffle=False, verbose=0).history


def fit_one_shot(model, data):
    batches, spec = iter(in_batches(data)), tf.data.Dataset.from_tensor_slices(data).batch(BATCH).element_spec
    dataset = tf.data.Dataset.from_generator(lambda: batches, output_signature=spec)
    return model.fit(dataset, steps_per_epoch=3, shuffle=False, verbose=0).history


def fit_generator(model, data):
    batches = (batch for batch in itertools.cycle(in_batches(data)))
    return model.fit(batches, steps_per_epoch=2, epochs=2, shuffle=False, verbose=0).history


def train_on_batches(model, data):
    logs = [model.train_on_batch(*batch) for batch in in_batches(data)]
    return {"in order": np.ravel(logs), **model.test_on_batch(*data, return_dict=True)}


DATA = {
    "arrays": fit_arrays,
    "shuffled": fit_shuffled,
    "one shot": fit_one_shot,
    "generator": fit_generator,
    "PyDataset": lambda model, data: model.fit(Batches(data), shuffle=False, verbose=0).history,
    "single batches": train_on_batches,
}


def train(wrapped, kind, outputs, data, **options):
    arrange, compilation, y, weight = OUTPUTS[outputs]
    keras.utils.clear_session(free_memory=False)  # so that layers get the same names
    keras.utils.set_random_seed(0)
    network = MODELS[kind](arrange)
    model = prl.Prioritized(network, prl.priorities.Loss(), prl.selectors.Full()) if wrapped else network
    model.compile(keras.optimizers.SGD(0.05, momentum=0.5), **{"jit_compile": False, **compilation(), **options})
    return model, DATA[data](model, keras.utils.pack_x_y_sample_weight(X, y, weight))


def assert_same_training(plain, logs, wrapped, our_logs):
    same_weights(plain, wrapped.model, atol=2e-5)
    assert list(our_logs) == list(logs)
    for name in logs:
        np.testing.assert_allclose(our_logs[name], logs[name], rtol=2e-4, atol=1e-6, err_msg=name)


def assert_exports(network, wrapped, x, folder):
    wrapped.export(folder)
    saved = tf.saved_model.load(str(folder))
    served, expected = saved.serve(x), network(x)
    for ours, theirs in zip(keras.tree.flatten(served), keras.tree.flatten(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5)
    return saved


@pytest.mark.parametrize(
    ("kind", "outputs", "data", "options"),
    [
        ("functional", "named list", "arrays", {}),
        ("functional", "flat", "one shot", {"jit_compile": "auto"}),
        ("nested", "ignoring", "shuffled", {}),
        ("nested", "unsorted dict", "PyDataset", {"steps_per_execution": 2}),
        ("subclassed", "list", "single batches", {}),
        ("subclassed", "nested dict", "generator", {"run_eagerly": True}),
        ("add_loss", "one", "PyDataset", {}),
    ],
)
@pytest.mark.slow
def test_weights_logs_and_exports_are_those_of_keras(kind, outputs, data, options, tmp_path):
    plain, logs = train(False, kind, outputs, data, **options)
    wrapped, our_logs = train(True, kind, outputs, data, **options)
    assert_same_training(plain, logs, wrapped, our_logs)
    if outputs in ("named list", "nested dict"):
        assert_exports(plain, wrapped, tf.constant(X), tmp_path / "saved")


def test_k_winners_train_as_a_batch_of_them_alone_does():
    def network():
        keras.utils.set_random_seed(0)
        return functional(OUTPUTS["list"][0], body()[:1])

    plain, wrapped = network(), prl.Prioritized(network(), lambda record: record.inputs[:, 0], prl.selectors.TopK(4, 0))
    logs = []
    for model, rows in ((plain, np.argsort(X[:, 0])[-4:]), (wrapped, slice(None))):
        loss = [losses.SparseCategoricalCrossentropy(ignore_class=1), losses.Huber(reduction="sum")]
        model.compile(keras.optimizers.SGD(0.5), loss, jit_compile=False)
        logs.append(model.train_on_batch(X[rows], (KIND[rows], SIZE[rows]), WEIGHT[rows], return_dict=True))
    assert_same_training(plain, logs[0], wrapped, logs[1])
