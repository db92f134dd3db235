import signal
import subprocess
import sys

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import PRL, TINY, TINY_TOML, page_text, python, wait_for
from typer.testing import CliRunner

import prl_keras as prl
from prl_keras.cli.commands import app
from prl_keras.core import files
from prl_keras.stored import redraw


def test_a_grid_shares_its_controls():
    study = prl.Study(
        "disparity", seeds=[1, 2], methods=["prl", "uniform", "full"], grid={"epsilon": [0, 0.2], "k": [10, 20]}
    )
    assert len(study) == 24
    names = {cell.request.plan({"fingerprint": "", "n_train": 1}).name for cell in study.cells}
    assert pd.Series([name.split("-")[0] for name in names]).value_counts().to_dict() == {
        "prl": 8,
        "uniform": 4,
        "full": 2,
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seeds": [1, 1]}, "twice"),
        ({"seed": 1}, "seeds = "),
        ({"seeds": "Auto "}, 'a list, or "auto"'),
        ({"seeds": [1], "first_seed": 20}, "first_seed has no effect"),
        ({"robustness": True, "grid": {"k": [1, 2]}}, "around one point"),
        ({"metods": ["prl"]}, "Did you mean 'methods'"),
        ({"grid": {"epsilom": [0]}}, "Did you mean 'epsilon'"),
        ({"grid": {"k": range(1, 200), "latent": range(1, 200)}}, "limit is 12,000"),
        ({"grid": {"priority": ["Loss"]}, "conditions": {"a": {"priority.energy": "sobel"}}}, "would replace"),
        ({"grid": {"k": [10, 300]}}, "With k = 300"),
    ],
)
def test_a_mistake_stops_the_study_before_any_run(settings, message, tmp_path):
    with pytest.raises(prl.UserError, match=message):
        prl.Study("disparity", **{**TINY, **settings}).run(tmp_path / "study")
    assert not (tmp_path / "study").exists()


@keras.saving.register_keras_serializable("tests")
def darkest(record):
    return -record.inputs[:, :, :6, 0][..., 0, 0] - record.error


