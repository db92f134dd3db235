"""Keeping a task's Dataset and the model in step, and counting who won."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core.errors import UserError
from prl_keras.pipelines.plan import Plan


class Tally:
    """For each step of this epoch and each level: samples shown, winners, and their share of the weight."""

    def __init__(self, plan: Plan) -> None:
        self.counts = tf.Variable(tf.zeros((plan.steps, len(plan.task.levels), 3)), trainable=False)

    def add(self, step: tf.Tensor, level: tf.Tensor, weights: tf.Tensor) -> None:
        share = tf.math.divide_no_nan(weights, tf.reduce_sum(weights))
        columns = tf.stack([tf.ones_like(weights), tf.cast(weights > 0, tf.float32), share], 1)
        row = tf.matmul(tf.one_hot(level, self.counts.shape[1]), columns, transpose_a=True)
        self.counts.assign(tf.tensor_scatter_nd_update(self.counts, step[:1, None], row[None]))


def shares(tally: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each level's share of the weight and of the exposure, from a tally (..., levels, 3)."""
    steps = tally.reshape(-1, *tally.shape[-2:]).astype(float)
    # A short batch counts for less.
    won, shown = (steps[..., 2] * steps[..., 0].sum(1, keepdims=True)).sum(0), steps[..., 0].sum(0)
    return won / max(won.sum(), 1e-30), shown / max(shown.sum(), 1e-30)


class EpochKeeper(keras.callbacks.Callback):
    """Runs before a user's callbacks, so that their logs hold the shares and their checkpoints the epoch."""

    def __init__(self, plan: Plan, tally: Tally) -> None:
        super().__init__()
        self.plan, self.tally = plan, tally

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        done, total = int(self.model.epochs_done.numpy()), int(self.model.total_epochs.numpy())
        if self.plan.task.schedule.changes and done >= total:
            raise UserError(
                f"This model's schedule of levels was laid out over {total} epochs, and they are done. To train "
                "in several fits, pass total_epochs=... to the first."
            )
        self.plan.position = (done, total)
        self.tally.counts.assign(tf.zeros_like(self.tally.counts))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.model.epochs_done.assign(self.model.epochs_done.numpy() + 1)
        won, _ = shares(self.tally.counts.numpy())
        logs.update({f"share_{name}": float(share) for name, share in zip(self.plan.task.levels, won, strict=True)})
