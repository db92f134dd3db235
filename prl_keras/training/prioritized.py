"""Prioritized representation learning: Algorithm 1 of López et al. (2024)."""

import inspect
import warnings
import zipfile
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core import randomness
from prl_keras.core.component import Configured, register
from prl_keras.core.errors import UserError, check_number
from prl_keras.models.losses import all_layers
from prl_keras.models.reader import Reader
from prl_keras.models.record import Record
from prl_keras.pipelines.plan import Plan, find_plan
from prl_keras.priorities import Compression, as_priority
from prl_keras.selectors import TopK, as_selector
from prl_keras.training import devices
from prl_keras.training.batches import Batch, as_tensor, peek, unpack
from prl_keras.training.epochs import EpochKeeper, Tally
from prl_keras.training.export import export_saved_model


@dataclass(eq=False)
class _Binding:
    """What the compiled step knows of the data that it was traced for."""

    plan: Plan | None = None
    tally: Tally | None = None
    batch_size: int | None = None


@register
class Prioritized(Configured, keras.Model):
    """Trains any Keras model on what it prefers: the loss is Σ w·L / Σ w, with w = selector(priority(record)).

    `evaluate`, validation and metrics are not weighted. `model` stays usable alone.

    Args:
        model: A model from `prl.models`, or one of your own, whose loss `compile` then takes.
        priority: A priority, or a function from a record to N scores. By default `Compression()`.
        selector: A selector, or a function from N scores to N weights. By default `TopK()`.
        code: The name of the layer whose output is the code, for priorities that need one.
        winners_only: Score with the network frozen, and run the training pass on the winners alone. It is
            faster, and with batch norm it is another algorithm than the paper's.
        seed: Fixes the random choices. By default it is the seed of `task.train()`, or else 0.
    """

    def __init__(
        self,
        model: keras.Model,
        priority: Any = None,
        selector: Any = None,
        *,
        code: str | None = None,
        winners_only: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": getattr(model, "dtype_policy", None), "autocast": False, **kwargs})
        self.reader = Reader(model, code)
        self.model = model
        self.priority = as_priority(Compression() if priority is None else priority)
        self.selector = as_selector(TopK() if selector is None else selector)
        if winners_only and self.selector.winners(tf.constant(1), None) is None:
            raise UserError("winners_only needs a fixed number of winners: TopK or Uniform, with a constant k.")
        if seed is not None:
            check_number("seed", seed, 0, 2**31 - 1, whole=True)
        self.winners_only, self.seed = winners_only, seed
        self.draw_seed = self._counter("draw_seed", seed or 0)
        self.steps_done = self._counter("steps_done")
        self.epochs_done = self._counter("epochs_done")
        self.total_epochs = self._counter("total_epochs")
        self._binding = _Binding()
        self.built = model.built

    def _counter(self, name: str, start: int = 0) -> keras.Variable:
        value = keras.initializers.Constant(start)
        return self.add_weight(name=name, shape=(), dtype="int64", initializer=value, trainable=False)

    def call(self, inputs: Any, training: bool = False) -> Any:
        return self.model(unpack(inputs).x if isinstance(inputs, dict) else inputs, training=training)

    def compile(self, optimizer: Any = "adam", loss: Any = None, *args: Any, **kwargs: Any) -> None:
        """As in Keras, but `jit_compile="auto"` means XLA on a CPU too. Shipped models need no `loss`."""
        given = inspect.signature(super().compile).bind(optimizer, loss, *args, **kwargs).arguments
        if self.distribute_strategy.num_replicas_in_sync > 1:
            if given.get("steps_per_execution", 1) != 1 or given.get("jit_compile") is True or self.winners_only:
                raise UserError("On several devices, leave out steps_per_execution, jit_compile and winners_only.")
            given["jit_compile"] = False
            for layer in all_layers(self.model):
                if isinstance(layer, keras.layers.BatchNormalization):
                    layer.synchronized = True
        elif given.get("jit_compile", "auto") == "auto":
            given["jit_compile"] = not given.get("run_eagerly") and all(x.supports_jit for x in all_layers(self))
        super().compile(**given)
        self.reader.loss, self.reader.loss_weights = loss, given.get("loss_weights")

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras restores the optimizer of a class that overrides `compile` only if it overrides this too.
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built and self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    def get_build_config(self) -> dict[str, Any]:
        return {"built": self.built}

    def build_from_config(self, config: dict[str, Any]) -> None:
        self.built = config["built"]  # the wrapped model and the parts build themselves

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        """Keras would unpack a task's batch as its own; `prepare` has done the building."""

    # The step

    def _record(self, batch: Batch, seeds: tf.Tensor | None = None, training: bool = False) -> Record:
        labels = batch.columns.get("label")
        return self.reader(*batch[:3], labels=labels, seeds=seeds, step=self.steps_done, training=training)

    def _choose(self, record: Record, batch: Batch) -> tf.Tensor:
        """The weights of the global batch."""
        record = record.map(lambda values: devices.gather(tf.stop_gradient(values)))
        self.priority.calibrate(record)
        weights = self.selector(self.priority(record), self.draw_seed, self.steps_done, self._binding.batch_size)
        if "weight" in batch.columns:
            weights *= devices.gather(batch.columns["weight"])
        self.priority.update(record, weights)
        if self._binding.tally is not None and batch.columns:
            step, level = (devices.gather(batch.columns[name]) for name in ("step", "level"))
            self._binding.tally.add(step, level, weights)
        return weights

    def _total_loss(self, record: Record, own: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """This device's part of the loss, given its `own` weights and those of the global batch."""
        # Not a plain product: a loser's infinite loss would turn the sum into NaN.
        weighted = tf.reduce_sum(own * tf.where(own == 0, 0.0, record.loss))
        shared = list(record.batch_losses)
        if hasattr(self.model, "batch_loss"):
            shared.append(self.model.batch_loss(record.map(devices.gather), weights))
        return tf.math.divide_no_nan(weighted, tf.reduce_sum(weights)) + sum(shared) / devices.count()

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        batch = unpack(data, self._binding.plan)
        count, first = batch.count, devices.first_row(batch.count)
        seeds = randomness.sample_seeds(self.draw_seed, self.steps_done, count, first)
        if self.winners_only:
            seen = self._record(batch, seeds)
            weights = self._choose(seen, batch)
            weights, winners = tf.math.top_k(weights, self.selector.winners(count, self._binding.batch_size))
            with tf.GradientTape() as tape:
                chosen = batch.map(lambda values: tf.gather(values, winners))
                record = self._record(chosen, tf.gather(seeds, winners), training=True)
                loss = self._total_loss(record, weights, weights)
                scaled = self.optimizer.scale_loss(loss)
        else:
            with tf.GradientTape() as tape:
                seen = self._record(batch, seeds, training=True)
                with tape.stop_recording():
                    weights = self._choose(seen, batch)
                loss = self._total_loss(seen, weights[first : first + count], weights)
                scaled = self.optimizer.scale_loss(loss)
        has_winner = tf.reduce_any(weights != 0)
        self._apply(tape.gradient(scaled, self.trainable_weights), has_winner)
        self.steps_done.assign(self.steps_done + 1)
        return self._log(loss, tf.where(has_winner, tf.shape(devices.gather(seeds))[0], 0), seen, batch)

    def _apply(self, gradients: list[tf.Tensor], has_winner: tf.Tensor) -> None:
        """Without a winner, momentum and decay must not move the weights either."""
        guarded = [*self.trainable_weights, *self.optimizer.variables] if self.selector.may_reject_all else []
        before = [tf.identity(tf.convert_to_tensor(variable)) for variable in guarded]
        self.optimizer.apply(gradients, self.trainable_weights)

        def restore(_: Any, has_winner: Any, before: list[Any]) -> None:
            has_winner, *before = (
                self.distribute_strategy.experimental_local_results(value)[0] for value in (has_winner, *before)
            )
            for variable, old in zip(guarded, before, strict=True):
                variable.assign(tf.where(has_winner, tf.convert_to_tensor(variable), old))

        if guarded:
            tf.distribute.get_replica_context().merge_call(restore, (has_winner, before))

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        batch = unpack(data)
        record = self._record(batch, batch.columns.get("seed"))
        own = tf.ones(batch.count[None])
        weights = devices.gather(own)
        return self._log(self._total_loss(record, own, weights), tf.shape(weights)[0], record, batch)

    def _log(self, loss: tf.Tensor, samples: tf.Tensor, record: Record, batch: Batch) -> dict[str, tf.Tensor]:
        self._loss_tracker.update_state(loss * devices.count(), sample_weight=samples)
        targets = record.targets if record.has("targets") else None
        return self.compute_metrics(batch.x, targets, record.output, batch.sample_weight)

    # Around the step

    def prepare(self, data: Any) -> None:
        """Build everything on a batch, and say now if the model lacks what the priority or the loss needs."""
        batch = unpack(tf.nest.map_structure(lambda v: v if v is None else as_tensor(v), data), self._binding.plan)
        with self.distribute_strategy.scope():
            record = self._record(batch.map(lambda values: values[:8]))
            self.priority(record)
            _ = record.loss
            self.built = True
            if self.optimizer is not None and not self.optimizer.built:
                self.optimizer.build(self.trainable_variables)
            if self._compile_metrics is not None and not self._compile_metrics.built:
                self._compile_metrics.build(record.targets, record.output)
        if self.reader.adds_losses:
            warnings.warn(
                "The model calls add_loss. That term is one number for the batch, so it trains on losers too. To "
                "weight it, return it for each sample in an output dict, under the key 'loss'.",
                stacklevel=3,
            )

    def fit(self, x: Any = None, y: Any = None, *args: Any, total_epochs: int | None = None, **kwargs: Any) -> Any:
        """As in Keras. With `task.train()`, each epoch draws afresh, also across fits and after loading.

        Args:
            total_epochs: The epochs of all fits together, if this one is to be continued. It places the
                stages of a task's schedule, and is stored with the model.
        """
        if not self.compiled:
            raise UserError("Call compile() before fit().")
        given = inspect.signature(super().fit).bind(x, y, *args, **kwargs).arguments
        plan = find_plan(x)
        if isinstance(x, tf.data.Dataset):
            given.setdefault("shuffle", False)  # Keras warns about its own default
        try:
            if plan is not None:
                self._place(plan, total_epochs, given)
            first, given["x"], batch_size = peek(x, y, given.get("sample_weight"), given.get("batch_size"))
            self._bind(plan, batch_size if plan is None else plan.batch_size)
            self.prepare(first)
            if plan is not None and self._binding.tally is not None:
                given["callbacks"] = [
                    EpochKeeper(plan, self._binding.tally),
                    *tf.nest.flatten(given.get("callbacks") or []),
                ]
            return super().fit(**given)
        finally:
            self._initial_epoch = None  # BackupAndRestore leaves its epoch behind for the next fit
            if plan is not None:
                plan.position = None

    def _place(self, plan: Plan, total_epochs: int | None, given: dict[str, Any]) -> None:
        """Fix where this fit stands in the plan."""
        if given.get("steps_per_epoch") not in (None, plan.steps):
            raise UserError("An epoch of task.train() is the whole Dataset. Leave steps_per_epoch out.")
        if given.get("class_weight") is not None:
            raise UserError("class_weight needs (x, y) data. Map task.train() to (batch, y, sample_weight).")
        done, stored = int(self.epochs_done.numpy()), int(self.total_epochs.numpy())
        initial = given.get("initial_epoch", 0)
        if initial and initial != done and plan.task.schedule.changes:
            raise UserError(
                f"The model has trained for {done} epochs of its schedule. Received: initial_epoch={initial}."
            )
        # A schedule starts with the first fit that has one, whatever the model learnt before.
        self.epochs_done.assign(done := 0 if plan.task.schedule.changes and not stored else max(done, initial))
        if total_epochs is not None:
            check_number("total_epochs", total_epochs, 1, whole=True)
        if plan.task.schedule.changes and stored and done and total_epochs not in (None, stored):
            raise UserError(
                f"This model's schedule is laid out over {stored} epochs. Received: total_epochs={total_epochs}."
            )
        total = total_epochs or (stored if done and stored else done + given.get("epochs", 1) - initial)
        if plan.task.schedule.changes:
            plan.task.schedule.boundaries(total * plan.steps)
            self.total_epochs.assign(total)
        if self.seed is None:
            self.draw_seed.assign(plan.seed)
        plan.position = (done, total)

    def _bind(self, plan: Plan | None, batch_size: int) -> None:
        self.selector.check(batch_size)
        bound = self._binding
        if (plan and plan.task, batch_size) != (bound.plan and bound.plan.task, bound.batch_size):
            with self.distribute_strategy.scope():
                self._binding = _Binding(plan, None if plan is None else Tally(plan), batch_size)
            self.train_function = None

    @property
    def tally(self) -> np.ndarray | None:
        """(steps, levels, 3) for the last epoch of a task: samples shown, winners, and share of the weight."""
        return None if self._binding.tally is None else self._binding.tally.counts.numpy()

    def check_savable(self) -> None:
        """Refuse a model that holds an unregistered function or class."""
        self.get_config()

    def save(self, filepath: str | Path, *args: Any, **kwargs: Any) -> None:
        self.check_savable()  # before Keras empties the file
        super().save(filepath, *args, **kwargs)

    def export(self, filepath: str | Path, format: str = "tf_saved_model", **kwargs: Any) -> None:
        """Write a SavedModel that TensorFlow alone can load. Other formats export the wrapped model.

        Its endpoints are `encode`, `reconstruct`, `priority` and `decode`, as far as the model can give
        them; a model without a reconstruction has `serve` for its output.
        """
        if format != "tf_saved_model":
            self.model.export(filepath, format, **kwargs)
        else:
            export_saved_model(self.reader, self.priority, Path(filepath), kwargs.get("input_signature"))


def load_model(path: str | Path, **kwargs: Any) -> keras.Model:
    """Load a `.keras` file, with this package's classes known to Keras. Code in the file is never run."""
    import_module("prl_keras.pipelines.manipulations")
    if Path(path).suffix != ".keras":
        raise UserError(f"load_model reads .keras files; tf.saved_model.load reads a SavedModel. Received: {path}.")
    if Path(path).is_file() and not zipfile.is_zipfile(path):
        raise UserError(f"{path} is damaged: it is not a whole .keras file.")
    return keras.saving.load_model(path, **kwargs)
