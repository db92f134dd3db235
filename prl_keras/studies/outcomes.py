"""The numbers of a run that a study compares, and the range of each."""

import math
from collections.abc import Sequence

import pandas as pd

from prl_keras.storage.listed_runs import ListedRun

_SHARE, _SIGNED, _ERROR = (0.0, 1.0), (-1.0, 1.0), (0.0, math.inf)
_DISTANCE = (0, math.inf)  # unlike an error, never a loss
#: Beside a learner's `other` numbers. The rest of a result, such as its number of steps, is no outcome.
_COMPARED = {
    **{"final_error": _DISTANCE, "final_error_as_reared": _DISTANCE},
    **{"bias": _SHARE, "priority_bias": _SHARE, "agreement": _SIGNED, "priority_agreement": _SIGNED},
    **{"error_expected": _ERROR, "error_other": _ERROR, "error_all": _ERROR},
    **dict.fromkeys(["probe_accuracy", "probe_accuracy_converged", "mir", "disentangled_share"], _SHARE),
    **dict.fromkeys(["share", "priority_share", "won", "pulled"], _SHARE),
}
_RANGES = {**_COMPARED, "shown": _SHARE, "won_beyond_shown": _SIGNED}


def outcomes_of(measures: pd.DataFrame, runs: Sequence[ListedRun]) -> pd.DataFrame:
    """Return the rows of the `runs`' long table of `measures` that are outcomes, the most telling first."""
    names = [*_COMPARED, *dict.fromkeys(name for run in runs for name in run.result.other)]
    outcomes = measures[measures["measure"].isin(names)].dropna(subset="value")
    return outcomes.sort_values("measure", key=lambda column: column.map(names.index), kind="stable")


def range_of(measure: str, is_loss: bool = False) -> tuple[float, float]:
    """Return the least and the greatest value of a `measure`. If the error `is_loss`, it may be below zero."""
    found = _RANGES.get(measure)
    return (-math.inf, math.inf) if found is None or (is_loss and found is _ERROR) else found


def widest_difference(measure: str) -> float:
    """Return how far apart two values of a `measure` can be."""
    least, greatest = range_of(measure)
    return greatest - least
