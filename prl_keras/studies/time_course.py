"""How the bias of a study's runs changed over their training."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from prl_keras.analysis.statistics import bounded_interval
from prl_keras.settings.length import steps_per_epoch
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.storage.study_tables import DIFFERENCE


def _biases(runs: Sequence[ListedRun]) -> pd.DataFrame:
    """A row for each seed and step, and a column for each method whose runs noted their bias as they trained."""
    rows = []
    for run in runs:
        result = run.result
        if result.steps and result.weighting and result.preferences and result.preferences.expected:
            config = run.stored.config
            in_an_epoch = steps_per_epoch(config["settings"], config["data"].get("n_train", result.preferences.n_train))
            for entries in run.stored.history.measurements:
                found = {entry.measure: entry.value for entry in entries}
                step = round((found["epoch"] or 0) * in_an_epoch)
                rows.append((run.seed, step, run.labels["method"], found["test_bias"]))
    table = pd.DataFrame(rows, columns=["seed", "step", "method", "bias"])
    return table.pivot_table("bias", ["seed", "step"], "method", sort=False)


def time_course(runs: Sequence[ListedRun], treatment: str, control: str | None) -> pd.DataFrame:
    """Return the mean bias of each method at each step, and the `treatment`'s minus the `control`'s.

    Args:
        runs: The finished runs of one setting.
        treatment: The first method of the difference.
        control: The second, if there is one.

    Returns:
        The columns `series` (a method, or "difference"), `step`, `seeds`, `mean`, and the 95% interval `low` to `high`.
    """
    biases = _biases(runs)
    if {treatment, control} <= set(biases):
        biases[DIFFERENCE] = biases[treatment] - biases[control]
    rows = []
    for series, values in biases.items():
        limits = (-1 if series == DIFFERENCE else 0, 1)
        for step, at_step in values.dropna().groupby("step"):
            rows.append((series, step, len(at_step), at_step.mean(), *bounded_interval(at_step, *limits)))
    return pd.DataFrame(rows, columns=["series", "step", "seeds", "mean", "low", "high"])


def late_changes(runs: Sequence[ListedRun], treatment: str, control: str) -> pd.Series:
    """Return for each seed how `treatment` minus `control` changed from the third quarter of its `runs` to the last."""
    biases = _biases(runs)
    if not {treatment, control} <= set(biases):
        return pd.Series(dtype=float)
    differences = (biases[treatment] - biases[control]).reset_index(name="value")
    differences["quarter"] = np.ceil(4 * differences["step"] / differences["step"].max())
    means = differences.pivot_table("value", "seed", "quarter").reindex(columns=[3, 4])
    return (means[4] - means[3]).dropna()
