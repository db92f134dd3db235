import shutil
import tomllib

import keras_tuner
import pandas as pd
import pytest
from helpers import ROOT, request, same_weights, tiny_task

import prl_keras as prl
from prl_keras.analysis.statistics import pareto_front
from prl_keras.core import files, warm
from prl_keras.runs.workers.pool import open_pool
from prl_keras.runs.workers.worker import Worker
from prl_keras.settings.search import SearchSettings
from prl_keras.tuning import HyperModel, search, trials
from prl_keras.tuning.confirming import best_first
from prl_keras.tuning.searches import run_trials

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
UNTIMED = {"n_train": 60, "n_test": 10, "model": "LinearAutoencoder", "batch_size": 18}
SMALL = {**UNTIMED, "epochs": 1}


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
        ({"tuner": "hyperband", "trials": 20, "epochs": 30}, "needs 52 trials before one reaches the full length"),
        ({"objective": "loss"}, "Unknown objective"),
        ({"jobs": 0}, "jobs must be"),
    ],
)
def test_a_mistake_stops_the_search_before_it_starts(settings, message, tmp_path):
    with pytest.raises(prl.UserError, match=message):
        search("disparity", out=tmp_path / "search", **settings)
    assert not (tmp_path / "search").exists()


@pytest.mark.parametrize("name", ["random", "grid", "bayesian", "hyperband"])
def test_a_killed_search_resumes_with_other_jobs_and_repeats_no_trial(name, tmp_path, monkeypatch):
    """With scores that need no training, since it is the tuners that are tested."""
    ended = []

    def end(trial, failure):
        if len(ended) == 2 and pool.size == 1:
            raise KeyboardInterrupt
        ended.append((int(trial.folder.name[6:]), trial.facts["values"]))
        return {"score": sum(trial.facts["values"].values())}

    monkeypatch.setattr(trials.Trial, "end", end)
    monkeypatch.setattr(Worker, "do", lambda *_: None)
    model = HyperModel(
        tiny_task(), {"epsilon": [0, 0.5, 1], "k_share": [0.2, 0.4]}, model="LinearAutoencoder", batch_size=10, epochs=3
    )
    plan = SearchSettings(tuner=name, trials=6)
    with pytest.raises(KeyboardInterrupt), open_pool(1, None) as pool:
        run_trials(plan, model, tmp_path, pool, progress=False)
    with open_pool(3, None) as pool:
        run_trials(plan, model, tmp_path, pool, progress=False)
    assert sorted(number for number, _ in ended) == [0, 1, 2, 3, 4, 5]
    assert name != "grid" or len({str(values) for _, values in ended}) == 6


@pytest.mark.slow
def test_a_promoted_trial_keeps_its_optimizer(tmp_path):
    asked = request("disparity", {**SMALL, "k": 5, "epochs": 3, "validation": 0.1})
    run = asked.plan(asked.load_task().data_facts())
    for folder, stops in (("promoted", (1, 3)), ("straight", (3, 1))):
        for epochs in stops:
            trial = trials.Trial(tmp_path / folder / "trial", {0: run}, 3 * epochs, 4, "bias", {})
            trials.score_seeds(trial, lambda done: None)
    promoted, straight = (
        [trials.score_file(run.folder_in(tmp_path / folder).path, steps).read_text() for steps in (3, 9)]
        for folder in ("promoted", "straight")
    )
    assert promoted == straight and promoted[0] != promoted[1]


@pytest.mark.slow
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
    monkeypatch.setattr(Worker, "do", lambda *_: "The loss became nan.")
    with pytest.raises(prl.UserError, match=r"All 4 trials failed\. The first: The loss became nan"):
        search("disparity", out=tmp_path, trials=4, progress=False, **SMALL)


@pytest.mark.slow
def test_a_search_in_two_workers(tmp_path, request):
    settings = {"space": {"k_share": [0.2, 0.5], "epsilon": [0.1]}, "tuner": "grid", "seeds": [7], **SMALL}
    best = search("disparity", out=tmp_path / "search", jobs=2, progress=False, **settings)
    table = files.read_table(tmp_path / "search" / "trials.csv")
    assert sorted(table["k"]) == [4, 9] and best["score"] in set(table["score_seed_7"])
    finalists = files.read_table(tmp_path / "search" / "finalists.csv")
    assert list(finalists.filter(like="score_seed")) == [f"score_seed_{seed}" for seed in (8, 9, 10)]
    assert (best["confirmation"]["steps"], best["confirmation"]["score"]) == (6, finalists["score"].max())
    assert int(best["trial"]) == finalists["trial"][0]
    assert len(files.read_table(tmp_path / "search" / "histories.csv")) == 2
    assert tomllib.loads((tmp_path / "search" / "best.toml").read_text())["k"] == best["settings"]["k"]
    result = prl.run(tmp_path / "search" / "best.toml", out=tmp_path / "again")
    assert (result["n_train"], result["bias"]) == (60, best["test"]["bias"])
    same_weights(
        prl.load_model(tmp_path / "again" / "model.keras"), prl.load_model(tmp_path / "search" / "best" / "model.keras")
    )
    request.getfixturevalue("in_this_process")
    for lost in ("best/result.json", "best.json"):
        (tmp_path / "search" / lost).unlink()
        assert search("disparity", out=tmp_path / "search", jobs=2, progress=False, **settings) == best
        assert (tmp_path / "search" / lost).exists()


@pytest.mark.slow
def test_a_search_of_format_1_goes_on_with_more_trials_whichever_process_had_its_oracle(tmp_path, in_this_process):
    stored = ROOT / "tests" / "stored"
    folder = shutil.copytree(stored / "format-1" / "search", tmp_path / "search")
    (folder / "tuner" / "tuner0.json").rename(folder / "tuner" / "chief.json")
    settings = {**files.read_json(folder / "config.json")["settings"]["run"], "data": stored / "stimuli.npz"}
    search(settings, out=folder, seeds=[0], trials=2, progress=False)
    before, now = (files.read_table(each / "trials.csv") for each in (stored / "format-1" / "search", folder))
    assert list(now["status"]) == ["finished"] * 2 and now["score"][0] == before["score"][0]
    assert list(now["trial"]) == [0, 1] and not now.duplicated(["k_share", "epsilon"]).any()


def test_the_front_holds_the_trials_that_nothing_beats():
    table = pd.DataFrame({"error_all": [3, 1, 2, 2, 4], "bias": [0.9, 0.5, 0.4, 0.7, 0.9]})
    assert list(pareto_front(table, "error_all", "bias").index) == [1, 3, 0]


@pytest.mark.slow
def test_a_trial_is_scored_by_its_mean_over_late_checkpoints(tmp_path):
    model = HyperModel(
        "disparity", {"epsilon": [0]}, lambda model, task: model.steps_done.numpy(), [0], steps=29, **UNTIMED
    )
    trial = model.trial(keras_tuner.HyperParameters(), tmp_path / "trial")
    with warm.keeping():
        trial.begin()(progress=lambda done: None)
    assert trial.end(None)["score"] == (15 + 21 + 24 + 29) / 4  # an epoch has three steps
    assert HyperModel("disparity", **UNTIMED).space.base.steps == 2400


def test_a_setting_that_has_not_learned_ranks_below_all_that_have():
    table = pd.DataFrame({"score": [0.9, 0.2, 0.5], "learned": [0, 1, 0.5]})
    assert list(best_first(table, "max").index) == [2, 1, 0] and list(best_first(table, "min").index) == [1, 2, 0]
