"""From draws of rows and levels to a `tf.data.Dataset` of batches."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from prl_keras.pipelines.presenter import Presenter
from prl_keras.pipelines.sources import Split

#: For each sample of a batch, its `row`, `level`, `seed` and `step`, and perhaps its `weight`.
Draws = dict[str, np.ndarray]


def with_stimuli(presenter: Presenter, split: Split, draws: Draws, rendered: bool) -> Draws:
    """Return a batch with its stimuli and any labels, in place of its rows.

    Args:
        presenter: Renders the stimuli.
        split: Holds them.
        draws: Those of the batch.
        rendered: Whether to give a model's inputs, as `stimuli`; or else the source's own, as `originals`.
    """
    batch = dict(draws)
    rows = batch.pop("row")
    if split.labels is not None:
        batch["label"] = split.labels[rows].astype(np.int32)
    if rendered:
        return {**batch, "stimuli": presenter.present(split, rows, batch["level"], batch["seed"])}
    return {**batch, "originals": split.take(rows)}


def as_dataset(
    presenter: Presenter,
    split: Split,
    draws: Callable[[], Iterator[Draws]],
    steps: int,
    *,
    in_step: bool = False,
    weighted: bool = False,
) -> tf.data.Dataset:
    """Return the batches that some draws stand for.

    Args:
        presenter: Renders the stimuli.
        split: Holds them.
        draws: Is called for each pass, and yields the draws of each batch.
        steps: The number of batches in a pass.
        in_step: Give the source's stimuli as `originals`, and leave rendering to the training step.
        weighted: Whether the draws have a `weight`.
    """
    renders_in_python = not in_step and (presenter.cache(split) or not presenter.design.compiles)

    def batches() -> Iterator[Draws]:
        return (with_stimuli(presenter, split, batch, renders_in_python) for batch in draws())

    def rendered(batch: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        stimuli = presenter.compiled_render(batch.pop("originals"), batch["level"], batch["seed"])
        return {**batch, "stimuli": stimuli}

    signature = {name: tf.TensorSpec((None,), tf.int32) for name in ("level", "seed", "step")}
    if split.labels is not None:
        signature["label"] = tf.TensorSpec((None,), tf.int32)
    if weighted:
        signature["weight"] = tf.TensorSpec((None,))
    if renders_in_python:
        signature["stimuli"] = tf.TensorSpec((None, *presenter.shape))
    else:
        signature["originals"] = tf.TensorSpec((None, *presenter.source.shape))
    dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
    if not (renders_in_python or in_step):
        dataset = dataset.map(tf.autograph.experimental.do_not_convert(rendered))
    # There is nothing to tune, and closing an iterator waits out the tuner's sleep: seconds in each epoch.
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.apply(tf.data.experimental.assert_cardinality(steps)).prefetch(2).with_options(options)


def dataset_for_testing(presenter: Presenter, batch_size: int, level: int | None) -> tf.data.Dataset:
    """Return the test split in order.

    Args:
        presenter: Has the split, and renders it.
        batch_size: The last batch may be shorter.
        level: The index of the level to show; or None for all in turn.
    """
    split, design = presenter.source.test, presenter.design
    rows = np.arange(len(split)) if level is None else design.rows_at(split, level)
    turn, wished = np.divmod(rows, len(design.levels))
    levels = design.levels_for(split, rows, wished) if level is None else np.full(len(rows), level)
    steps = np.arange(len(rows)) // batch_size
    columns = {"row": rows, "level": levels, "seed": presenter.test_seeds(rows, turn % design.variants), "step": steps}

    def draws() -> Iterator[Draws]:
        for start in range(0, len(rows), batch_size):
            yield {name: values[start : start + batch_size].astype(np.int32) for name, values in columns.items()}

    return as_dataset(presenter, split, draws, math.ceil(len(rows) / batch_size))
