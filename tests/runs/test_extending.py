"""The manual's new control and new kind of learner, each as a user's one file."""

import re

import numpy as np
import pytest
from helpers import ROOT, page_text, python, same_weights

import prl_keras as prl
from prl_keras.core import files
from prl_keras.runs import learners
from prl_keras.runs.commands import run_here

SMALL = {"model": "LinearAutoencoder", "n_train": 250, "n_test": 20}


def example(heading):
    section = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8").partition(f"## {heading}\n")[2]
    return re.search(r"```python\n(.*?)```", section, re.DOTALL)[1].partition("\nstudy = ")[0]


@pytest.fixture(autouse=True)
def forgotten_afterwards(monkeypatch):
    monkeypatch.setattr(learners, "LEARNERS", dict(learners.LEARNERS))
    monkeypatch.setattr(learners.PassiveLearner, "methods", learners.PassiveLearner.methods)


@pytest.mark.slow
def test_a_new_control_is_shared_across_what_it_ignores_and_is_known_by_its_code(tmp_path, in_this_process):
    exec(example("Adding a control"), {"__name__": "__main__"})
    study = prl.Study("symmetry", methods=["half"], seeds=[0], epochs=1, grid={"k": [5, 9]}, **SMALL)
    [name] = set(study.run(tmp_path, progress=False)["run"])
    assert files.read_arrays(tmp_path / "runs" / name / "winners.npz")["tally"][..., 1].sum() == 125

    exec(example("Adding a control").replace("// 2", "// 5"), {"__name__": "__main__"})
    with pytest.raises(prl.UserError, match="another version of the Python object in method_code"):
        prl.run("symmetry", out=tmp_path / "runs" / name, method="half", epochs=1, **SMALL)
    with pytest.raises(prl.UserError, match="already has a method 'uniform'"):
        prl.runs.register_method(prl.runs.PassiveLearner, prl.runs.Method("uniform", print))


@pytest.mark.slow
def test_a_new_learner_resumes_exactly_and_is_studied_in_other_processes(tmp_path):
    code = example("Adding a kind of learner")
    study = f"prl.Study('symmetry', learner='hoarder', seeds=[0], **{SMALL})"
    python(f"{code}\n{study}.run({str(tmp_path / 'study')!r}, progress=False)")
    table = files.read_table(tmp_path / "study" / "results.csv").set_index("method")
    comparisons = files.read_table(tmp_path / "study" / "comparisons.csv").set_index("measure")
    gap = table.loc["choosy", "brightness_of_hoard"] - table.loc["careless", "brightness_of_hoard"]
    assert gap != 0 and comparisons.loc["brightness_of_hoard", "difference"] == pytest.approx(gap)
    assert "1 of 1 runs of choosy and 1 of 1 runs of careless did not get 10% below" in page_text(
        tmp_path / "study" / "report.html"
    )

    def stop(done):
        raise KeyboardInterrupt

    exec(code, {"__name__": "__main__"})
    settings = {"experiment": "symmetry", "learner": "hoarder", **SMALL}
    with pytest.raises(KeyboardInterrupt):
        run_here(settings, tmp_path / "stopped", stop)
    whole = tmp_path / "study" / "runs" / table.loc["choosy", "run"]
    assert prl.run(settings, out=tmp_path / "stopped") == files.read_json(whole / "result.json")
    same_weights(*(prl.load_model(folder / "model.keras") for folder in (whole, tmp_path / "stopped")))
    losses = files.read_table(whole / "history.csv")["loss"]
    assert len(losses) == 2 and np.diff(losses) < 0
