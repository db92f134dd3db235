import pandas as pd
import pytest

from prl_keras.report.people_sections import _lead

CLEAR = {"predictor": "prl", "r": 0.6, "low": 0.4, "high": 0.8}
AGAINST = {"predictor": "prl", "r": -0.6, "low": -0.8, "high": -0.4}
SIMPLY = ", but simple measures that need no learning may account for that"


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({**CLEAR, "beyond_low": 0.1, "beyond_high": 0.5}, "PRL likes the stimuli that people like"),
        ({**CLEAR, "beyond_low": -0.1, "beyond_high": 0.5}, f"PRL likes the stimuli that people like{SIMPLY}"),
        ({**CLEAR, "beyond_low": -0.5, "beyond_high": -0.1}, f"PRL likes the stimuli that people like{SIMPLY}"),
        (CLEAR, f"PRL likes the stimuli that people like{SIMPLY}"),
        ({**AGAINST, "beyond_low": -0.5, "beyond_high": -0.1}, "PRL likes the stimuli that people dislike"),
        ({**AGAINST, "predicted": 0.8}, "The signs are mixed on whether PRL likes the stimuli that people like"),
        ({**CLEAR, "predicted": 0.2}, "The signs are mixed on whether PRL likes the stimuli that people like"),
        ({**CLEAR, "low": -0.1}, "There is no clear sign that PRL likes the stimuli that people like"),
    ],
)
def test_the_words_that_get_quoted_on_agreement_fit_all_its_numbers(row, words):
    assert _lead(pd.Series(row)) == words
