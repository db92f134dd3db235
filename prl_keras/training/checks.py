"""Building a model on its first batch, and refusing before any training what couldn't be trained as in Keras."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import keras
import tensorflow as tf

from prl_keras.core import internals
from prl_keras.core.errors import UserError
from prl_keras.models import MissingField
from prl_keras.models.penalties import depends_on_samples
from prl_keras.models.reader import ForwardPass
from prl_keras.priorities import Priority
from prl_keras.selectors import Full
from prl_keras.training import devices
from prl_keras.training.batches import Batch, unpack
from prl_keras.training.export import input_spec
from prl_keras.training.step import PrioritizedStep

_OWN_LOSS = (
    "Remove the method. Pass compile(loss=...), or have call return a dict whose key 'loss' has one value for each "
    "sample."
)
_REMEDIES = {
    "train_step": _OWN_LOSS,
    "test_step": _OWN_LOSS,
    "compute_loss": _OWN_LOSS,
    "compute_metrics": "Remove the method. Pass compile(metrics=...), or update the model's metrics in call.",
}


def check_overrides(model: PrioritizedStep) -> None:
    """Refuse a model with methods that Keras's `fit` would call, and the prioritized step would not.

    Args:
        model: The wrapper.

    Raises:
        UserError: If there is such a method.
    """
    ignored = [(model.model, name) for name in _REMEDIES] + [(model, "compute_loss")]
    for owner, name in ignored:
        method = getattr(owner, name)
        if getattr(method, "__func__", None) is not getattr(keras.Model, name):
            raise UserError(
                f"{type(owner).__name__} has its own {name}, which Prioritized can't use: it treats the batch as a "
                f"whole, and the selector needs each sample's loss. {_REMEDIES[name]}"
            )


def rehearse(model: PrioritizedStep, data: Any, training: bool) -> None:
    """Go through a step without running it, so that everything is built and every mistake is found.

    No variable changes, and that includes the state of random layers.

    Args:
        model: The wrapper.
        data: One batch of tensors.
        training: Whether the step is one of training, and so needs the priority.

    Raises:
        UserError: If the model lacks what the priority or the loss needs, or would be trained on losers.
    """

    def step(data: Any) -> None:
        batch = unpack(data, model.step_settings.plan)
        seen = model.forward(batch, training=training)
        has_batch_wide_loss = any(depends_on_samples(loss, batch.x) for loss in seen.added_losses)
        if training:
            model.priority(seen.record.map(devices.gather))
        if training and has_batch_wide_loss:
            _check_all_samples_count(model, batch)
        if not has_batch_wide_loss or model.reader.loss is not None:
            _check_loss(model, seen)
        if model.compiled:
            model.compute_metrics(batch.x, seen.targets, seen.outputs, batch.sample_weight)
        _remember_inputs(model, batch, seen)

    def on_each_device(data: Any) -> None:
        model.distribute_strategy.run(tf.autograph.experimental.do_not_convert(step), (data,))

    with model.distribute_strategy.scope():
        if tf.distribute.has_strategy() or model.run_eagerly:
            _build_eagerly(model, model.distribute_strategy.experimental_local_results(data)[0], training)
        if model.run_eagerly:  # such a model may hold code that can't be traced
            with _state_put_back(model):
                on_each_device(data)
        else:
            traced = tf.function(on_each_device, autograph=False).get_concrete_function(data)
            model.reader.sample_bytes = _sample_bytes(traced.graph, data)


def _sample_bytes(graph: tf.Graph, data: Any) -> int:
    """What the tensors of a traced pass take for each sample. They are those that start with the batch's size."""
    sizes = [part.shape[0] for part in tf.nest.flatten(data) if isinstance(part, tf.Tensor) and part.shape.rank]
    outputs = [output for operation in graph.get_operations() for output in operation.outputs]
    shapes = [(output.shape, output.dtype) for output in outputs if output.shape.rank and output.dtype.is_floating]
    return sum((shape[1:].num_elements() or 0) * dtype.size for shape, dtype in shapes if [shape[0]] == sizes[:1])


def _build_eagerly(model: PrioritizedStep, data: Any, training: bool) -> None:
    """Make every variable now. A strategy can't make them within a trace, where its devices take turns."""
    batch = unpack(data, model.step_settings.plan)
    if not model.model.built:
        model.model(batch.x)
    with _state_put_back(model):
        seen = model.forward(batch)
        if training:
            model.priority(seen.record)
        internals.build_compiled_metrics(model, seen.targets, seen.outputs)


@contextmanager
def _state_put_back(model: PrioritizedStep) -> Iterator[None]:
    """Undo what a pass does to batch norm, to random layers and to metrics."""
    state = [(variable, variable.numpy()) for variable in model.non_trainable_variables]
    yield
    for variable, value in state:
        variable.assign(value)
    model.reset_metrics()


def build_priority(model: PrioritizedStep) -> None:
    """Make the priority's state without a batch, so that saved values have somewhere to go.

    Args:
        model: The wrapper.

    Raises:
        UserError: If there is state to make, and the model's inputs are unknown.
    """
    parts = internals.all_layers(model.priority)
    if all(part.built or type(part).build is Priority.build for part in parts):
        return
    spec = input_spec(model.reader)
    if spec is None:
        raise UserError("The priority's state is made on the first batch. Call prepare(batch) before this.")

    def score(x: Any) -> None:
        record = model.reader(x)
        for part in parts:
            if isinstance(part, Priority):
                part.prepare(record)
        with suppress(MissingField):  # it may need targets
            model.priority(record)

    with model.distribute_strategy.scope():
        tf.function(score, autograph=False).get_concrete_function(spec)


def _check_loss(model: PrioritizedStep, seen: ForwardPass) -> None:
    if model.reader.loss is not None and seen.targets is None and not seen.record.has("loss"):
        raise UserError("compile(loss=...) needs targets, since the output is no reconstruction. Pass y to fit.")
    _ = seen.record.loss  # a record says itself what it lacks


def _check_all_samples_count(model: PrioritizedStep, batch: Batch) -> None:
    if "weight" not in batch.columns and (model.winners_only or isinstance(model.selector, Full)):
        return
    raise UserError(
        "The model adds a loss that is one number for the whole batch, through add_loss or an activity regulariser "
        "that isn't a sum over samples, so it would be trained on losers too. Have call return a dict whose key "
        "'loss' has each sample's whole loss, and compile without a loss; or pass winners_only=True, with which the "
        "training pass sees the winners alone."
    )


def _remember_inputs(model: PrioritizedStep, batch: Batch, seen: ForwardPass) -> None:
    """Keep what export and analysis can't tell from the model, since they have no targets."""

    def spec_of(part: Any) -> Any:
        return tf.TensorSpec((None, *part.shape[1:]), part.dtype)

    model.reader.input_spec = tf.nest.map_structure(lambda part: None if part is None else spec_of(part), batch.x)
    if batch.y is not None and not seen.record.has("reconstruction"):
        model.reader.may_reconstruct = False
