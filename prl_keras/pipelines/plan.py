"""The training data of a task, as a function of (seed, epoch)."""

import itertools
import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from prl_keras.core import internals
from prl_keras.core.errors import UserError, check_number
from prl_keras.core.streams import epoch_generator, yoke_generator
from prl_keras.pipelines.datasets import as_dataset, with_stimuli
from prl_keras.pipelines.presenter import Presenter
from prl_keras.pipelines.schedule import Schedule

# Steps that keep every batch, in order, and read their input once in each epoch.
_HARMLESS_STEPS = {"Map", "ParallelMap", "Prefetch", "Options", "AssertCardinality"}
# The plan of each Dataset from `task.train()`, for as long as that Dataset lives.
_PLANS: "weakref.WeakKeyDictionary[tf.data.Dataset, Plan]" = weakref.WeakKeyDictionary()


class Plan:
    """What a training Dataset shows in each epoch. `Prioritized.fit` finds it, and has it follow the model.

    Outside a `fit`, each pass over the Dataset counts as a new epoch.

    Args:
        presenter: Has the stimuli, and renders them.
        schedule: Says which levels are shown when.
        batch_size: As for `Task.train`, and likewise the rest.
        seed: Fixes the draws.
        in_step: Whether rendering is left to the training step.
        yoke: The tally of another run, whose numbers of winners the batches then carry.

    Raises:
        UserError: If a number is out of range, or the design can't run inside the step.
    """

    def __init__(
        self,
        presenter: Presenter,
        schedule: Schedule,
        batch_size: int,
        seed: int,
        in_step: bool,
        yoke: np.ndarray | None,
    ) -> None:
        check_number("batch_size", batch_size, 1, whole=True)
        check_number("seed", seed, 0, 2**31 - 1, whole=True)
        if in_step and not presenter.design.compiles:
            raise UserError("A manipulation made from a plain function can't run inside the step. Leave in_step out.")
        self.presenter, self.schedule, self.levels = presenter, schedule, presenter.design.levels
        self.batch_size, self.seed, self.in_step, self.yoke = batch_size, seed, in_step, yoke
        self.steps = math.ceil(len(presenter.source.train) / batch_size)
        self._current_epoch: Callable[[], tuple[int, int]] | None = None
        self._passes = itertools.count()

    @contextmanager
    def following(self, current_epoch: Callable[[], tuple[int, int]]) -> Iterator[None]:
        """Within this block, each pass asks `current_epoch` for the epoch and for the total number of epochs."""
        self._current_epoch = current_epoch
        try:
            yield
        finally:
            self._current_epoch = None

    @property
    def has_batch_without_winner(self) -> bool:
        """Whether the run that this plan is yoked to rejected a whole batch."""
        return self.yoke is not None and not np.asarray(self.yoke)[..., 1].any(axis=-1).all()

    def draws(self, epoch: int, total_epochs: float) -> dict[str, np.ndarray]:
        """Return each position's stimulus (`row`), `level`, `seed` and `step` in one epoch."""
        split, design = self.presenter.source.train, self.presenter.design
        rng = epoch_generator(self.seed, epoch)
        rows = rng.permutation(len(split))
        chance = rng.random(len(split))
        seeds = rng.integers(2**31 - 1, size=len(split))
        steps = np.arange(len(split)) // self.batch_size
        total_steps = round(total_epochs * self.steps)
        probabilities = self.schedule.at(epoch * self.steps + np.arange(self.steps), total_steps)
        levels = np.zeros(len(split), int)
        for threshold in probabilities.cumsum(1).T[:-1]:
            levels += chance >= threshold[steps]
        if self.schedule.is_given:
            rows = design.rows_for(split, levels, rows, rng)
        levels = design.levels_for(split, rows, levels)
        draws = {"row": rows, "level": levels, "seed": seeds, "step": steps}
        return {name: values.astype(np.int32) for name, values in draws.items()}

    def batches(self) -> Iterator[dict[str, np.ndarray]]:
        """Return the draws of each step of the current epoch, with a `weight` if the plan is yoked.

        Raises:
            UserError: If the levels change over training, and no `fit` says which epoch it is.
        """
        epoch, total = self._current_epoch() if self._current_epoch else (next(self._passes), 2**20)
        if self._current_epoch is None and epoch > 0 and self.schedule.changes:
            raise UserError(
                "This task's levels change over training, and only Prioritized.fit can tell its Dataset the "
                "epoch. Use that, with prl.selectors.Full() for ordinary training."
            )
        return self._draws_by_step(epoch, total)

    def batches_for_step(self, epoch: int, total_epochs: float) -> Iterator[dict[str, np.ndarray]]:
        """Return the batches of one `epoch` of `total_epochs` as arrays. The step renders them, if it can."""
        presenter, split = self.presenter, self.presenter.source.train
        rendered = not self.in_step and (presenter.cache(split) or not presenter.design.compiles)
        return (with_stimuli(presenter, split, batch, rendered) for batch in self._draws_by_step(epoch, total_epochs))

    def _draws_by_step(self, epoch: int, total: float) -> Iterator[dict[str, np.ndarray]]:
        draws = self.draws(epoch, total)
        for step in range(self.steps):
            part = slice(step * self.batch_size, (step + 1) * self.batch_size)
            batch = {name: values[part] for name, values in draws.items()}
            if self.yoke is not None:
                batch["weight"] = _yoked_weights(
                    batch["level"], self.yoke[epoch, step], yoke_generator(self.seed, epoch, step)
                )
            yield batch

    def dataset(self) -> tf.data.Dataset:
        """Return the batches with their stimuli. `find_plan` leads from them, even after a `map`, to this plan."""
        split, weighted = self.presenter.source.train, self.yoke is not None
        dataset = as_dataset(self.presenter, split, self.batches, self.steps, in_step=self.in_step, weighted=weighted)
        _PLANS[dataset] = self
        return dataset

    def made(self, dataset: tf.data.Dataset) -> bool:
        """Return whether `dataset` is this plan's own, with no step after it."""
        return _PLANS.get(dataset) is self

    def columns(self) -> tf.data.Dataset:
        """Return the batches without their stimuli: `level`, `seed`, `step` and any `weight`."""
        signature = {name: tf.TensorSpec((None,), tf.int32) for name in ("level", "seed", "step")}
        if self.yoke is not None:
            signature["weight"] = tf.TensorSpec((None,), tf.float32)

        def columns() -> Iterator[dict[str, np.ndarray]]:
            return ({name: batch[name] for name in signature} for batch in self.batches())

        dataset = tf.data.Dataset.from_generator(columns, output_signature=signature)
        return dataset.apply(tf.data.experimental.assert_cardinality(self.steps))


def _yoked_weights(levels: np.ndarray, tally: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As many winners at each level as another run had in this batch, with their weight, but drawn at random."""
    weights = np.zeros(len(levels), np.float32)
    for level, (_, winners, share) in enumerate(tally):
        weights[rng.choice(np.flatnonzero(levels == level), round(winners), replace=False)] = share / max(winners, 1)
    return weights


def find_plan(data: Any) -> Plan | None:
    """Return the plan behind `data`, or None if it is no Dataset from `task.train()`.

    Raises:
        UserError: If the Dataset went through a step that would repeat or skip an epoch's draws.
    """
    if not isinstance(data, tf.data.Dataset):
        return None
    if data in _PLANS:
        return _PLANS[data]
    plan = next(filter(None, map(find_plan, internals.dataset_inputs(data))), None)
    step = internals.dataset_step(data)
    if plan is not None and step not in _HARMLESS_STEPS:
        raise UserError(
            f"The Dataset from task.train() went through the step {step}, so its epochs are no longer the planned "
            "ones. Only prefetch, and a map that keeps the order, may follow it. It is shuffled and batched already; "
            "for less data, use source.limited(n_train, n_test)."
        )
    return plan
