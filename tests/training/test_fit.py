"""`fit` on a task: epochs, schedules, continuing, devices and export."""

import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import images, linear, python, same_weights, tiny_task

import prl_keras as prl
from prl_keras.pipelines.plan import find_plan


def onset():
    stages = [prl.Stage(1, ["red"]), prl.Stage(1, ["red", "green"]), prl.Stage(4)]
    return tiny_task(prl.manipulations.Colour(), "red", schedule=stages)


class Tallies(keras.callbacks.Callback):
    def __init__(self):
        self.shown = []

    def on_epoch_end(self, epoch, logs=None):
        self.shown.append(self.model.tally[..., 0])


@pytest.mark.parametrize("derive", [lambda data: data, lambda data: data.map(dict).prefetch(3)])
def test_each_epoch_draws_afresh_also_across_fits(derive):
    task, seen = tiny_task(), Tallies()
    model, data = linear(task), task.train(16, seed=3)
    for _ in range(2):
        history = model.fit(derive(data), epochs=2, callbacks=[seen], verbose=0).history
    for epoch, shown in enumerate(seen.shown):
        draws = find_plan(data).draws(epoch, 4)
        assert shown.tolist() == [
            np.bincount(draws["level"][draws["step"] == s], minlength=3).tolist() for s in range(3)
        ]
    assert len({shown.tobytes() for shown in seen.shown}) == 4
    assert model.tally[..., 1].sum(1).tolist() == [4, 4, 2]
    assert history["share_0"][-1] == pytest.approx(model.tally[:, 0, 1].sum() / 10)


def test_outside_fit_each_pass_is_fresh_and_a_schedule_is_refused():
    data, scheduled = tiny_task().train(40), onset().train(40)
    assert not np.array_equal(*(next(iter(data))["stimuli"] for _ in range(2)))
    next(iter(scheduled))
    with pytest.raises(tf.errors.OpError, match=r"only Prioritized\.fit"):
        next(iter(scheduled))


@pytest.mark.parametrize("derive", [lambda d: d.cache(), lambda d: d.repeat(), lambda d: d.take(1).map(dict)])
def test_a_dataset_that_left_its_plan_is_refused(derive):
    task = tiny_task()
    with pytest.raises(prl.UserError, match="no longer the planned"):
        linear(task).fit(derive(task.train(16)), verbose=0)


@pytest.mark.slow
def test_stages_change_at_exact_steps_and_a_continued_fit_is_the_same(tmp_path):
    task, seen = onset(), Tallies()
    whole = linear(task, priority=prl.priorities.MemoryDistance(9))
    whole.fit(task.train(10, 1), epochs=3, callbacks=[seen], verbose=0)
    shown = np.concatenate(seen.shown) > 0
    assert shown[:2].tolist() == [[True, False, False]] * 2 and shown[2:4].tolist() == [[True, True, False]] * 2
    assert shown[4, 2]
    with pytest.raises(prl.UserError, match="total_epochs"):
        whole.fit(task.train(10, 1), verbose=0)

    first = linear(task, priority=prl.priorities.MemoryDistance(9))
    first.fit(task.train(10, 1), epochs=1, total_epochs=3, verbose=0)
    first.save(tmp_path / "m.keras")
    rest = prl.load_model(tmp_path / "m.keras")
    rest.fit(task.train(10, 1), epochs=2, verbose=0)
    same_weights(rest, whole)


def test_a_schedule_starts_at_its_start_after_other_training():
    task, seen = onset(), Tallies()
    model = linear(task)
    model.fit(tiny_task(prl.manipulations.Colour(), "red").train(10), epochs=3, verbose=0)
    model.fit(task.train(10), epochs=6, callbacks=[seen], verbose=0)
    assert [np.count_nonzero(shown.sum(0)) for shown in seen.shown] == [1, 2, 3, 3, 3, 3]


