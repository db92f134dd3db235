"""The manual's examples and the top-level scripts, each at a tiny size."""

import os
import re
import runpy
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, images, page_text, request
from PIL import Image

import prl_keras as prl
from prl_keras.core import files
from prl_keras.report import charts
from prl_keras.runs import learners
from prl_keras.settings.reading import read_toml
from prl_keras.studies import cells


def blocks(language):
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
        yield from (pytest.param(code, id=f"{page.stem}-{index}") for index, code in enumerate(found))


@pytest.fixture
def one_run_of_each_study(miniature, monkeypatch):
    monkeypatch.setattr(learners, "LEARNERS", dict(learners.LEARNERS))  # examples register their own
    monkeypatch.setattr(learners.PassiveLearner, "methods", learners.PassiveLearner.methods)
    monkeypatch.setattr(charts, "save_figure", lambda figure, stem: None)  # the page has drawn each already
    execute = cells.execute
    monkeypatch.setattr(cells, "execute", lambda plan, *how: execute(replace(plan, cells=plan.cells[:1]), *how))


@pytest.mark.parametrize("code", list(blocks("python")))
@pytest.mark.slow
def test_python_examples(code, one_run_of_each_study, tmp_path, capsys):
    exec(code, {"__name__": "__main__"})
    # A study notes a run's failure and goes on, so an example can end well with nothing done.
    assert [path.read_text() for path in tmp_path.rglob("*.failed.txt")] == []
    for study in tmp_path.rglob("results.csv"):
        assert "finished" in set(files.read_table(study)["status"])
    printed = capsys.readouterr().out
    assert bool(printed.strip()) or "print(" not in code
    assert not re.search(r"\b(nan|inf)\b", printed)


def check_settings_file(path, out):
    """Everything that its command checks before it trains."""
    values = read_toml(path)
    if "world" in values and "seeds" not in values:
        asked = request(path, {"options.size": 8})
        assert asked.start(asked.load_task()).model.built
    elif {"space", "tuner"} & set(values):
        shared = {name: value for name, value in values.items() if name not in ("tuner", "trials")}
        assert prl.tuning.HyperModel(shared).space.dimensions
    else:
        assert all(cell.run.identity.data["fingerprint"] for cell in cells.plan_cells(prl.Study(path).cells, out).cells)


@pytest.fixture
def lab_files(tmp_path):
    """What the examples of a lab's experiment name."""
    shapes = [f"{level}/{item}.png" for level in ("curved", "angular") for item in range(3)]
    for name, picture in zip(
        ["photos/a.png", "photos/b.png", *(f"shapes/{name}" for name in shapes)], images(8, 28), strict=True
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * picture[..., 0]).astype("u1")).save(tmp_path / name)
    ratings = {"file": shapes, "rating": range(6), "file_name": shapes, "val_mean_us": range(6)}
    pd.DataFrame(ratings).to_csv(tmp_path / "ratings.csv")
    return {"data": "photos", "source.patches": 20, "test_data": "shapes", "behaviour.table": "ratings.csv"}


@pytest.mark.parametrize("text", list(blocks("toml")))
def test_toml_examples(text, miniature, lab_files, tmp_path):
    (tmp_path / "example.toml").write_text(text)
    check_settings_file(tmp_path / "example.toml", tmp_path)


@pytest.mark.parametrize("path", sorted(ROOT.glob("pipelines/*.toml")), ids=lambda path: path.name)
@pytest.mark.slow
def test_study_files(path, one_run_of_each_study, lab_files):
    values = read_toml(path)
    if "world" in values:  # its network takes long to compile, and other tests run it
        check_settings_file(path, Path("out"))
        return
    small = {
        "epochs": 1,
        **({} if "first_seed" in values else {"seeds": [0]}),
        **(lab_files if "test_data" in values else {}),
    }
    assert prl.Study(path, **small).run("out", progress=False)["status"][0] == "finished"


@pytest.mark.slow
def test_the_consonance_script_reads_every_set_and_finds_the_agreement_of_the_authors_own_model(
    real_data, one_run_of_each_study, monkeypatch
):
    if not (real_data / "consonance").is_dir():
        pytest.skip("PRL_TEST_DATA has no consonance/")
    folders = [str(real_data / "consonance"), "vowels", "out"]
    small = [
        "steps=1",
        "seeds=[0]",
        "n_train=20",
        "methods=['prl']",
        "conditions={tones={data='tones'}}",
        "source.count=24",
    ]
    monkeypatch.setattr(sys, "argv", ["consonance.py", *folders, *small])
    runpy.run_path(str(ROOT / "pipelines/consonance.py"), run_name="__main__")
    found = pd.read_csv("out/consonance.csv").set_index("predictor")
    assert found["set"].nunique() == 7 and found.loc["authors' model", "r"] == 0.543  # by least squares on the ranks


