"""Which samples won, and what a task's Dataset keeps through a map."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import linear, same_weights, tiny_task

import prl_keras as prl

X = np.random.default_rng(0).random((12, 3), np.float32)
NAMES = np.array([f"item {row}" for row in range(12)])


def first_value(record):
    return tf.reshape(record.inputs, (tf.shape(record.inputs)[0], -1))[:, 0]


def learner(**options):
    model = prl.Prioritized(prl.models.LinearAutoencoder((3,), 2), first_value, prl.selectors.TopK(2, 0))
    model.compile("sgd", **{"jit_compile": False, **options})
    return model


@pytest.mark.parametrize("kind", ["arrays", "named", "unnamed"])
def test_the_table_names_the_samples_that_won(kind):
    data = {
        "arrays": {"x": X, "batch_size": 4, "validation_split": 0.3},
        "named": {"x": tf.data.Dataset.from_tensor_slices({"stimuli": X, "sample": NAMES}).shuffle(12).batch(4)},
        "unnamed": {"x": tf.data.Dataset.from_tensor_slices(X).batch(4)},
    }[kind]
    model = learner(steps_per_execution=2)
    with model.record_winners() as winners:
        history = model.fit(**data, epochs=2, verbose=0).history
    table = winners.table()
    rows = [list(NAMES).index(name) for name in table["sample"]] if kind == "named" else table["sample"]
    count = 8 if kind == "arrays" else 12
    assert sorted(rows) == sorted([*range(count)] * 2) and list(table["epoch"]) == [0] * count + [1] * count
    np.testing.assert_array_equal(table["score"], X[rows, 0])
    assert list(table["won"]) == list(table.groupby("step")["score"].rank(ascending=False) <= 2)
    assert set(history) <= {"loss", "val_loss"}


@pytest.mark.slow
def test_on_a_task_the_table_has_rows_and_levels_and_recording_changes_nothing():
    task = tiny_task(prl.manipulations.Contrast([1, 0.5]), 1)
    watched, plain = linear(task, priority=first_value), linear(task, priority=first_value)
    plain.fit(task.train(16), epochs=2, verbose=0)
    with watched.record_winners() as winners:
        history = watched.fit(task.train(16), epochs=2, verbose=0).history
    same_weights(watched, plain)
    table = winners.table().query("epoch == 1")
    assert (table.query("won")["level"] == "1").mean() == pytest.approx(history["share_1"][1])
    unchanged = table.query("level == '1'")
    originals = task.source.train.take(unchanged["sample"].to_numpy())
    np.testing.assert_allclose(unchanged["score"], originals[:, 0, 0, 0], atol=1e-6)


def as_pair(batch):
    return batch["stimuli"], batch["stimuli"]


def test_a_mapped_task_keeps_its_shares():
    task, histories = tiny_task(), []
    for data in (task.train(16), task.train(16).map(as_pair)):
        model = linear(task)
        model.compile("sgd", "mse", jit_compile=False)
        histories.append(model.fit(data, epochs=2, verbose=0).history)
    assert histories[0] == histories[1] and sum(histories[1][f"share_{level}"][1] for level in "012") == pytest.approx(
        1
    )
    with pytest.raises(prl.UserError, match="one row for each"):
        model.fit(task.train(16).map(lambda batch: batch["stimuli"][:3]), verbose=0)
    with pytest.raises(prl.UserError, match="keeps the order"):
        model.fit(task.train(16).map(as_pair, num_parallel_calls=2, deterministic=False), verbose=0)


@pytest.mark.parametrize("derive", [lambda data: data, lambda data: data.map(lambda batch: batch["stimuli"])])
def test_a_yoked_control_skips_the_batches_that_its_partner_skipped(derive):
    task = tiny_task()
    yoke = np.zeros((2, 2, 3, 3))
    yoke[0, 0, 0] = (0, 1, 1)  # one winner in the first step, and none after it
    model, after = linear(task, prl.selectors.Full()), []
    note = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: after.append(model.model.get_weights()[0])
    )
    before = model.model.get_weights()[0]
    model.fit(derive(task.train(20, yoke=yoke)), epochs=2, callbacks=[note], verbose=0)
    assert not np.array_equal(before, after[0])
    np.testing.assert_array_equal(after[0], after[3])
    assert int(model.optimizer.iterations.numpy()) == 1


def test_stopping_early_never_drops_a_stage_silently():
    task = tiny_task(prl.manipulations.Colour(), "red", schedule=[prl.Stage(1, ["red"]), prl.Stage(1)])
    model, data = linear(task), task.train(40)
    with pytest.raises(prl.UserError, match="start_from_epoch=2 or more"):
        model.fit(data, epochs=4, callbacks=[keras.callbacks.EarlyStopping("loss", start_from_epoch=1)], verbose=0)
    stop = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: setattr(model, "stop_training", True))
    model.fit(data, total_epochs=4, verbose=0)
    with pytest.warns(UserWarning, match="epoch 2 of 4.*last 1 of the schedule's 2 stages"):
        model.fit(data, epochs=3, callbacks=[stop], verbose=0)
    model.fit(data, epochs=2, callbacks=[stop, keras.callbacks.EarlyStopping("loss")], verbose=0)
    assert int(model.epochs_done.numpy()) == 3
