import itertools

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import images, tiny_source, tiny_task
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import prl_keras as prl
from prl_keras import analysis
from prl_keras import manipulations as m
from prl_keras.analysis.probing import adam_probe, converged_probe
from prl_keras.core.verdicts import FAILS, HOLDS, UNDECIDED


def table(errors, expected=(0,)):
    errors = np.array(errors, float)
    return analysis.Preference(
        tuple("abc"[: errors.shape[1]]), expected, np.arange(len(errors)), errors, -errors[:, ::-1]
    )


def test_ties_split_their_vote():
    found = table([[1, 2, 3], [1, 1, 3], [2, 1, 3], [1, 1, 1]])
    assert (found.bias, found.chance) == pytest.approx(((1 + 1 / 2 + 1 / 3) / 4, 1 / 3))
    assert found.priority_bias == pytest.approx(1 / 12)
    assert (found.mean_error(True), found.mean_error(False)) == (1.25, (1.25 + 2.5) / 2)
    assert table([[1, 2, 3]], (0, 1)).chance == pytest.approx(2 / 3)
    assert table([[1, 2, 3]], ()).bias is None and list(table([[1, 2, 3]], ()).to_frame()["share"]) == [1, 0, 0]


def test_the_interval_is_wilsons():
    found = table([[0, 1]] * 7 + [[1, 0]] * 3)
    assert found.interval == pytest.approx(tuple(stats.binomtest(7, 10).proportion_ci(method="wilson")), abs=1e-6)


@given(st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=4), min_size=2, max_size=4))
def test_a_class_has_the_share_of_all_draws_of_one_stimulus_from_each_that_it_wins(classes):
    errors = np.full((sum(map(len, classes)), len(classes)), np.nan)
    errors[np.arange(len(errors)), np.repeat(range(len(classes)), [len(each) for each in classes])] = np.hstack(classes)
    found = analysis.Preference(tuple("abcd"[: len(classes)]), (0,), np.arange(len(errors)), errors)
    draws = np.array(list(itertools.product(*classes)))
    wins = draws == draws.min(1, keepdims=True)
    np.testing.assert_allclose(found.shares, (wins / wins.sum(1, keepdims=True)).mean(0), atol=1e-12)
    assert found.chance == 1 / len(classes) and 0 <= found.interval[0] < found.interval[1] <= 1


def test_errors_equal_a_slow_loop_over_levels_and_variants():
    task = tiny_task()
    network, x = prl.models.LinearAutoencoder(task.shape), task.source.test.take(slice(None))
    shown = [[task.manipulation(x, level, [variant] * len(x)) for variant in (0, 1)] for level in range(3)]
    twin = np.array([[np.square(network(y) - y).mean((1, 2, 3)) for y in pair] for pair in shown]).mean(1).T
    found = analysis.preference(network, task)
    np.testing.assert_allclose(found.errors, twin, rtol=1e-5)
    assert found.bias == np.mean(twin.argmin(1) == 0)
    ax = prl.report.tuning_curve(found)
    np.testing.assert_allclose(ax.lines[0].get_ydata().astype(float), twin.mean(0), rtol=1e-5)


def test_an_indifferent_model_scores_chance():
    task = prl.Task(tiny_source(), m.Colour(), "red")
    blank = keras.Sequential([keras.Input(task.shape), keras.layers.Rescaling(0.0)])
    assert analysis.preference(blank, task).bias == pytest.approx(1 / 3)


def test_the_papers_probe_depends_on_the_scale_and_the_converged_one_does_not():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=20_000)
    codes = np.eye(3)[labels] + 0.1 * rng.normal(size=(20_000, 3))

    def accuracy(scale):
        weights = adam_probe(scale * codes, labels, 3, np.random.default_rng(0))
        return np.mean((scale * codes @ weights[:-1] + weights[-1]).argmax(1) == labels)

    assert accuracy(1) > 0.95 and accuracy(1e-4) < 0.7
    assert converged_probe((1e-4 * codes[:500], labels[:500]), (1e-4 * codes, labels)) > 0.99


