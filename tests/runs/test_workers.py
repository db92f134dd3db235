"""The pool's processes, and what a warm worker reuses."""

import os
import sys

import keras
import numpy as np
import psutil
import pytest
import tensorflow as tf
from helpers import TINY, request

import prl_keras as prl
from prl_keras.core import memory, warm
from prl_keras.runs import PassiveLearner
from prl_keras.runs.network_key import network_key
from prl_keras.runs.workers import resources
from prl_keras.runs.workers.pool import open_pool
from prl_keras.training import memory as step_memory


@pytest.mark.slow
def test_a_worker_stays_until_it_crashes_which_costs_one_job_and_has_a_gpu_of_its_own(tmp_path, monkeypatch):
    def note(name):
        def job(progress):
            progress(0.5)
            facts = [os.getpid(), sys.stdin.read(), *map(os.environ.get, ("CUDA_VISIBLE_DEVICES", GROWTH))]
            (tmp_path / name).write_text(" ".join(map(str, facts)))

        return job

    def mistake(progress):
        raise prl.UserError("Too\nmany.")

    GROWTH, seen = "TF_FORCE_GPU_ALLOW_GROWTH", []
    monkeypatch.delenv(GROWTH)
    monkeypatch.setattr(resources, "gpus", lambda: ["7", "9"])
    with open_pool(1, None) as pool:
        for key, job in enumerate([note("a"), mistake, note("b"), lambda progress: os._exit(9), note("c")]):
            pool.submit(key, job, seen.append)
        failures = dict(pool.next_outcome() for _ in range(5))
    assert "code 9" in failures.pop(3) and failures == {0: None, 1: "Too many.", 2: None, 4: None}
    first, second, third = ((tmp_path / name).read_text().split() for name in "abc")
    assert first == second and first[0] != third[0] and third[1:] == ["7", "true"] and seen == [0.5] * 3
    assert not psutil.pid_exists(int(third[0]))


@pytest.mark.parametrize(("allowed", "count", "names"), [(None, 2, "0101"), ("5, 3,8", 3, "5385"), ("-1", 0, "")])
def test_workers_take_the_allowed_gpus_in_turn(allowed, count, names, monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [kind] * count)
    monkeypatch.setattr(os, "environ", {} if allowed is None else {"CUDA_VISIBLE_DEVICES": allowed})
    assert "".join(resources.worker_environment(index).get("CUDA_VISIBLE_DEVICES", "") for index in range(4)) == names


