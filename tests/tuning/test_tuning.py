import socket
import subprocess
import tomllib

import keras_tuner
import pandas as pd
import pytest
from helpers import PRL, request, same_weights, tiny_task

import prl_keras as prl
from prl_keras.analysis.statistics import pareto_front
from prl_keras.core import files
from prl_keras.tuning import HyperModel, hypermodel, search, trials
from prl_keras.tuning.tuners import make_tuner

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
SMALL = {"n_train": 60, "n_test": 10, "model": "LinearAutoencoder", "batch_size": 18, "epochs": 1}


def test_the_default_space_gives_k_as_a_share_and_leaves_out_what_is_fixed():
    model = HyperModel("disparity")
    assert list(model.space.dimensions) == ["k_share", "epsilon", "batch_size", "latent"]
    assert model.space.settings({"k_share": 0.3, "batch_size": 100}).k == 30
    narrowed = HyperModel(
        "disparity",
        {"learning_rate": {"min": 1e-4, "max": 1e-2, "log": True}, "priority": {"energy": ["sobel"]}},
        k=200,
        latent=4,
    )
    assert list(narrowed.space.dimensions) == ["epsilon", "batch_size", "learning_rate", "priority.energy"]
    assert narrowed.space.dimensions["batch_size"] == [250, 500]
    assert narrowed.settings(keras_tuner.HyperParameters()).priority == {"energy": "sobel"}


def test_trials_never_see_the_test_split():
    whole, source = tiny_task().source, HyperModel(tiny_task()).task.source
    assert sorted([*source.train.rows, *source.test.rows]) == sorted(whole.train.rows)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"space": {"k": [10]}}, "k_share"),
        ({"space": {"epsilom": [0]}}, "Did you mean 'epsilon'"),
        ({"space": {"epsilon": [0, 2]}}, "epsilon: it must be less"),
        ({"space": {"epsilon": [0]}, "epsilon": 0.1}, "both fixed and in the space"),
        ({"space": {"model.sparsity": {"min": 0, "max": 1}}}, "add step = 1"),
        ({"space": {"model.latent": [2]}, "latent": 3}, "the same setting"),
        ({"tuner": "hyperband", "trials": 20}, "needs 52 trials before one reaches 30 epochs"),
        ({"objective": "loss"}, "Unknown objective"),
        ({"role": "worker"}, "HOST:PORT"),
    ],
)
def test_a_mistake_stops_the_search_before_it_starts(settings, message, tmp_path):
    with pytest.raises(prl.UserError, match=message):
        search("disparity", out=tmp_path / "search", **settings)
    assert not (tmp_path / "search").exists()


@pytest.mark.parametrize("name", ["random", "grid", "bayesian", "hyperband"])
def test_a_killed_search_resumes_and_repeats_no_trial(name, tmp_path, monkeypatch):
    """With scores that need no training, since it is the tuners that are tested."""
    started = []

    def fit(self, hp, model, callbacks, **_):
        started.append(callbacks[0].trial.trial_id)
        if len(started) == 3:
            raise KeyboardInterrupt
        model.save_weights(callbacks[1].filepath)
        return {"score": hp["epsilon"] + hp["k_share"]}

    monkeypatch.setattr(HyperModel, "fit", fit)
    monkeypatch.setattr("gc.collect", lambda: None)
    model = HyperModel(
        tiny_task(), {"epsilon": [0, 0.5, 1], "k_share": [0.2, 0.4]}, model="LinearAutoencoder", batch_size=10, epochs=3
    )
    with pytest.raises(KeyboardInterrupt):
        make_tuner(name, model, 6, 0, tmp_path).search()
    tuner = make_tuner(name, model, 6, 0, tmp_path)
    tuner.search()
    assert [int(trial) for trial in started] == [0, 1, 2, 2, 3, 4, 5]
    assert name != "grid" or len({str(trial.hyperparameters.values) for trial in tuner.oracle.trials.values()}) == 6


