"""Intervals and verdicts. Across runs, the unit is always the seed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from prl_keras.core.errors import UserError

__all__ = ["Estimate", "compare", "estimate", "paired"]

HOLDS, FAILS, UNDECIDED = "holds", "doesn't hold", "undecided"


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, with Student's 95% interval. With one seed, all but the mean is NaN.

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
        """The verdict on "the mean is above `bound`"."""
        if self.low > bound:
            return HOLDS
        return FAILS if self.high <= bound else UNDECIDED

    def below(self, bound: float = 0.0) -> str:
        if self.high < bound:
            return HOLDS
        return FAILS if self.low >= bound else UNDECIDED

    def within(self, margin: float) -> str:
        """The verdict on "the mean is within ±`margin` of zero"."""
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
    """From one value for each seed.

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


def wilson(share: float, count: float) -> tuple[float, float]:
    """Wilson's 95% interval for a proportion."""
    z = 1.959964
    centre = share + z * z / (2 * count)
    reach = z * math.sqrt(max(0.0, share * (1 - share)) / count + z * z / (4 * count * count))
    return max(0.0, (centre - reach) / (1 + z * z / count)), min(1.0, (centre + reach) / (1 + z * z / count))


def paired(table: pd.DataFrame, measure: str, treatment: str, control: str, column: str = "method") -> Estimate:
    """`treatment` minus `control`, over the seeds that have both. `table` has one row for each seed of each."""
    return estimate(_differences(table, measure, treatment, control, column))


def _differences(table: pd.DataFrame, measure: str, treatment: str, control: str, column: str) -> pd.Series:
    ours, theirs = (
        table[table[column] == name].set_index("seed")[measure].astype(float) for name in (treatment, control)
    )
    if not (ours.index.is_unique and theirs.index.is_unique):
        raise UserError("A seed has several rows for one method. Compare one setting at a time.")
    return (ours - theirs).dropna()


def compare(table: pd.DataFrame, keys: Sequence[str], measures: Sequence[str], treatment: str = "prl") -> pd.DataFrame:
    """Paired differences between `treatment` and every other method, for each setting of `keys`."""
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
                        "low": found.low,
                        "high": found.high,
                        "effect_size": found.effect_size,
                        "by_seed": "; ".join(f"{seed}: {value:.4g}" for seed, value in differences.items()),
                    }
                )
    return pd.DataFrame(rows, columns=None if rows else [*keys, "control", "measure", "difference"])


def groups(table: pd.DataFrame, keys: Sequence[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """The rows of each setting of `keys`, in order; with no keys, all of them."""
    for values, group in table.groupby(list(keys), sort=False, dropna=False) if keys else [((), table)]:
        yield dict(zip(keys, values, strict=True)), group
