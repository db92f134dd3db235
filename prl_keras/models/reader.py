"""Getting a `Record` out of any Keras model."""

import inspect
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from prl_keras.core import randomness
from prl_keras.core.errors import UserError, unknown
from prl_keras.core.tensors import flat, sample_mean
from prl_keras.models.losses import activity_penalties, compiled_loss
from prl_keras.models.record import Record
from prl_keras.models.representation import Representation

_NAMED_OUTPUTS = ("reconstruction", "code", "loss", "negative_elbo", "posterior")


class Reader:
    """Runs a model and collects what it can tell about each sample.

    Args:
        model: A shipped `Representation`, or a Sequential, Functional or subclassed model.
        code: Name of the layer whose output is the code. By default a layer named "code", if there is one.
    """

    def __init__(self, model: keras.Model, code: str | None = None) -> None:
        if not isinstance(model, keras.Model):
            raise UserError(f"model must be a keras.Model. Received: {model!r}.")
        self.model, self.code_name = model, code
        self.loss = self.loss_weights = None
        self.adds_losses = False
        self.input_spec: Any = None
        self._tapped: keras.Model | None = None

    def __call__(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: tf.Tensor | None = None,
        seeds: tf.Tensor | None = None,
        step: Any = 0,
        training: bool = False,
    ) -> Record:
        """The record of one batch. Without `y`, the target is `x` if the model reconstructs, else `labels`."""
        inputs = tf.nest.flatten(x)
        if seeds is None:
            seeds = randomness.sample_seeds(0, 0, tf.shape(inputs[0])[0])
        only_input = tf.cast(inputs[0], tf.float32) if len(inputs) == 1 and inputs[0].dtype != tf.string else None
        if isinstance(self.model, Representation):
            record = self.model.record(x, seeds, step, training)
        else:
            record = self._read(x, only_input, training)

        if y is None:
            y = only_input if record.has("reconstruction") else labels
        elif isinstance(self.model, Representation) and self.loss is None:
            raise UserError(
                f"{type(self.model).__name__} has its own loss, which takes no targets. Leave y out, or "
                "pass compile(loss=...) to compare the output with y."
            )
        if record.has("reconstruction"):
            if _alike(y, record.reconstruction):
                goal = tf.cast(y, tf.float32)  # not always the input: think of denoising
            else:
                goal = only_input if isinstance(record.output, Mapping) else None
            if goal is None:
                record = record.replace(reconstruction=None, error=None)
            elif goal is not only_input or not record.has("error"):
                record = record.replace(error=sample_mean(tf.square(record.reconstruction - goal)))

        return self._with_loss(record, y, sample_weight).replace(
            inputs=only_input,
            all_inputs=x,
            targets=y,
            seeds=seeds,
            batch_losses=[tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in (self._tapped or self.model).losses],
            rerun=lambda other: self(other, step=step),
        )

    def _with_loss(self, record: Record, y: Any, sample_weight: Any) -> Record:
        penalty = record.penalty if record.has("penalty") else 0.0
        if self.loss is not None and y is not None:
            output = record.output
            if isinstance(output, Mapping) and not tf.nest.is_nested(self.loss) and not tf.nest.is_nested(y):
                # One loss and one target concern the one output that isn't there for the record's sake.
                output = {key: value for key, value in output.items() if key not in _NAMED_OUTPUTS[1:]}
            names = getattr(self.model, "output_names", None)
            loss = compiled_loss(self.loss, self.loss_weights, names, y, output, sample_weight)
            return record.replace(loss=loss + penalty)
        if record.has("loss") and sample_weight is not None:
            weight = tf.reshape(tf.cast(sample_weight, tf.float32), (-1,))
            return record.replace(loss=(record.loss - penalty) * weight + penalty)
        return record

    def _read(self, x: Any, only_input: tf.Tensor | None, training: bool) -> Record:
        if not self.model.built:
            self.model(x)
        tapped, code = self._tap(), None
        if tapped is None and hasattr(self.model, "encode"):
            # Before the call proper, which clears any loss that this pass adds; frozen, so that
            # batch norm sees each batch once.
            frozen = {"training": False} if "training" in inspect.signature(self.model.encode).parameters else {}
            code = self.model.encode(x, **frozen)
        with activity_penalties(self.model) as penalties:
            if tapped is None:
                output = self.model(x, training=training)
            else:
                output, code = tapped(x, training=training)

        regularized = sum(weight.regularizer is not None for weight in self.model.trainable_weights)
        self.adds_losses = len((tapped or self.model).losses) > regularized + len(penalties)
        self.input_spec = tf.nest.map_structure(lambda part: tf.TensorSpec((None, *part.shape[1:]), part.dtype), x)

        fields: dict[str, Any] = {"code": code}
        if isinstance(output, Mapping):
            fields.update({name: output[name] for name in _NAMED_OUTPUTS if name in output})
        elif _alike(output, only_input):
            fields["reconstruction"] = output
        fields = {name: tf.cast(value, tf.float32) for name, value in fields.items() if value is not None}
        if "code" in fields:
            fields["code"] = flat(fields["code"])
        if "loss" in fields and len(fields["loss"].shape) != 1:
            raise UserError(f"The output 'loss' must have shape (N,). Received: {tuple(fields['loss'].shape)}.")
        if penalties:
            fields["penalty"] = tf.add_n(penalties)
            if "loss" in fields:
                fields["loss"] += fields["penalty"]
        return Record(output=output, **fields)

    def _tap(self) -> keras.Model | None:
        """The same network with the code as a second output, if a layer of its graph holds the code."""
        names = [layer.name for layer in self.model.layers]
        name = self.code_name or "code"
        if self.code_name and name not in names:
            raise unknown("code layer", name, names)
        if self._tapped is None and name in names:
            sequential = isinstance(self.model, keras.Sequential)
            if not hasattr(self.model, "inputs"):
                if self.code_name:
                    raise UserError(
                        "code=... needs a Sequential or Functional model. Give a subclassed one an "
                        "encode(x) method, or return a dict with the key 'code'."
                    )
                return None
            with tf.init_scope():
                self._tapped = _tap_sequential(self.model, name) if sequential else _tap_functional(self.model, name)
        return self._tapped


def _tap_sequential(model: keras.Sequential, name: str) -> keras.Model:
    x = start = keras.Input(batch_shape=(None, *model.inputs[0].shape[1:]), dtype=model.inputs[0].dtype)
    outputs = {}
    for layer in model.layers:
        x = outputs[layer.name] = layer(x)
    return keras.Model(start, (x, outputs[name]))


def _tap_functional(model: keras.Model, name: str) -> keras.Model:
    # A nested encoder's `.output` belongs to its own graph, so look for its use in this one.
    layer = model.get_layer(name)
    uses = [node for nodes in model._nodes_by_depth.values() for node in nodes if node.operation is layer]
    if len(uses) != 1 or len(uses[0].outputs) != 1:
        raise UserError(f"The code layer {name!r} must be used once and have one output.")
    return keras.Model(model.input, (model.output, uses[0].outputs[0]))


def _alike(a: Any, b: tf.Tensor | None) -> bool:
    if a is None or b is None or tf.nest.is_nested(a):
        return False
    return a.shape[1:].is_compatible_with(b.shape[1:])
