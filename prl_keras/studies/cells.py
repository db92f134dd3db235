"""Many runs in one folder: naming them, doing those that are missing, and gathering their results."""

import functools
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.core import files
from prl_keras.core.errors import UserError, check_number
from prl_keras.core.runtime import cores
from prl_keras.studies import executors
from prl_keras.studies.assemble import make_explorer, make_model, make_task, make_world, task_key
from prl_keras.studies.explore import execute_explore
from prl_keras.studies.folder import RESULT
from prl_keras.studies.run import execute_run
from prl_keras.studies.settings import ExploreSettings, RunSettings

_BY_LEVEL = {
    "error_by_level": "error_at_",
    "share_by_level": "share_at_",
    "priority_share_by_level": "priority_share_at_",
    "won_by_level": "won_at_",
    "shown_by_level": "shown_at_",
    "share_by_arm": "pulled_at_",
}


@dataclass(frozen=True)
class Cell:
    """One run, and the labels of its row in the table. Cells with equal settings and data share a folder."""

    labels: Mapping[str, Any]
    settings: RunSettings | ExploreSettings
    fingerprint: str = ""

    @functools.cached_property
    def name(self) -> str:
        settings = self.settings
        identity = json.dumps(
            [settings.kind, settings.identity(), self.fingerprint, settings.algorithm_version], sort_keys=True
        )
        method = settings.method if isinstance(settings, RunSettings) else settings.agent
        return f"{method}-seed{settings.seed}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"

    def entry(self) -> dict[str, Any]:
        return {"labels": dict(self.labels), "seed": self.settings.seed, "run": self.name}

    def job(self, root: Path) -> executors.Job:
        folder = root.resolve() / "runs" / self.name
        if isinstance(self.settings, ExploreSettings):
            return functools.partial(execute_explore, self.settings, folder, wait=True)
        partner = None
        if self.settings.method == "yoked":
            partner = folder.with_name(replace(self, settings=self.settings.changed({"method": "prl"})).name)
        return functools.partial(execute_run, self.settings, folder, wait=True, partner=partner)


def is_finished(root: Path, name: str) -> bool:
    return (root / "runs" / name / RESULT).exists()


def _failure_file(root: Path, name: str) -> Path:
    return root / "runs" / f"{name}.failed.txt"


def identify(cells: Sequence[Cell], root: Path, check: bool = True) -> list[Cell]:
    """Fingerprint each cell's data and, with `check`, build its model, so that mistakes show before any run."""
    batches: dict[Any, list[int]] = {}
    for index, cell in enumerate(cells):
        batches.setdefault(task_key(cell.settings), []).append(index)
    identified, checked = list(cells), set()
    for indices in batches.values():  # one task in memory at a time
        first = cells[indices[0]].settings
        subject: Any = make_task(first) if isinstance(first, RunSettings) else make_world(first)
        fingerprint = subject.source.fingerprint if isinstance(first, RunSettings) else subject.fingerprint
        for index in indices:
            cell = identified[index] = replace(cells[index], fingerprint=fingerprint)
            unseeded = replace(cell, settings=cell.settings.model_copy(update={"seed": 0}), fingerprint="").name
            if check and unseeded not in checked and not is_finished(root, cell.name):
                checked.add(unseeded)
                try:
                    (make_model if isinstance(first, RunSettings) else make_explorer)(cell.settings, subject)  # type: ignore[arg-type]
                except UserError as error:
                    where = ", ".join(f"{key} = {value}" for key, value in cell.labels.items())
                    raise UserError(f"With {where}: {error}") from error
    return identified


def execute(cells: Iterable[Cell], root: Path, jobs: int | None, scheduler: str | None, show_progress: bool) -> None:
    """Do each run that isn't finished. A failure is written down, and stops no other run."""
    if jobs is not None:
        check_number("jobs", jobs, 1, 1024, whole=True)
    distinct = {cell.name: cell for cell in cells}
    missing = [cell for name, cell in distinct.items() if not (root / "runs" / name / "report.html").exists()]
    missing.sort(key=lambda cell: cell.name.startswith("yoked"))  # they wait for their PRL runs
    done = [0.0] * len(missing)
    ended = len(distinct) - len(missing)
    with executors.progress_bar(
        f"{ended} of {len(distinct)} runs", len(missing), show_progress and bool(missing)
    ) as bar:

        def advance(index: int, share: float) -> None:
            done[index] = share
            bar(sum(done), f"{ended} of {len(distinct)} runs")

        work = [cell.job(root) for cell in missing]
        outcomes: Iterable[tuple[int, str | None]]
        if scheduler:
            outcomes = executors.run_on_dask(work, scheduler)
        else:
            outcomes = executors.run_locally(work, jobs or cores(), lambda index, share: advance(index, 0.95 * share))
        for index, failure in outcomes:
            ended += 1
            advance(index, 1.0)
            files.remove(_failure_file(root, missing[index].name))
            if failure:
                files.write_text(_failure_file(root, missing[index].name), failure)


def gather(entries: Iterable[Mapping[str, Any]], root: Path) -> pd.DataFrame:
    """One row for each cell: its labels, its status, and every number of its result."""
    rows = []
    for entry in entries:
        name = entry["run"]
        row = {"status": "pending"}
        if is_finished(root, name):
            result = files.read_json(root / "runs" / name / RESULT)
            row = {"status": "finished", **{k: v for k, v in result.items() if not isinstance(v, dict | list)}}
            for key, prefix in _BY_LEVEL.items():
                row.update({prefix + level: value for level, value in (result.get(key) or {}).items()})
        elif _failure_file(root, name).exists():
            row = {"status": "failed", "failure": _failure_file(root, name).read_text(encoding="utf-8")}
        labels = {**entry["labels"], "seed": entry["seed"]}
        rows.append({**labels, **{key: value for key, value in row.items() if key not in labels}, "run": name})
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


def raise_failures(table: pd.DataFrame) -> None:
    failed = table[table["status"] == "failed"].drop_duplicates("run")
    if len(failed):
        first = failed.iloc[0]
        raise UserError(
            f"{len(failed)} of {table['run'].nunique()} runs failed. The first, {first['run']}: {first['failure']}"
        )
