"""Reading the code off a layer of a Sequential or Functional model."""

import keras
import tensorflow as tf

from prl_keras.core import internals
from prl_keras.core.errors import UserError, unknown


def with_code_output(model: keras.Model, code: str | None) -> keras.Model | None:
    """Return a model that shares the layers of `model`, and gives (output, code).

    Args:
        model: A built model.
        code: The name of the layer whose output is the code. By default it is "code", which needn't exist.

    Returns:
        The new model, or None if no layer was named and none called "code" can be read.

    Raises:
        UserError: If a layer was named, and it can't be read.
    """
    layers = {layer.name: layer for layer in model.layers}
    if code and code not in layers:
        raise unknown("code layer", code, layers)
    layer = layers.get(code or "code")
    if layer is None:
        return None

    # A model's own activity regulariser acts only if the model itself is called.
    graph = internals.layer_graph(model) if model.activity_regularizer is None else None
    outputs = [] if graph is None else internals.outputs_in_graph(graph, layer)
    if graph is not None and len(outputs) == 1:
        with tf.init_scope():
            return keras.Model(graph.input, (graph.output, outputs[0]))
    if not code:
        return None
    if graph is None:
        raise UserError(
            "code=... needs a Sequential or Functional model, without a call method or an activity regulariser of "
            "its own. Give this one an encode(x) method, or return a dict with the key 'code'."
        )
    raise UserError(f"The code layer {code!r} must be used once and have one output. It gives {len(outputs)}.")
