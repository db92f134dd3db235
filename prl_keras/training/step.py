"""The training step: Algorithm 1 of López et al. (2024)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from prl_keras.core import internals, randomness
from prl_keras.models.dense import LinearAutoencoder, SparseAutoencoder
from prl_keras.models.losses import weighted_sum
from prl_keras.models.reader import ForwardPass, Reader
from prl_keras.models.record import Record
from prl_keras.pipelines.plan import Plan
from prl_keras.priorities import Priority
from prl_keras.selectors import Selector
from prl_keras.training import devices
from prl_keras.training.batches import Batch, unpack
from prl_keras.training.epochs import Tally

#: Where a step that reports its selection puts the scores and the weights, beside its logs.
SCORES, WEIGHTS = "prl/scores", "prl/weights"


@dataclass(frozen=True)
class StepSettings:
    """What the compiled step knows of its data. A change means tracing it anew.

    Attributes:
        plan: That of a task's Dataset.
        tally: Counts the winners at each of the task's levels.
        batch_size: The size of a full batch.
        weights_may_vanish: Whether a batch's `weight` column can be all zero.
        reports_selection: Whether the step returns its scores and weights.
    """

    plan: Plan | None = None
    tally: Tally | None = None
    batch_size: int | None = None
    weights_may_vanish: bool = True
    reports_selection: bool = False

    def traces_like(self, other: "StepSettings") -> bool:
        """Return whether a step that was traced for `other` will do. Another plan of the same task changes nothing."""
        names = ("tally", "batch_size", "weights_may_vanish", "reports_selection")
        return all(getattr(self, name) == getattr(other, name) for name in names)


class BatchLoss(NamedTuple):
    """The loss of the global batch.

    Attributes:
        share: This device's part of what is minimised.
        logged: What is logged as `loss`.
        by_output: What is logged for each output.
    """

    share: tf.Tensor
    logged: tf.Tensor
    by_output: Sequence[tf.Tensor]


class PrioritizedStep(internals.SelfBuildingModel):
    """The part of `Prioritized` that is compiled. That class sets the attributes."""

    model: keras.Model
    reader: Reader
    priority: Priority
    selector: Selector
    winners_only: bool
    draw_seed: keras.Variable
    steps_done: keras.Variable
    step_settings: StepSettings

    @property
    def metrics(self) -> list[keras.Metric]:
        """What the wrapped model would log alone, in the same order."""
        in_layers = {id(metric) for layer in self.model.layers for metric in _layer_metrics(layer)}
        everything = super().metrics
        compiled = [metric for metric in everything if id(metric) not in in_layers]
        by_output = self.reader.loss.trackers if self.reader.loss else []
        others = [metric for metric in everything if id(metric) in in_layers]
        return [*compiled, *by_output, *internals.own_metrics(self.model), *others]

    def use_step_settings(self, settings: StepSettings) -> None:
        """Have every later trace of the training step use `settings`."""
        self.step_settings = settings

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        """Score a batch, select from it, and update the model on the winners.

        Args:
            data: One batch.

        Returns:
            The logs.
        """
        settings = self.step_settings
        batch = unpack(data, settings.plan)
        seeds = randomness.sample_seeds(self.draw_seed, self.steps_done, batch.size, devices.first_row(batch.size))
        if self.winners_only or self._losers_add_nothing():
            seen = self.forward(batch, seeds)
            scores, weights = self._select(seen.record, batch)
            best_weights, winners = tf.math.top_k(weights, self.selector.winners(batch.size, settings.batch_size))
            with tf.GradientTape() as tape:
                chosen = batch.map(lambda values: tf.gather(values, winners))
                loss = self.batch_loss_of(self.forward(chosen, tf.gather(seeds, winners), training=True), best_weights)
                scaled = self.optimizer.scale_loss(loss.share)
        else:
            with tf.GradientTape() as tape:
                seen = self.forward(batch, seeds, training=True)
                with tape.stop_recording():
                    scores, weights = self._select(seen.record, batch)
                loss = self.batch_loss_of(seen, weights)
                scaled = self.optimizer.scale_loss(loss.share)

        has_winner = tf.reduce_any(weights != 0)
        may_lack_winner = self.selector.may_reject_all or ("weight" in batch.columns and settings.weights_may_vanish)
        self._apply(tape.gradient(scaled, self.trainable_weights), has_winner if may_lack_winner else None)
        self.steps_done.assign(self.steps_done + 1)
        logs = self._log(loss, tf.where(has_winner, tf.shape(weights)[0], 0), seen, batch)
        return {**logs, SCORES: scores, WEIGHTS: weights} if settings.reports_selection else logs

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        """Evaluate a batch, with every sample counted.

        Args:
            data: One batch.

        Returns:
            The logs.
        """
        batch = unpack(data)
        seen = self.forward(batch, batch.columns.get("seed"))
        weights = devices.gather(tf.ones(batch.size[None]))
        return self._log(self.batch_loss_of(seen, weights), tf.shape(weights)[0], seen, batch)

    def predict_step(self, data: Any) -> Any:
        """Return what the wrapped model predicts for one batch, `data`."""
        return self.model.predict_step((unpack(data).x,))

    def forward(self, batch: Batch, seeds: tf.Tensor | None = None, training: bool = False) -> ForwardPass:
        """Return the wrapped model's pass over a batch.

        Args:
            batch: This device's samples.
            seeds: (N,), for random draws.
            training: As in Keras.
        """
        options = {"labels": batch.columns.get("label"), "seeds": seeds, "step": self.steps_done, "training": training}
        return self.reader.forward(batch.x, batch.y, batch.sample_weight, **options)

    def batch_loss_of(self, seen: ForwardPass, weights: tf.Tensor) -> BatchLoss:
        """Return the loss of the global batch.

        Args:
            seen: This device's pass.
            weights: The selector's weights for the global batch.
        """
        record = seen.record
        # Keras may reduce a compiled loss in other ways, so the terms see to that themselves.
        averaged = "penalty" if seen.terms or not record.has("loss") else "loss"
        share = 0.0
        if record.has(averaged):
            values = getattr(record, averaged)
            rows = tf.shape(values)[0]
            first = devices.first_row(rows)
            share = tf.math.divide_no_nan(weighted_sum(values, weights[first : first + rows]), tf.reduce_sum(weights))

        # Every device works out the whole of these, so each adds its fraction.
        shared = [*seen.added_losses, *seen.weight_losses]
        if hasattr(self.model, "batch_loss"):
            shared.append(self.model.batch_loss(record.map(devices.gather), weights))
        minimised, logged, by_output = sum(shared), sum(shared), []
        for term in seen.terms:
            value, logged_value = term.batch_value(weights, devices.gather)
            minimised += term.factor * value
            logged += term.factor * logged_value
            by_output.append(logged_value)
        return BatchLoss(share + minimised / devices.count(), share * devices.count() + logged, by_output)

    def _losers_add_nothing(self) -> bool:
        """Whether a training pass over the winners alone gives the same update, since no sample affects another."""
        is_plain = type(self.model) in (LinearAutoencoder, SparseAutoencoder) and self.reader.loss is None
        return is_plain and devices.count() == 1 and self.selector.winners(tf.constant(1), None) is not None

    def _select(self, record: Record, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """The scores and the weights of the global batch."""
        settings = self.step_settings
        record = record.map(lambda values: devices.gather(tf.stop_gradient(values)))
        self.priority.calibrate(record)
        scores = self.priority(record)
        weights = self.selector(scores, self.draw_seed, self.steps_done, settings.batch_size)
        if "weight" in batch.columns:
            weights *= devices.gather(tf.cast(batch.columns["weight"], tf.float32))
        self.priority.update(record, weights)
        if settings.tally is not None and "level" in batch.columns:
            settings.tally.add(devices.gather(batch.columns["step"]), devices.gather(batch.columns["level"]), weights)
        return scores, weights

    def _apply(self, gradients: list[tf.Tensor], has_winner: tf.Tensor | None) -> None:
        """Update the weights. Without a winner, momentum and decay must not move them either; None is certainty."""
        if has_winner is None:
            self.optimizer.apply(gradients, self.trainable_weights)
            return
        guarded = [*self.trainable_weights, *self.optimizer.variables]
        before = [tf.identity(tf.convert_to_tensor(variable)) for variable in guarded]
        self.optimizer.apply(gradients, self.trainable_weights)

        def restore(_: Any, has_winner: Any, before: list[Any]) -> None:
            has_winner, *before = (
                self.distribute_strategy.experimental_local_results(value)[0] for value in (has_winner, *before)
            )
            for variable, old in zip(guarded, before, strict=True):
                variable.assign(tf.where(has_winner, tf.convert_to_tensor(variable), old))

        tf.distribute.get_replica_context().merge_call(restore, (has_winner, before))

    def _log(self, loss: BatchLoss, samples: tf.Tensor, seen: ForwardPass, batch: Batch) -> dict[str, tf.Tensor]:
        """Update the running means. A batch without a winner has no `samples`, and leaves the losses' alone."""
        loss_tracker = next(metric for metric in self.metrics if metric.name == "loss")
        loss_tracker.update_state(loss.logged, sample_weight=samples)
        trackers = self.reader.loss.trackers if self.reader.loss else []
        for tracker, term, value in zip(trackers, seen.terms, loss.by_output, strict=False):
            # Keras weights an output's loss by the rows that its trace knows of, which in a loop of steps are none.
            rows = term.static_rows if self.steps_per_execution == 1 else None
            tracker.update_state(value, sample_weight=tf.where(samples > 0, rows or 1, 0))
        return self.compute_metrics(batch.x, seen.targets, seen.outputs, batch.sample_weight)


def _layer_metrics(layer: Any) -> list[keras.Metric]:
    layers = internals.all_layers(layer) if isinstance(layer, keras.Layer) else []
    return [metric for inner in layers if not isinstance(inner, keras.Model) for metric in inner.metrics]