def test_comparisons_are_paired_by_seed():
    ours, theirs = [0.9, 0.7, 0.8], [0.5, 0.4, 0.2]
    rows = pd.DataFrame(
        {"method": ["prl"] * 3 + ["uniform"] * 4, "seed": [1, 2, 3, 4, 3, 2, 1], "bias": [*ours, 9, *theirs[::-1]]}
    )
    [found] = analysis.compare(rows, [], ["bias"]).to_dict("records")
    test = stats.ttest_rel(ours, theirs)
    assert (found["low"], found["high"]) == pytest.approx(tuple(test.confidence_interval()))
    assert found["effect_size"] == pytest.approx(test.statistic / 3**0.5)
    assert (found["control_mean"], found["by_seed"]) == (pytest.approx(np.mean(theirs)), "1: 0.4; 2: 0.3; 3: 0.6")


def test_verdicts():
    tight, loose, single = analysis.estimate([1, 1.1, 0.9]), analysis.estimate([1, 3, -1]), analysis.estimate([5])
    assert [tight.above(), tight.below(), tight.within(2), tight.within(0.5), tight.within(1)] == [
        HOLDS,
        FAILS,
        HOLDS,
        FAILS,
        UNDECIDED,
    ]
    assert {loose.above(), loose.below(), single.above(), single.below(), single.within(9)} == {UNDECIDED}
    tied = analysis.estimate([1, 1])
    assert {tied.above(), tied.below(), tied.within(9)} == {UNDECIDED}


def findings(source, manipulation):
    return " ".join(analysis.audit(prl.Task(source, manipulation)).findings)


def test_the_audit_finds_each_confound_and_the_defaults_have_none():
    noise = prl.sources.arrays(images(500, 24))
    naive = findings(noise, m.Rotate([0, 45], aperture=False, resampling="bilinear"))
    assert all(words in naive for words in ("Sharpness", "Energy", "Mean intensity", "Level 45 cuts off"))
    assert findings(noise, m.Rotate([0, 20, 45, 90])) == ""
    assert "cuts off 16.7%" in findings(prl.sources.arrays(np.ones((5, 6, 6))), m.Shift([0, 1], margin=0))
    assert "cuts off" not in findings(noise, m.Shift([0, 5]))
    assert "Levels 0 and 360 give identical" in findings(noise, m.Rotate([0, 360]))
    assert "2 of the 2 test stimuli are also in the training" in findings(
        prl.sources.arrays(images(1)[[0] * 10]), m.Colour()
    )
    assert m.ITD([0, 250]).cut_off(np.ones((1, 12000)), 1) == 0.25


CLEAN = "level,preference\n0,0.5\n45,0.25\n90,0.75\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffLevel;Preference\r\n0;0,5\r\n45;0,25\r\n90;0,75\r\n;\r\n",
        'Pilot study\n\n"who"\t"preference"\t"level"\na\t0.4\t0\nb\t0.6\t0.0\na\t0.75\t90\na\t.25\t45 \n',
        "sep=,\nlevel, preference\n0, 50%\n45, 25 %\n90, 75%",
    ],
)
def test_behaviour_files_as_spreadsheets_save_them(text, tmp_path):
    (tmp_path / "b.csv").write_text(text, encoding="utf-8", newline="")
    assert analysis.read_behaviour(tmp_path / "b.csv", ["0", "45", "90", "135"]) == {"0": 0.5, "45": 0.25, "90": 0.75}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.25", "0,25").encode(), "line 3 has more cells"),
        (CLEAN.replace("0.25", '"1,250"').encode(), "decimals or thousands"),
        (CLEAN.replace("0.25", "n/a").encode(), "line 3: expected a number"),
        (CLEAN.replace("45", "46").encode(), "line 3: Unknown level"),
        (CLEAN.replace("preference", "score").encode(), "needs a header"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_an_ambiguous_behaviour_file_names_the_cause(content, message, tmp_path):
    (tmp_path / "b.csv").write_bytes(content)
    with pytest.raises(prl.UserError, match=message):
        analysis.read_behaviour(tmp_path / "b.csv", ["0", "45", "90"])
