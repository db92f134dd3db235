"""The global batch, as each device of a `tf.distribute` strategy sees it. On one device these do nothing."""

import tensorflow as tf


def count() -> int:
    return tf.distribute.get_strategy().num_replicas_in_sync if tf.distribute.get_replica_context() else 1


def gather(values: tf.Tensor) -> tf.Tensor:
    """Every device's rows, in order."""
    if count() == 1:
        return values
    # Without the shape, an axis of unknown size would be lost.
    gathered = tf.distribute.get_replica_context().all_gather(tf.convert_to_tensor(values), 0)
    return tf.ensure_shape(gathered, (None, *values.shape[1:]))


def first_row(rows: tf.Tensor) -> tf.Tensor | int:
    """Where this device's `rows` samples begin in the global batch."""
    if count() == 1:
        return 0
    device = tf.distribute.get_replica_context().replica_id_in_sync_group
    return tf.reduce_sum(gather(rows[None])[:device])
