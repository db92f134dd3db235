"""Getting a `Record` out of any Keras model."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from prl_keras.core import randomness
from prl_keras.core.errors import UserError
from prl_keras.core.tensors import flat, sample_mean
from prl_keras.models.code_layer import with_code_output
from prl_keras.models.losses import CompiledLoss, LossTerm
from prl_keras.models.penalties import activity_penalties
from prl_keras.models.record import Record
from prl_keras.models.representation import Representation

# Keys of an output dict that are there for the record's sake, and aren't compared with a target.
_RECORD_KEYS = ("code", "loss", "negative_elbo", "posterior", "target")


@dataclass(frozen=True)
class ForwardPass:
    """A record, and what else training needs from the same pass.

    Attributes:
        record: What the pass tells about each sample.
        terms: The compiled loss of each output. With none, the model's own loss is `record.loss`.
        targets: What the loss and the metrics compare `outputs` with.
        outputs: The model's output, without what has no target.
        added_losses: What layers gave to `add_loss`, as far as it couldn't be told for each sample.
        weight_losses: The values of the weights' regularisers.
    """

    record: Record
    terms: Sequence[LossTerm]
    targets: Any
    outputs: Any
    added_losses: Sequence[tf.Tensor]
    weight_losses: Sequence[tf.Tensor]


class Reader:
    """Runs a model and collects what it can tell about each sample.

    Args:
        model: A shipped `Representation`, or a Sequential, Functional or subclassed model.
        code: Name of the layer whose output is the code. By default a layer named "code", if there is one.

    Attributes:
        loss: The loss that was given to `compile`, if any.
        may_reconstruct: False once the model's targets have shown that its output is no reconstruction.
        input_spec: The shapes and types of the inputs that a user's model has been prepared for.

    Raises:
        UserError: If `model` is no Keras model.

    Example:
        >>> halve = keras.Sequential([keras.Input((2,)), keras.layers.Rescaling(0.5)])
        >>> Reader(halve)(tf.constant([[2.0, 2.0], [0.0, 4.0]])).error.numpy().tolist()
        [1.0, 2.0]
    """

    def __init__(self, model: keras.Model, code: str | None = None) -> None:
        if not isinstance(model, keras.Model):
            raise UserError(f"model must be a keras.Model. Received: {model!r}.")
        self.model, self.code_name = model, code
        self.loss: CompiledLoss | None = None
        self.may_reconstruct = True
        self.input_spec: Any = None
        self.sample_bytes = 0  # of the tensors of a pass, once a step has been rehearsed
        self._with_code: keras.Model | None = None

    def __call__(self, x: Any, y: Any = None, sample_weight: Any = None, **options: Any) -> Record:
        """Return the record of one batch. The arguments are those of `forward`."""
        return self.forward(x, y, sample_weight, **options).record

    def forward(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: tf.Tensor | None = None,
        seeds: tf.Tensor | None = None,
        step: Any = 0,
        training: bool = False,
    ) -> ForwardPass:
        """Run the model on one batch.

        Args:
            x: The inputs.
            y: The targets. Without them, a model that reconstructs is compared with the target that it names,
                or else with `x`; any other model with `labels`.
            sample_weight: As in Keras.
            labels: A task's classes.
            seeds: (N,), for the random draws of shipped models.
            step: The training steps so far, for their schedules.
            training: As in Keras.

        Returns:
            The record, and the parts of the loss.

        Raises:
            UserError: If the targets don't suit the model or its loss.
        """
        inputs = [part for part in tf.nest.flatten(x) if part is not None]
        if seeds is None:
            seeds = randomness.sample_seeds(0, 0, tf.shape(inputs[0])[0])
        is_one_number_array = len(inputs) == 1 and inputs[0].dtype != tf.string
        only_input = tf.cast(inputs[0], tf.float32) if is_one_number_array else None
        if not isinstance(self.model, Representation):
            record = self._read(x, only_input, inputs[0].shape[0], training)
        elif y is not None and self.loss is None:
            raise UserError(
                f"{type(self.model).__name__} has its own loss, which takes no targets. Leave y out, or "
                "pass compile(loss=...) to compare the output with y."
            )
        else:
            record = self.model.record(x, seeds, step, training)
        added_losses, weight_losses = self._layer_losses()

        if not tf.nest.is_nested(record.output) and _are_labels(y, inputs[0]):
            record = record.replace(reconstruction=None, error=None)
        record, goal = _with_error(record, y, only_input)
        if y is None:
            y = labels if goal is None else goal
        targets, outputs = self._paired(y, record.output, goal, labels)
        terms = [] if self.loss is None or y is None else self.loss.terms(targets, outputs, sample_weight)
        record = _with_loss(record, terms, sample_weight).replace(
            inputs=only_input, all_inputs=x, targets=y, seeds=seeds, rerun=lambda other: self(other, step=step)
        )
        return ForwardPass(record, terms, targets, outputs, added_losses, weight_losses)

    def _read(self, x: Any, only_input: tf.Tensor | None, rows: int | None, training: bool) -> Record:
        """The fields that a user's model gives by itself."""
        model = self.model
        if not model.built and (self.code_name or isinstance(model, keras.Sequential)):
            model(x)  # a Sequential model has no graph of layers before
        self._with_code = self._with_code or with_code_output(model, self.code_name)
        with activity_penalties(model, rows) as penalties:
            if self._with_code is None:
                output, code = model(x, **_training_argument(model.call, training)), None
            else:
                output, code = self._with_code(x, training=training)

        fields: dict[str, Any] = {"code": code}
        if isinstance(output, Mapping):
            fields.update(self._named_fields(output))
        elif self.may_reconstruct and _alike(output, only_input) and not (self.loss and self.loss.classifies):
            fields["reconstruction"] = output
        fields = {name: tf.cast(value, tf.float32) for name, value in fields.items() if value is not None}
        if "code" in fields:
            fields["code"] = flat(fields["code"])
        if penalties:
            fields["penalty"] = tf.add_n(penalties)
            if "loss" in fields:
                fields["loss"] += fields["penalty"]
        record = Record(output=output, **fields)

        if "code" not in fields and hasattr(model, "encode"):
            # A second pass, so only if the code is read; and frozen, so that batch norm sees each batch once.
            frozen = _training_argument(model.encode, False)
            return record.defer("code", lambda: flat(tf.cast(model.encode(x, **frozen), tf.float32)))
        return record

    def _named_fields(self, output: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        fields = {key: output[key] for key in ("reconstruction", *_RECORD_KEYS) if key in output}
        if "loss" in fields and len(fields["loss"].shape) != 1:
            shape = tuple(fields.pop("loss").shape)
            if self.loss is None:
                raise UserError(f"The output 'loss' must have shape (N,). Received: {shape}.")
        target = fields.pop("target", None)
        if target is not None and "reconstruction" in fields:
            if not _alike(fields["reconstruction"], target):
                raise UserError(
                    "The outputs 'reconstruction' and 'target' must have one shape. Received: "
                    f"{tuple(fields['reconstruction'].shape)} and {tuple(target.shape)}."
                )
            fields["target"] = tf.stop_gradient(target)  # or the model could learn to make its task easy
        return fields

    def _layer_losses(self) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """What the last pass gave to `add_loss`, and the weights' regularisers, which Keras lists after that."""
        network = self._with_code or self.model
        losses = [tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in network.losses]
        added = len(losses) - sum(weight.regularizer is not None for weight in network.trainable_weights)
        return losses[:added], losses[added:]

    def _paired(self, y: Any, output: Any, goal: tf.Tensor | None, labels: tf.Tensor | None) -> tuple[Any, Any]:
        """Targets and outputs as Keras takes them, which needs a target for each output."""
        if y is None or not tf.nest.is_nested(output):
            return y, output
        loss = self.loss and self.loss.given
        if tf.nest.is_nested(y):
            is_goal_left_out = isinstance(y, Mapping) and isinstance(loss, Mapping) and "reconstruction" in loss
            return {"reconstruction": goal, **y} if is_goal_left_out and goal is not None else y, output

        if isinstance(output, Mapping) and isinstance(loss, Mapping):
            output = {key: value for key, value in output.items() if key in loss} or output
        elif isinstance(output, Mapping) and not tf.nest.is_nested(loss):
            output = {key: value for key, value in output.items() if key not in _RECORD_KEYS} or output

        def target_of(part: tf.Tensor) -> tf.Tensor:
            # On a task, a classifying head beside the reconstruction learns the labels.
            return labels if y is goal and labels is not None and not _alike(part, goal) else y

        return keras.tree.map_structure(target_of, output), output


def _are_labels(y: Any, x: tf.Tensor) -> bool:
    """Whole numbers or truth values can't stand for an input of fractions, whatever their shape."""
    return hasattr(y, "dtype") and tf.as_dtype(x.dtype).is_floating and not tf.as_dtype(y.dtype).is_floating


def _with_error(record: Record, y: Any, only_input: tf.Tensor | None) -> tuple[Record, tf.Tensor | None]:
    """The record with its reconstruction's error, and what was to be reconstructed; or without a reconstruction."""
    if not record.has("reconstruction"):
        return record, None
    given = y.get("reconstruction") if isinstance(y, Mapping) else y
    if _alike(record.reconstruction, given):
        if record.has("target"):
            raise UserError("The model names its own target for the reconstruction, and so does y. Leave y out.")
        goal = tf.cast(given, tf.float32)  # not always the input: think of denoising
    elif record.has("target"):
        goal = record.target
    elif (y is None or isinstance(record.output, Mapping)) and _alike(record.reconstruction, only_input):
        goal = only_input
    else:
        return record.replace(reconstruction=None, error=None), None
    if goal is only_input and record.has("error"):
        return record, goal
    return record.replace(error=sample_mean(tf.square(record.reconstruction - goal))), goal


def _with_loss(record: Record, terms: Sequence[LossTerm], sample_weight: Any) -> Record:
    """The record with each sample's loss. As in Keras, `sample_weight` leaves penalties alone."""
    penalty = record.penalty if record.has("penalty") else 0.0
    if terms:
        return record.replace(loss=sum(term.factor * term.each for term in terms) + penalty)
    if record.has("loss") and sample_weight is not None:
        weight = tf.reshape(tf.cast(sample_weight, tf.float32), (-1,))
        return record.replace(loss=(record.loss - penalty) * weight + penalty)
    return record


def _training_argument(method: Any, training: bool) -> dict[str, bool]:
    """As in Keras's `fit`, a method that doesn't take `training` isn't told, and neither are its layers."""
    return {"training": training} if "training" in inspect.signature(method).parameters else {}


def _alike(output: Any, target: Any) -> bool:
    """Whether `output` has the shape of `target`, as far as its own is known."""
    if output is None or target is None or tf.nest.is_nested(output) or tf.nest.is_nested(target):
        return False
    return output.shape[1:].is_compatible_with(target.shape[1:])