@pytest.mark.slow
def test_backup_and_restore_resumes_exactly_and_leaves_the_next_fit_alone(tmp_path):
    def crash(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    task = tiny_task()
    whole, crashed, resumed = linear(task), linear(task), linear(task)
    whole.fit(task.train(10), epochs=3, verbose=0)
    with pytest.raises(KeyboardInterrupt):
        callbacks = [keras.callbacks.BackupAndRestore(tmp_path), keras.callbacks.LambdaCallback(on_epoch_begin=crash)]
        crashed.fit(task.train(10), epochs=3, callbacks=callbacks, verbose=0)
    resumed.fit(task.train(10), epochs=3, callbacks=[keras.callbacks.BackupAndRestore(tmp_path)], verbose=0)
    same_weights(resumed, whole)
    assert resumed.fit(task.train(10), epochs=2, verbose=0).epoch == [0, 1]


@pytest.mark.slow
def test_in_the_step_and_with_several_steps_per_call_it_is_the_same():
    task = tiny_task(
        prl.manipulations.Crossed(prl.manipulations.Disparity([0, 1]), prl.manipulations.Noise([0, 0.1])), "0/0"
    )
    models = [linear(task) for _ in range(3)]
    models[2].compile(task.optimizer(), steps_per_execution=3)
    for model, in_step in zip(models, (False, True, False), strict=True):
        model.fit(task.train(10, in_step=in_step), epochs=2, verbose=0)
    same_weights(models[0], models[1], atol=1e-6)
    same_weights(models[0], models[2], atol=1e-6)


@pytest.mark.slow
def test_ordinary_keras_and_loading_in_a_process_with_and_without_the_package(tmp_path, capsys):
    task = tiny_task()
    model = prl.Prioritized(task.autoencoder(filters=2, hidden=4), selector=prl.selectors.TopK(4))
    model.compile(task.optimizer())
    callbacks = [keras.callbacks.TensorBoard(tmp_path / "logs"), keras.callbacks.CSVLogger(tmp_path / "log.csv")]
    history = model.fit(task.train(20), epochs=2, validation_data=task.test(), callbacks=callbacks, verbose=1).history
    assert set(history) == {"loss", "val_loss", "share_0", "share_1", "share_2"}
    assert "share_2" in (tmp_path / "log.csv").read_text() and list(tmp_path.glob("logs/train/events*"))
    assert model.evaluate(task.test(), verbose=0) == pytest.approx(history["val_loss"][-1])
    model.summary()
    assert "ConvAutoencoder" in capsys.readouterr().out

    x = next(iter(task.test()))["stimuli"].numpy()
    record = model.reader(tf.constant(x))
    np.testing.assert_allclose(model.predict(task.test(), verbose=0), record.reconstruction, atol=1e-6)
    np.savez(tmp_path / "io.npz", x=x, code=record.code, y=record.reconstruction, priority=model.priority(record))
    model.save(tmp_path / "m.keras")
    model.export(tmp_path / "saved")
    code = """
import sys, numpy as np, tensorflow as tf
io, saved = np.load(sys.argv[1] + "/io.npz"), tf.saved_model.load(sys.argv[1] + "/saved")
close = lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-7)
close(saved.encode(io["x"])["code"], io["code"])
close(saved.signatures["reconstruct"](stimuli=io["x"])["reconstruction"], io["y"])
close(saved.decode(io["code"])["reconstruction"], io["y"])
close(saved.priority(io["x"])["priority"], io["priority"])
assert "prl_keras" not in sys.modules
import prl_keras
loaded = prl_keras.load_model(sys.argv[1] + "/m.keras")
close(loaded(io["x"]), io["y"])
assert int(loaded.optimizer.iterations.numpy()) == 4
"""
    python(code, tmp_path)


def test_export_refuses_a_folder_of_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(prl.UserError, match="isn't a SavedModel"):
        linear(tiny_task()).export(tmp_path)


def test_a_classifier_learns_a_tasks_labels():
    pictures, labels = images(100) / 4, np.arange(100) % 2
    pictures[labels == 0, :4] += 0.75
    pictures[labels == 1, 4:] += 0.75
    task = prl.Task(prl.sources.arrays(pictures, labels), prl.manipulations.Contrast([1, 0.5]), 1)
    network = keras.Sequential([keras.Input(task.shape), keras.layers.Flatten(), keras.layers.Dense(2, "softmax")])
    model = prl.Prioritized(network, prl.priorities.Loss(), prl.selectors.TopK(20))
    model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy", metrics=["accuracy"])
    history = model.fit(task.train(40), epochs=20, verbose=0).history
    held_out = model.evaluate(task.test(), verbose=0, return_dict=True)
    assert history["accuracy"][-1] == held_out["accuracy"] == 1
    assert held_out["loss"] < 0.1  # Guessing costs ln 2.
    assert prl.analysis.preference(model, task).measure == "loss"


@pytest.fixture(scope="module")
def strategy():
    """One for all tests: the collective operations of two strategies in one process clash."""
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


@pytest.mark.parametrize(
    "parts",
    [
        lambda: (
            prl.models.ConvAutoencoder((8, 8, 2), 2, 1, 3),
            prl.priorities.MemoryDistance(5, 2),
            prl.selectors.TopK(4, 0.25),
        ),
        lambda: (
            prl.models.GroupedAutoencoder((8, 8, 2), 2, 2, 3),
            prl.priorities.BatchDistance(),
            prl.selectors.AdaptiveThreshold(0.5),
        ),
    ],
)
@pytest.mark.slow
def test_two_devices_match_one(parts, strategy):
    # Batches of 13, 13, 13 and 1: uneven halves, and at the end an empty one.
    task = prl.Task(prl.sources.arrays(images(50)), prl.manipulations.Disparity([0, 1, 2]), 0)
    models, histories = [], []
    for scope in (contextlib.nullcontext(), strategy.scope()):
        with scope:
            models.append(prl.Prioritized(*parts()))
            models[-1].compile(keras.optimizers.SGD(1e-3, momentum=0.5), jit_compile=False)
        histories.append(models[-1].fit(task.train(13), validation_data=task.test(5), verbose=0).history)
    same_weights(*models, atol=2e-4)
    for name, values in histories[0].items():
        assert histories[1][name] == pytest.approx(values, rel=1e-3), name


@pytest.mark.slow
def test_two_devices_match_one_for_a_users_model_with_two_losses(strategy):
    x, y = images(7, side=2).reshape(7, 4), np.arange(7) % 3
    models, outcomes = [], []
    for scope in (contextlib.nullcontext(), strategy.scope()):
        keras.utils.set_random_seed(0)
        with scope:
            inputs = keras.Input((4,))
            hidden = keras.layers.Dense(5, activity_regularizer="l2")(inputs)
            heads = [keras.layers.Dense(3, "softmax", name="kind"), keras.layers.Dense(4, "sigmoid", name="map")]
            network = keras.Model(inputs, [head(hidden) for head in heads])
            model = prl.Prioritized(network, prl.priorities.Loss(), prl.selectors.TopK(3))
            losses = [keras.losses.SparseCategoricalCrossentropy(ignore_class=1), "dice"]
            model.compile(keras.optimizers.SGD(0.1), losses, metrics={"kind": "accuracy"}, jit_compile=False)
        with model.record_winners() as winners:
            history = model.fit(x, (y, x), batch_size=7, shuffle=False, verbose=0).history
        models.append(model)
        outcomes.append([*np.ravel(list(history.values())), *winners.table()["weight"]])
    same_weights(*models, atol=1e-5)
    assert outcomes[1] == pytest.approx(outcomes[0], rel=1e-4)
