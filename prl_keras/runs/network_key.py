"""Telling whether two networks of a user's own differ in nothing but the values of their variables.

A function that makes a network may use its seed for anything, such as a fixed random mask. So the network is traced,
which costs far less than compiling it, and the graphs are compared.
"""

import hashlib
from typing import Any

import keras
import tensorflow as tf

from prl_keras.models.reader import Reader

_VARIABLE_OPERATIONS = {
    "ReadVariableOp",
    "ResourceGather",
    "AssignVariableOp",
    "AssignAddVariableOp",
    "AssignSubVariableOp",
}


def network_key(network: keras.Model, shape: tuple[int, ...]) -> str | None:
    """Return a hash of all that a network computes, in training and outside it. This builds the network.

    Args:
        network: Any model that `Prioritized` can wrap.
        shape: That of one input.

    Returns:
        None if it has anything that a trace doesn't show: constraints, a loss for the batch, state outside its
        variables, or functions of its own.
    """
    reader = Reader(network)

    def passes(x: tf.Tensor, seeds: tf.Tensor, step: tf.Tensor) -> list[Any]:
        outputs = []
        for training in (True, False):
            seen = reader.forward(x, seeds=seeds, step=step, training=training)
            fields = {name: getattr(seen.record, name) for name in seen.record.names()}
            outputs.append([fields, seen.added_losses, seen.weight_losses])
        return outputs

    inputs = tf.TensorSpec((None, *shape)), tf.TensorSpec((None,), tf.int32), tf.TensorSpec((), tf.int64)
    traced = tf.function(passes, autograph=False).get_concrete_function(*inputs)
    captured = _captured(traced, network)
    operations = _operations(traced.graph)
    has_constraint = any(weight.constraint is not None for weight in network.weights)
    if captured is None or operations is None or has_constraint or hasattr(network, "batch_loss"):
        return None
    trained = {id(variable) for variable in network.trainable_variables}
    variables = [(variable.shape, variable.dtype, id(variable) in trained) for variable in network.variables]
    outputs = tf.nest.map_structure(lambda output: None, traced.structured_outputs)
    return hashlib.sha256(repr([operations, captured, variables, outputs]).encode()).hexdigest()


def _captured(traced: Any, network: keras.Model) -> list[Any] | None:
    """Each tensor that the graph takes from outside: a variable's place in the network, or a constant's bytes."""
    places = {id(variable.value.handle): place for place, variable in enumerate(network.variables)}
    found: list[Any] = []
    for tensor in traced.captured_inputs:
        if id(tensor) in places:
            found.append(places[id(tensor)])
        elif tensor.dtype.is_numeric or tensor.dtype.is_bool:
            found.append(tensor.numpy().tobytes())
        else:
            return None
    return found


def _operations(graph: tf.Graph) -> list[Any] | None:
    """The graph without its names, which Keras numbers by what the process made before."""
    places = {operation: place for place, operation in enumerate(graph.get_operations())}
    found = []
    for operation in places:
        attributes = sorted(item for item in operation.node_def.attr.items() if not item[0].startswith("_"))
        has_hidden_state = operation.op_def.is_stateful and operation.type not in _VARIABLE_OPERATIONS
        if has_hidden_state or any(value.HasField("func") for _, value in attributes):
            return None
        inputs = [(places[tensor.op], tensor.value_index) for tensor in operation.inputs]
        found.append((operation.type, inputs, [value.SerializeToString(deterministic=True) for _, value in attributes]))
    return found
