"""A table of which samples won."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

_COLUMNS = ["epoch", "step", "sample", "score", "weight", "won"]


class Winners:
    """What the selector made of each sample, in the steps taken within `Prioritized.record_winners`."""

    def __init__(self) -> None:
        self._steps: list[dict[str, np.ndarray]] = []
        self.start_epoch(0)

    def start_epoch(self, epoch: int, rows: np.ndarray | None = None, levels: Sequence[str] = ()) -> None:
        """Count samples from zero again.

        Args:
            epoch: The epoch's number.
            rows: For a task, the stimulus at each position of this epoch.
            levels: For a task, the names of its levels.
        """
        self._epoch, self._rows, self._levels, self._position = epoch, rows, np.array(levels, object), 0

    def add(self, step: int, scores: np.ndarray, weights: np.ndarray, columns: dict[str, np.ndarray]) -> None:
        """Note one step.

        Args:
            step: The model's steps before this one.
            scores: (N,), from the priority.
            weights: (N,), from the selector.
            columns: The batch's `sample` and `level`, if it has them.
        """
        count = len(weights)
        positions = self._position + np.arange(count)
        self._position += count
        samples = columns.get("sample", positions if self._rows is None else self._rows[positions])
        if samples.dtype == object:  # TensorFlow gives text as bytes
            samples = np.array([name.decode() for name in samples], object)
        entry = {"epoch": np.full(count, self._epoch), "step": np.full(count, step), "sample": samples}
        entry.update(score=scores, weight=weights, won=weights > 0)
        if len(self._levels):
            entry["level"] = self._levels[columns["level"]]
        self._steps.append(entry)

    def table(self) -> pd.DataFrame:
        """Return a row for each sample of each step.

        Returns:
            The columns `epoch` and `step`, both from 0; `sample`; the priority's `score`; the selector's `weight`;
            `won`, for a weight above 0; and for a task `level`. `sample` is the row of an array or of a task's
            training split. For data that comes in batches it is the position in the epoch, unless the inputs are
            `{"stimuli": x, "sample": names}`.
        """
        if not self._steps:
            return pd.DataFrame(columns=_COLUMNS)
        return pd.concat(map(pd.DataFrame, self._steps), ignore_index=True)
