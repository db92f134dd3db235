"""What a run does between steps and epochs: watch the loss, measure, and save its place."""

import json
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pandas as pd

from prl_keras.analysis.measurement import Observer
from prl_keras.analysis.preferences import observe_preference
from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.tasks.task import Task
from prl_keras.selectors import WeightFunction
from prl_keras.settings.schemas import RunSettings
from prl_keras.storage.run_folder import RunFolder
from prl_keras.training.epochs import shares
from prl_keras.training.prioritized import Prioritized

Progress = Callable[[float], None]


def monitored_stimuli(task: Task) -> int:
    """How many test stimuli are shown after each epoch: few enough to cost little beside the epoch."""
    count = int(np.clip(len(task.source.train) // 120, 50, 500))
    return min(len(task.source.test), count * len(task.levels) // task.design.levels_per_stimulus)


def all_state(model: Prioritized) -> list[keras.Variable]:
    return [*model.variables, *model.optimizer.variables]


def check_loss(loss: float, model: Prioritized, when: str) -> None:
    if math.isfinite(loss):
        return
    cause = "training diverged, or the model's loss is undefined for some stimulus. Try a lower learning_rate"
    if isinstance(getattr(model.selector, "selector", model.selector), WeightFunction):
        cause = f"either the selector gave a weight that is negative or not finite, or {cause}"
    raise UserError(f"The loss became {loss} {when}: {cause}.")


class Monitor(keras.callbacks.Callback):
    """Keeps `history.csv`, `weights/` and the checkpoint. It starts from the folder's checkpoint, if there is one."""

    def __init__(
        self, folder: RunFolder, model: Prioritized, task: Task, observer: Observer, progress: Progress
    ) -> None:
        super().__init__()
        self.folder, self.task, self.observer, self.progress = folder, task, observer, progress
        self.set_model(model)
        saved = folder.restore_checkpoint(all_state(model))
        self.rows: list[dict[str, Any]] = json.loads(str(saved["history"])) if saved else []
        self.tallies: list[np.ndarray] = list(saved["tallies"]) if saved else []

    def train(self, settings: RunSettings, epochs: int, yoke: np.ndarray | None = None) -> None:
        """Go on until `epochs` of the run's are done."""
        if len(self.rows) < epochs:
            data = self.task.train(settings.batch_size, settings.seed, yoke=yoke)
            span = {"initial_epoch": len(self.rows), "epochs": epochs, "total_epochs": settings.epochs}
            self.model.fit(data, callbacks=[self], verbose=0, **span)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        epoch = len(self.rows)
        check_loss(float(logs["loss"]), self.model, f"at step {batch + 1} of epoch {epoch + 1}")
        self.progress((epoch + (batch + 1) / self.params["steps"]) / self.params["epochs"])

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.tallies.append(self.model.tally)
        shown = dict(zip(self.task.levels, shares(self.tallies[-1])[1], strict=True))
        tested = observe_preference(self.observer, self.task, monitored_stimuli(self.task))
        row = {
            "epoch": epoch + 1,
            **logs,
            **{f"shown_{level}": share for level, share in shown.items()},
            "test_error": tested.mean_error(),
            "test_error_expected": tested.mean_error(expected=True),
            "test_bias": tested.bias,
        }
        self.rows.append(files.plain(row))
        if epoch == 0 or (epoch + 1) % 5 == 0:
            with files.atomic(self.folder.path / "weights" / f"epoch-{epoch + 1:03}.weights.h5") as scratch:
                self.model.model.save_weights(scratch)
        files.write_table(self.folder.path / "history.csv", pd.DataFrame(self.rows))
        self.folder.save_checkpoint(all_state(self.model), history=json.dumps(self.rows), tallies=self.tallies)
