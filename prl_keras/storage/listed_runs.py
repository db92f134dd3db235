"""The runs that a study or a reproduction lists, as they stand in its folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.core.errors import UserError
from prl_keras.storage.results import Result
from prl_keras.storage.stored_run import StoredRun

#: The `level` of a number that concerns no single level.
OVERALL = ""


@dataclass(frozen=True)
class ListedRun:
    """One row of a study: a run, and the labels that it has there. Several rows may share a run.

    Attributes:
        labels: Its condition, its values in the grid, and its method.
        seed: Its seed.
        stored: Its folder.
        status: "finished", "failed" or "pending".
        failure: Why it failed.
        added: Numbers that the study has added to the run's own, such as the agreement with people.
    """

    labels: Mapping[str, Any]
    seed: int
    stored: StoredRun
    status: str
    failure: str | None = None
    added: Mapping[str, float] = field(default_factory=dict)

    @property
    def is_finished(self) -> bool:
        """Whether it has a result."""
        return self.status == "finished"

    @property
    def result(self) -> Result:
        """Its findings, if it is finished."""
        return self.stored.result

    @property
    def name(self) -> str:
        """The name of its folder."""
        return self.stored.path.name


def failure_file(root: Path, name: str) -> Path:
    """Return the file that says why the run of this name failed."""
    return root / "runs" / f"{name}.failed.txt"


def gather(entries: Iterable[Mapping[str, Any]], root: Path) -> list[ListedRun]:
    """Return how each run stands. One whose result is damaged is pending.

    Args:
        entries: The `labels`, `seed` and `run` (a folder's name) of each row, as a config lists them.
        root: The folder that has them in `runs/`.
    """
    runs = []
    for entry in entries:
        stored, cause = StoredRun(root / "runs" / entry["run"]), failure_file(root, entry["run"])
        status, failure = "pending", None
        if stored.has_whole_result():
            status = "finished"
        elif cause.exists():
            status, failure = "failed", cause.read_text(encoding="utf-8")
        runs.append(ListedRun(entry["labels"], entry["seed"], stored, status, failure))
    return runs


def wide_table(runs: Sequence[ListedRun]) -> pd.DataFrame:
    """Return the view that `results.csv` holds: a row for each run, with a level's numbers as MEASURE_at_LEVEL."""
    rows = []
    for run in runs:
        values: dict[str, Any] = {"status": run.status, "failure": run.failure}
        if run.is_finished:
            values.update(run.result.single_values())
            values.update({wide_name(entry.measure, entry.level): entry.value for entry in run.result.level_entries()})
        labels = {**run.labels, "seed": run.seed}
        unlabelled = {name: value for name, value in values.items() if name not in labels}
        rows.append({**labels, **unlabelled, "run": run.name, **run.added})
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


def wide_name(measure: str, level: str | None) -> str:
    """Return what a wide table calls a measure at a level.

    Example:
        >>> wide_name("error", "45"), wide_name("bias", OVERALL)
        ('error_at_45', 'bias')
    """
    return f"{measure}_at_{level}" if level else measure


def long_table(runs: Sequence[ListedRun]) -> pd.DataFrame:
    """Return a row for each number of each finished run: its `method`, `seed`, `measure`, `level` and `value`."""
    rows = []
    for run in runs:
        if run.is_finished:
            single = {**run.result.single_values(), **run.added}
            numbers = [(name, OVERALL, value) for name, value in single.items() if _is_number(value)]
            numbers += [(entry.measure, entry.level or OVERALL, entry.value) for entry in run.result.level_entries()]
            rows += [(run.labels["method"], run.seed, *number) for number in numbers]
    return pd.DataFrame(rows, columns=["method", "seed", "measure", "level", "value"]).astype({"value": float})


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def overall_histories(runs: Sequence[ListedRun]) -> pd.DataFrame:
    """Return `History.overall` of each run that has a history, one below the other, with its labels and seed."""
    tables = [run.stored.history.overall().assign(**run.labels, seed=run.seed) for run in runs if run.result.steps]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def raise_failures(table: pd.DataFrame) -> None:
    """Turn the failed runs of a wide table into an error.

    Raises:
        UserError: With their number and the first cause, if there are any.
    """
    failed = table[table["status"] == "failed"].drop_duplicates("run") if len(table) else table
    if len(failed):
        first = failed.iloc[0]
        raise UserError(
            f"{len(failed)} of {table['run'].nunique()} runs failed. The first, {first['run']}: {first['failure']}"
        )
