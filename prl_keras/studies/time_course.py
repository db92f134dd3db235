"""How the bias of a study's runs, or the error of its agents, changed over their training."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from prl_keras.analysis.statistics import bounded_interval
from prl_keras.settings.length import steps_per_epoch
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.storage.study_tables import DIFFERENCE


def _course_of(run: ListedRun) -> list[tuple[int, float | None]]:
    """The steps at which a run noted its primary measure as it trained, with the values. An agent's is its error."""
    result, tested = run.result, run.result.preferences
    if not (result.steering or (result.steps and result.weighting and tested and tested.expected)):
        return []
    noted: list[dict[str, Any]] = [
        {entry.measure: entry.value for entry in entries} for entries in run.stored.history.measurements
    ]
    if result.steering or tested is None:
        return [(found["step"], found["final_error"]) for found in noted]
    config = run.stored.config
    in_an_epoch = steps_per_epoch(config["settings"], config["data"].get("n_train", tested.n_train))
    return [(round(found["epoch"] * in_an_epoch), found["test_bias"]) for found in noted]


def _courses(runs: Sequence[ListedRun]) -> pd.DataFrame:
    """A row for each seed and step, and a column for each method."""
    rows = [(run.seed, step, run.labels["method"], value) for run in runs for step, value in _course_of(run)]
    table = pd.DataFrame(rows, columns=["seed", "step", "method", "value"])
    return table.pivot_table("value", ["seed", "step"], "method", sort=False)


def time_course(runs: Sequence[ListedRun], treatment: str, control: str | None) -> pd.DataFrame:
    """Return the mean of each method at each step, and the `treatment`'s minus the `control`'s.

    Args:
        runs: The finished runs of one setting.
        treatment: The first method of the difference.
        control: The second, if there is one.

    Returns:
        The columns `series` (a method, or "difference"), `step`, `seeds`, `mean`, and the 95% interval `low` to `high`.
    """
    courses = _courses(runs)
    if {treatment, control} <= set(courses):
        courses[DIFFERENCE] = courses[treatment] - courses[control]
    rows, greatest = [], math.inf if runs[0].result.steering else 1
    for series, values in courses.items():
        limits = (-greatest if series == DIFFERENCE else 0, greatest)
        for step, at_step in values.dropna().groupby("step"):
            rows.append((series, step, len(at_step), at_step.mean(), *bounded_interval(at_step, *limits)))
    return pd.DataFrame(rows, columns=["series", "step", "seeds", "mean", "low", "high"])


def late_changes(runs: Sequence[ListedRun], treatment: str, control: str) -> pd.Series:
    """Return for each seed how `treatment` minus `control` changed from the third quarter of its `runs` to the last."""
    courses = _courses(runs)
    if not {treatment, control} <= set(courses):
        return pd.Series(dtype=float)
    differences = (courses[treatment] - courses[control]).reset_index(name="value")
    differences["quarter"] = np.ceil(4 * differences["step"] / differences["step"].max())
    means = differences.pivot_table("value", "seed", "quarter").reindex(columns=[3, 4])
    return (means[4] - means[3]).dropna()
