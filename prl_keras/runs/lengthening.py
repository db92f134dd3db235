"""Training further from a shorter run with the same settings, so that the result is that of one long run.

A finished run keeps the checkpoint of its last stop but one, its *continuation*. Any longer run stops there too.
"""

import glob

from prl_keras.core.errors import UserError
from prl_keras.runs.learner import Learner
from prl_keras.runs.planning import Run
from prl_keras.storage.folders import existing_config, locked
from prl_keras.storage.run_folder import RunFolder
from prl_keras.storage.stored_run import StoredRun


def lengthen_in_place(folder: RunFolder, learner: Learner) -> None:
    """If the `folder` holds the `learner`'s run at a shorter length, make it a stopped run of the whole length.

    Raises:
        UserError: If the learner's schedule doesn't allow that, or another process has the folder.
    """

    def holds_shorter_run() -> bool:
        stored = existing_config(folder.path, folder.identity.schema.kind)
        return stored is not None and folder.identity.is_longer_than(stored)

    if not holds_shorter_run():
        return
    if learner.depends_on_length:
        raise UserError(
            f"{folder.path} holds a shorter run, which can't be trained further: the stages of its schedule were laid "
            "out over its own length. Choose another folder."
        )
    with locked(folder.path, wait=False):
        if holds_shorter_run():  # another process may have got there first
            folder.lengthen()


def borrow_from_shorter(folder: RunFolder, run: Run, learner: Learner) -> None:
    """Start a study's `run` in its `folder` from the longest of its shorter versions beside it, if there is one."""
    if learner.depends_on_length or folder.read_checkpoint() is not None:
        return
    method_and_seed = glob.escape(run.name.rpartition("-")[0])
    continuations = folder.path.parent.glob(f"{method_and_seed}-*/{folder.continuation.name}")
    finished = [stored for stored in (StoredRun(file.parent) for file in continuations) if stored.has_whole_result()]
    shorter = [stored for stored in finished if run.identity.is_longer_than(stored.config)]
    if shorter:
        folder.copy_training(max(shorter, key=lambda stored: stored.result.steps).path)
