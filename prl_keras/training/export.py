"""A SavedModel that needs nothing but TensorFlow."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from prl_keras.core import internals
from prl_keras.core.errors import UserError
from prl_keras.core.files import atomic
from prl_keras.models import MissingField, Representation
from prl_keras.models.reader import Reader
from prl_keras.priorities import Priority

_PARTS = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}
Endpoint = Callable[[Any], dict[str, Any]]


def export_saved_model(
    reader: Reader, priority: Priority, folder: Path, input_signature: Any = None, **further: Endpoint
) -> None:
    """Write each endpoint that the model can give. Every one returns a dict.

    Args:
        reader: Holds the model.
        priority: Becomes the endpoint `priority`, unless it needs targets.
        folder: Where to write. A SavedModel that is there is replaced.
        input_signature: A list of one entry, the inputs' specs. By default they are the model's.
        **further: Other endpoints that take those inputs.

    Raises:
        UserError: If the folder holds something else, or the model's inputs are unknown.
    """
    held = {entry.name for entry in folder.iterdir()} - {".DS_Store"} if folder.is_dir() else set()
    if folder.is_file() or (held and not {"saved_model.pb"} <= held <= _PARTS):
        raise UserError(f"{folder} holds something that isn't a SavedModel. Choose another folder.")
    stimuli = input_signature[0] if input_signature else input_spec(reader)
    if stimuli is None:
        raise UserError("The model's inputs are unknown. Pass input_signature=[tf.TensorSpec(...)] to export.")
    if isinstance(stimuli, tf.TensorSpec | keras.InputSpec | keras.KerasTensor):
        stimuli = tf.TensorSpec(stimuli.shape, stimuli.dtype, "stimuli")

    signatures = _endpoints(reader, priority, stimuli, further)
    module = tf.Module()
    module.weights = [variable.value for variable in (*reader.model.variables, *priority.variables)]
    # A SavedModel must hold whatever its functions use, such as a metric that a layer updates.
    module.state = [
        variable for function in signatures.values() for variable in function.get_concrete_function().variables
    ]
    module.tables = [*_lookup_tables(reader.model), *_lookup_tables(priority)]
    for name, function in signatures.items():
        setattr(module, name, function)
    signatures["serving_default"] = signatures.get("reconstruct") or signatures["serve"]
    with atomic(folder) as scratch:
        tf.saved_model.save(module, str(scratch), signatures)


def input_spec(reader: Reader) -> Any:
    """Return the specs of a model's inputs, with a free batch size, or None if they are unknown.

    Args:
        reader: Holds the model, and knows what it was trained on.
    """
    model = reader.model
    if isinstance(model, Representation):
        return tf.TensorSpec((None, *model.stimulus_shape))
    if hasattr(model, "inputs"):
        inputs = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
        return tf.nest.map_structure(lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype), inputs)
    if reader.input_spec is not None:
        return reader.input_spec
    shapes = (model.get_build_config() or {}).get("input_shape")
    if shapes is None:
        return None
    return keras.tree.map_shape_structure(lambda shape: tf.TensorSpec((None, *shape[1:])), shapes)


def _endpoints(reader: Reader, priority: Priority, stimuli: Any, further: dict[str, Endpoint]) -> dict[str, Any]:
    model = reader.model

    def trace(function: Endpoint, spec: Any = stimuli) -> Any:
        traced = tf.function(function, input_signature=[spec], autograph=False)
        traced.get_concrete_function()
        return traced

    def reconstruct(x: Any) -> dict[str, tf.Tensor]:
        record = reader(x)
        own_target = {"target": record.target} if record.has("target") else {}
        return {"reconstruction": record.reconstruction, **own_target}

    endpoints = {}
    wanted = {
        "encode": lambda x: {"code": reader(x).code},
        "reconstruct": reconstruct,
        "priority": lambda x: {"priority": priority(reader(x))},
        **further,
    }
    for name, function in wanted.items():
        try:
            endpoints[name] = trace(function)
        except MissingField:
            continue  # the model doesn't give it, or it needs targets, which an endpoint doesn't take
    if not (isinstance(model, Representation) and "reconstruct" in endpoints):
        endpoints["serve"] = trace(lambda x: _named(reader(x).output))
    if "encode" in endpoints and hasattr(model, "decode"):
        width = endpoints["encode"].get_concrete_function().structured_outputs["code"].shape[1]
        code = tf.TensorSpec((None, width), name="code")
        endpoints["decode"] = trace(lambda z: {"reconstruction": tf.cast(model.decode(z), tf.float32)}, code)
    return endpoints


def _named(output: Any) -> dict[str, tf.Tensor]:
    """A flat dict, as a signature must return."""
    if not tf.nest.is_nested(output):
        return {"output": output}
    prefix = [] if isinstance(output, dict) else ["output"]
    return {"_".join(map(str, [*prefix, *path])): part for path, part in keras.tree.flatten_with_path(output)}


def _lookup_tables(model: keras.Layer) -> list[Any]:
    """The tables that layers hold, which Keras doesn't list among their weights."""
    found = []
    waiting = [value for layer in internals.all_layers(model) for value in vars(layer).values()]
    while waiting:
        value = waiting.pop()
        if isinstance(value, tf.saved_model.experimental.TrackableResource):
            found.append(value)
        elif isinstance(value, list | tuple | dict):
            waiting.extend(value.values() if isinstance(value, dict) else value)
    return found
