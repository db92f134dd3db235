"""A stored result is reused only if it is still the answer."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, images, python, request
from PIL import Image

import prl_keras as prl
from prl_keras.core import files
from prl_keras.storage.listed_runs import gather
from prl_keras.stored import redraw

SMALL = {"model": "LinearAutoencoder", "epochs": 2, "batch_size": 10, "k": 4}
FORMAT_1 = ROOT / "tests" / "stored" / "format-1"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    np.save(folder / "data.npy", images(30))
    settings = {"experiment": "symmetry", "data": folder / "data.npy", **SMALL}
    return settings, folder / "run", prl.run(settings, out=folder / "run")


@pytest.mark.parametrize(
    ("name", "damage", "is_trained_again"),
    [
        ("result.json", "delete", True),
        ("model.keras", "cut", True),
        ("weights/epoch-001.weights.h5", "flip", True),
        ("report.html", "cut", False),
        ("history.csv", "cut", False),
        ("stimuli.csv", "delete", False),
        ("savedmodel/saved_model.pb", "cut", False),
    ],
)
@pytest.mark.slow
def test_repeating_the_command_mends_a_run(name, damage, is_trained_again, finished, tmp_path):
    settings, whole, result = finished
    folder = shutil.copytree(whole, tmp_path / "run")
    before, trained = (folder / name).read_bytes(), (folder / "winners.npz").stat().st_mtime_ns
    if damage == "delete":
        (folder / name).unlink()
    else:
        (folder / name).write_bytes(before[:100] if damage == "cut" else before[:-1] + bytes([before[-1] ^ 1]))
    damaged = (folder / name).read_bytes() if (folder / name).exists() else None
    assert prl.run(settings, out=folder) == result
    after = (folder / name).read_bytes()  # a model's files hold dates and counters
    assert (
        len(after) == pytest.approx(len(before), rel=0.02) if "model" in name or "weights" in name else after == before
    )
    assert after != damaged
    assert ((folder / "winners.npz").stat().st_mtime_ns != trained) == is_trained_again
    assert not is_trained_again or (folder / "replaced-1" / "winners.npz").exists()
    mended = contents(folder)
    assert prl.run(settings, out=folder) == result and contents(folder) == mended


def test_a_changed_number_is_never_reported_and_a_users_own_file_is_none_of_the_runs(finished, tmp_path):
    settings, whole, _ = finished
    folder = shutil.copytree(whole, tmp_path / "runs" / "a")
    np.savez(folder / "mine.npz", [1])
    (folder / "report.html").unlink()
    result = prl.run(settings, out=folder)
    assert "mine.npz" not in files.read_json(folder / "checksums.json")
    files.write_json(folder / "result.json", result | {"bias": 0.123})
    assert gather([{"labels": {}, "seed": 0, "run": "a"}], tmp_path)[0].status == "pending"
    with pytest.raises(prl.UserError, match="not as it was written"):
        redraw(folder)


def test_renamed_files_make_another_run_and_an_infinite_argument_does_not(tmp_path):
    (tmp_path / "data").mkdir()
    for index, picture in enumerate(images(10)):
        Image.fromarray((255 * picture[..., 0]).astype("u1")).save(tmp_path / "data" / f"a{index}.png")

    def planned():
        asked = request("symmetry", {"data": tmp_path / "data", "priority": {"name": "Loss", "cap": np.inf}})
        return asked.plan(asked.load_task().data_facts()).identity

    files.write_json(tmp_path / "config.json", planned().config())
    assert planned().differences(files.read_json(tmp_path / "config.json")) == []
    for path in list((tmp_path / "data").iterdir()):
        path.rename(path.with_name(f"b{path.name}"))
    assert "other file names" in planned().differences(files.read_json(tmp_path / "config.json"))[0]


@pytest.mark.slow
def test_a_study_redoes_a_run_whose_report_is_there_but_not_its_result(finished, tmp_path, in_this_process):
    study = prl.Study(finished[0], seeds=[0], methods=["untrained", "uniform"])
    table = study.run(tmp_path, progress=False)
    (tmp_path / "runs" / table["run"][0] / "result.json").write_text('{"bias": 0.')
    (tmp_path / "runs" / table["run"][1] / "config.json").write_text("")
    assert study.run(tmp_path, progress=False).equals(table)


def test_data_that_changes_during_a_study_fails_the_run_and_the_next_command_pairs_again(
    tmp_path, in_this_process, meanwhile
):
    np.save(tmp_path / "data.npy", images(30))
    study = prl.Study("symmetry", data=tmp_path / "data.npy", seeds=[0], methods=["prl", "untrained"], **SMALL)
    study.run(tmp_path / "study", index=0, progress=False)
    meanwhile(lambda: np.save(tmp_path / "data.npy", images(30, seed=1)))
    table = study.run(tmp_path / "study", progress=False)
    assert list(table["status"]) == ["finished", "failed"] and "changed after" in table["failure"][1]
    again = study.run(tmp_path / "study", progress=False)
    configs = [files.read_json(tmp_path / "study" / "runs" / name / "config.json") for name in again["run"]]
    assert configs[0]["data"] == configs[1]["data"] and not {*again["run"]} & {*table["run"]}


@pytest.mark.slow
def test_an_array_that_is_written_to_is_other_data_between_runs_and_during_one(tmp_path):
    stimuli = images(30)
    task = prl.Task(prl.sources.arrays(stimuli), prl.manipulations.Symmetry(), "both")
    prl.run(task, out=tmp_path / "a", method="untrained", **SMALL)
    stimuli /= 2
    with pytest.raises(prl.UserError, match="other data"):
        prl.run(task, out=tmp_path / "a", method="untrained", **SMALL)

    @prl.code_version(1)
    def meddling(task, seed):
        np.multiply(stimuli, 0.5, out=stimuli)
        return prl.models.LinearAutoencoder(task.shape)

    with pytest.raises(prl.UserError, match="changed after"):
        prl.run(task, out=tmp_path / "b", **{**SMALL, "model": meddling})
    assert not {"result.json", "checkpoint.npz"} & {path.name for path in (tmp_path / "b").iterdir()}


def test_runs_of_format_1_that_trained_on_different_data_are_not_compared(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "study", tmp_path / "study")
    [path] = folder.glob("runs/uniform-*/config.json")
    files.write_json(path, files.read_json(path) | {"data": {"name": "stimuli.npz", "fingerprint": "other"}})
    assert "The data changed between the runs" in redraw(folder).read_text(encoding="utf-8")
    assert files.read_table(folder / "comparisons.csv").empty


def test_a_study_of_format_1_that_cannot_go_on_says_why_and_stays_as_it_is(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "study", tmp_path / "study")
    np.savez(tmp_path / "stimuli.npz", images(30))
    settings = {**files.read_json(folder / "config.json")["settings"], "data": tmp_path / "stimuli.npz"}
    with pytest.raises(prl.UserError, match=r"no run in common.*other data"):
        prl.Study(settings).run(folder)
    assert contents(folder) == contents(FORMAT_1 / "study")


def test_a_history_that_a_spreadsheet_saved_again_gives_the_same_page(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    page, text = redraw(folder).read_bytes(), (folder / "history.csv").read_text()
    resaved = "\ufeff" + text.replace(",", ";").replace(".", ",").replace("\n", "\r\n") + ";;;\r\n"
    (folder / "history.csv").write_bytes(resaved.encode())
    assert redraw(folder).read_bytes() == page


@pytest.mark.slow
def test_workers_have_the_constants_that_the_script_set_and_an_edit_is_another_study(tmp_path):
    script = """
import os, sys, prl_keras as prl
os.chdir(sys.argv[1]); sys.path.insert(0, sys.argv[1])
import lab

lab.SIGN, lab.OPTIONS.gain = -1, 1
settings = dict(priority=lab.priority, model="LinearAutoencoder", n_train=20, n_test=10)
study = lambda: prl.Study("symmetry", seeds=[0], methods=["untrained"], **settings).run("study", progress=False)
table = study()
print(table["priority_share_at_none"][0] == table["share_at_none"][0], table["priority_bias"][0] == table["bias"][0])
lab.SIGN = 1
try:
    study()
except prl.UserError as error:
    print(error)
"""
    (tmp_path / "lab.py").write_text(
        "import keras, types\nSIGN, OPTIONS = 1, types.SimpleNamespace(gain=-1)\n"
        "@keras.saving.register_keras_serializable()\n"
        "def priority(record): return SIGN * OPTIONS.gain * record.error"
    )
    printed = python(script, tmp_path)
    assert printed.startswith("True True") and "another version of the Python object in priority" in printed
