"""Everything that relies on names or behaviour that TensorFlow, Keras and KerasTuner don't document.

No other file may. `tests/core/test_internals.py` has a test for each entry, so that a release that
changes one fails there, and not as a wrong number elsewhere.
"""

import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras.src.backend.common.global_state import get_global_attribute, set_global_attribute
from keras.src.backend.common.masking import get_keras_mask
from keras.src.losses.loss import squeeze_or_expand_to_same_rank
from keras.src.trainers.compile_utils import CompileLoss
from keras.src.trainers.trainer import model_supports_jit
from tensorflow.compiler.tf2xla.python import xla

# XLA


def is_tracing_for_xla() -> bool:
    """Return whether the code that is being traced will be compiled by XLA."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def optimization_barrier(x: tf.Tensor) -> tf.Tensor:
    """Return `x`, which XLA must then store, and can't fuse into the operations that read it."""
    return xla.optimization_barrier(x)[0]


def allows_xla(model: keras.Model) -> bool:
    """Return whether Keras would accept `jit_compile=True` for `model` on this machine."""
    return model_supports_jit(model)


# Layers and models


def name_counts() -> dict[str, int]:
    """Return how many objects of each kind Keras has named so far, as in "dense_3"."""
    return dict(get_global_attribute("object_name_uids", {}))


def set_name_counts(counts: dict[str, int]) -> None:
    """Make Keras go on naming from these `name_counts`."""
    set_global_attribute("object_name_uids", defaultdict(int, counts))


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Return `layer` and every layer inside it, at any depth."""
    return layer._flatten_layers()


def own_metrics(model: keras.Model) -> list[keras.Metric]:
    """Return the metrics that are attributes of `model` itself, without those of `compile` or of its layers."""
    return list(model._metrics)


def build_compiled_metrics(model: keras.Model, targets: Any, outputs: Any) -> None:
    """Make the variables of the metrics that were given to `compile`, without updating them."""
    if model._compile_metrics is not None and not model._compile_metrics.built:
        model._compile_metrics.build(targets, outputs)


def layer_graph(model: keras.Model) -> keras.Model | None:
    """Return the Functional model that does the work of calling `model`, or None if code of its own does."""
    if isinstance(model, keras.Sequential):
        return model._functional if type(model).call is keras.Sequential.call else None
    has_stock_call = type(model).call.__module__.startswith("keras.")
    return model if isinstance(model, keras.Function) and has_stock_call else None


def outputs_in_graph(graph: keras.Model, layer: keras.Layer) -> list[keras.KerasTensor]:
    """Return the outputs of every use of `layer` in `graph`.

    `layer.output` won't do: it is that of the first use anywhere, which for a nested model is its own graph.
    """
    nodes = [node for same_depth in graph._nodes_by_depth.values() for node in same_depth]
    return [output for node in nodes if node.operation is layer for output in node.outputs]


def adam_moments(adam: keras.optimizers.Adam, variable: keras.Variable) -> tuple[keras.Variable, keras.Variable]:
    """Return the running means of the gradient and of its square that `adam` keeps for `variable`."""
    index = adam._get_variable_index(variable)
    return adam._momentums[index], adam._velocities[index]


class SelfBuildingModel(keras.Model):
    """A model that builds itself on its first batch, and whose every `fit` starts where it is told to."""

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        """Do nothing. Under a strategy, Keras would use up a batch, and take a task's columns for inputs."""

    def forget_restored_epoch(self) -> None:
        """Drop the epoch that `BackupAndRestore` leaves behind, from which the next `fit` would start too."""
        self._initial_epoch = None


class _Diversion:
    """Stands in for an activity regulariser while any thread is inside `divert_activity_regularizers`."""

    # Under MirroredStrategy each device traces in a thread of its own, in turns.
    current = threading.local()

    def __init__(self, regularizer: Any) -> None:
        self.regularizer, self.users = regularizer, 0

    def __call__(self, output: tf.Tensor) -> tf.Tensor:
        return self.current.handler(self.regularizer, output)


@contextmanager
def divert_activity_regularizers(model: keras.Model, handler: Callable[[Any, tf.Tensor], tf.Tensor]) -> Iterator[None]:
    """Have layers call `handler(regularizer, output)` in place of `regularizer(output)`, within this block.

    Keras keeps only the batch's total of a penalty, and has no hook that shows the output of a layer inside a
    subclassed model. So this is the one place that changes a user's layers, and it puts them back.
    """
    layers = [layer for layer in all_layers(model) if layer.activity_regularizer is not None]
    for layer in layers:
        if not isinstance(layer.activity_regularizer, _Diversion):
            layer.activity_regularizer = _Diversion(layer.activity_regularizer)
        layer.activity_regularizer.users += 1
    _Diversion.current.handler = handler
    try:
        yield
    finally:
        _Diversion.current.handler = None
        for layer in layers:
            layer.activity_regularizer.users -= 1
            if not layer.activity_regularizer.users:
                layer.activity_regularizer = layer.activity_regularizer.regularizer


