import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import prl_keras as prl
from prl_keras.analysis import decide

#: Ways in which one learner's bias can vary between seeds.
NOTHING = {
    "normal": lambda rng, size: rng.normal(0.5, 0.2, size),
    "bistable": lambda rng, size: rng.choice([0.1, 0.9], size) + rng.normal(0, 0.01, size),
    "two values": lambda rng, size: rng.choice([0.0, 1.0], size),
    "few stimuli": lambda rng, size: rng.binomial(4, 0.8, size) / 4,
    "mostly tied": lambda rng, size: rng.choice([1.0, 0.9, 0.2], size, p=[0.8, 0.1, 0.1]),
}


ALONE = [(learner, seeds, 1) for learner in NOTHING for seeds in ("auto", 2, 3, 5)]
CORRECTED = [("normal", 5, 10), ("bistable", 3, 10), ("bistable", 5, 10), ("few stimuli", "auto", 4)]


@pytest.mark.parametrize(("learner", "seeds", "comparisons"), ALONE + CORRECTED)
@pytest.mark.slow
def test_at_most_six_percent_of_studies_of_nothing_announce_a_finding(learner, seeds, comparisons):
    size = (2, 3000, comparisons, 24 if seeds == "auto" else seeds)  # the rate is then known to 0.4 percent
    ours, theirs = NOTHING[learner](np.random.default_rng(0), size)
    rule = {"comparisons": comparisons, "sequential": seeds == "auto"}
    announced = [any(decide(each, **rule).answer in ("more", "less") for each in study) for study in ours - theirs]
    assert np.mean(announced) <= 0.06


def test_an_effect_of_one_deviation_is_found_with_about_thirteen_seeds():
    found = [decide(each, margin=0) for each in np.random.default_rng(0).normal(1, 1, (300, 24))]
    assert np.mean([each.answer == "more" for each in found]) > 0.96
    assert np.mean([each.seeds for each in found]) == pytest.approx(13, abs=1.5)


@given(st.lists(st.integers(-20, 20), min_size=1, max_size=30))
def test_a_decision_is_students_interval_at_a_look_and_mirrors_with_the_sign(numbers):
    values = np.array(numbers) / 20
    found, mirrored = decide(values), decide(-values)
    seen = values[: found.seeds]
    assert found.seeds in (6, 12, 24) or (found.seeds == len(values) < 6 and not found.decided)
    assert mirrored.answer == {"more": "less", "less": "more"}.get(found.answer, found.answer)
    if np.ptp(seen):
        assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(seen, 0).confidence_interval(0.98))


@pytest.mark.parametrize(
    ("values", "answer", "seeds", "needed"),
    [
        ([0.0] * 24, "no difference", 6, None),
        ([0.05] * 6, "undecided", 6, 7),
        ([0.1 + 0.2, 0.3] * 3, "undecided", 6, 7),
        ([-0.05] * 12, "less", 12, None),
        ([0.01, -0.01] * 3, "no difference", 6, None),
        ([0.7, -0.3] * 12, "undecided", 24, 69),
    ],
)
def test_known_answers(values, answer, seeds, needed):
    found = decide(values)
    assert (found.answer, found.seeds, found.seeds_needed) == (answer, seeds, needed)


def test_the_count_of_seeds_has_an_exact_interval_and_bad_input_is_refused():
    found = decide([0.4, 0.5] * 3)
    assert found.share_interval(found.higher) == pytest.approx((0.025 ** (1 / 6), 1))
    for values in ([], [0.1, np.nan], [[0.1]]):
        with pytest.raises(prl.UserError, match="finite numbers"):
            decide(values)
