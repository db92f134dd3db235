"""Random numbers as a hash of per-sample seeds.

There is no state to save, and a sample's draws don't depend on its batch, its device or on XLA.
"""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf


def _scramble(x: tf.Tensor) -> tf.Tensor:
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        x = tf.bitwise.bitwise_xor(x, tf.bitwise.right_shift(x, shift)) * tf.constant(factor, tf.uint32)
    return tf.bitwise.bitwise_xor(x, tf.bitwise.right_shift(x, 16))


def mix(a: Any, b: Any) -> tf.Tensor:
    """Return a hash of two integer tensors, `a` and `b`, which broadcast, as non-negative int32."""
    a, b = (tf.cast(x, tf.uint32) for x in (a, b))
    step = tf.constant(0x9E3779B9, tf.uint32)
    hashed = _scramble(tf.bitwise.bitwise_xor(_scramble(a + step), b * step))
    return tf.cast(tf.bitwise.right_shift(hashed, 1), tf.int32)


def sample_seeds(seed: Any, step: Any, count: Any, first: Any = 0) -> tf.Tensor:
    """Return a seed for each of `count` positions, from `first` on, in one `step` of the run with `seed`."""
    return mix(mix(seed, step), first + tf.range(count))


def integers(seeds: tf.Tensor, purpose: str, shape: Sequence[int] = ()) -> tf.Tensor:
    """Return integers below 2**31, (N, *shape).

    Args:
        seeds: (N,), one for each sample.
        purpose: The name of the stream. Streams of different names are independent.
        shape: What is drawn for each sample.
    """
    stream = mix(seeds, zlib.crc32(purpose.encode()) >> 1)
    return tf.reshape(mix(stream[:, None], tf.range(math.prod(shape))), (tf.shape(seeds)[0], *shape))


def uniform(seeds: tf.Tensor, purpose: str, shape: Sequence[int] = ()) -> tf.Tensor:
    """Return draws that are uniform on (0, 1), ends excluded. `seeds`, `purpose` and `shape` are as for `integers`."""
    bits = tf.bitwise.right_shift(integers(seeds, purpose, shape), 8)
    return (tf.cast(bits, tf.float32) + 0.5) / 2**23


def normal(seeds: tf.Tensor, purpose: str, shape: Sequence[int] = ()) -> tf.Tensor:
    """Return standard normal draws, by Box and Muller's transform. The arguments are those of `integers`."""
    radius = tf.sqrt(-2 * tf.math.log(uniform(seeds, f"{purpose} radius", shape)))
    return radius * tf.cos(2 * math.pi * uniform(seeds, f"{purpose} angle", shape))
