"""The rows of a study or a figure: planning their runs, and doing those that are missing."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prl_keras.core import files
from prl_keras.core.errors import UserError, check_number
from prl_keras.core.runtime import cores
from prl_keras.runs import executors, runner
from prl_keras.runs.planning import Request, Run
from prl_keras.runs.progress import progress_bar
from prl_keras.storage.folders import unused_name
from prl_keras.storage.listed_runs import failure_file
from prl_keras.storage.run_folder import RunFolder
from prl_keras.storage.stored_run import RESULT

_TRAINING_SHARE = 0.95  # of a run's time, for the progress bar; the rest is testing


@dataclass(frozen=True)
class Cell:
    """A run that is asked for, and the `labels` of its row in the table."""

    labels: Mapping[str, Any]
    request: Request


@dataclass(frozen=True)
class PlannedCell:
    """A cell whose data has been read. Cells with equal settings and data have the same `run`, and share a folder."""

    labels: Mapping[str, Any]
    run: Run

    def entry(self) -> dict[str, Any]:
        """Return how a config lists the cell."""
        return {"labels": dict(self.labels), "seed": self.run.request.settings.seed, "run": self.run.name}


def plan_cells(cells: Sequence[Cell], root: Path, check: bool = True) -> list[PlannedCell]:
    """Read each cell's data, and fix the identity of its run.

    Args:
        cells: The cells.
        root: The folder that is to hold their runs.
        check: Also make the learner of each setting that has no result yet, so that mistakes show before any run.

    Returns:
        The planned cells, in the same order.

    Raises:
        UserError: If some data can't be read, or a setting is wrong. The message names the cell.
    """
    by_task: dict[Any, list[int]] = {}
    for index, cell in enumerate(cells):
        learner = cell.request.learner
        by_task.setdefault((learner, learner.task_key(cell.request.settings)), []).append(index)
    planned: dict[int, PlannedCell] = {}
    checked = set()
    for indices in by_task.values():  # one task in memory at a time
        task = cells[indices[0]].request.load_task()
        data = task.data_facts()
        for index in indices:
            cell = cells[index]
            run = cell.request.plan(data)
            planned[index] = PlannedCell(cell.labels, run)
            for_any_seed = json.dumps({**run.identity.settings, "seed": 0})
            if check and for_any_seed not in checked and not (root / "runs" / run.name / RESULT).exists():
                checked.add(for_any_seed)
                _check(cell, task)
    return [planned[index] for index in range(len(cells))]


def _check(cell: Cell, task: Any) -> None:
    try:
        cell.request.start(task)
    except UserError as error:
        where = ", ".join(f"{key} = {value}" for key, value in cell.labels.items())
        raise UserError(f"With {where}: {error}") from error


def execute(
    cells: Iterable[PlannedCell], root: Path, jobs: int | None, scheduler: str | None, show_progress: bool
) -> None:
    """Do each run that isn't complete. A failure is written down, and stops no other run.

    Args:
        cells: The cells.
        root: The folder that holds their runs.
        jobs: Processes at a time; None for one on each core.
        scheduler: The address of a Dask scheduler, whose workers then do the runs.
        show_progress: Whether to show a progress bar.

    Raises:
        UserError: If `jobs` is no count, or the scheduler doesn't answer.
    """
    if jobs is not None:
        check_number("jobs", jobs, 1, 1024, whole=True)
    runs = {cell.run.name: cell.run for cell in cells}
    for name in runs:
        files.remove(failure_file(root, name))
    missing = [run for run in runs.values() if not run.folder_in(root).is_complete()]
    missing.sort(key=lambda run: run.leader is not None)  # a follower would only wait for its leader
    for run in missing:
        _set_aside_if_foreign(run.folder_in(root))
    work = [functools.partial(runner.execute, run, run.folder_in(root).path, shared=True) for run in missing]
    shares_done, ended = [0.0] * len(missing), len(runs) - len(missing)
    with progress_bar(f"{ended} of {len(runs)} runs", len(missing), show_progress and bool(missing)) as bar:

        def show(index: int, share: float) -> None:
            shares_done[index] = share
            bar(sum(shares_done), f"{ended} of {len(runs)} runs")

        outcomes: Iterable[tuple[int, str | None]]
        if scheduler:
            outcomes = executors.run_on_dask(work, scheduler)
        else:
            outcomes = executors.run_locally(work, jobs or cores(), lambda i, share: show(i, _TRAINING_SHARE * share))
        for index, failure in outcomes:
            ended += 1
            show(index, 1.0)
            if failure:
                files.write_text(failure_file(root, missing[index].name), failure)


def _set_aside_if_foreign(folder: RunFolder) -> None:
    """The folder's name says whose it is. Its config may be damaged, or tell of data that changed on the way."""
    try:
        folder.stored_config()
    except UserError:
        folder.path.rename(unused_name(folder.path.parent, f"{folder.path.name}-replaced"))
