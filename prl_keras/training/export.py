"""A SavedModel that needs nothing but TensorFlow."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from prl_keras.core.errors import UserError
from prl_keras.core.files import atomic
from prl_keras.models import MissingField, Representation
from prl_keras.models.reader import Reader
from prl_keras.priorities import Priority

_PARTS = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}


def export_saved_model(reader: Reader, priority: Priority, folder: Path, input_signature: Any = None) -> None:
    """Write each endpoint that the model can give. Every one returns a dict."""
    held = {entry.name for entry in folder.iterdir()} - {".DS_Store"} if folder.is_dir() else set()
    if folder.is_file() or (held and not {"saved_model.pb"} <= held <= _PARTS):
        raise UserError(f"{folder} holds something that isn't a SavedModel. Choose another folder.")
    model = reader.model
    stimuli = input_signature[0] if input_signature else _input_spec(reader)
    if isinstance(stimuli, tf.TensorSpec):
        stimuli = tf.TensorSpec(stimuli.shape, stimuli.dtype, "stimuli")
    example = reader(tf.nest.map_structure(lambda s: tf.zeros([n or 2 for n in s.shape], s.dtype), stimuli))

    endpoints: dict[str, tuple[Callable[[Any], dict[str, Any]], Any]] = {}
    if example.has("code"):
        endpoints["encode"] = (lambda x: {"code": reader(x).code}, stimuli)
        if hasattr(model, "decode"):
            code = tf.TensorSpec((None, example.code.shape[1]), name="code")
            endpoints["decode"] = (lambda z: {"reconstruction": tf.cast(model.decode(z), tf.float32)}, code)
    if example.has("reconstruction"):
        endpoints["reconstruct"] = (lambda x: {"reconstruction": reader(x).reconstruction}, stimuli)
    else:
        endpoints["serve"] = (lambda x: _named(reader(x).output), stimuli)
    try:
        priority(example)
        endpoints["priority"] = (lambda x: {"priority": priority(reader(x))}, stimuli)
    except MissingField:
        pass  # it needs targets, which an endpoint doesn't take

    module = tf.Module()
    module.weights = [variable.value for variable in (*model.variables, *priority.variables)]
    signatures = {}
    for name, (function, spec) in endpoints.items():
        signatures[name] = tf.function(function, input_signature=[spec], autograph=False)
        setattr(module, name, signatures[name])
    signatures["serving_default"] = signatures.get("reconstruct") or signatures["serve"]
    with atomic(folder) as scratch:
        tf.saved_model.save(module, str(scratch), signatures)


def _named(output: Any) -> dict[str, tf.Tensor]:
    if isinstance(output, dict):
        return output
    return {f"output_{i}": part for i, part in enumerate(output)} if tf.nest.is_nested(output) else {"output": output}


def _input_spec(reader: Reader) -> Any:
    model = reader.model
    if isinstance(model, Representation):
        return tf.TensorSpec((None, *model.stimulus_shape))
    if hasattr(model, "inputs"):
        inputs = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
        return tf.nest.map_structure(lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype), inputs)
    if reader.input_spec is not None:
        return reader.input_spec
    shape = (model.get_build_config() or {}).get("input_shape")
    if shape is None:
        raise UserError("The model's inputs are unknown. Pass input_signature=[tf.TensorSpec(...)] to export.")
    return tf.TensorSpec((None, *shape[1:]))
