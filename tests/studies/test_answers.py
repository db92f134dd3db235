from dataclasses import replace

import numpy as np
import pytest
from helpers import TINY, page_text
from made_up import config_of, made_up_agent, made_up_pair, made_up_run, tables_of
from matplotlib import pyplot

import prl_keras as prl
from prl_keras.core import files
from prl_keras.report.study_charts import study_charts
from prl_keras.report.study_findings import study_finding
from prl_keras.studies.concluding import conclude

WOBBLE = np.array([0, 0.01, -0.01, 0.02, -0.02, 0])


def words(runs, **rule):
    return " ".join(study_finding(tables_of(runs, **rule)))


@pytest.mark.parametrize(
    ("biases", "start", "numbers"),
    [
        ([0.7, 0.8, 0.9], "PRL prefers level a more", "0.80 against 0.50. The difference is +0.30 (95% interval +0.05"),
        ([0.3, 0.2, 0.1], "PRL prefers level a less", "below zero in 3 of 3 seeds (exact 95% interval 29% to 100%)"),
        ([0.4, 0.6, 0.8], "With 3 seeds, it is undecided", "an answer would take about 34"),
        ([0.49, 0.5, 0.51], "There is no difference beyond the margin of 0.1", "-0.02 to +0.02"),
        ([0.9, 0.9, 0.9], "With 3 seeds, it is undecided", "+0.40 in every seed"),
        ([0.0, 1.0], "With 2 seeds, it is undecided", "interval -1.00 to +1.00"),
        ([0.9], "With one seed, it is undecided", "The difference is +0.40 by error"),
    ],
)
def test_the_headline_follows_the_paired_difference(biases, start, numbers):
    found = words(made_up_pair(biases, [0.5] * 4))
    assert found.startswith(start) and numbers in found


@pytest.mark.parametrize(("votes", "named"), [((0.3, 0.6, 0.1), True), ((0.6, 0.3, 0.1), False), ((1 / 3,) * 3, False)])
def test_a_gain_at_the_expected_level_does_not_hide_another_favourite(votes, named):
    found = words(made_up_pair([votes] * 7, [(0.1, 0.4, 0.5)] * 7))
    assert found.startswith("PRL prefers level a more")
    assert ("favourite was not expected: level b, with 0.60" in found) == named


@pytest.mark.parametrize(("failed", "answer"), [(3, "more"), (4, "not learned")])
def test_there_is_no_verdict_if_over_half_of_one_methods_runs_have_not_learned(failed, answer):
    runs = [made_up_run("prl", seed, 0.9 + WOBBLE[seed]) for seed in range(6)]
    runs += [made_up_run("uniform", seed, 0.5, learned=seed >= failed) for seed in range(6)]
    assert list(tables_of(runs).answers()["answer"]) == [answer]
    assert f"{failed} of 6 runs of uniform" in words(runs) and ("prefers" in words(runs)) == (answer == "more")


def test_a_fixed_list_of_seeds_is_not_judged_while_some_are_pending():
    runs = made_up_pair(0.9 + WOBBLE, [0.5] * 6)
    runs[-1] = replace(runs[-1], status="pending")
    assert words(runs).startswith("There is no finding yet")


@pytest.mark.parametrize(("late", "said"), [(0.5, "had settled"), (0.8, "was still moving")])
def test_the_study_says_whether_its_difference_had_settled(late, said):
    runs = [made_up_run("prl", seed, 0.9, course=[0, 0.2, 0.5, late + WOBBLE[seed]]) for seed in range(6)]
    runs += [made_up_run("uniform", seed, 0.5) for seed in range(6)]
    course = study_charts(tables_of(runs))["difference-over-time"].table
    assert said in words(runs) and list(course["step"]) == [1, 2, 3, 4]
    assert course["low"].iloc[-1] < late - 0.5 < course["high"].iloc[-1]


def test_no_interval_leaves_its_measures_range():
    tables = tables_of(made_up_pair([1, 1, 0.2], [0, 0.1, 0.9]))
    means, differences = (
        table.query("measure == 'bias'") for table in (tables.settings[0].means, tables.settings[0].comparisons)
    )
    assert (means["low"].min(), means["high"].max(), *differences[["low", "high"]].iloc[0]) == (0, 1, -1, 1)


@pytest.mark.slow
def test_picking_the_best_of_ten_classes_announces_few_findings():
    studies = np.random.default_rng(0).dirichlet([2] * 10, (200, 2, 5))
    runs = (made_up_pair(*study, expected=()) for study in studies)
    assert np.mean([conclude(each, config_of(each)).answers[0].answer in ("more", "less") for each in runs]) <= 0.06


def grid(effects):
    return [run for labels, effect in effects for run in made_up_pair(0.4 + effect + WOBBLE, [0.4] * 6, labels=labels)]


def test_a_numeric_setting_gives_a_curve_with_a_trend():
    runs = grid([({"k": k, "epsilon": 0}, effect) for k, effect in ((40, 0.4), (10, 0), (20, 0.2))])
    runs[0] = made_up_run("prl", 0, 0.81, {"k": 40, "epsilon": 0})
    tables = tables_of(runs)
    trend = tables.conclusion.trends["k"].decision
    assert (trend.mean, trend.confidence) == pytest.approx((0.4 + 0.01 / 6, 1 - 0.05 / 4))
    assert study_finding(tables)[0] == (
        "In 2 of the 3 settings, PRL prefers level a more than its uniform control does; there is no difference "
        "beyond the margin in 1; the difference rises with k."
    )
    ax = study_charts(tables)["overview"].plot()
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[10, 0], [20, 0.2], [40, 0.4]], atol=0.01)
    pyplot.close()


