"""Setting a model up for one `fit`, on a task or on any other data."""

from typing import Any

import keras
import tensorflow as tf

from prl_keras.core.errors import UserError
from prl_keras.pipelines.plan import Plan
from prl_keras.training import batches
from prl_keras.training.epochs import EpochKeeper, Tally, lay_out_epochs
from prl_keras.training.step import PrioritizedStep, StepSettings

_KERAS_BATCH_SIZE = 32


def start_on_data(model: PrioritizedStep, arguments: dict[str, Any]) -> list[Any]:
    """Set the step up for anything but a task.

    Args:
        model: The model that is about to be fitted.
        arguments: Those of Keras's `fit`. `x` is replaced if the step needs more columns.

    Returns:
        The callbacks that must run before the user's.
    """
    is_arrays, winners = batches.is_arrays(arguments["x"]), model.winners
    # The size of other data's batches shows only in the first of them.
    batch_size = (arguments.get("batch_size") or _KERAS_BATCH_SIZE) if is_arrays else None
    model.use_step_settings(StepSettings(batch_size=batch_size))
    if winners is None:
        return []
    if is_arrays:
        arguments["x"] = batches.with_row_numbers(arguments["x"])
    return [keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: winners.start_epoch(epoch))]


def start_on_task(model: PrioritizedStep, plan: Plan, total_epochs: int | None, arguments: dict[str, Any]) -> list[Any]:
    """Set the step up for a task's Dataset.

    Args:
        model: The model that is about to be fitted.
        plan: The plan behind the Dataset.
        total_epochs: The epochs of all fits together, if the user gave them.
        arguments: Those of Keras's `fit`. `x` is replaced if the step needs more columns.

    Returns:
        The callbacks that must run before the user's. The first is the `EpochKeeper`.

    Raises:
        UserError: If the arguments don't suit the plan.
    """
    dataset = arguments["x"]
    _, targets, _ = keras.utils.unpack_x_y_sample_weight(dataset.element_spec)
    if arguments.get("class_weight") is not None and targets is None:
        raise UserError("class_weight needs (x, y) data. Map task.train() to (batch, batch['label']).")
    model.selector.check(plan.batch_size)
    lay_out_epochs(model, plan, total_epochs, arguments)
    if model.seed is None:
        model.draw_seed.assign(plan.seed)

    # A new tally means a new trace, so that of the last fit is kept if it fits.
    earlier, tally = model.step_settings.plan, model.step_settings.tally
    if tally is None or earlier is None or (earlier.presenter, earlier.steps) != (plan.presenter, plan.steps):
        with model.distribute_strategy.scope():
            tally = Tally(plan)
    weights_may_vanish = plan.has_batch_without_winner or not plan.made(dataset)
    model.use_step_settings(StepSettings(plan, tally, plan.batch_size, weights_may_vanish))
    keeper, winners = EpochKeeper(plan, tally), model.winners
    callbacks: list[Any] = [keeper]
    if _is_quicker_without_tf_data(model, plan, dataset):
        arguments["x"] = _placeholders(plan.steps)

        def feed(epoch_of_fit: int, logs: Any) -> None:
            model.train_function.feed(plan.batches_for_step(*keeper.current_epoch()))

        callbacks.append(keras.callbacks.LambdaCallback(on_epoch_begin=feed))
    else:
        arguments["x"] = batches.with_task_columns(dataset, plan)
    if winners is None:
        return callbacks

    def start_epoch(epoch_of_fit: int, logs: Any) -> None:
        epoch, total = keeper.current_epoch()
        winners.start_epoch(epoch, plan.draws(epoch, total)["row"], plan.levels)

    return [*callbacks, keras.callbacks.LambdaCallback(on_epoch_begin=start_epoch)]


def _is_quicker_without_tf_data(model: PrioritizedStep, plan: Plan, dataset: tf.data.Dataset) -> bool:
    """On one CPU the step renders the stimuli itself, and there is nothing for a pipeline to do meanwhile."""
    on_one_cpu = model.distribute_strategy.num_replicas_in_sync == 1 and not tf.config.get_visible_devices("GPU")
    return on_one_cpu and plan.made(dataset) and plan.presenter.design.compiles


def _placeholders(steps: int) -> tf.data.Dataset:
    """Keras counts an epoch's steps by a Dataset, even if nothing is taken from it."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return tf.data.Dataset.from_tensor_slices(tf.zeros((steps, 1))).with_options(options)
