import pandas as pd
import pytest

from prl_keras.report.study_page import _finding


@pytest.mark.parametrize(("votes", "named"), [((0.3, 0.6, 0.1), True), ((0.6, 0.3, 0.1), False), ((1 / 3,) * 3, False)])
def test_a_gain_at_the_expected_level_does_not_hide_another_favourite(votes, named):
    rows = pd.DataFrame(
        {"method": method, "seed": seed, "error_all": 1.0, "bias": shares[0], "priority_bias": shares[0]}
        | {f"share_at_{level}": share for level, share in zip("abc", shares, strict=True)}
        for method, shares in (("prl", votes), ("uniform", (0.1, 0.4, 0.5)))
        for seed in range(3)
    )
    result = {"bias": 0.3, "levels": list("abc"), "expected": ["a"], "measure": "error"}
    words = _finding(rows, {**result, "chance_by_level": dict.fromkeys("abc", 1 / 3)})
    assert words.startswith("PRL prefers level a more")
    assert ("favourite was not expected: level b, with 0.60" in words) == named
