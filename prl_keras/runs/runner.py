"""The one loop that trains any learner: advance, measure, checkpoint, finish."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from prl_keras.core.errors import UserError
from prl_keras.report.run_page import write_run_page
from prl_keras.runs.learner import Learner
from prl_keras.runs.planning import Run
from prl_keras.storage.folders import REPORT
from prl_keras.storage.history import History
from prl_keras.storage.run_folder import Checkpoint, RunFolder
from prl_keras.storage.stored_run import MODEL, SAVED_MODEL, StoredRun
from prl_keras.training.saving import load_model

#: Takes the share of the work that is done.
Progress = Callable[[float], None]


def no_progress(done: float) -> None:
    """Show nothing."""


def execute(
    run: Run, path: Path, progress: Progress = no_progress, *, shared: bool = False, task: Any = None
) -> StoredRun:
    """Bring a run's folder to its finished state, from wherever it stands.

    Args:
        run: The planned run.
        path: Its folder.
        progress: Is told how far training is.
        shared: Whether the folder is one of many in `runs/`. The run that this one follows is then beside it and
            not inside it, and a folder that another process has is waited for.
        task: The task, if this process has planned the run on it.

    Returns:
        The finished run.

    Raises:
        UserError: If the settings are wrong, the folder holds something else, training diverges, or the data or
            the user's code has changed since the run was planned.
    """
    task = run.load_task() if task is None else task
    learner = run.request.start(task)
    with RunFolder(path, run.identity).open(wait=shared) as folder:
        if not folder.is_finished():
            if run.leader is not None:
                leader_path = path.with_name(run.leader.name) if shared else path / run.leader.request.method.name
                learner.follow(execute(run.leader, leader_path, shared=shared, task=task))
            train(learner, folder, progress)
            outcome = learner.conclude()
            _check_unchanged(folder, task)
            folder.write_outcome(outcome, learner.model)
        _mend_views(folder)
    return StoredRun(path)


def train(learner: Learner, folder: RunFolder, progress: Progress, measurements: int | None = None) -> None:
    """Train a learner that was just reset, going on from the folder's checkpoint if there is one.

    Args:
        learner: The learner.
        folder: Gets the history and a checkpoint after each measurement.
        progress: Is told how far training is.
        measurements: Stop after this many of the learner's stops, and not at its last.
    """
    history, checkpoint = History(), folder.read_checkpoint()
    if checkpoint is not None:
        learner.state, history = checkpoint.state, checkpoint.history
    stops = learner.stops[:measurements]
    steps_done = learner.stops[len(history) - 1] if history else 0
    for stop in stops[len(history) :]:
        learner.advance(stop - steps_done)
        steps_done = stop
        history.add(learner.measure())
        learner.store_weights(StoredRun(folder.path))
        folder.write_checkpoint(Checkpoint(learner.state, history))
        progress(stop / stops[-1])


def _check_unchanged(folder: RunFolder, task: Any) -> None:
    """An array, or a file that is read as it is needed, can change under a run."""
    try:
        folder.identity.check_unchanged(task.data_facts()["fingerprint"])
    except UserError:
        folder.discard_checkpoint()
        raise


def _mend_views(folder: RunFolder) -> None:
    """Make the tables, the SavedModel and the report where they are missing or damaged."""
    damaged = folder.damaged()
    if not damaged:
        return
    folder.set_aside(damaged - {REPORT})
    folder.rewrite_tables(damaged)
    if SAVED_MODEL in damaged:
        load_model(folder.path / MODEL).export(folder.path / SAVED_MODEL)
    if REPORT in damaged:
        write_run_page(StoredRun(folder.path))
    folder.seal()
