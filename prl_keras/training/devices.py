"""The global batch, as each device of a `tf.distribute` strategy sees it. On one device these do nothing."""

import tensorflow as tf


def count() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync if tf.distribute.get_replica_context() else 1


def gather(values: tf.Tensor) -> tf.Tensor:
    """Every device's rows, in order, without a gradient."""
    if count() == 1:
        return tf.stop_gradient(values)
    # Not all_gather, whose keys clash with those of an earlier strategy in the same process.
    gathered = tf.distribute.get_replica_context().merge_call(
        lambda strategy, parts: strategy.gather(parts, 0), (tf.stop_gradient(values),)
    )
    return tf.ensure_shape(gathered, (None, *values.shape[1:]))


def gather_with_gradient(values: tf.Tensor) -> tf.Tensor:
    """For a loss of the global batch, of which each device then takes 1/count: its own rows make up for that."""
    if count() == 1:
        return values
    rows, gathered = tf.shape(values)[0], gather(values)
    before = first_row(rows)
    margins = [(before, tf.shape(gathered)[0] - before - rows), *[(0, 0)] * (len(values.shape) - 1)]
    return gathered + count() * tf.pad(values - tf.stop_gradient(values), margins)


def first_row(rows: tf.Tensor) -> tf.Tensor | int:
    """Where this device's `rows` samples begin in the global batch."""
    if count() == 1:
        return 0
    device = tf.distribute.get_replica_context().replica_id_in_sync_group
    return tf.reduce_sum(gather(rows[None])[:device])
