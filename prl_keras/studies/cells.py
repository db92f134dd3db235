"""Many runs in one folder: naming them, doing those that are missing, and gathering their results."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.core import files
from prl_keras.core.errors import UserError, check_number
from prl_keras.core.runtime import cores
from prl_keras.settings.schemas import ExploreSettings, RunSettings
from prl_keras.storage.folders import read_config, unused_name
from prl_keras.storage.identity import Identity
from prl_keras.storage.run_folder import RESULT, RunFolder
from prl_keras.studies import executors
from prl_keras.studies.assemble import make_explorer, make_model, make_task, make_world, task_key
from prl_keras.studies.explore import execute_explore
from prl_keras.studies.outcome import data_facts
from prl_keras.studies.run import execute_run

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
    planned: Identity | None = None

    @functools.cached_property
    def identity(self) -> Identity:
        """That of the run, or until `identify` has read the data, that of its settings alone."""
        return self.planned or Identity.of(self.settings, {"fingerprint": ""})

    @property
    def name(self) -> str:
        settings = self.settings
        method = settings.method if isinstance(settings, RunSettings) else settings.agent
        return f"{method}-seed{settings.seed}-{self.identity.hash}"

    def entry(self) -> dict[str, Any]:
        return {"labels": dict(self.labels), "seed": self.settings.seed, "run": self.name}

    def folder(self, root: Path) -> RunFolder:
        return RunFolder(root.resolve() / "runs" / self.name, self.identity)

    def job(self, root: Path) -> executors.Job:
        path = self.folder(root).path
        if isinstance(self.settings, ExploreSettings):
            return functools.partial(execute_explore, self.settings, path, wait=True, planned=self.identity)
        partner = None
        if self.settings.method == "yoked":
            followed = self.settings.changed({"method": "prl"})
            partner = Cell({}, followed, Identity.of(followed, self.identity.data)).folder(root)
        return functools.partial(execute_run, self.settings, path, wait=True, partner=partner, planned=self.identity)


def is_finished(root: Path, name: str) -> bool:
    return (root / "runs" / name / RESULT).exists()


def _set_aside_if_foreign(folder: RunFolder) -> None:
    """The folder's name says whose it is. Its config may be damaged, or tell of data that changed on the way."""
    try:
        folder.stored_config()
    except UserError:
        folder.path.rename(unused_name(folder.path.parent, f"{folder.path.name}-replaced"))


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
        if isinstance(first, RunSettings):
            data = data_facts(subject) | {"fingerprint": replace(subject.source).fingerprint}
        else:
            data = {"name": subject.name, "fingerprint": subject.fingerprint}
        for index in indices:
            cell = identified[index] = replace(cells[index], planned=Identity.of(cells[index].settings, data))
            unseeded = json.dumps({**cell.identity.settings, "seed": 0})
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
    missing = [cell for cell in distinct.values() if not cell.folder(root).is_complete()]
    for cell in missing:
        _set_aside_if_foreign(cell.folder(root))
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
        result = _whole_result(root / "runs" / name)
        if result is not None:
            row = {"status": "finished", **{k: v for k, v in result.items() if not isinstance(v, dict | list)}}
            for key, prefix in _BY_LEVEL.items():
                row.update({prefix + level: value for level, value in (result.get(key) or {}).items()})
        elif _failure_file(root, name).exists():
            row = {"status": "failed", "failure": _failure_file(root, name).read_text(encoding="utf-8")}
        labels = {**entry["labels"], "seed": entry["seed"]}
        rows.append({**labels, **{key: value for key, value in row.items() if key not in labels}, "run": name})
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


def _whole_result(folder: Path) -> dict[str, Any] | None:
    try:
        result = files.read_json(folder / RESULT)
    except UserError:
        return None
    return result if isinstance(result, dict) and "steps" in result else None


def refuse_unpaired(table: pd.DataFrame, root: Path, keys: Sequence[str]) -> None:
    """Mark as failed the runs of one setting and seed that trained on different data, as format 1 allowed."""
    finished = table[table["status"] == "finished"]
    for _, rows in finished.groupby([*keys, "seed"], dropna=False):
        if len({read_config(root / "runs" / name)["data"]["fingerprint"] for name in rows["run"]}) > 1:
            table.loc[rows.index, "status"] = "failed"
            table.loc[rows.index, "failure"] = "The data changed between the runs of this seed. Repeat the command."


def raise_failures(table: pd.DataFrame) -> None:
    failed = table[table["status"] == "failed"].drop_duplicates("run")
    if len(failed):
        first = failed.iloc[0]
        raise UserError(
            f"{len(failed)} of {table['run'].nunique()} runs failed. The first, {first['run']}: {first['failure']}"
        )
