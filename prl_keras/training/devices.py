"""The global batch, as each device of a `tf.distribute` strategy sees it. On one device these do nothing."""

import tensorflow as tf


def count() -> int:
    """Return the number of devices that share the step that is being traced."""
    return tf.distribute.get_strategy().num_replicas_in_sync if tf.distribute.get_replica_context() else 1


def gather(values: tf.Tensor) -> tf.Tensor:
    """Return every device's rows, in order.

    Args:
        values: This device's rows.
    """
    if count() == 1:
        return values
    # Without the shape, an axis of unknown size would be lost.
    gathered = tf.distribute.get_replica_context().all_gather(tf.convert_to_tensor(values), 0)
    return tf.ensure_shape(gathered, (None, *values.shape[1:]))


def first_row(rows: tf.Tensor) -> tf.Tensor | int:
    """Return where this device's samples begin in the global batch.

    Args:
        rows: How many samples this device has.
    """
    if count() == 1:
        return 0
    device = tf.distribute.get_replica_context().replica_id_in_sync_group
    return tf.reduce_sum(gather(rows[None])[:device])
