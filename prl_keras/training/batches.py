"""Making sense of whatever `fit` was given."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core import internals
from prl_keras.core.errors import UserError
from prl_keras.pipelines.plan import Plan


class Batch(NamedTuple):
    """Keras's (x, y, sample_weight), and the other columns of a task's batch."""

    x: Any
    y: Any
    sample_weight: Any
    columns: Mapping[str, tf.Tensor]

    @property
    def size(self) -> tf.Tensor:
        """The number of samples."""
        return tf.shape(_first_array(self.x))[0]

    def map(self, change: Callable[[tf.Tensor], tf.Tensor]) -> "Batch":
        """Return the batch with `change` applied to each tensor."""
        return tf.nest.map_structure(lambda part: None if part is None else change(part), self)


def unpack(data: Any, plan: Plan | None = None) -> Batch:
    """Return the parts of one batch.

    Args:
        data: x, or (x, y), or (x, y, sample_weight). x may be a task's dict, or one of `stimuli` and `sample`.
        plan: Renders the stimuli of `task.train(in_step=True)`.

    Raises:
        UserError: If the stimuli are still to be rendered, and there is no plan.

    Example:
        >>> unpack(({"stimuli": [[0.5]], "sample": [7]}, [1]))
        Batch(x=[[0.5]], y=[1], sample_weight=None, columns={'sample': [7]})
    """
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    if not has_columns(x):
        return Batch(x, y, sample_weight, {})
    columns = dict(x)
    if "stimuli" in columns:
        return Batch(columns.pop("stimuli"), y, sample_weight, columns)
    if plan is None:
        raise UserError("A Dataset made with in_step=True is for fit alone. Here use task.test().")
    render = plan.presenter.render if internals.is_tracing_for_xla() else plan.presenter.compiled_render
    return Batch(render(columns.pop("originals"), x["level"], x["seed"]), y, sample_weight, columns)


def has_columns(x: Any) -> bool:
    """Return whether `x` holds facts about the samples beside the model's inputs."""
    return isinstance(x, Mapping) and ({"level", "seed", "step"} <= set(x) or set(x) == {"stimuli", "sample"})


def with_task_columns(dataset: tf.data.Dataset, plan: Plan) -> tf.data.Dataset:
    """Return a mapped `task.train()` with the columns that the map dropped, such as each sample's level.

    Args:
        dataset: The mapped Dataset.
        plan: The plan behind it.
    """
    x, _, _ = keras.utils.unpack_x_y_sample_weight(dataset.element_spec)
    if has_columns(x) and "level" in x and (plan.yoke is None or "weight" in x):
        return dataset

    @tf.autograph.experimental.do_not_convert
    def attach(data: Any, columns: dict[str, tf.Tensor]) -> Any:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        x = {**columns, **x} if has_columns(x) else {**columns, "stimuli": x}
        return keras.utils.pack_x_y_sample_weight(x, y, sample_weight)

    return tf.data.Dataset.zip(dataset, plan.columns()).map(attach)


def is_arrays(x: Any) -> bool:
    """Return whether Keras will cut `x` into batches itself."""
    comes_in_batches = tf.data.Dataset | tf.distribute.DistributedDataset | keras.utils.PyDataset | Iterator
    return not (isinstance(x, comes_in_batches) or hasattr(x, "batch_sampler"))


def with_row_numbers(x: Any) -> Any:
    """Return arrays with a column `sample` of their rows, which Keras then shuffles along with them."""
    if has_columns(x):
        return x
    return {"stimuli": x, "sample": np.arange(_first_array(x).shape[0])}


def count_samples(data: Any) -> int:
    """Return the number of samples in a batch that is at hand.

    Args:
        data: As for `unpack`.

    Raises:
        UserError: If it is no batch, or its columns and its inputs differ in length.
    """
    x, _, _ = keras.utils.unpack_x_y_sample_weight(data)
    inputs = x.get("stimuli", x) if has_columns(x) else x
    shape = _first_array(inputs).shape
    if not len(shape):
        raise UserError("The data must come in batches. Call .batch(size) on the Dataset.")
    if has_columns(x) and "level" in x and len(x["level"]) != shape[0]:
        raise UserError(
            f"A map of task.train() must keep one row for each of a batch's {len(x['level'])} stimuli. Received: "
            f"{shape[0]} rows. Pass further views as further inputs, or make them inside the model."
        )
    return shape[0]


def as_tensors(data: Any) -> Any:
    """Return a batch with its arrays as tensors, and with None for an optional input that is absent."""

    def as_tensor(values: Any) -> Any:
        if values is None or isinstance(values, tf.experimental.Optional):
            return None
        if tf.is_tensor(values) or isinstance(values, tf.distribute.DistributedValues):
            return values
        tensor = tf.convert_to_tensor(np.asarray(values))
        return tf.cast(tensor, keras.config.floatx()) if tensor.dtype == tf.float64 else tensor

    return tf.nest.map_structure(as_tensor, data)


def _first_array(x: Any) -> Any:
    return next(part for part in tf.nest.flatten(x) if hasattr(part, "shape"))
