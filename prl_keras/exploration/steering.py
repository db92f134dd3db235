"""Testing where a frozen agent steers, from every start."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from prl_keras.exploration.actor import ERRORS, VALUES, Look
from prl_keras.exploration.eyes import Eyes
from prl_keras.tasks.active import ActiveTask


@dataclass(frozen=True, eq=False)
class Responses:
    """What a frozen agent does with some test stimuli at every offset. Its episodes follow from that.

    Attributes:
        task: Has the stimuli.
        rows: (stimuli,), their positions in its test split.
        actions: (stimuli, offsets), the action that it values most.
        errors: (stimuli, offsets), the error of its reconstruction; or its loss, if it makes none.
    """

    task: ActiveTask
    rows: np.ndarray
    actions: np.ndarray
    errors: np.ndarray

    def episodes(self) -> np.ndarray:
        """Return the offset after each number of moves, from every start: (moves + 1, stimuli, offsets)."""
        path = [np.broadcast_to(self.task.offsets, self.actions.shape)]
        for _ in range(self.task.episode):
            path.append(self.task.moved(path[-1], np.take_along_axis(self.actions, path[-1] + self.task.limit, 1)))
        return np.stack(path)

    def error_by_move(self) -> np.ndarray:
        """Return the mean distance from zero after each number of moves, in the task's unit."""
        return np.abs(self.episodes()).mean((1, 2)) * self.task.unit

    @property
    def final_error(self) -> float:
        """The mean distance from zero at the end of an episode."""
        return float(self.error_by_move()[-1])

    def choices(self) -> np.ndarray:
        """Return the share of the stimuli for which it takes each action at each offset: (offsets, actions)."""
        return np.eye(len(self.task.moves))[self.actions].mean(0)


def respond(look: Callable[[np.ndarray], Look], task: ActiveTask, count: int, batch_size: int, eyes: Eyes) -> Responses:
    """Show test stimuli to an agent at every offset.

    Args:
        look: The agent's.
        task: Has the stimuli.
        count: How many of them at most.
        batch_size: That for which `look` is compiled.
        eyes: Through which it sees. A squint doesn't hold them here.
    """
    rows = task.source.test.spread(count)
    pairs = np.stack(np.meshgrid(rows, task.offsets, indexing="ij"), -1).reshape(-1, 2)
    actions, errors = [], []
    for batch in np.resize(pairs, (-(-len(pairs) // batch_size), batch_size, 2)):
        seen = look(eyes.see(task.view(task.source.test, *batch.T)))
        actions.append(np.argmax(seen[VALUES], 1))
        errors.append(seen[ERRORS].numpy())
    tables = (np.concatenate(parts)[: len(pairs)].reshape(len(rows), -1) for parts in (actions, errors))
    return Responses(task, rows, *tables)