def test_a_promoted_trial_keeps_its_optimizer(tmp_path):
    asked = request("disparity", {**SMALL, "k": 5, "epochs": 3, "validation": 0.1})
    run = asked.plan(asked.load_task().data_facts())
    for folder, stops in (("promoted", (1, 3)), ("straight", (3, 1))):
        for epochs in stops:
            trials.score_seeds([run], tmp_path / folder, epochs, "bias", lambda done: None)
    promoted, straight = (
        [trials.score_file(run.folder_in(tmp_path / folder).path, epochs).read_text() for epochs in (1, 3)]
        for folder in ("promoted", "straight")
    )
    assert promoted == straight and promoted[0] != promoted[1]


def test_a_stock_tuner_keeps_each_seed_and_gives_the_best_model(tmp_path, in_this_process):
    def objective(model, task):
        return float(model.model.get_weights()[1][0])

    model = HyperModel(
        tiny_task(), {"k_share": [0.5]}, objective, [4, 5], model="LinearAutoencoder", batch_size=18, epsilon=0
    )
    tuner = keras_tuner.RandomSearch(model, model.objective, 1, directory=tmp_path)
    tuner.search(epochs=1)
    [trial] = tuner.oracle.get_best_trials()
    each = [trial.metrics.get_last_value(f"score_seed_{seed}") for seed in (4, 5)]
    assert each[0] != each[1] and trial.score == pytest.approx(sum(each) / 2)
    assert objective(tuner.get_best_models()[0], None) == pytest.approx(each[0])


def test_when_every_trial_fails_the_first_cause_is_shown(tmp_path, monkeypatch):
    monkeypatch.setattr(hypermodel, "run_locally", lambda *_: [(0, "The loss became nan.")])
    with pytest.raises(prl.UserError, match=r"All 4 trials failed\. The first: The loss became nan"):
        search("disparity", out=tmp_path, trials=4, progress=False, **SMALL)


def test_a_search_with_a_chief_and_two_workers(tmp_path):
    settings = {"space": {"k_share": [0.2, 0.5], "epsilon": [0.1]}, "tuner": "grid", "seeds": [7], **SMALL}
    best = search("disparity", out=tmp_path / "search", jobs=2, progress=False, **settings)
    table = files.read_table(tmp_path / "search" / "trials.csv")
    assert sorted(table["k"]) == [4, 9] and best["score"] == table["score_seed_7"].max()
    assert len(files.read_table(tmp_path / "search" / "histories.csv")) == 2
    assert tomllib.loads((tmp_path / "search" / "best.toml").read_text())["k"] == best["settings"]["k"]
    result = prl.run(tmp_path / "search" / "best.toml", out=tmp_path / "again")
    assert (result["n_train"], result["bias"]) == (60, best["test"]["bias"])
    same_weights(
        prl.load_model(tmp_path / "again" / "model.keras"), prl.load_model(tmp_path / "search" / "best" / "model.keras")
    )
    for lost in ("best/result.json", "best.json"):
        (tmp_path / "search" / lost).unlink()
        assert search("disparity", out=tmp_path / "search", jobs=2, progress=False, **settings) == best
        assert (tmp_path / "search" / lost).exists()


def test_a_worker_that_starts_before_its_chief_joins_it(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = [f"--set={name}={value}" for name, value in {**SMALL, "seeds": [0]}.items()]
    role = [*PRL, "tune", "disparity", "--trials=1", f"--out={tmp_path}", f"--address={address}", *settings, "--role"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*role, "worker"], **quiet) as worker, subprocess.Popen([*role, "chief"], **quiet) as chief:
        try:
            assert (worker.wait(240), chief.wait(240)) == (0, 0)
        finally:
            worker.kill()
            chief.kill()
    assert (tmp_path / "best.json").exists()


def test_the_front_holds_the_trials_that_nothing_beats():
    table = pd.DataFrame({"error_all": [3, 1, 2, 2, 4], "bias": [0.9, 0.5, 0.4, 0.7, 0.9]})
    assert list(pareto_front(table, "error_all", "bias").index) == [1, 3, 0]
