"""Skill learning: the distance from a code to its goal (López et al., Appendix B.5.3)."""

import math
from typing import Any

import tensorflow as tf
from typing_extensions import override

from prl_keras.core.component import register
from prl_keras.core.errors import check_number
from prl_keras.models.contrastive import Augment, random_view
from prl_keras.models.record import MissingField, Record
from prl_keras.priorities.base import Priority, code_shape, distances, finite_rows

__all__ = ["ClusterDistance", "ViewDistance"]


@register
class ViewDistance(Priority):
    """Prefer inputs whose code is far from the code of an augmented view of them.

    Both codes come from the frozen network, so that batch norm treats them alike.

    Args:
        augment: (stimuli, seeds) -> a random view of each.
    """

    def __init__(self, augment: Augment = random_view, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.augment = augment

    @override
    def call(self, record: Record) -> tf.Tensor:
        if self.augment is random_view and not record.inputs.shape[1:].is_fully_defined():
            raise MissingField(
                "The default view needs inputs of one size. Fix the model's input shape, or pass augment."
            )
        goal = record.rerun(self.augment(record.inputs, record.seeds)).code
        return tf.norm(record.rerun(record.inputs).code - goal, axis=1)


@register
class ClusterDistance(Priority):
    """Prefer codes that are far from the nearest of `clusters` centres.

    The centres start at the first codes seen, and each batch moves them by `rate` towards the mean of
    their members (online k-means). A centre without members jumps to a code of the batch.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(self, clusters: int = 10, rate: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_number("clusters", clusters, 1, 10_000, whole=True)
        check_number("rate", rate, 0, 1)
        self.clusters, self.rate = clusters, rate

    @override
    def state_shape(self, record: Record) -> tuple[int | None, ...]:
        return code_shape(record)

    @override
    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.centres = self.add_state("centres", (self.clusters, input_shape[1]))
        self.started = self.add_state("started")

    @override
    def calibrate(self, record: Record) -> None:
        self.prepare(record)
        code, usable = finite_rows(record.code)
        fresh = tf.gather(code, tf.range(self.clusters) % tf.shape(code)[0])
        centres = tf.where(self.started > 0, self.centres, fresh)
        members = tf.one_hot(tf.argmin(distances(code, centres), 1), self.clusters)
        members *= tf.cast(usable, tf.float32)[:, None]
        count = tf.reduce_sum(members, 0)[:, None]
        mean = tf.matmul(members, code, transpose_a=True) / tf.maximum(count, 1)
        self.centres.assign(tf.where(count > 0, centres + self.rate * (mean - centres), fresh))
        self.started.assign(1.0)

    @override
    def call(self, record: Record) -> tf.Tensor:
        code, usable = finite_rows(record.code)
        return tf.where(usable, tf.reduce_min(distances(code, self.centres), 1), -math.inf)