def test_a_curve_with_a_peak_is_not_called_a_trend_and_settings_that_have_not_learned_are_left_out():
    runs = grid([({"k": k}, effect) for k, effect in ((10, 0.3), (20, 0.5), (40, 0.4), (80, 0.1))])
    runs += made_up_pair([0.0] * 6, [1.0] * 6, labels={"k": 1}, learned=False)
    headline, _, trend, _ = study_finding(tables_of(runs))
    assert "with k" not in headline and "changes by -0.21" in trend and "furthest from zero at k = 20" in trend


@pytest.mark.parametrize("unit", [1, 0.001])
def test_a_grid_of_agents_reads_the_same_in_any_unit(unit):
    runs = []
    for discount, lead in ((0.0, 3), (0.3, 6), (0.6, 1), (0.9, -1)):
        for seed, wobble in enumerate(WOBBLE):
            for method, error in (("prl", 7 - lead + wobble * (1 + discount)), ("uniform", 7)):
                runs.append(made_up_agent(method, seed, error * unit, 4 * unit, {"discount": discount}))
    headline, _, trend = study_finding(tables_of(runs))[:3]
    assert headline.startswith("In 3 of the 4 settings") and "lower final error" in headline
    assert "the reverse holds in 1" in headline and "furthest from zero at discount = 0.3" in trend
    assert f"changes by {'+5.10' if unit == 1 else '+0.005'} " in trend


def test_seeds_that_move_apart_have_not_settled():
    runs = [made_up_run("prl", seed, 0.9, course=[0, 0, 0.5, seed % 2]) for seed in range(6)]
    assert "still moving" in words(runs + [made_up_run("uniform", seed, 0.5) for seed in range(6)])


def test_a_further_control_that_has_not_learned_shows_no_preference():
    runs = made_up_pair(0.9 + WOBBLE, [0.5] * 6) + [
        made_up_run("yoked", seed, 0.97, learned=False) for seed in range(6)
    ]
    assert "No preference is shown for yoked" in words(runs)
    assert set(study_charts(tables_of(runs))["bias-by-method"].table["method"]) == {"prl", "uniform"}


def test_two_numeric_settings_give_a_map_and_others_a_forest_with_every_setting():
    numbers = grid([({"k": k, "epsilon": epsilon}, k * epsilon) for k in (1, 2) for epsilon in (0, 0.1, 0.2)])
    ax = study_charts(tables_of(numbers))["overview"].plot()
    np.testing.assert_allclose(ax.images[0].get_array(), [[0, 0], [0.1, 0.2], [0.2, 0.4]], atol=1e-9)
    parts = tables_of(grid([({"selector": f'{{"name": "TopK", "k": {k}}}'}, 0.3 * (k > 1)) for k in range(1, 15)]))
    names = [label.get_text() for label in study_charts(parts)["overview"].plot().get_yticklabels()]
    assert names == [f"selector = TopK (k {k})" for k in range(1, 15)]
    assert "margin for: selector = TopK (k 1)." in study_finding(parts)[1]
    pyplot.close("all")


@pytest.mark.slow
def test_seeds_are_added_only_where_the_answer_is_open_and_other_controls_come_last(
    tmp_path, in_this_process, monkeypatch
):
    """With made-up biases: k = 5 is clear at once, but for a run that fails, and k = 10 never."""
    order, conclude = [], prl.runs.PassiveLearner.conclude

    def made_up(learner):
        outcome, seed = conclude(learner), learner.seed
        if (learner.settings.k, seed, learner.method.name) == (5, 22, "uniform"):
            raise prl.UserError("It diverged.")
        gain = 0.3 + seed / 1000 if learner.settings.k == 5 else 0.4 * (-1) ** seed
        tested = outcome.result.preferences.model_copy(update={"bias": 0.5 + gain * (learner.method.name == "prl")})
        order.append((learner.method.name, learner.settings.k, seed))
        return outcome.extended(preferences=tested, learning=None)

    monkeypatch.setattr(prl.runs.PassiveLearner, "conclude", made_up)
    settings = {**TINY, "epochs": 1, "methods": ["full", "prl", "uniform"], "first_seed": 20, "grid": {"k": [5, 10]}}
    study = prl.Study("disparity", title="<b>*", **settings)
    table = study.run(tmp_path, jobs=1, progress=False)
    seeds = table.groupby(["k", "method"])["seed"].agg(list)
    assert (seeds[5, "prl"], seeds[10, "full"], seeds[10, "uniform"]) == tuple(
        list(range(20, end)) for end in (27, 26, 44)
    )
    assert [method for method, *_ in order[-6:]] == ["full"] * 6 and len(order) == 2 * (7 + 24) - 1 + 6
    answers = files.read_table(tmp_path / "answers.csv")
    assert list(answers["answer"]) == ["more", "undecided"] and answers["seeds_needed"][1] > 24
    assert table.attrs["finding"][0] in page_text(tmp_path / "report.html")

    overview = prl.figures(tmp_path)["overview"].table
    assert files.read_table(tmp_path / "figures" / "overview.csv")["value"].tolist() == pytest.approx(overview["value"])
    methods = (tmp_path / "methods.md").read_text(encoding="utf-8")
    facts = ("MNIST", "LinearAutoencoder", "2 steps", "uniform control (seeds 20–43)", "6, 12 and 24", prl.__version__)
    assert [fact for fact in facts if fact not in methods] == []
    assert study.run(tmp_path, progress=False).equals(table) and len(order) == 67
    study.run(tmp_path, index=0, progress=False)
    assert len(files.read_json(tmp_path / "config.json")["cells"]) == len(table)
