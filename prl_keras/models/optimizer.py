"""Adam as PyTorch has it."""

from typing import Any

import keras
import tensorflow as tf
from typing_extensions import override

from prl_keras.core.component import register
from prl_keras.core.internals import adam_moments

__all__ = ["CoupledAdam"]


@register
class CoupledAdam(keras.optimizers.Adam):
    """Adam with `coupled_decay` × weight added to each gradient, and ε added after the bias correction.

    Keras's own `weight_decay` is decoupled, and at the paper's 1e-5 it rounds to nothing in float32.

    Args:
        learning_rate: A number or a Keras schedule.
        coupled_decay: The share of each weight that is added to its gradient.
        epsilon: Keeps the step finite.
        **kwargs: As for Keras's Adam.
    """

    def __init__(
        self, learning_rate: Any = 1e-3, coupled_decay: float = 1e-5, epsilon: float = 1e-8, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, epsilon=epsilon, **kwargs)
        self.coupled_decay = coupled_decay

    @override
    def update_step(self, gradient: tf.Tensor, variable: keras.Variable, learning_rate: tf.Tensor) -> None:
        mean, square = adam_moments(self, variable)
        gradient = tf.convert_to_tensor(gradient) + self.coupled_decay * variable
        self.assign_add(mean, (gradient - mean) * (1 - self.beta_1))
        self.assign_add(square, (tf.square(gradient) - square) * (1 - self.beta_2))
        step = tf.cast(self.iterations + 1, tf.float32)
        root = tf.sqrt(1 - self.beta_2**step)
        size = learning_rate * root / (1 - self.beta_1**step)
        self.assign_sub(variable, size * mean / (tf.sqrt(square) + self.epsilon * root))

    @override
    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "coupled_decay": self.coupled_decay}
