import base64
import json
import re

import keras
import numpy as np
import pytest
from helpers import TINY, run_settings, same_weights, tiny_task
from PIL import Image

import prl_keras as prl
from prl_keras.core import files
from prl_keras.storage.folders import locked


@pytest.mark.slow
def test_a_run_writes_its_folder_and_has_the_weights_of_plain_fit(tmp_path):
    result = prl.run("disparity", out=tmp_path, **{**TINY, "epochs": 5, "seed": 3})
    task = prl.tasks.disparity(prl.sources.sample_digits().limited(100, 20))
    network = prl.models.LinearAutoencoder(task.shape, seed=3)
    model = prl.Prioritized(network, prl.priorities.Compression(task.energy), prl.selectors.TopK(10, 0.04))
    model.compile(task.optimizer())
    losses = model.fit(task.train(50, seed=3), epochs=5, verbose=0).history["loss"]
    same_weights(prl.load_model(tmp_path / "model.keras"), model)

    history, stimuli = files.read_table(tmp_path / "history.csv"), files.read_table(tmp_path / "stimuli.csv")
    assert list(history["loss"]) == losses and history["test_error"].iloc[-1] == result["error_all"]
    assert result["bias"] == prl.analysis.preference(model, task).bias
    assert result["bias"] == np.mean(stimuli.filter(like="error_").idxmin(axis=1) == "error_0")
    assert (result["n_train"], result["n_test"], result["chance"], result["effective_epsilon"]) == (100, 20, 0.2, 0)
    assert result["probe_accuracy_converged"] == prl.analysis.probes(model, task, 3).converged
    assert sorted(file.name for file in (tmp_path / "weights").iterdir()) == [
        "epoch-001.weights.h5",
        "epoch-005.weights.h5",
    ]

    written = {file: file.stat().st_mtime_ns for file in tmp_path.glob("[!.]*")}
    assert prl.run("disparity", out=tmp_path, **{**TINY, "epochs": 5, "seed": 3}) == result
    for changes, message in (({"seed": 4}, "seed = 3"), ({"n_train": 99}, "other data")):
        with pytest.raises(prl.UserError, match=f"holds another run.*{message}"):
            prl.run("disparity", out=tmp_path, **{**TINY, "epochs": 5, "seed": 3, **changes})
    assert {file: file.stat().st_mtime_ns for file in tmp_path.glob("[!.]*")} == written


def test_foreign_busy_and_newer_folders_are_refused(tmp_path):
    with locked(tmp_path, wait=False), pytest.raises(prl.UserError, match="Another process"):
        prl.run("disparity", out=tmp_path, **TINY)
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(prl.UserError, match=r"thesis\.tex"):
        prl.run("disparity", out=tmp_path, **TINY)
    (tmp_path / "config.json").write_text(json.dumps({"kind": "run", "format_version": 3}))
    with pytest.raises(prl.UserError, match="Upgrade prl_keras"):
        prl.run("disparity", out=tmp_path, **TINY)


def test_a_loss_that_is_not_finite_stops_the_run(tmp_path):
    with pytest.raises(prl.UserError, match=r"loss became (inf|nan) at step 2 of epoch 1.*learning_rate"):
        prl.run("disparity", out=tmp_path, learning_rate=1e30, **TINY)
    assert not (tmp_path / "result.json").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epsilom": 0.1}, "Did you mean 'epsilon'"),
        ({"k": 300}, r"batch size \(50\)"),
        ({"k": True}, "k: it must be a number"),
        ({"epochs": 0}, "epochs: it must be greater"),
        ({"priority": "NegativeElbo"}, "VAE"),
        ({"priority": lambda record: record.loss}, "register_keras_serializable"),
        ({"options.drow": "signed"}, "Did you mean 'draw'"),
        ({"expected": 2}, "expected has no effect"),
        ({"selector": "Softmax"}, "set the default selector"),
        ({"loss": "msee"}, "no such loss"),
        ({"experiment": None, "manipulation": {"name": "Symmetry", "axes": 3}}, "wrong type"),
        ({"data": "nowhere"}, "no such folder"),
        ({"source.size": 32}, "size"),
        ({"experiment": "onset", "epochs": 1}, "a stage of the schedule gets none"),
    ],
)
def test_settings_are_checked_before_anything_is_written(changes, message, tmp_path):
    with pytest.raises(prl.UserError, match=message):
        prl.run("disparity", out=tmp_path / "run", **{**TINY, **changes})
    assert not (tmp_path / "run").exists()


def test_a_settings_file_as_notepad_saves_it_with_paths_beside_it(tmp_path):
    (tmp_path / "a.toml").write_bytes(
        '\ufeffdata = "été"\r\nk = 25.0\r\n[manipulation]\r\nname = "Symmetry"\r\n'.encode()
    )
    settings = run_settings(tmp_path / "a.toml", {"manipulation.axes": ["both", "none"]})
    assert (settings.data, settings.k) == (str(tmp_path / "été"), 25)
    assert settings.manipulation == {"name": "Symmetry", "axes": ["both", "none"]}
    (tmp_path / "t.csv").touch()
    (tmp_path / "a.toml").write_text('experiment = "categories"\nsource.table = "t.csv"')
    assert run_settings(tmp_path / "a.toml", {}).source == {"table": str(tmp_path / "t.csv")}
    (tmp_path / "a.toml").write_text('data = "C:\\Users\\me"')
    with pytest.raises(prl.UserError, match=r"line 1.*single ones"):
        run_settings(tmp_path / "a.toml", {})


def test_names_stay_text_and_blank_pictures_break_nothing(tmp_path):
    levels = ["<script>alert(1)", "=1+1", "$a_$ 猫"]
    for level, index in np.ndindex(3, 5):
        (tmp_path / "data" / levels[level]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.eye(6, k=index, dtype="u1") * 99 * level).save(
            tmp_path / "data" / levels[level] / f"{index}.png"
        )
    settings = {
        "data": tmp_path / "data",
        "source.size": 6,
        "source.matched": False,
        "model": "LinearAutoencoder",
        "epochs": 1,
    }
    result = prl.run("categories", out=tmp_path / "run", **settings)
    page = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;alert(1)" in page
    pictures = [base64.b64decode(data).decode() for data in re.findall(r'svg\+xml;base64,([^"]*)', page)]
    assert pictures and not any("<script" in picture for picture in pictures)
    for text in (page, *pictures):  # nothing is fetched: every reference is embedded, or is to a part of the file
        references = re.findall(r"""(?:src|href)=["']([^"']*)|url\(([^)]*)|(@import)""", text)
        assert all("".join(found).startswith(("data:", "#")) for found in references)
    assert "\n'=1+1/" in (tmp_path / "run" / "stimuli.csv").read_text(encoding="utf-8")
    assert result["bias"] is None and sorted(result["share_by_level"]) == sorted(levels)


def test_a_users_own_model_runs_with_its_loss(tmp_path):
    def classifier(task, seed):
        return keras.Sequential(
            [keras.Input(task.shape), keras.layers.Flatten(name="code"), keras.layers.Dense(2, "softmax")]
        )

    settings = {"model": classifier, "loss": "sparse_categorical_crossentropy", "priority": "Loss", "epochs": 1}
    result = prl.run(tiny_task(), out=tmp_path, selector={"name": "Softmax"}, method="uniform", **settings)
    assert result["measure"] == "loss" and "probe_accuracy" in result
