"""A lab's own experiment from end to end: conditions, a diet, ratings and scores."""

import numpy as np
import pandas as pd
import pytest
from helpers import page_text
from PIL import Image
from typer.testing import CliRunner

import prl_keras as prl
from prl_keras.cli.commands import app
from prl_keras.core import files
from prl_keras.studies.audits import audits

DIET = {"data": "dead-leaves", "source": {"count": 240, "size": 8}, "model": "LinearAutoencoder", "learning_rate": 0.02}
SHORT = {"steps": 150, "batch_size": 100, "k": 50, "seeds": [0, 1], "methods": ["prl", "uniform"]}


@pytest.fixture
def lab(tmp_path):
    """People like the pictures of low contrast."""
    rng, rows = np.random.default_rng(0), []
    for level, item in np.ndindex(2, 8):
        name, contrast = f"{('calm', 'wild')[level]}/<{item}>.png", (item + 1) * (1 + 3 * level)
        (tmp_path / "shapes" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((128 + contrast * rng.uniform(-3, 3, (8, 8))).astype("u1")).save(tmp_path / "shapes" / name)
        rows += [(who, name, rng.normal(-contrast)) for who in range(4)]
    pd.DataFrame(rows, columns=["participant", "file", "rating"]).to_csv(tmp_path / "ratings.csv", index=False)
    return {"test_data": tmp_path / "shapes", "behaviour": tmp_path / "ratings.csv"}


@pytest.mark.slow
def test_a_study_holds_conditions_against_ratings_and_scoring_gives_its_numbers(lab, tmp_path, in_this_process):
    table = prl.Study("conditions", expected="calm", **lab, **DIET, **SHORT).run(tmp_path / "study", progress=False)
    assert (table["n_test"] == 8).all() and table["learned"].all() and (table["bias"] == 1).all()
    scores = prl.score(tmp_path / "study", lab["test_data"], codes=True)
    assert len(scores) == 4 * 16 and scores.filter(like="code_").shape[1] == 6
    for run in table.itertuples():
        own = scores.query(f"method == '{run.method}' and seed == {run.seed}").set_index("file")
        stimuli = files.read_table(tmp_path / "study" / "runs" / run.run / "stimuli.csv")
        assert list(stimuli["stimulus"]) == [f"<{item}>" for item in range(8)]
        for level in ("calm", "wild"):
            np.testing.assert_allclose(own["error"][stimuli[f"file_{level}"]], stimuli[f"error_{level}"], rtol=1e-5)
        np.testing.assert_allclose(own["priority"], -own["error"] / own["energy"], rtol=1e-5)
        assert run.agreement == pytest.approx(prl.analysis.item_agreement(-own["error"], lab["behaviour"]).r)

    agreement = files.read_table(tmp_path / "study" / "agreement.csv").set_index(["predictor", "by"])["r"]
    assert agreement["prl", "error"] == pytest.approx(table.query("method == 'prl'")["agreement"].mean())
    assert agreement["contrast", "baseline"] < -0.9
    page = tmp_path / "study" / "report.html"
    assert "PRL likes the stimuli that people like" in page_text(page) and "calm/&lt;0&gt;.png" in page.read_text(
        "utf-8"
    )

    methods = (tmp_path / "study" / "methods.md").read_text(encoding="utf-8")
    assert 'tested on 8 of another set, "shapes". Pictures were read whole' in methods

    for out, is_refused in (("ratings.csv", True), ("scores.csv", False)):
        line = [
            "score",
            tmp_path / "study" / "runs" / table["run"][0],
            lab["test_data"] / "calm",
            "--out",
            tmp_path / out,
        ]
        assert isinstance(CliRunner().invoke(app, list(map(str, line))).exception, prl.UserError) == is_refused
    assert len(files.read_table(tmp_path / "scores.csv")) == 8 and "rating" in files.read_table(lab["behaviour"])


@pytest.mark.slow
def test_rated_stimuli_need_no_levels_and_a_few_leave_nothing_beyond_the_baselines(lab, tmp_path, in_this_process):
    ratings = files.read_table(lab["behaviour"])
    ratings[ratings["file"].str.contains("<[037]>")].to_csv(lab["behaviour"], index=False)
    table = prl.Study(**lab, **DIET, **SHORT).run(tmp_path / "study", progress=False)
    assert table.attrs["finding"][0].startswith("PRL likes the stimuli that people like, but simple measures")
    assert "too few stimuli" in table.attrs["finding"][1]
    assert "beyond" not in files.read_table(tmp_path / "study" / "agreement.csv")
    assert "Crosses" not in (tmp_path / "study" / "report.html").read_text(encoding="utf-8")
    assert files.read_table(tmp_path / "study" / "answers.csv")["measure"][0] == "agreement"


@pytest.mark.slow
def test_files_are_scored_at_a_level_of_a_manipulation_that_changes_their_shape(lab, tmp_path):
    settings = {**DIET, "steps": 2, "test_data": lab["test_data"], "options.pixels": [0, 1]}
    prl.run("disparity", out=tmp_path / "run", **settings)
    with pytest.raises(prl.UserError, match="level to show them at: one of 0, 1"):
        prl.score(tmp_path / "run", lab["test_data"])
    scores, stimuli = (
        prl.score(tmp_path / "run", lab["test_data"], level=1),
        files.read_table(tmp_path / "run" / "stimuli.csv"),
    )
    assert list(scores["file"]) == list(stimuli["stimulus"])
    np.testing.assert_allclose(scores["error"], stimuli["error_1"], rtol=1e-5)


def test_the_audit_reads_the_ratings_too(lab):
    settings = {"experiment": "conditions", "expected": "calm", **lab, **DIET}
    assert "64 responses were read, of 4 participants" in audits(settings)["People's responses"]
    with pytest.raises(prl.UserError, match="lacks liking"):
        audits({**settings, "behaviour": {"table": lab["behaviour"], "columns": {"rating": "liking"}}})


def test_a_search_says_why_it_cannot_take_a_labs_file(lab, tmp_path):
    settings = {"expected": "calm", "out": tmp_path / "search", **DIET}
    with pytest.raises(prl.UserError, match="behaviour is a setting of a study"):
        prl.tuning.search("conditions", **lab, **settings)
    with pytest.raises(prl.UserError, match="training data, which here has no levels"):
        prl.tuning.search("conditions", test_data=lab["test_data"], **settings)


def test_each_front_end_of_a_grid_has_baselines_of_its_own(tmp_path):
    (tmp_path / "chords.csv").write_text(
        "name,file,pitches,rating\nCM7,CM7,60 64 67 71,3\nCm7,Cm7,60 63 67 70,2\na,a,60 61,1\nb,b,60 67,4"
    )
    sounds = {"data": "tones", "source": {"count": 6}, "test_data": tmp_path / "chords.csv"}
    study = prl.Study(**sounds, behaviour=tmp_path / "chords.csv", grid={"spectrogram.range_db": [20, 60]})
    narrow, wide = (rated.baselines["spectral sum"] for _, rated in study.responses().by_item)
    assert (narrow < wide).all() and list(narrow.index) == ["CM7", "Cm7", "a", "b"]
