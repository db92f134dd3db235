"""What a released version stored must open in every later one. Never rewrite the folders in `stored/`."""

import shutil

import numpy as np
import pytest
from helpers import ROOT

import prl_keras as prl
from prl_keras.core import files
from prl_keras.storage.folders import FORMAT_VERSION, read_config
from prl_keras.studies.stored import export_again, redraw

STORED = ROOT / "tests" / "stored"


def test_every_earlier_format_has_its_folders():
    assert {folder.name for folder in STORED.glob("format-*")} >= {f"format-{n}" for n in range(1, FORMAT_VERSION)}


@pytest.mark.parametrize(
    "stored", sorted(STORED.glob("format-*/*/")), ids=lambda path: f"{path.parent.name}-{path.name}"
)
def test_a_stored_folder_opens_whole(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "folder")
    assert "finding" in redraw(folder).read_text(encoding="utf-8")
    if read_config(folder)["kind"] == "study":
        ours, theirs = (files.read_table(each / "results.csv") for each in (folder, stored))
        assert list(ours["bias"]) == list(theirs["bias"])
    else:
        assert (export_again(folder, tmp_path / "exported") / "saved_model.pb").exists()


@pytest.mark.parametrize("run", sorted(STORED.glob("format-*/run")), ids=lambda path: path.parent.name)
def test_a_stored_model_reconstructs_as_it_did_and_its_run_is_recognised(run, tmp_path):
    examples, model = files.read_arrays(run / "examples.npz"), prl.load_model(run / "model.keras")
    np.testing.assert_allclose(model(examples["stimuli"][0]), examples["reconstructions"][0], atol=1e-5)
    assert int(model.optimizer.iterations.numpy()) == int(model.steps_done.numpy()) > 0
    settings = {**read_config(run)["settings"], "data": STORED / "stimuli.npz"}
    assert prl.run(settings, out=shutil.copytree(run, tmp_path / "run")) == files.read_json(run / "result.json")
