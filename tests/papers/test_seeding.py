import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import prl_keras as prl
from prl_keras.core import files
from prl_keras.core.verdicts import FAILS, HOLDS, UNDECIDED
from prl_keras.papers import drawing
from prl_keras.papers.claims import NEGATIVE, Claim, Range, pick, within
from prl_keras.papers.figure import Evidence, PaperFigure
from prl_keras.papers.figures import FIGURES
from prl_keras.papers.scale import Scale
from prl_keras.papers.seeding import in_series, seeds_wanted
from prl_keras.report.style import panels
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.stored import redraw
from prl_keras.studies.study import Study


def verdict(values, claimed, sequential=True):
    return Claim("", [("x", pd.Series(values))], claimed).judge(sequential)


@given(st.integers(0, 10_000), st.floats(-1.5, 1.5), st.sampled_from([Range(low=0.2), NEGATIVE]))
def test_a_verdict_is_that_of_the_first_look_whose_interval_decides(seed, mean, claimed):
    values, expected = np.random.default_rng(seed).normal(mean, 1, 24), UNDECIDED
    for seeds in (6, 12, 24):
        low, high = stats.ttest_1samp(values[:seeds], 0).confidence_interval(0.98)
        if claimed.low < low and high < claimed.high:
            expected = HOLDS
        elif high < claimed.low or low > claimed.high:
            expected = FAILS
        if expected != UNDECIDED:
            break
    found = verdict(values, claimed)
    assert (found.verdict, found.seeds) == (expected, seeds) and f"[{low:.3g}, {high:.3g}]" in found.evidence


def test_a_margin_ties_and_few_seeds():
    noise = np.tile([-0.01, 0.0, 0.01], 4)
    assert [verdict(noise + mean, within(0.1)).verdict for mean in (0.05, 0.1, -0.2)] == [HOLDS, UNDECIDED, FAILS]
    assert [verdict([1.0] * seeds, Range(low=0)).verdict for seeds in (6, 12)] == [UNDECIDED, HOLDS]
    three = verdict(1 + noise[:3], Range(low=0))
    assert (three.verdict, three.seeds_needed) == (UNDECIDED, 6)
    assert verdict(1 + noise[:3], Range(low=0), sequential=False).verdict == HOLDS


def test_only_the_runs_behind_an_open_part_of_an_open_claim_get_seeds():
    series = [cells[0].labels for cells in in_series(FIGURES["prl-3"].cells(Scale(quick=True)))]
    rows = [
        {**labels, "series": number, "seed": seed} for number, labels in enumerate(series) for seed in range(20, 26)
    ]
    table = pd.DataFrame(rows)
    lead = (table["method"] == "prl") + np.random.default_rng(0).normal(0, 0.01, len(table))
    table = table.assign(bias=lead, error_expected=-lead, error_other=lead)
    wobble = np.tile([1, -1], 3)

    def change(column, experiment, method, values):
        table.loc[(table["experiment"] == experiment) & (table["method"] == method), column] = values

    change("bias", "itd", "full", 1 + wobble)
    change("bias", "onset", "full", 1 + wobble)
    change("bias", "onset", "uniform", 5 + wobble / 100)  # so that this claim fails, whatever its other part does
    wanted = seeds_wanted(FIGURES["prl-3"], table, most=24)
    assert {tuple(series[number].values()): seeds for number, seeds in wanted.items()} == {
        ("itd", "prl"): 12,
        ("itd", "full"): 12,
    }
    assert not seeds_wanted(FIGURES["prl-3"], table, most=6)


@pytest.fixture
def figure_with_an_open_claim(monkeypatch, in_this_process):
    """The claim on k = 5 is decided at the second look, and that on k = 10 at the first."""

    def cells(scale):
        tiny = {"n_train": 20, "n_test": 5, "model": "LinearAutoencoder", "batch_size": 20, "epochs": scale.epochs or 1}
        return Study("symmetry", **tiny, methods=["prl"], grid={"k": [5, 10]}, seeds=scale.seed_list()).cells

    def tabulate(run: ListedRun):
        value = 1 + (-1) ** run.seed * (1 if run.labels["k"] == 5 else 0.1)
        row = {**run.labels, "seed": run.seed, "value": value, "error": run.result.preferences.error_all}
        return Evidence(pd.DataFrame([row]), {"picture": np.arange(3)})

    def claims(table):
        return [Claim(f"k = {k}", [("value", pick(table, "value", k=k))]) for k in (5, 10)]

    def draw(table, pictures):
        assert pictures["picture"].tolist() == [0, 1, 2]
        return panels()[0]

    monkeypatch.setitem(FIGURES, "open", PaperFigure("open", "Open", "", cells, tabulate, claims, draw, True))
    monkeypatch.setattr(drawing, "save_figure", lambda figure, stem: None)


@pytest.mark.slow
def test_a_reproduction_adds_seeds_and_goes_on_from_its_tables_alone(figure_with_an_open_claim, tmp_path):
    def reproduce(folder, **options):
        found = prl.reproduce("open", tmp_path / folder, progress=False, **options)
        return found[["verdict", "seeds"]].to_numpy().tolist(), len(list(tmp_path.glob(f"{folder}/runs/*")))

    assert reproduce("first", most_seeds=6) == ([[UNDECIDED, 6], [HOLDS, 6]], 12)
    assert reproduce("second", tables=tmp_path / "first" / "figures") == ([[HOLDS, 12], [HOLDS, 6]], 6)
    table = tmp_path / "second" / "figures" / "open.csv"
    whole = table.read_bytes()
    assert files.read_table(table)["seed"].tolist() == [*range(20, 32), *range(20, 26)]

    shutil.rmtree(tmp_path / "second" / "runs")
    assert reproduce("second", most_seeds=6) == ([[HOLDS, 12], [HOLDS, 6]], 0)
    redraw(tmp_path / "second")
    assert table.read_bytes() == whole

    with pytest.raises(prl.UserError, match=r"another length.*1 epochs"):
        reproduce("third", epochs=2, tables=table.parent)

    (table.parent / "open.npz").unlink()
    assert reproduce("second") == ([[HOLDS, 12], [HOLDS, 6]], 2) and table.read_bytes() == whole

    assert reproduce("second", epochs=2, seeds=1)[1] == 4  # rows of other settings don't count, and aren't lost
    assert len(files.read_table(table)) == 2 and (table.parent / "replaced-1" / "open.csv").read_bytes() == whole
