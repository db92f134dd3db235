"""The tables of a study, which its report draws."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.core import files
from prl_keras.core.verdicts import NOT_LEARNED
from prl_keras.storage.answers import Conclusion, decision_row
from prl_keras.storage.listed_runs import ListedRun, wide_name, wide_table
from prl_keras.storage.rated_stimuli import ItemAgreement

#: The series of a time course that is the treatment minus its primary control.
DIFFERENCE = "difference"


@dataclass(frozen=True, eq=False)
class SettingTables:
    """The long tables of one setting of a study, which is one condition at one point of the grid.

    Attributes:
        labels: The condition and the point.
        runs: Its finished runs.
        measures: The `value` of each `measure` and `level`, for each `method` and `seed`.
        means: For each `method`, `measure` and `level`, the `mean` over `seeds` with its interval, `low` to `high`.
        comparisons: The treatment minus each `control`, for each `measure` and `level`, as `analysis.compare` has it.
        time_course: For each `series` and `step`, the `mean` bias or final error, `low` to `high`. One series is the
            `DIFFERENCE`.
    """

    labels: Mapping[str, Any]
    runs: Sequence[ListedRun]
    measures: pd.DataFrame
    means: pd.DataFrame
    comparisons: pd.DataFrame
    time_course: pd.DataFrame

    @functools.cached_property
    def not_learned(self) -> list[str]:
        """The methods of which over half the runs haven't learned."""
        failures: dict[str, list[bool]] = {}
        for run in self.runs:
            failures.setdefault(run.labels["method"], []).append(run.result.failed_to_learn)
        return [method for method, failed in failures.items() if 2 * sum(failed) > len(failed)]

    @property
    def has_learned(self) -> bool:
        """Whether any method that trains has learned, or none trains."""
        trained = {run.labels["method"] for run in self.runs if run.result.is_trained}
        return not trained or bool(trained - set(self.not_learned))

    def without_not_learned(self) -> "SettingTables":
        """Return the tables without the methods that haven't learned, whose preferences mean nothing."""
        if not self.not_learned:
            return self
        methods = {"measures": "method", "means": "method", "comparisons": "control", "time_course": "series"}
        kept = {name: getattr(self, name) for name in methods}
        return replace(
            self, **{name: table[~table[methods[name]].isin(self.not_learned)] for name, table in kept.items()}
        )


@dataclass(frozen=True, eq=False)
class StudyTables:
    """All that a study has found so far.

    Attributes:
        keys: The labels that tell its settings apart.
        runs: All its rows, finished or not.
        settings: The tables of each setting that has a finished run.
        conclusion: The verdicts.
        agreements: The labels of each setting that has learned, with its agreement with people by item.
    """

    keys: Sequence[str]
    runs: Sequence[ListedRun]
    settings: Sequence[SettingTables]
    conclusion: Conclusion
    agreements: Sequence[tuple[Mapping[str, Any], ItemAgreement]] = ()

    @functools.cached_property
    def telling(self) -> list[SettingTables]:
        """The settings and methods whose preferences may be shown, since they have learned."""
        if self.conclusion.control is None:
            return [setting.without_not_learned() for setting in self.settings if setting.has_learned]
        answers = {tuple(answer.labels.values()): answer.answer for answer in self.conclusion.answers}
        answered = [(setting, answers[tuple(setting.labels.values())]) for setting in self.settings]
        return [
            setting.without_not_learned()
            for setting, answer in answered
            if setting.has_learned and answer != NOT_LEARNED
        ]

    def answers(self) -> pd.DataFrame:
        """Return the view that `answers.csv` holds: the primary comparison in each setting."""
        table = pd.DataFrame([answer.row() for answer in self.conclusion.answers])
        return table if len(table) else pd.DataFrame(columns=[*self.keys, "answer"])

    def trends(self) -> pd.DataFrame:
        """Return the view that `trends.csv` holds: how the primary difference changes along each axis."""
        rows = [
            {"axis": axis, **decision_row(trend.decision), "steady": trend.is_steady, "peak": trend.peak}
            for axis, trend in self.conclusion.trends.items()
        ]
        return pd.DataFrame(rows, columns=None if rows else ["axis", "answer"])

    def _joined(self, name: str, settings: Sequence[SettingTables]) -> pd.DataFrame:
        tables = [(setting.labels, getattr(setting, name)) for setting in settings]
        labelled = [pd.DataFrame({**labels, **table}) for labels, table in tables if len(table)]
        return pd.concat(labelled, ignore_index=True) if labelled else pd.DataFrame(columns=[*self.keys, "measure"])

    def wide_comparisons(self, settings: Sequence[SettingTables]) -> pd.DataFrame:
        """Return some `settings`' part of `comparisons.csv`, in which a measure's name includes its level."""
        table = self._joined("comparisons", settings)
        if table.empty:
            return pd.DataFrame(columns=[*self.keys, "control", "measure", "difference"])
        names = [wide_name(*pair) for pair in zip(table["measure"], table["level"], strict=True)]
        return table.assign(measure=names).drop(columns="level")

    def write(self, root: Path) -> pd.DataFrame:
        """Write the tables into the study's folder, and return that of `results.csv`."""
        results = wide_table(self.runs)
        files.write_table(root / "results.csv", results)
        files.write_table(root / "comparisons.csv", self.wide_comparisons(self.settings))
        files.write_table(root / "answers.csv", self.answers())
        files.write_table(root / "trends.csv", self.trends())
        files.write_table(root / "measures.csv", self._joined("measures", self.settings))
        files.write_table(root / "means.csv", self._joined("means", self.settings))
        files.remove(root / "agreement.csv")
        if self.agreements:
            tables = [pd.DataFrame({**labels, **found.table}) for labels, found in self.agreements]
            files.write_table(root / "agreement.csv", pd.concat(tables))
        return results
