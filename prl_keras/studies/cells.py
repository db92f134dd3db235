"""The rows of a study or a figure: planning their runs, and doing those that are missing."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.core.own_code import OwnCode
from prl_keras.runs import runner
from prl_keras.runs.planning import Request, Run
from prl_keras.runs.progress import progress_bar
from prl_keras.runs.workers.pool import Pool
from prl_keras.storage.folders import unused_name
from prl_keras.storage.listed_runs import failure_file
from prl_keras.storage.run_folder import RunFolder
from prl_keras.storage.stored_run import RESULT
from prl_keras.studies.checking import Checker

_TRAINING_SHARE = 0.95  # of a run's time, for the progress bar; the rest is testing
_INTERIM_SECONDS = 60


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


@dataclass(frozen=True)
class PlannedCells:
    """Some planned `cells`, and the memory that the largest of their steps needs, in `step_bytes`."""

    cells: Sequence[PlannedCell]
    step_bytes: int


def plan_cells(cells: Sequence[Cell], root: Path, check: bool = True) -> PlannedCells:
    """Read each cell's data, and fix the identity of its run.

    Args:
        cells: The cells.
        root: The folder that is to hold their runs.
        check: Also look for mistakes in the settings that have no result yet, so that they show before any run.

    Returns:
        The planned cells, in the same order.

    Raises:
        UserError: If some data can't be read, or a setting is wrong. The message names the cell.
    """
    code = OwnCode()
    by_task: dict[Any, list[int]] = {}
    for index, cell in enumerate(cells):
        by_task.setdefault((cell.request.learner, cell.request.task_key(code)), []).append(index)
    planned: dict[int, PlannedCell] = {}
    checker = Checker([cell.request for cell in cells], code)
    with tf.device("/CPU:0"):  # the GPUs are the workers'
        for indices in by_task.values():  # one task in memory at a time
            task = cells[indices[0]].request.load_task()
            data = task.data_facts()
            for index in indices:
                cell = cells[index]
                planned[index] = PlannedCell(cell.labels, cell.request.plan(data, code))
                if check and not (root / "runs" / planned[index].run.name / RESULT).exists():
                    checker.check(index, cell.labels, cell.request, task)
    return PlannedCells([planned[index] for index in range(len(cells))], checker.step_bytes)


class Interim:
    """Brings a report up to date while runs are under way: `at_start` if asked, and then now and again.

    Args:
        write: Writes the report.
        at_start: Whether there is news before the first of these runs ends.
    """

    def __init__(self, write: Callable[[], Any], at_start: bool) -> None:
        self._write = write
        self._next_time = time.monotonic() + (0 if at_start else _INTERIM_SECONDS)

    def write_if_due(self) -> None:
        """Write the report, unless that was done a short while ago."""
        start = time.monotonic()
        if start >= self._next_time:
            self._write()
            took = time.monotonic() - start
            self._next_time = time.monotonic() + max(_INTERIM_SECONDS, 50 * took)  # so it costs 2% of a core at most


def execute(plan: PlannedCells, root: Path, pool: Pool, show_progress: bool, interim: Interim | None = None) -> None:
    """Do each run that isn't complete. A failure is written down, and stops no other run.

    Args:
        plan: The runs.
        root: The folder that holds them.
        pool: Does them.
        show_progress: Whether to show a progress bar.
        interim: Keeps a report up to date meanwhile.
    """
    runs = {cell.run.name: cell.run for cell in plan.cells}
    for name in runs:
        files.remove(failure_file(root, name))
    missing = [run for run in runs.values() if not run.folder_in(root).is_complete()]
    if not missing:
        return
    missing.sort(key=lambda run: run.leader is not None)  # a follower would only wait for its leader
    under_way: dict[str, float] = {}
    ended, skipped = 0, len(runs) - len(missing)
    with progress_bar(f"{skipped} of {len(runs)} runs", len(missing), show_progress) as bar:

        def show(name: str, share: float) -> None:
            under_way[name] = _TRAINING_SHARE * share
            bar(ended + sum(under_way.copy().values()))

        for run in missing:
            folder = run.folder_in(root)
            _set_aside_if_foreign(folder)
            job = functools.partial(runner.execute, run, folder.path, shared=True)
            pool.submit(run.name, job, functools.partial(show, run.name))
        while ended < len(missing):
            if interim is not None:
                interim.write_if_due()
            name, failure = pool.next_outcome()
            under_way.pop(name, None)
            ended += 1
            bar(ended + sum(under_way.copy().values()), f"{skipped + ended} of {len(runs)} runs")
            if failure:
                files.write_text(failure_file(root, name), failure)


def _set_aside_if_foreign(folder: RunFolder) -> None:
    """The folder's name says whose it is. Its config may be damaged, or tell of data that changed on the way."""
    try:
        folder.stored_config()
    except UserError:
        folder.path.rename(unused_name(folder.path.parent, f"{folder.path.name}-replaced"))
