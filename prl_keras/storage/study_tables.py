"""The tables of a study, which its report draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.core import files
from prl_keras.storage.listed_runs import ListedRun, wide_name, wide_table


@dataclass(frozen=True, eq=False)
class SettingTables:
    """The long tables of one setting of a study, which is one condition at one point of the grid.

    Attributes:
        labels: The condition and the point.
        runs: Its finished runs.
        measures: The `value` of each `measure` and `level`, for each `method` and `seed`.
        means: For each `method`, `measure` and `level`, the `mean` over `seeds` with its interval, `low` to `high`.
        comparisons: The treatment minus each `control`, for each `measure` and `level`, as `analysis.compare` has it.
    """

    labels: Mapping[str, Any]
    runs: Sequence[ListedRun]
    measures: pd.DataFrame
    means: pd.DataFrame
    comparisons: pd.DataFrame


@dataclass(frozen=True, eq=False)
class StudyTables:
    """All that a study has found so far.

    Attributes:
        keys: The labels that tell its settings apart.
        runs: All its rows, finished or not.
        settings: The tables of each setting that has a finished run.
    """

    keys: Sequence[str]
    runs: Sequence[ListedRun]
    settings: Sequence[SettingTables]

    def _joined(self, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
        labelled = [
            pd.DataFrame({**setting.labels, **table})
            for setting, table in zip(self.settings, tables, strict=True)
            if len(table)
        ]
        return pd.concat(labelled, ignore_index=True) if labelled else pd.DataFrame(columns=[*self.keys, "measure"])

    def wide_comparisons(self) -> pd.DataFrame:
        """Return the view that `comparisons.csv` holds, in which a measure's name includes its level."""
        table = self._joined([setting.comparisons for setting in self.settings])
        if table.empty:
            return pd.DataFrame(columns=[*self.keys, "control", "measure", "difference"])
        names = [wide_name(*pair) for pair in zip(table["measure"], table["level"], strict=True)]
        return table.assign(measure=names).drop(columns="level")

    def write(self, root: Path) -> pd.DataFrame:
        """Write the tables into the study's folder, and return that of `results.csv`."""
        results = wide_table(self.runs)
        files.write_table(root / "results.csv", results)
        files.write_table(root / "comparisons.csv", self.wide_comparisons())
        files.write_table(root / "measures.csv", self._joined([setting.measures for setting in self.settings]))
        files.write_table(root / "means.csv", self._joined([setting.means for setting in self.settings]))
        return results
