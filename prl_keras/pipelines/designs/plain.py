"""The design in which stimuli have no levels: a diet, or stimuli that people have rated one by one."""

import tensorflow as tf

from prl_keras.pipelines.designs.manipulated import Everywhere
from prl_keras.pipelines.sources import Source


class Plain(Everywhere):
    """Shows every stimulus as it is, at one level."""

    name = "stimuli"
    levels = ("all",)

    def check(self, source: Source) -> None:
        """Accept any stimuli."""

    def apply(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        """Return the stimuli as they are."""
        return stimuli
