"""The one loop that trains any learner: advance, measure, checkpoint, finish."""

import time
from pathlib import Path
from typing import Any

from prl_keras.core.errors import UserError
from prl_keras.report.run_page import write_run_page
from prl_keras.runs.learner import Learner
from prl_keras.runs.lengthening import borrow_from_shorter, lengthen_in_place
from prl_keras.runs.planning import Run
from prl_keras.runs.progress import Progress, no_progress
from prl_keras.storage.folders import REPORT
from prl_keras.storage.history import History
from prl_keras.storage.run_folder import Checkpoint, RunFolder
from prl_keras.storage.stored_run import MODEL, SAVED_MODEL, StoredRun
from prl_keras.training.saving import load_model

# A checkpoint is written at a stop once this much would be lost without it.
_CHECKPOINT_STEPS, _CHECKPOINT_SECONDS = 40, 2.0


def execute(
    run: Run, path: Path, progress: Progress = no_progress, *, shared: bool = False, task: Any = None
) -> StoredRun:
    """Bring a run's folder to its finished state, from wherever it stands, or from a shorter run.

    Args:
        run: The planned run.
        path: Its folder.
        progress: Is told how far training is.
        shared: Whether the folder is one of many in `runs/`. Its SavedModel and its report are then left to
            `prl export` and `prl report`, the run that it follows is beside it and not inside it, and another
            process that has the folder is waited for.
        task: The task, if this process has planned the run on it.

    Returns:
        The finished run.

    Raises:
        UserError: If the settings are wrong, the folder holds something else, training diverges, or the data or
            the user's code has changed since the run was planned.
    """
    task = run.load_task() if task is None else task
    learner = run.request.start(task)
    folder = RunFolder(path, run.identity, lean=shared)
    lengthen_in_place(folder, learner)
    with folder.open(wait=shared):
        if not folder.is_finished():
            if shared:
                borrow_from_shorter(folder, run, learner)
            if run.leader is not None:
                leader_path = path.with_name(run.leader.name) if shared else path / run.leader.request.method.name
                leader = execute(run.leader, leader_path, shared=shared, task=task)
                learner.reset(run.request.settings.seed)  # the leader may have used the same compiled model
                learner.follow(leader)
            train(learner, folder, progress)
            outcome = learner.conclude()
            _check_unchanged(folder, task)
            folder.write_outcome(outcome, learner.model)
        _mend_views(folder)
    return StoredRun(path)


def train(learner: Learner, folder: RunFolder, progress: Progress, until: int | None = None) -> None:
    """Train a learner that was just reset, going on from the folder's checkpoint if there is one.

    Args:
        learner: The learner.
        folder: Gets the history, and checkpoints.
        progress: Is told how far training is.
        until: Pause after this many steps, with a checkpoint, and don't go on to the learner's last stop.
    """
    history, checkpoint = History(), folder.read_checkpoint()
    if checkpoint is not None:
        learner.state, history = checkpoint.state, checkpoint.history
    stops = learner.stops if until is None else [*(stop for stop in learner.stops if stop < until), until]
    saved_steps, saved_at = learner.steps_done, time.monotonic()
    for stop in (stop for stop in stops if stop > learner.steps_done):
        learner.advance(stop - learner.steps_done)
        history.add(learner.measure())
        learner.store_weights(StoredRun(folder.path))
        is_worth_saving = stop - saved_steps >= _CHECKPOINT_STEPS or time.monotonic() - saved_at > _CHECKPOINT_SECONDS
        if stop == stops[-1] and until is None:
            folder.write_history(history)  # a longer run needn't stop here, so the checkpoint before this one stays
        elif is_worth_saving or stop in stops[-2:]:
            folder.write_checkpoint(Checkpoint(learner.state, history))
            saved_steps, saved_at = stop, time.monotonic()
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
