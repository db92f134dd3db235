"""Agreement between a model's preferences and people's."""

import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from prl_keras.core.errors import UserError, unknown
from prl_keras.core.typed_tables import parse_number, read_rows

__all__ = ["agreement", "read_behaviour"]


def read_behaviour(path: str | Path, levels: Sequence[str]) -> dict[str, float]:
    """People's mean preference for each level; higher is preferred.

    The CSV file has the columns `level` and `preference`, and covers three levels or more. Several rows
    for a level, one for each participant say, are averaged.
    """
    path = Path(path)
    rows = read_rows(path, ["level", "preference"])
    if len({row["preference"].endswith("%") for row in rows.values()}) > 1:
        raise UserError(f"{path}: some preferences are percentages and some aren't. Use one scale.")
    found = [
        (_level(row["level"], levels, f"{path}, line {line}"), parse_number(row["preference"], f"{path}, line {line}"))
        for line, row in rows.items()
    ]
    means = pd.DataFrame(found, columns=["level", "preference"]).groupby("level")["preference"].mean()
    if len(means) < 3 or means.nunique() < 2:
        raise UserError(f"{path} must give preferences for three levels or more, and not all the same.")
    return {level: float(means[level]) for level in levels if level in means}


def _level(text: str, levels: Sequence[str], where: str) -> str:
    text = unicodedata.normalize("NFC", text)
    if text in levels:
        return text
    try:
        spelling = f"{parse_number(text, where):.10g}"  # 90.0 is level 90
    except UserError:
        spelling = text
    matches = [level for level in levels if level.casefold() == spelling.casefold()]
    if len(matches) != 1:
        raise UserError(f"{where}: {unknown('level', text, levels)}")
    return matches[0]


def agreement(error_by_level: Mapping[str, float], people: Mapping[str, float]) -> float:
    """Spearman's correlation between people's preference and the model's, which is its lower error.

    >>> agreement({"a": 0.1, "b": 0.2, "c": 0.3}, {"a": 9, "b": 5, "c": 1})
    1.0
    """
    model = np.array([-error_by_level[level] for level in people])
    if np.ptp(model) == 0:
        return 0.0
    return round(float(stats.spearmanr(model, list(people.values())).statistic), 12)
