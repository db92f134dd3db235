"""Training for a number of steps, and training further."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, TINY, request, run_settings, same_weights

import prl_keras as prl
from prl_keras.core import files, warm
from prl_keras.runs import PassiveLearner
from prl_keras.storage.folders import read_config

UNTIMED = {**{name: value for name, value in TINY.items() if name != "epochs"}, "n_train": 140}  # three steps an epoch


def planned(**changes):
    return request("disparity", {**UNTIMED, **changes}).plan({"fingerprint": "", "n_train": 140})


def test_a_length_is_the_same_run_in_steps_and_in_epochs_and_is_the_papers_by_default():
    assert planned().name == planned(steps=7200).name == planned(epochs=2400).name != planned(steps=7199).name
    with pytest.raises(prl.UserError, match="Keep one of the two"):
        planned(steps=6, epochs=2)


def test_a_later_length_replaces_an_earlier_one(tmp_path):
    (tmp_path / "a.toml").write_text('experiment = "disparity"\nepochs = 3')
    settings = run_settings(tmp_path / "a.toml", {"steps": 5})
    assert (settings.steps, settings.epochs) == (5, None)
    study = prl.Study(tmp_path / "a.toml", grid={"steps": [1, 2]}, seeds=[0], methods=["prl"])
    assert [cell.request.settings.steps for cell in study.cells] == [1, 2]


def test_the_runs_of_a_stored_study_keep_their_names():
    stored = ROOT / "tests" / "stored"
    for run in (stored / "format-1" / "study" / "runs").iterdir():
        asked = request({**read_config(run)["settings"], "data": stored / "stimuli.npz"}, {})
        assert asked.plan(asked.load_task().data_facts()).name == run.name


@pytest.fixture
def steps_taken(monkeypatch):
    taken, advance = [], PassiveLearner.advance
    monkeypatch.setattr(PassiveLearner, "advance", lambda self, steps: taken.append(steps) or advance(self, steps))
    return taken


def assert_same_run(ours, theirs):
    same_weights(*(prl.load_model(folder / "model.keras") for folder in (ours, theirs)))
    for name in ("history.csv", "result.json", "stimuli.csv"):
        assert (ours / name).read_bytes() == (theirs / name).read_bytes()
    assert {file.name for file in ours.glob("weights/*")} == {file.name for file in theirs.glob("weights/*")}


@pytest.mark.slow
def test_a_finished_run_trained_further_equals_one_that_ran_that_long(tmp_path, steps_taken):
    settings = {"experiment": "disparity", **UNTIMED, "method": "yoked", "priority": "MemoryDistance"}
    with warm.keeping():
        assert prl.run(settings, out=tmp_path / "whole", steps=250)["steps"] == 250
        shorter = prl.run(settings, out=tmp_path / "further", steps=100)
        steps_taken.clear()
        prl.run(settings, out=tmp_path / "further", steps=250)
        assert sum(steps_taken) == 2 * (250 - 90)  # the control and its leader go on from their 30th epoch
        with pytest.raises(prl.UserError, match="holds another run, with steps = 250"):
            prl.run(settings, out=tmp_path / "further", steps=100)
    assert_same_run(tmp_path / "further", tmp_path / "whole")
    assert files.read_json(tmp_path / "further" / "shorter-1" / "result.json") == shorter
    assert np.count_nonzero(files.read_arrays(tmp_path / "whole" / "winners.npz")["tally"].any((2, 3))) == 250


@pytest.mark.slow
def test_a_study_goes_on_from_its_shorter_runs(tmp_path, steps_taken, in_this_process):
    def folder(out, steps):
        table = prl.Study("disparity", **UNTIMED, steps=steps, seeds=[0], methods=["prl"]).run(out, progress=False)
        return out / "runs" / table["run"][0]

    shorter = folder(tmp_path / "further", 16)
    steps_taken.clear()
    further = folder(tmp_path / "further", 20)
    assert sum(steps_taken) == 5 and (shorter / "result.json").exists()
    assert_same_run(further, folder(tmp_path / "whole", 20))


@pytest.mark.slow
def test_a_run_with_stages_is_not_trained_further_and_one_of_format_1_is_trained_anew(tmp_path):
    result = prl.run("onset", out=tmp_path / "staged", **UNTIMED, steps=7)
    with pytest.raises(prl.UserError, match="stages of its schedule"):
        prl.run("onset", out=tmp_path / "staged", **UNTIMED, steps=14)
    assert files.read_json(tmp_path / "staged" / "result.json") == result

    stored = ROOT / "tests" / "stored"
    folder = shutil.copytree(stored / "format-1" / "run", tmp_path / "old")
    before = files.read_json(folder / "result.json")
    settings = {**read_config(folder)["settings"], "data": stored / "stimuli.npz"}
    assert prl.run(settings, out=folder, steps=before["steps"] + 1)["steps"] == before["steps"] + 1
    assert files.read_json(folder / "shorter-1" / "result.json") == before