@pytest.mark.parametrize("path", sorted(ROOT.glob("tuning/*.toml")), ids=lambda path: path.name)
@pytest.mark.slow
def test_search_files(path, miniature):
    best = prl.tuning.search(path, out="out", tuner="random", trials=1, seeds=[0], epochs=1, progress=False)
    assert set(tomllib.loads(path.read_text()).get("space", {})) <= set(best["settings"])


@pytest.mark.parametrize(
    ("script", "settings", "printed"),
    [
        ("pipelines/oblique.py", ["n_train=20", "n_test=10"], "priority_bias"),
        ("tuning/stock_tuner.py", ["trials=1"], "k_share"),
    ],
)
@pytest.mark.slow
def test_scripts(script, settings, printed, one_run_of_each_study, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script, "out", "epochs=1", "seeds=[0]", *settings])
    runpy.run_path(str(ROOT / script), run_name="__main__")
    assert printed in capsys.readouterr().out


@pytest.mark.slow
def test_the_binocular_script_sets_its_windows_the_offset_apart(one_run_of_each_study, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["binocular.py", "photos", "out", "steps=1", "seeds=[0]"])
    small = prl.sources.arrays(images(20, 36))
    monkeypatch.setattr(prl.sources, "patches", lambda *arguments, **options: small)
    script = runpy.run_path(str(ROOT / "pipelines/binocular.py"), run_name="__main__")
    columns = np.broadcast_to(np.arange(36)[:, None], (1, 36, 36, 1))
    for disparity in range(-8, 9):
        assert (np.diff(script["two_windows"](columns, disparity)) == disparity).all()
    assert "final_error" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore")
def test_the_slurm_cluster_has_single_threaded_workers_that_retire_in_time_and_are_replaced(monkeypatch):
    jobqueue = pytest.importorskip("dask_jobqueue")
    calls = mock.MagicMock()  # a real cluster would listen on every interface
    monkeypatch.setattr(jobqueue, "SLURMCluster", calls.cluster)
    monkeypatch.setattr(prl.tuning, "search", calls.search)
    monkeypatch.setattr(sys, "argv", ["dask_slurm.py", "tune", "a.toml", "out"])
    runpy.run_path(str(ROOT / "pipelines/dask_slurm.py"), run_name="__main__")
    script = jobqueue.slurm.SLURMJob("tcp://127.0.0.1:1", "a", **calls.cluster.call_args.kwargs).job_script()
    assert "--nthreads 1" in script and "-t 04:00:00" in script and "--lifetime 230m" in script
    cluster = calls.cluster.return_value.__enter__.return_value
    assert cluster.adapt.called and calls.search.call_args.kwargs["scheduler"] is cluster.scheduler_address


@pytest.mark.parametrize(("task", "runs"), [(0, [0, 4, 8]), (3, [3, 7])])
def test_each_task_of_a_job_array_takes_its_share_of_the_runs(task, runs, tmp_path):
    (tmp_path / "prl").write_text('#!/bin/sh\ncase "$*" in *--count) echo 10;; *) echo "$@"; exit 1;; esac\n')
    (tmp_path / "prl").chmod(0o755)
    slurm = {"SLURM_ARRAY_TASK_ID": str(task), "SLURM_ARRAY_TASK_COUNT": "4"}
    environment = {**slurm, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    script = ["bash", ROOT / "pipelines/job_array.sbatch", "a b.toml", "out"]
    done = subprocess.run(script, env=environment, capture_output=True, text=True)
    assert done.stdout.splitlines() == [f"study a b.toml --out out --index {index}" for index in runs]
    assert done.returncode == 1  # a run that fails stops no other, and isn't passed over


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_the_tutorial_goes_from_a_folder_to_a_figure(tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    notebook = nbformat.read(ROOT / "docs" / "tutorial.ipynb", 4)
    settings = next(cell for cell in notebook.cells if cell.source.startswith("%%writefile"))
    settings.source = settings.source.replace("steps = 1200", "steps = 200\nseeds = [0]\nsource.count = 500")
    audit = next(cell for cell in notebook.cells if cell.source.startswith("!prl audit"))
    nbclient.execute(notebook, cwd=str(tmp_path))
    assert "Contrast is 7% lower at level curved" in str(audit.outputs)
    assert "With one seed, it is undecided" in page_text(tmp_path / "runs" / "curves" / "report.html")
    assert (tmp_path / "curves.pdf").exists()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_the_notebook_needs_only_tensorflow(monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("RUN", str(ROOT / "tests" / "stored" / "format-1" / "run"))
    notebook = nbformat.read(ROOT / "docs" / "savedmodel.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell("import sys; assert 'prl_keras' not in sys.modules"))
    nbclient.execute(notebook)
    assert "disparity 8: error" in str(notebook.cells[3].outputs)
