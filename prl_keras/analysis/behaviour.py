"""Agreement between a model's preferences and people's."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from prl_keras.core.errors import UserError, unknown
from prl_keras.core.typed_tables import label_key, parse_number, read_rows

__all__ = ["agreement", "read_behaviour"]


def read_behaviour(path: str | Path, levels: Sequence[str]) -> dict[str, float]:
    """Read people's mean preference for each level.

    Args:
        path: A CSV or `.xlsx` file with the columns `level` and `preference`; higher is preferred. Several
            rows for a level, one for each participant say, are averaged.
        levels: The task's levels.

    Returns:
        The mean of each level that the table has, in the order of `levels`.

    Raises:
        UserError: If a row is ambiguous or names no level, or if fewer than two levels are covered.
    """
    path = Path(path)
    rows = read_rows(path, ["level", "preference"])
    if len({row["preference"].endswith("%") for row in rows.values()}) > 1:
        raise UserError(f"{path}: some preferences are percentages and some aren't. Use one scale.")
    by_spelling: dict[str, str] = {}
    found = []
    for line, row in rows.items():
        where, spelling = f"{path}, line {line}", row["level"]
        if spelling not in by_spelling:
            by_spelling[spelling] = _level(spelling, levels, where)
        found.append((by_spelling[spelling], parse_number(row["preference"], where)))
    means = pd.DataFrame(found, columns=["level", "preference"]).groupby("level")["preference"].mean()
    if means.nunique() < 2:
        raise UserError(f"{path} must give preferences for two levels or more, and not all the same.")
    return {level: float(means[level]) for level in levels if level in means}


def _level(text: str, levels: Sequence[str], where: str) -> str:
    if text in levels:
        return text
    keys = {label_key(text)}
    with contextlib.suppress(UserError):
        keys.add(label_key(f"{parse_number(text, where):.10g}"))  # 50% is level 0.5, and names have ten digits
    matches = [level for level in levels if label_key(level) in keys]
    if len(matches) != 1:
        raise UserError(f"{where}: {unknown('level', text, levels)}")
    return matches[0]


def agreement(error_by_level: Mapping[str, float], people: Mapping[str, float]) -> float:
    """Correlate people's preference with the model's, which is its lower error.

    Args:
        error_by_level: The model's mean error at each level.
        people: People's preference for some or all of those levels.

    Returns:
        Spearman's correlation, or 0 if the model's errors are all the same.

    Example:
        >>> agreement({"a": 0.1, "b": 0.2, "c": 0.3}, {"a": 9, "b": 5, "c": 1})
        1.0
    """
    model = np.array([-error_by_level[level] for level in people])
    if np.ptp(model) == 0:
        return 0.0
    return round(float(stats.spearmanr(model, list(people.values())).statistic), 12)
