import numpy as np
import pytest
from helpers import images, request, tiny_source, tiny_task
from hypothesis import given
from hypothesis import strategies as st

import prl_keras as prl
from prl_keras.pipelines.plan import find_plan
from prl_keras.pipelines.schedule import Schedule


@pytest.mark.parametrize(("draw", "shares"), [("magnitude", [0.2] * 5), ("signed", np.array([1, 2, 2, 2, 2]) / 9)])
def test_an_epoch_shows_each_stimulus_once_at_random_levels_and_signs(draw, shares):
    draws = find_plan(prl.tasks.disparity(draw=draw).train(250)).draws(3, 30)
    assert sorted(draws["row"]) == list(range(12000))
    np.testing.assert_allclose(np.bincount(draws["level"]) / 12000, shares, atol=0.015)
    assert np.mean(draws["seed"] % 2) == pytest.approx(0.5, abs=0.015)


def test_onset_has_the_papers_stages():
    plan = find_plan(prl.tasks.onset().train(250))
    assert [len(np.unique(plan.draws(epoch, 30)["level"])) for epoch in (0, 4, 5, 9, 10, 29)] == [1, 1, 2, 2, 3, 3]


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(20, 500))
def test_each_stage_gets_its_share_of_the_steps(lengths, steps):
    names = list("abcd")
    schedule = Schedule([prl.Stage(length, [name]) for length, name in zip(lengths, names, strict=False)], names)
    counts = schedule.at(np.arange(steps), steps).sum(0)[: len(lengths)]
    np.testing.assert_allclose(counts, np.array(lengths) / sum(lengths) * steps, atol=1)


def test_categories_come_as_they_are_or_as_scheduled():
    source = prl.sources.arrays(images(50), ["cat"] * 40 + ["dog"] * 10)
    natural = find_plan(prl.Task(source).train(10)).draws(0, 2)
    assert np.bincount(natural["level"]).tolist() == [32, 8]
    plan = find_plan(prl.Task(source, schedule=[prl.Stage(1, ["dog"]), prl.Stage(1)]).train(10))
    assert np.bincount(plan.draws(0, 2)["row"], minlength=40).tolist() == [0] * 32 + [5] * 8
    np.testing.assert_array_equal(source.train.labels[plan.draws(1, 2)["row"]], plan.draws(1, 2)["level"])


def test_data_smaller_than_the_batch_is_one_short_batch():
    assert [len(batch["stimuli"]) for batch in tiny_task().train(250)] == [40]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tiny_task(expected=7), "Unknown level '7'"),
        (lambda: tiny_task(expected=[0, 1, 2]), "nothing to test"),
        (lambda: tiny_task(prl.manipulations.ITD()), "needs sounds"),
        (lambda: prl.manipulations.Rotate([0, 0.0]), "levels that differ"),
        (lambda: prl.Task(prl.sources.arrays(images(9))), "levels are the classes"),
        (lambda: prl.Task(tiny_source(), lambda x, v: x * np.nan, levels=[0, 1]), "finite"),
        (lambda: prl.Task(tiny_source(), lambda x, v: 255 * x, levels=[0, 1]), "Divide by 255"),
        (lambda: prl.Task(tiny_source(), lambda x, v: x * np.random.default_rng().random(), levels=[0, 1]), "`seed`"),
        (lambda: prl.Task(tiny_source(), lambda x, v: x[:, v:], levels=[0, 1]), "one shape"),
        (lambda: prl.Task(prl.sources.arrays(np.zeros((9, 800)), rate=8000), prl.manipulations.ITD()), "rate=8000"),
    ],
)
def test_a_task_that_makes_no_sense_is_refused(make, message):
    with pytest.raises(prl.UserError, match=message):
        make()


@pytest.mark.parametrize("labels", [[0, 1, 0, 1], ["a", "b", "a", "b"]])
def test_labels_without_classes_are_refused(labels):
    split = prl.sources.Split.whole(np.zeros((4, 8, 8, 1), "f4"), labels)
    with pytest.raises(prl.UserError, match="indices into its 0 classes"):
        prl.sources.Source("mine", split, split)


def test_exposure_share_and_onset_time_become_a_schedule():
    def task(**changes):
        return request("disparity", {"n_train": 10, "n_test": 5, "options.pixels": [0, 2, 4], **changes}).load_task()

    np.testing.assert_allclose(task(exposure_share=0.1).exposure, [0.1, 0.45, 0.45])
    late = task(onset_time=0.25, **{"options.draw": "signed"}).schedule
    np.testing.assert_allclose(late.at(np.array([24, 25]), 100), [[0, 0.5, 0.5], [0.2, 0.4, 0.4]])
    staged = request("onset", {"n_train": 10, "n_test": 5, "exposure_share": 0.2}).load_task().schedule
    np.testing.assert_allclose(staged.probabilities, [[1, 0, 0], [0.2, 0.8, 0], [0.2, 0.4, 0.4]])
    with pytest.raises(prl.UserError, match="need an expected level"):
        request("categories", {"exposure_share": 0.5}).load_task()


def test_reports_call_a_task_by_its_function_if_that_has_a_name():
    def dimmed(stimuli, value):
        return stimuli * value

    functions = (dimmed, lambda stimuli, value: stimuli * value)
    manipulations = [prl.manipulations.Function(function, [1, 0.5]) for function in functions]
    assert [prl.Task(tiny_source(), each).name for each in manipulations] == ["dimmed", "function"]
