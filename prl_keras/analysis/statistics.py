"""Intervals and verdicts. Across runs, the unit is always the seed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from prl_keras.core.errors import UserError
from prl_keras.core.verdicts import FAILS, HOLDS, UNDECIDED

__all__ = ["Estimate", "compare", "estimate", "paired"]


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, with Student's 95% interval. With one seed, all but the mean is NaN.

    Values that are all equal give an interval of no width, on which every verdict is undecided.

    Attributes:
        effect_size: The mean over the standard deviation: for paired differences, Cohen's d_z.
    """

    mean: float
    low: float
    high: float
    standard_error: float
    effect_size: float
    values: tuple[float, ...]

    def above(self, bound: float = 0.0) -> str:
        """Return the verdict on "the mean is above `bound`"."""
        if not has_spread(self.values):
            return UNDECIDED
        if self.low > bound:
            return HOLDS
        return FAILS if self.high <= bound else UNDECIDED

    def below(self, bound: float = 0.0) -> str:
        """Return the verdict on "the mean is below `bound`"."""
        if not has_spread(self.values):
            return UNDECIDED
        if self.high < bound:
            return HOLDS
        return FAILS if self.low >= bound else UNDECIDED

    def within(self, margin: float) -> str:
        """Return the verdict on "the mean is within ±`margin` of zero"."""
        if not has_spread(self.values):
            return UNDECIDED
        if -margin < self.low and self.high < margin:
            return HOLDS
        return FAILS if self.low > margin or self.high < -margin else UNDECIDED

    def __str__(self) -> str:
        if math.isnan(self.mean):
            return "not measured for every seed"
        if math.isnan(self.low):
            return f"{self.mean:.3g} (one seed)"
        return f"{self.mean:.3g} [{self.low:.3g}, {self.high:.3g}]"


def estimate(values: Any) -> Estimate:
    """Return the mean of `values`, one for each seed, with its interval.

    Example:
        >>> print(estimate([1, 2, 3]))
        2 [-0.484, 4.48]
    """
    values = np.asarray(values, float)
    mean = float(values.mean()) if len(values) else math.nan
    if len(values) < 2:
        return Estimate(mean, math.nan, math.nan, math.nan, math.nan, tuple(values.tolist()))
    spread = float(values.std(ddof=1))
    error = spread / math.sqrt(len(values))
    reach = float(stats.t.ppf(0.975, len(values) - 1)) * error
    return Estimate(
        mean, mean - reach, mean + reach, error, mean / spread if spread else math.nan, tuple(values.tolist())
    )


def has_spread(values: Any) -> bool:
    """Return whether `values` differ by more than rounding. An interval from values that don't says nothing."""
    values = np.asarray(values, float)
    return len(values) > 1 and bool(np.ptp(values) > 1e-9 * np.abs(values).max() + 1e-15)


def bounded_interval(values: Any, least: float, greatest: float) -> tuple[float, float]:
    """Return the 95% interval of the mean of `values`, from `least` to `greatest` at most; NaN if they are equal.

    Example:
        >>> bounded_interval([0.2, 1.0], 0, 1)
        (0, 1)
    """
    if not has_spread(values):
        return math.nan, math.nan
    found = estimate(values)
    return max(found.low, least), min(found.high, greatest)


def wilson(share: float, count: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a `share` of `count` independent votes."""
    z = 1.959964
    centre = share + z * z / (2 * count)
    reach = z * math.sqrt(max(0.0, share * (1 - share)) / count + z * z / (4 * count * count))
    return max(0.0, (centre - reach) / (1 + z * z / count)), min(1.0, (centre + reach) / (1 + z * z / count))


def paired(table: pd.DataFrame, measure: str, treatment: str, control: str, column: str = "method") -> Estimate:
    """Return the estimate of one method minus another, over the seeds that have both.

    Args:
        table: A row for each seed of each method, with the column `seed`.
        measure: The column to compare.
        treatment: The first method.
        control: The second.
        column: The column that names the methods.

    Raises:
        UserError: If a seed has several rows for one method.

    Example:
        >>> table = pd.DataFrame({"method": ["a", "b"] * 2, "seed": [0, 0, 1, 1], "bias": [0.75, 0.5, 1.0, 0.25]})
        >>> paired(table, "bias", "a", "b").values
        (0.25, 0.75)
    """
    return estimate(_differences(table, measure, treatment, control, column))


def _differences(table: pd.DataFrame, measure: str, treatment: str, control: str, column: str) -> pd.Series:
    ours, theirs = (
        table[table[column] == name].set_index("seed")[measure].astype(float) for name in (treatment, control)
    )
    if not (ours.index.is_unique and theirs.index.is_unique):
        raise UserError("A seed has several rows for one method. Compare one setting at a time.")
    return (ours - theirs).dropna()


def compare(table: pd.DataFrame, keys: Sequence[str], measures: Sequence[str], treatment: str = "prl") -> pd.DataFrame:
    """Compare one method with each of the others, seed by seed.

    Args:
        table: A row for each run, with the columns `method` and `seed`.
        keys: The columns that tell settings apart. Each setting is compared on its own.
        measures: The columns to compare.
        treatment: The method from which the others are subtracted.

    Returns:
        A row for each setting, control and measure, with both means, the difference, its interval and its effect size.
        Differences that are all equal have no interval.

    Raises:
        UserError: If a seed has several rows for one method in one setting.
    """
    rows = []
    for labels, group in groups(table, keys):
        for control in group["method"][group["method"] != treatment].unique():
            for measure in measures:
                differences = _differences(group, measure, treatment, control, "method")
                if differences.empty:
                    continue
                found = estimate(differences)
                means = group[group["seed"].isin(differences.index)].groupby("method")[measure].mean()
                rows.append(
                    {
                        **labels,
                        "control": control,
                        "measure": measure,
                        "seeds": len(differences),
                        treatment: means[treatment],
                        "control_mean": means[control],
                        "difference": found.mean,
                        "low": found.low if has_spread(differences) else math.nan,
                        "high": found.high if has_spread(differences) else math.nan,
                        "effect_size": found.effect_size,
                        "by_seed": "; ".join(f"{seed}: {value:.4g}" for seed, value in differences.items()),
                    }
                )
    return pd.DataFrame(rows, columns=None if rows else [*keys, "control", "measure", "difference"])


def groups(table: pd.DataFrame, keys: Sequence[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Yield the labels and the rows of `table` for each setting of `keys`, in order; with no keys, all rows."""
    for values, group in table.groupby(list(keys), sort=False, dropna=False) if keys else [((), table)]:
        yield dict(zip(keys, values, strict=True)), group


def pareto_front(table: pd.DataFrame, lower: str, higher: str) -> pd.DataFrame:
    """Return the rows that no other beats in both of two columns, from the best in `lower` on.

    Args:
        table: The rows.
        lower: The column in which less is better.
        higher: The column in which more is better.
    """
    ordered = table.sort_values([lower, higher], ascending=[True, False])
    best_before = ordered[higher].cummax().shift(fill_value=-math.inf)
    return ordered[ordered[higher] > best_before]