# Losses


def mask_of(values: tf.Tensor) -> tf.Tensor | None:
    """Return the mask that a layer or a loss attached to `values`, if any."""
    return get_keras_mask(values)


def match_ranks(first: tf.Tensor, second: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return both tensors, with a last axis of size 1 added or dropped as Keras's losses do it."""
    return squeeze_or_expand_to_same_rank(first, second)


def as_column(output: tf.Tensor) -> tf.Tensor:
    """Return (N,) as (N, 1), with the logits that Keras attaches to a sigmoid for a stable cross-entropy."""
    column = output[:, None]
    if hasattr(output, "_keras_logits"):
        column._keras_logits = output._keras_logits[:, None]
    return column


class LossMatch(NamedTuple):
    """One of the losses given to `compile`, with what Keras would call it on and multiply it by."""

    loss: keras.losses.Loss
    target: Any
    output: Any
    sample_weight: tf.Tensor | None
    factor: float


class LossMatcher(CompileLoss):
    """Keras's own pairing of losses, targets, outputs and weights, which stops short of calling the losses.

    Attributes:
        trackers: The means that Keras logs, one for each loss if there are several. The caller updates them.
    """

    trackers: Sequence[keras.Metric] = ()

    def build(self, y_true: Any, y_pred: Any) -> None:
        """Resolve the losses. Then have Keras note each call where it would make it, and update no tracker."""
        super().build(y_true, y_pred)
        self._flat_losses: list[Any] = [entry._replace(loss=partial(self._note, entry)) for entry in self._flat_losses]
        self.trackers = list(self._metrics)
        self._metrics[:] = [None] * len(self.trackers)

    def _note(self, entry: Any, target: Any, output: Any, sample_weight: Any) -> float:
        factor = 1.0 if entry.loss_weights is None else entry.loss_weights
        self._matches.append(LossMatch(entry.loss, target, output, sample_weight, factor))
        return 0.0

    def match(self, targets: Any, outputs: Any, sample_weight: Any) -> list[LossMatch]:
        """Return an entry for each loss, in the order of `trackers`."""
        self._matches: list[LossMatch] = []
        self(targets, outputs, sample_weight)
        return self._matches


# tf.data


def dataset_inputs(dataset: tf.data.Dataset) -> list[tf.data.Dataset]:
    """Return the Datasets that `dataset` reads."""
    return dataset._inputs()


def dataset_step(dataset: tf.data.Dataset) -> str:
    """Return the name of the last step that made `dataset`, such as "Map" or "Prefetch"."""
    name = type(dataset).__name__.strip("_").removesuffix("Dataset")
    if name == "ParallelMap" and dataset._deterministic == "false":
        return "UnorderedMap"
    return name


# KerasTuner


def weight_saver(callbacks: Sequence[Any]) -> Any:
    """Return the one of a tuner's callbacks that saves a trial's weights to its `filepath`, or None."""
    from keras_tuner.src.engine.tuner_utils import SaveBestEpoch

    return next((callback for callback in callbacks if isinstance(callback, SaveBestEpoch)), None)


def restore_grid_order(oracle: Any) -> None:
    """Give a reloaded grid oracle the order of its trials again, which it doesn't save."""

    def compare(first: str, second: str) -> int:
        return oracle._compare(*(oracle.trials[name].hyperparameters.values for name in (first, second)))

    for name in sorted(oracle.start_order, key=functools.cmp_to_key(compare)):
        oracle._ordered_ids.insert(name)
    oracle._populate_next = list(oracle.start_order)


def forget_ended_retries(oracle: Any) -> None:
    """Keep a reloaded oracle from repeating a trial that it saved as ongoing just as it ended."""
    oracle._retry_queue = [trial for trial in dict.fromkeys(oracle._retry_queue) if trial not in oracle.end_order]


def hyperband_brackets(oracle: Any) -> list[int]:
    """Return the number of trials in each of a Hyperband oracle's brackets. It starts with the last."""
    brackets = range(oracle._get_num_brackets())
    return [sum(oracle._get_size(bracket, rung) for rung in range(bracket + 1)) for bracket in brackets]
