"""Keeping a task's Dataset and the model in step, and counting the winners at each level."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core.errors import UserError, check_number
from prl_keras.pipelines.plan import Plan


class Tally:
    """For each step of this epoch and each level: samples shown, winners, and their share of the weight.

    Args:
        plan: Gives the numbers of steps and of levels.
    """

    def __init__(self, plan: Plan) -> None:
        self.counts = tf.Variable(tf.zeros((plan.steps, len(plan.levels), 3)), trainable=False)

    def add(self, step: tf.Tensor, level: tf.Tensor, weights: tf.Tensor) -> None:
        """Count one batch.

        Args:
            step: (N,), the batch's place in the epoch, repeated.
            level: (N,), each sample's level.
            weights: (N,), what the selector gave each sample.
        """
        share = tf.math.divide_no_nan(weights, tf.reduce_sum(weights))
        columns = tf.stack([tf.ones_like(weights), tf.cast(weights > 0, tf.float32), share], 1)
        row = tf.matmul(tf.one_hot(level, self.counts.shape[1]), columns, transpose_a=True)
        self.counts.assign(tf.tensor_scatter_nd_update(self.counts, step[:1, None], row[None]))

    def reset(self) -> None:
        """Start a new epoch."""
        self.counts.assign(tf.zeros_like(self.counts))


def shares(tally: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each level's share of the weight, and its share of the exposure.

    Args:
        tally: (..., levels, 3), of one epoch or of several.

    Example:
        >>> shares(np.array([[[3, 0, 0.0], [1, 1, 1.0]]]))
        (array([0., 1.]), array([0.75, 0.25]))
    """
    steps = tally.reshape(-1, *tally.shape[-2:]).astype(float)
    # A short batch counts for less.
    won, shown = (steps[..., 2] * steps[..., 0].sum(1, keepdims=True)).sum(0), steps[..., 0].sum(0)
    return won / max(won.sum(), 1e-30), shown / max(shown.sum(), 1e-30)


def lay_out_epochs(model: Any, plan: Plan, total_epochs: int | None, arguments: Mapping[str, Any]) -> None:
    """Set a model's counts of epochs to where a fit stands in a task's plan.

    Args:
        model: The `Prioritized` that is about to be fitted.
        plan: The plan of its data.
        total_epochs: The epochs of all fits together, if the user gave them.
        arguments: The other arguments of `fit`.

    Raises:
        UserError: If the fit would repeat or skip part of the plan. The model is then left as it was.
    """
    if arguments.get("steps_per_epoch") not in (None, plan.steps):
        raise UserError("An epoch of task.train() is the whole Dataset. Leave steps_per_epoch out.")
    if total_epochs is not None:
        check_number("total_epochs", total_epochs, 1, whole=True)
    done, stored_total = int(model.epochs_done.numpy()), int(model.total_epochs.numpy())
    initial = arguments.get("initial_epoch", 0)
    if not plan.schedule.changes:
        model.epochs_done.assign(max(done, initial))
        return

    if initial and initial != done:
        raise UserError(f"The model has trained for {done} epochs of its schedule. Received: initial_epoch={initial}.")
    if not stored_total:
        done = 0  # a schedule starts with the first fit that has one, whatever the model learnt before
    if done and total_epochs not in (None, stored_total):
        raise UserError(
            f"This model's schedule is laid out over {stored_total} epochs. Received: total_epochs={total_epochs}."
        )
    total = stored_total if done else total_epochs or arguments.get("epochs", 1) - initial
    last_stage_step = plan.schedule.boundaries(total * plan.steps)[-1]
    # `fit` numbers its epochs from `initial`, and the schedule from its own start.
    _check_early_stopping(arguments.get("callbacks"), math.ceil(last_stage_step / plan.steps) - done + initial, initial)
    model.epochs_done.assign(done)
    model.total_epochs.assign(total)


def _check_early_stopping(callbacks: Any, last_stage_epoch: int, initial_epoch: int) -> None:
    for callback in tf.nest.flatten(callbacks):
        if not isinstance(callback, keras.callbacks.EarlyStopping):
            continue
        if max(callback.start_from_epoch, initial_epoch) < last_stage_epoch:
            raise UserError(
                "EarlyStopping could end training before the last stage of the task's schedule, or go back to "
                f"weights from before it. Pass start_from_epoch={last_stage_epoch} or more. Received: "
                f"start_from_epoch={callback.start_from_epoch}."
            )


class EpochKeeper(keras.callbacks.Callback):
    """Counts a model's epochs on a task, and logs each level's share of the winners.

    It runs before a user's callbacks, so that their logs hold the shares and their checkpoints the epoch.

    Args:
        plan: The plan of the data.
        tally: What the training step counts into.
    """

    def __init__(self, plan: Plan, tally: Tally) -> None:
        super().__init__()
        self.plan, self.tally = plan, tally
        self._epoch = self._total_epochs = 0

    def current_epoch(self) -> tuple[int, int]:
        """Return the epoch of the plan that is under way, and the number of epochs that its schedule spans."""
        return self._epoch, self._total_epochs

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        """Take the epoch from the model, which a callback may have restored since the fit began.

        Raises:
            UserError: If the schedule's epochs are used up.
        """
        self._epoch, self._total_epochs = int(self.model.epochs_done.numpy()), int(self.model.total_epochs.numpy())
        if self.plan.schedule.changes and self._epoch >= self._total_epochs:
            raise UserError(
                f"This model's schedule of levels was laid out over {self._total_epochs} epochs, and they are done. "
                "To train in several fits, pass total_epochs=... to the first."
            )
        self.tally.reset()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        """Count the epoch, and add its shares to `logs`."""
        self.model.epochs_done.assign(self.model.epochs_done.numpy() + 1)
        won, _ = shares(self.tally.counts.numpy())
        logs.update({f"share_{name}": float(share) for name, share in zip(self.plan.levels, won, strict=True)})

    def on_train_end(self, logs: Any = None) -> None:
        """Warn if a callback stopped training before the schedule's last stage. That can't be known beforehand."""
        if not (self.model.stop_training and self.plan.schedule.changes and self._total_epochs):
            return
        steps_in_last_epoch = np.count_nonzero(self.tally.counts.numpy()[..., 0].sum(1))
        steps = self._epoch * self.plan.steps + steps_in_last_epoch
        later_stages = self.plan.schedule.boundaries(self._total_epochs * self.plan.steps)
        missed = np.count_nonzero(later_stages >= steps)
        if missed:
            warnings.warn(
                f"Training was stopped early, in epoch {self._epoch + 1} of {self._total_epochs}, so the model never "
                f"saw the last {missed} of the schedule's {len(later_stages) + 1} stages. Call fit again to go on.",
                stacklevel=2,
            )
