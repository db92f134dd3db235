"""The manual's examples and the top-level scripts, each at a tiny size."""

import os
import re
import runpy
import subprocess
import sys
import tomllib

import pytest
from helpers import ROOT, request

import prl_keras as prl
from prl_keras.core import files
from prl_keras.runs import learners
from prl_keras.settings.reading import read_toml
from prl_keras.settings.runs import RunSettings
from prl_keras.studies import cells


def blocks(language):
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
        yield from (pytest.param(code, id=f"{page.stem}-{index}") for index, code in enumerate(found))


@pytest.fixture
def one_run_of_each_study(miniature, monkeypatch):
    monkeypatch.setattr(learners, "LEARNERS", dict(learners.LEARNERS))  # examples register their own
    monkeypatch.setattr(learners.PassiveLearner, "methods", learners.PassiveLearner.methods)
    execute = cells.execute
    monkeypatch.setattr(cells, "execute", lambda listed, *how: execute(listed[:1], *how))


@pytest.mark.parametrize("code", list(blocks("python")))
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
        assert all(cell.run.identity.data["fingerprint"] for cell in cells.plan_cells(prl.Study(path).cells, out))


@pytest.mark.parametrize("text", list(blocks("toml")))
def test_toml_examples(text, miniature, tmp_path):
    (tmp_path / "example.toml").write_text(text)
    check_settings_file(tmp_path / "example.toml", tmp_path)


@pytest.mark.parametrize("path", sorted(ROOT.glob("pipelines/*.toml")), ids=lambda path: path.name)
def test_study_files(path, one_run_of_each_study):
    assert prl.Study(path, epochs=1, seeds=[0]).run("out", progress=False)["status"][0] == "finished"


@pytest.mark.parametrize("path", sorted(ROOT.glob("tuning/*.toml")), ids=lambda path: path.name)
def test_search_files(path, miniature):
    best = prl.tuning.search(path, out="out", tuner="random", trials=1, seeds=[0], epochs=1, progress=False)
    assert set(tomllib.loads(path.read_text()).get("space", {})) <= set(best["settings"])


@pytest.mark.parametrize(
    ("script", "settings", "printed"),
    [
        ("pipelines/oblique.py", ["n_train=20", "n_test=10"], "priority_bias"),
        ("pipelines/consonance.py", ["n_train=20", "n_test=10"], "priority_bias"),
        ("tuning/stock_tuner.py", ["trials=1"], "k_share"),
    ],
)
def test_scripts(script, settings, printed, one_run_of_each_study, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script, "out", "epochs=1", "seeds=[0]", *settings])
    runpy.run_path(str(ROOT / script), run_name="__main__")
    assert printed in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore")
def test_the_slurm_cluster_asks_for_single_threaded_workers(monkeypatch):
    jobqueue = pytest.importorskip("dask_jobqueue")
    job = jobqueue.slurm.SLURMJob  # a cluster would listen on every interface
    monkeypatch.setattr(jobqueue, "SLURMCluster", lambda **options: job("tcp://127.0.0.1:1", "a", **options))
    assert "--nthreads 1" in runpy.run_path(str(ROOT / "pipelines/dask_slurm.py"))["cluster"]().job_script()


@pytest.mark.parametrize(
    ("script", "calls"),
    [
        ("pipelines/job_array.sbatch", ["study a b.toml --out out --index 4"]),
        (
            "tuning/search.sbatch",
            [f"tune a b.toml --out out --role {role} --address here:1" for role in ("chief", "worker")],
        ),
    ],
)
def test_slurm_templates_call_the_right_commands(script, calls, tmp_path):
    for name, body in (("prl", 'echo "$@"'), ("srun", 'shift; "$@"')):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_ARRAY_TASK_ID": "4", "SLURM_NTASKS": "2", "PRL_CHIEF": "here:1"}
    environment = {**slurm, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", ROOT / script, "a b.toml", "out"], env=environment, capture_output=True, text=True)
    assert sorted(done.stdout.splitlines()) == calls


def test_the_manual_lists_every_setting_of_a_run():
    manual = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert [name for name in RunSettings.model_fields if f"`{name}`" not in manual] == ["task"]


@pytest.mark.filterwarnings("ignore")
def test_the_notebook_needs_only_tensorflow(monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("RUN", str(ROOT / "tests" / "stored" / "format-1" / "run"))
    notebook = nbformat.read(ROOT / "docs" / "savedmodel.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell("import sys; assert 'prl_keras' not in sys.modules"))
    nbclient.execute(notebook)
    assert "disparity 8: error" in str(notebook.cells[3].outputs)
