"""The training data of a task, as a function of (seed, epoch)."""

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from prl_keras.core.errors import UserError, check_number

if TYPE_CHECKING:
    from prl_keras.pipelines.task import Task

# Steps that keep every batch, in order, and read their input once in each epoch.
_HARMLESS = {"_MapDataset", "_ParallelMapDataset", "_PrefetchDataset", "_OptionsDataset", "_AssertCardinalityDataset"}


class Plan:
    """What a training Dataset shows in each epoch. `Prioritized.fit` finds it, and tells it the epoch.

    Attributes:
        position: (epoch, total epochs), while a `fit` is in charge. Otherwise each pass counts as a new epoch.
    """

    def __init__(self, task: "Task", batch_size: int, seed: int, in_step: bool, yoke: np.ndarray | None) -> None:
        check_number("batch_size", batch_size, 1, whole=True)
        check_number("seed", seed, 0, 2**31 - 1, whole=True)
        if in_step and not task.compiles:
            raise UserError("A manipulation made from a plain function can't run inside the step. Leave in_step out.")
        self.task, self.batch_size, self.seed, self.in_step, self.yoke = task, batch_size, seed, in_step, yoke
        self.steps = math.ceil(len(task.source.train) / batch_size)
        self.position: tuple[int, int] | None = None
        self._passes = itertools.count()

    def draws(self, epoch: int, total_epochs: int) -> dict[str, np.ndarray]:
        """Each position's stimulus (`row`), `level`, `seed` and `step` in one epoch."""
        task, count = self.task, len(self.task.source.train)
        rng = np.random.default_rng([self.seed, epoch])
        rows, chance, seeds = rng.permutation(count), rng.random(count), rng.integers(2**31 - 1, size=count)
        steps = np.arange(count) // self.batch_size
        levels = np.zeros(count, int)
        shown = task.schedule.at(epoch * self.steps + np.arange(self.steps), total_epochs * self.steps)
        for threshold in shown.cumsum(1).T[:-1]:
            levels += chance >= threshold[steps]
        if task.has_categories:
            labels = np.asarray(task.source.train.labels)
            if task.is_scheduled:
                for level in range(len(task.levels)):
                    members = rng.permutation(np.flatnonzero(labels == level))
                    rows[levels == level] = np.resize(members, (levels == level).sum())
            levels = labels[rows]
        draws = {"row": rows, "level": levels, "seed": seeds, "step": steps}
        return {name: values.astype(np.int32) for name, values in draws.items()}

    def batches(self) -> Iterator[dict[str, np.ndarray]]:
        epoch, total = self.position or (next(self._passes), 2**20)
        if self.position is None and epoch > 0 and self.task.schedule.changes:
            raise UserError(
                "This task's levels change over training, and only Prioritized.fit can tell its Dataset the "
                "epoch. Use that, with prl.selectors.Full() for ordinary training."
            )
        draws = self.draws(epoch, total)
        for step in range(self.steps):
            part = slice(step * self.batch_size, (step + 1) * self.batch_size)
            batch = {name: values[part] for name, values in draws.items()}
            if self.yoke is not None:
                batch["weight"] = _yoked_weights(batch["level"], self.yoke[epoch, step], [self.seed, epoch, step, 1])
            yield batch

    def dataset(self) -> tf.data.Dataset:
        dataset = self.task.dataset(
            self.task.source.train, self.batches, self.steps, self.in_step, self.yoke is not None
        )
        dataset.prl_plan = self
        return dataset


def _yoked_weights(levels: np.ndarray, tally: np.ndarray, seed: list[int]) -> np.ndarray:
    """As many winners at each level as another run had in this batch, with their weight, but drawn at random."""
    rng, weights = np.random.default_rng(seed), np.zeros(len(levels), np.float32)
    for level, (_, winners, share) in enumerate(tally):
        weights[rng.choice(np.flatnonzero(levels == level), round(winners), replace=False)] = share / max(winners, 1)
    return weights


def find_plan(data: Any) -> Plan | None:
    """The plan behind a Dataset. One that would repeat or skip an epoch's draws is refused."""
    if not isinstance(data, tf.data.Dataset):
        return None
    if hasattr(data, "prl_plan"):
        return data.prl_plan
    plan = next(filter(None, map(find_plan, data._inputs())), None)
    if plan is not None and type(data).__name__ not in _HARMLESS:
        step = type(data).__name__.strip("_").removesuffix("Dataset")
        raise UserError(
            f"The Dataset from task.train() went through a {step} step, so its epochs are no longer the planned "
            "ones. Only map and prefetch may follow it. It is shuffled and batched already; for less data, use "
            "source.limited(n_train, n_test)."
        )
    return plan
