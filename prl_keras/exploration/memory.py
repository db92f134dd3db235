"""What an agent has looked at lately, which its representation learns from."""

import numpy as np

from prl_keras.exploration.eyes import Eyes
from prl_keras.tasks.active import ActiveTask


class Memory:
    """The last views of a task's training stimuli. It notes how each came about, and renders it again when asked.

    Args:
        task: Renders them.
        capacity: How many are kept.
        impaired: The eyes under which some of them were seen.

    Attributes:
        notes: (views, 3), oldest first: the stimulus's row, the offset, and 1 if the eyes were impaired.
    """

    def __init__(self, task: ActiveTask, capacity: int, impaired: Eyes) -> None:
        self.task, self.capacity, self.impaired = task, capacity, impaired
        self.notes = np.zeros((0, 3), int)

    def add(self, rows: np.ndarray, offsets: np.ndarray, is_impaired: bool) -> None:
        """Note the views of some `rows` at their `offsets`, and whether the agent `is_impaired`."""
        new = np.column_stack([rows, offsets, np.full(len(rows), is_impaired)])
        self.notes = np.concatenate([self.notes, new])[-self.capacity :]

    def recall(self, count: int, rng: np.random.Generator, held_out: bool = False) -> np.ndarray:
        """Return `count` of the views, drawn by `rng`. With `held_out`, test stimuli take the places of theirs."""
        rows, offsets, was_impaired = self.notes[rng.integers(len(self.notes), size=count)].T
        split = self.task.source.train
        if held_out:
            split, rows = self.task.source.test, rng.integers(len(self.task.source.test), size=count)
        views, through_impaired = self.task.view(split, rows, offsets), was_impaired.astype(bool)
        if through_impaired.any():
            views[through_impaired] = self.impaired.see(views[through_impaired])
        return views
