"""What a released version stored must open in every later one. Never rewrite the folders in `stored/`."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import ROOT, page_text

import prl_keras as prl
from prl_keras.core import files
from prl_keras.storage.folders import FORMAT_VERSION, read_config
from prl_keras.storage.stored_run import StoredRun
from prl_keras.stored import export_again, redraw

STORED = ROOT / "tests" / "stored"


def stored_folders(*patterns):
    found = sorted(path for pattern in patterns for path in STORED.glob(f"format-*/{pattern}"))
    return pytest.mark.parametrize("stored", found, ids=lambda path: f"{path.parent.name}-{path.name}")


def test_every_format_has_its_folders():
    assert {folder.name for folder in STORED.glob("format-*")} == {f"format-{n + 1}" for n in range(FORMAT_VERSION)}


def headline(page):
    return re.search(r'class="finding">\s*<p>(.*?)\.[ <]', page.read_text(encoding="utf-8"), re.DOTALL)[1]


@stored_folders("run", "bandit", "agent", "search", "study")
@pytest.mark.slow
def test_a_folder_opens_whole_with_its_numbers(stored, tmp_path):
    name, folder = stored.name, shutil.copytree(stored, tmp_path / "folder")
    (folder / "report.html").unlink()
    before, now = page_text(stored / "report.html"), page_text(redraw(folder))
    numbers = r"[-+]?\d[\d.,]*\d%?"
    assert name == "study" or headline(folder / "report.html") == headline(stored / "report.html")
    assert set(re.findall(numbers, before.partition("Settings and")[0])) <= set(re.findall(numbers, now))
    if name == "study":
        for table in ("results.csv", "comparisons.csv"):
            ours, theirs = (files.read_table(each / table) for each in (folder, stored))
            if "measure" in ours:  # more measures are compared than in the folder's own release
                ours = ours[ours["measure"].isin(theirs["measure"])].reset_index(drop=True)
            pd.testing.assert_frame_equal(ours, theirs, check_like=True)
    else:
        run = folder / "best" if name == "search" else folder
        ours, theirs = (
            tf.saved_model.load(path) for path in (export_again(folder, tmp_path / "new"), run / "savedmodel")
        )
        stimuli = files.read_arrays(run / "examples.npz")["stimuli"][0]
        np.testing.assert_allclose(ours.encode(stimuli)["code"], theirs.encode(stimuli)["code"], atol=1e-6)


@stored_folders("agent")
def test_an_agent_whose_network_has_not_learned_still_says_where_it_ends(stored, tmp_path):
    page = page_text(redraw(shutil.copytree(stored, tmp_path / "folder")))
    assert "has not learned" in page and "the agent is 8 pixels from zero" in page


@stored_folders("reproduction")
@pytest.mark.parametrize("has_runs", [True, False])
def test_a_reproduction_keeps_its_table_with_or_without_its_runs(stored, has_runs, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "folder", ignore=None if has_runs else shutil.ignore_patterns("runs"))
    redraw(folder)
    is_set_aside = not has_runs and stored.parent.name == "format-1"  # its rows don't say which runs they are of
    ours = files.read_table(folder / "figures" / ("replaced-1" if is_set_aside else "") / "novelty-1b.csv")
    theirs = files.read_table(stored / "figures" / "novelty-1b.csv")
    pd.testing.assert_frame_equal(ours[theirs.columns], theirs)
    assert is_set_aside or f"MIR: {theirs['mir'][0]:.3g}" in page_text(folder / "report.html")


@stored_folders("stopped-*")
@pytest.mark.slow
def test_a_stopped_run_goes_on_to_the_end_of_one_that_never_stopped(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "resumed")
    config, before = read_config(folder), StoredRun(folder).history.wide()
    settings = {**config["settings"], "data": STORED / "stimuli.npz"}
    command = {"run": prl.run, "bandit run": prl.explore, "agent run": prl.act}[config["kind"]]
    resumed, whole = (command(settings, out=tmp_path / out) for out in ("resumed", "whole"))
    assert resumed["error_by_level"] == pytest.approx(whole["error_by_level"], rel=1e-4)
    ours, theirs = (StoredRun(tmp_path / out).history.wide() for out in ("resumed", "whole"))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-3)
    kept = min(len(before), len(ours) - 1)  # the last measurement has no checkpoint
    assert kept and list(ours["loss"][:kept]) == list(before["loss"][:kept])


@stored_folders("run")
def test_a_stored_model_reconstructs_as_it_did_and_its_run_is_recognised(stored, tmp_path):
    examples, model = files.read_arrays(stored / "examples.npz"), prl.load_model(stored / "model.keras")
    np.testing.assert_allclose(model(examples["stimuli"][0]), examples["reconstructions"][0], atol=1e-5)
    assert int(model.optimizer.iterations.numpy()) == int(model.steps_done.numpy()) > 0
    settings = {**read_config(stored)["settings"], "data": STORED / "stimuli.npz"}
    assert prl.run(settings, out=shutil.copytree(stored, tmp_path / "run")) == files.read_json(stored / "result.json")