@pytest.mark.slow
def test_controls_are_paired_a_failure_stops_nothing_and_finished_runs_are_skipped(tmp_path, in_this_process):
    (tmp_path / "people.csv").write_text("level,preference\n0,3\n4,2\n8,1\n")
    settings = {**TINY, "seeds": [0], "priority": darkest, "behaviour": tmp_path / "people.csv"}
    prl.Study("disparity", **settings).run(tmp_path / "study", jobs=1, progress=False)
    runs = {folder.name.split("-")[0]: folder for folder in (tmp_path / "study" / "runs").iterdir()}
    tallies = {
        name: files.read_arrays(runs[name] / "winners.npz")["tally"] for name in ("prl", "uniform", "full", "yoked")
    }
    for tally in tallies.values():
        np.testing.assert_array_equal(tally[..., 0], tallies["prl"][..., 0])
    np.testing.assert_allclose(tallies["yoked"], tallies["prl"], atol=1e-6)
    results = {name: files.read_json(folder / "result.json") for name, folder in runs.items()}
    assert results["yoked"]["error_all"] != results["prl"]["error_all"]
    assert {result["untrained_bias"] for result in results.values()} == {results["untrained"]["bias"]}
    comparisons = files.read_table(tmp_path / "study" / "comparisons.csv").set_index(["control", "measure"])
    assert (
        comparisons.loc[("full", "error_all"), "difference"]
        == results["prl"]["error_all"] - results["full"]["error_all"]
    )
    assert ("untrained", "agreement") in comparisons.index

    written = (runs["prl"] / "model.keras").stat().st_mtime_ns
    conditions = {"wild": {"learning_rate": 1e30}, "tame": {}}
    table = prl.Study("disparity", conditions=conditions, methods=["prl"], **settings).run(
        tmp_path / "study", jobs=1, progress=False
    )
    assert list(table["status"]) == ["failed", "finished"] and "loss became" in table["failure"][0]
    assert (runs["prl"] / "model.keras").stat().st_mtime_ns == written
    assert "1 failed" in (tmp_path / "study" / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_scripts_own_priority_and_manipulation_reach_the_workers(tmp_path):
    script = """
import sys, keras, numpy as np, prl_keras as prl

@keras.saving.register_keras_serializable()
def quiet(record):
    return -record.code[:, 0]

def noisy(x, sigma, seed):
    return x + np.random.default_rng(seed).normal(0, sigma, x.shape)

task = prl.Task(prl.sources.load("sample").limited(20, 5), noisy, 0, levels=[0, 0.1])
study = prl.Study(task, priority=quiet, model="LinearAutoencoder", epochs=1, seeds=[0], methods=["prl"])
print(study.run(sys.argv[1]).iloc[0].to_dict())
"""
    assert "'status': 'finished'" in python(script, tmp_path)


@pytest.mark.slow
def test_a_study_that_has_not_learned_keeps_its_numbers_gives_no_preference_and_adds_no_seeds(miniature, tmp_path):
    table = prl.Study("categories", expected="1", steps=1, methods=["prl", "uniform"]).run("out", progress=False)
    page = page_text(tmp_path / "out" / "report.html")
    assert len(table) == 12 and table["bias"].notna().all() and not table["learned"].any()
    assert "have not learned" in page and "more steps" in page and "bias" not in page and "votes" not in page
    assert {file.name for file in (tmp_path / "out").glob("figures/[!.]*")} == {
        f"error-by-level.{suffix}" for suffix in ("csv", "pdf", "png")
    }
    page = page_text(redraw(tmp_path / "out" / "runs" / table["run"][0]))
    assert "has not learned" in page and "bias" not in page and "votes" not in page
    with pytest.raises(prl.UserError, match="no run in common"):
        prl.Study("symmetry").run("out")


def test_robustness_changes_one_setting_at_a_time():
    study = prl.Study("symmetry", robustness=True, epochs=2, n_train=500, n_test=5, k=150)
    assert list(study.grid.conditions) == [
        *("as given", "k = 75", "epsilon = 0.0", "epsilon = 0.2", "latent = 2", "latent = 10", "steps = 2"),
        *("steps = 8", "priority.energy = sobel", "priority.energy = gaussian"),
    ]


@pytest.mark.slow
def test_a_study_returns_its_own_results_when_another_starts_in_its_folder(miniature, meanwhile, tmp_path):
    def run(seed):
        return list(prl.Study("disparity", **TINY, seeds=[seed], methods=["untrained"]).run("out", progress=False).seed)

    theirs = []
    meanwhile(lambda: theirs.extend(run(1)))
    assert run(0) == [0] and theirs == [1]
    assert files.read_json(tmp_path / "out" / "config.json")["settings"]["seeds"] == [0]


@pytest.mark.slow
def test_a_study_of_bandits_compares_the_novelty_agent_with_the_random_one(tmp_path, in_this_process):
    short = {"rounds": 1, "pulls": 50, "steps": 20, "initial": 20, "alternate": 2}
    study = prl.Study("synthetic", seeds=[1], methods=["novelty", "random", "fixed"], arm="entangled", **short)
    table = study.run(tmp_path / "study", progress=False).set_index("method")
    alone = prl.explore("synthetic", out=tmp_path / "alone", agent="random", seed=1, **short)
    assert (table.loc["random", "mir"], table.loc["fixed", "pulled_at_entangled"]) == (alone["mir"], 1)
    gain = table.loc["novelty", "mir"] - alone["mir"]
    comparisons = files.read_table(tmp_path / "study" / "comparisons.csv").set_index(["control", "measure"])
    assert comparisons.loc[("random", "mir"), "difference"] == pytest.approx(gain)
    assert f"The difference is {gain:+.2f}" in page_text(tmp_path / "study" / "report.html")


@pytest.mark.slow
def test_dask_with_a_worker_killed_and_a_job_array_give_the_local_results(tmp_path, in_this_process):
    pytest.importorskip("distributed")
    (tmp_path / "s.toml").write_text(
        TINY_TOML.replace("epochs = 2", "epochs = 800") + 'seeds = [0]\nmethods = ["prl", "uniform"]'
    )
    dask, quiet = (
        [sys.executable, "-m", "dask"],
        {"stderr": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "cwd": tmp_path},
    )
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        tmp_path / "scheduler.json",
    ]
    cluster = [subprocess.Popen([*dask, "scheduler", "--port", "0", *local], **quiet)]
    try:
        cluster += [
            subprocess.Popen([*dask, "worker", "--nthreads", "1", "--no-nanny", *local], **quiet) for _ in range(2)
        ]
        wait_for(
            lambda: (tmp_path / "scheduler.json").exists() and (tmp_path / "scheduler.json").read_text().endswith("}")
        )
        address = files.read_json(tmp_path / "scheduler.json")["address"]
        cluster.append(
            study := subprocess.Popen([*PRL, "study", "s.toml", "--out", "dask", "--scheduler", address], **quiet)
        )
        wait_for(
            lambda: (
                list(tmp_path.glob("dask/runs/*/checkpoint.npz"))
                and len(list(tmp_path.glob("dask/runs/*/config.json"))) == 2
            )
        )
        assert not list(tmp_path.glob("dask/runs/*/result.json"))
        cluster[1].send_signal(signal.SIGKILL)
        assert study.wait(240) == 0
    finally:
        for process in cluster:
            process.kill()
            process.wait()

    for index in (1, 0):
        prl.Study(tmp_path / "s.toml").run(tmp_path / "array", index=index, progress=False)
    assert not (tmp_path / "array" / "results.csv").exists()
    assert CliRunner().invoke(app, ["report", str(tmp_path / "array")]).exit_code == 0
    assert (tmp_path / "array" / "results.csv").read_text() == (tmp_path / "dask" / "results.csv").read_text()