@pytest.mark.parametrize(
    ("gigabytes", "step", "gpus", "workers"), [(64, 0, 0, 8), (5, 0, 0, 3), (9, 2, 0, 2), (1, 0, 0, 1), (64, 0, 2, 2)]
)
def test_the_default_number_of_workers_fits_cores_memory_and_gpus(gigabytes, step, gpus, workers, monkeypatch):
    monkeypatch.setattr(resources.joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr(resources, "free_memory", lambda: gigabytes * 2**30)
    monkeypatch.setattr(resources, "gpus", lambda: ["0"] * gpus)
    assert resources.default_workers(step * 2**30) == workers


@pytest.mark.parametrize(
    ("line", "folder", "limit", "used"),
    [
        ("0::/job/step", "", "memory.max", "anon"),
        ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_memory_is_that_of_the_tightest_control_group(line, folder, limit, used, tmp_path, monkeypatch):
    for group, quota in (("job/step", "max"), ("job", "5000")):
        (tmp_path / folder / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / group / limit).write_text(f"{quota}\n")
        (tmp_path / folder / group / "memory.stat").write_text(f"file 3000\n{used} 1000\n")
    (tmp_path / "own").write_text(f"{line}\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUP", tmp_path / "own")
    assert (memory.total_memory(), memory.free_memory()) == (5000, 4000)


def test_a_step_that_cannot_fit_is_refused_with_a_batch_that_does(monkeypatch):
    monkeypatch.setattr(step_memory, "total_memory", lambda: 2**30 + 30 * 2**20)
    asked = request("disparity", {"k": 1})
    task = asked.load_task()
    with pytest.raises(prl.UserError, match=r"A step on 250 stimuli needs.*Set batch_size = \d+ or less") as refusal:
        asked.start(task)
    fitting = int(str(refusal.value).partition("batch_size = ")[2].split()[0])
    assert 20 * 2**20 < asked.changed(batch_size=fitting).start(task).step_bytes < 30 * 2**20


def trained(changes, task=None):
    asked = request("disparity", {**TINY, "priority": "MemoryDistance", **changes})
    learner = asked.start(task or asked.load_task())
    learner.advance(learner.stops[-1])
    return learner.model.get_config(), learner.model.get_weights(), learner.measure(), learner.state


@pytest.mark.slow
def test_a_warm_run_is_bit_identical_to_one_alone_and_compiles_only_for_a_new_k():
    last = {"seed": 2, "epsilon": 0.3, "learning_rate": 0.01}
    task = request("disparity", TINY).load_task()
    with warm.keeping() as kept:
        trained({"method": "uniform", "learning_rate": 0.5}, task)
        [engine] = kept.shelves["passive engine"].values()
        step = engine.model.train_function._function
        in_a_warm_worker = trained(last, task)
        assert kept.made == 1 and engine.model.train_function._function is step
        for k in (5, 10, 5):
            trained({"k": k, "epochs": 1}, task)
        assert kept.made == 2
    np.testing.assert_equal(in_a_warm_worker, trained(last))


@keras.saving.register_keras_serializable("tests")
class Masked(keras.Model):
    def __init__(self, seed=None, **kwargs):
        super().__init__(**kwargs)
        self.seed = seed
        self.steps = [keras.layers.Dense(3), keras.layers.BatchNormalization(), keras.layers.Dropout(0.2)]
        self.last = keras.layers.Dense(2)

    def call(self, x, training=False):
        for layer in self.steps:
            x = layer(x, training=training)
        mask = 1 if self.seed is None else np.random.default_rng(self.seed).random((28, 28, 1), np.float32)
        return self.last(x * mask)


@pytest.mark.parametrize(("has_mask", "compiled"), [(False, 1), (True, 2)])
@pytest.mark.slow
def test_a_users_network_shares_a_step_unless_its_seed_fixes_more_than_its_weights(has_mask, compiled):
    own = {"model": lambda task, seed: Masked(seed if has_mask else None), "loss": "mse", "priority": "Loss"}
    with warm.keeping() as kept:
        trained({**own, "seed": 0})
        _, *in_a_warm_worker = trained({**own, "seed": 1})
    assert kept.made == compiled
    np.testing.assert_equal(in_a_warm_worker, trained({**own, "seed": 1})[1:])


@pytest.mark.parametrize(
    "layer",
    [
        lambda: keras.layers.Dense(2, kernel_constraint="non_neg"),
        lambda: keras.layers.Lambda(lambda x: x + tf.random.normal(())),
        lambda: keras.layers.Lambda(lambda x: tf.cond(x[0, 0] > 0, lambda: x, lambda: -x), output_shape=(2,)),
    ],
)
def test_a_network_with_what_a_trace_does_not_show_shares_nothing(layer):
    assert network_key(keras.Sequential([keras.Input((2,)), layer()]), (2,)) is None


@pytest.mark.parametrize(
    "changes",
    [
        *({"k": 5}, {"batch_size": 25}, {"latent": 3}, {"weight_decay": 0}, {"winners_only": True}, {"loss": "mae"}),
        *({"priority.energy": "sobel"}, {"method": "full"}, {"options.pixels": [0, 1, 2, 3, 4]}, {"n_train": 150}),
        *({"options.shift": "half"}, {"model": "SparseAutoencoder"}, {"k": 50, "selector": "Softmax"}),
    ],
    ids=str,
)
def test_whatever_changes_the_step_gets_a_model_of_its_own(changes, monkeypatch):
    class Key(Exception):
        pass

    def key_of(settings):
        asked = request("disparity", settings)
        with pytest.raises(Key) as found:
            asked.start(asked.load_task())
        return found.value.args

    def stop(kind, key, make, most):
        raise Key(key)

    monkeypatch.setattr(warm, "reuse", stop)
    assert key_of(TINY) == key_of({**TINY, "seed": 1, "epochs": 9}) != key_of({**TINY, **changes})


@pytest.mark.parametrize(
    ("n_train", "epochs", "measured"),
    [
        (50, 700, [*range(1, 31), 240, 480, 700]),
        (12_000, 33, list(range(1, 34))),
        (5000, 36, [*range(1, 31), 32, 34, 36]),
    ],
)
def test_after_thirty_epochs_measuring_goes_by_steps(n_train, epochs, measured):
    asked = request("disparity", {**TINY, "n_train": n_train, "epochs": epochs})
    learner = PassiveLearner(asked.settings, asked.method, None)
    learner.steps_per_epoch, learner.total_steps = n_train // 50, n_train // 50 * epochs
    assert [stop // learner.steps_per_epoch for stop in learner.stops] == measured


def test_a_long_epoch_is_measured_every_240_steps():
    asked = request("disparity", TINY)
    learner = PassiveLearner(asked.settings, asked.method, None)
    learner.steps_per_epoch, learner.total_steps = 700, 1000
    assert learner.stops == [240, 480, 700, 720, 960, 1000]


def test_planning_makes_a_model_only_for_the_ends_of_a_grid_and_still_finds_each_mistake(tmp_path, monkeypatch):
    from prl_keras.studies.cells import plan_cells

    made, reset = [], PassiveLearner.reset
    monkeypatch.setattr(PassiveLearner, "reset", lambda self, seed: made.append(self.settings) or reset(self, seed))

    def plan(grid):
        return plan_cells(prl.Study("disparity", **TINY, methods=["prl"], seeds=range(5), grid=grid).cells, tmp_path)

    assert len({cell.run.name for cell in plan({"k": range(1, 21), "latent": range(1, 6)}).cells}) == 500
    assert [(settings.k, settings.latent) for settings in made] == [(1, 1), (1, 5), (20, 1)]
    with pytest.raises(prl.UserError, match="With batch_size = 20, k = 30"):
        plan({"batch_size": [60, 20], "k": [10, 30]})
    with pytest.raises(prl.UserError, match="With model = LinearAutoencoder, priority = NegativeElbo"):
        plan({"model": ["VAE", "LinearAutoencoder"], "priority": ["Loss", "NegativeElbo"]})
