from types import SimpleNamespace

import pytest

from prl_keras.report.study_findings import finding
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.storage.results import Preferences, Result
from prl_keras.studies.summary import summarise_setting


def made_up(method, seed, shares):
    votes = dict(zip("abc", shares, strict=True))
    tested = Preferences.model_construct(
        bias=shares[0],
        priority_bias=shares[0],
        levels=tuple("abc"),
        expected=["a"],
        measure="error",
        paired=True,
        share_by_level=votes,
        error_by_level=votes,
        priority_share_by_level=None,
        chance_by_level=dict.fromkeys("abc", 1 / 3),
    )
    return ListedRun({"method": method}, seed, SimpleNamespace(result=Result(method, "", 1, tested)), "finished")


def words(ours, theirs):
    """The finding, given PRL's and the control's votes in each seed."""
    runs = [made_up("prl", *each) for each in enumerate(ours)] + [
        made_up("uniform", *each) for each in enumerate(theirs)
    ]
    return finding(summarise_setting(runs, [], "prl"), ["prl", "uniform"])


@pytest.mark.parametrize(("votes", "named"), [((0.3, 0.6, 0.1), True), ((0.6, 0.3, 0.1), False), ((1 / 3,) * 3, False)])
def test_a_gain_at_the_expected_level_does_not_hide_another_favourite(votes, named):
    found = words([votes] * 3, [(0.1, 0.4, 0.5)] * 3)
    assert found.startswith("PRL prefers level a more")
    assert ("favourite was not expected: level b, with 0.60" in found) == named


@pytest.mark.parametrize(
    ("biases", "start", "numbers"),
    [
        ([0.7, 0.8, 0.9], "PRL prefers level a more", "0.80 against 0.50. The difference is +0.30 (95% interval +0.05"),
        ([0.3, 0.2, 0.1], "PRL prefers level a less", "-0.30 (95% interval -0.55 to -0.05)"),
        ([0.4, 0.6, 0.8], "With 3 seeds, it is undecided", "+0.10 (95% interval -0.40 to +0.60)"),
        ([0.9], "In this one seed", "The difference is +0.40 by error"),
    ],
)
def test_the_headline_follows_the_interval_of_the_paired_difference(biases, start, numbers):
    found = words([(bias, 1 - bias, 0) for bias in biases], [(0.5, 0.5, 0)] * 4)
    assert found.startswith(start) and numbers in found
