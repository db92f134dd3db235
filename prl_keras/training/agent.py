"""The model that an active learner leaves: a representation, its priority, and a policy."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core.component import Configured, register
from prl_keras.core.errors import check_choice
from prl_keras.core.tensors import flat
from prl_keras.models.reader import Reader
from prl_keras.models.record import Record
from prl_keras.models.representation import Initializers, dense_stack
from prl_keras.priorities import Priority
from prl_keras.training.export import export_saved_model
from prl_keras.training.saving import check_loadable

_HIDDEN = (128, 64)
_ROWS_IN_A_BAND = 4


def policy_input(record: Record, sees: str) -> tf.Tensor:
    """Return what a policy `sees` of a `record`: its "code", or its "stimulus", of which pictures come in bands."""
    if sees == "code":
        return record.code
    if len(record.inputs.shape) != 4:
        return flat(record.inputs)
    band = (_ROWS_IN_A_BAND, 1)
    return flat(tf.nn.avg_pool2d(record.inputs, band, band, "SAME"))


def make_policy(inputs: int, actions: int, seed: int) -> keras.Model:
    """Return an untrained network from so many `inputs` to the values of so many `actions`. `seed` fixes it."""
    return dense_stack([inputs, *_HIDDEN, actions], Initializers(seed).pytorch, "policy")


@register
class Agent(Configured, keras.Model):
    """What `prl.load_model` gives for an agent's run. Calling it on views gives the value of each action.

    Args:
        model: The representation.
        priority: Its change was the reward.
        policy: From what it sees to the value of each action.
        moves: What each action adds to the offset.
        sees: "code" or "stimulus".
        **kwargs: For `keras.Model`.
    """

    def __init__(
        self,
        model: keras.Model,
        priority: Priority,
        policy: keras.Model,
        moves: Sequence[int],
        sees: str = "code",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice("sees", sees, ("code", "stimulus"))
        self.reader = Reader(model)
        self.model, self.priority, self.policy, self.moves, self.sees = model, priority, policy, moves, sees
        self.built = True

    def call(self, inputs: Any) -> tf.Tensor:
        """Return the value of each action, (N, actions), for a batch of views as `inputs`."""
        return self.policy(policy_input(self.reader(inputs), self.sees))

    def act(self, views: Any) -> np.ndarray:
        """Return the best action for each of a batch of `views`, as `Environments.step` takes them."""
        return np.argmax(self(views), axis=1)

    def check_savable(self) -> None:
        """Refuse an agent whose file couldn't be loaded again.

        Raises:
            UserError: If it holds a Python lambda, or an unregistered part or function.
        """
        check_loadable(self.get_config())

    def export(self, filepath: str | Path, **kwargs: Any) -> None:
        """Write a SavedModel as `Prioritized.export` does, with the further endpoint `policy`.

        That returns the `values` of the actions, the best `action`, and its `move`.

        Args:
            filepath: The folder.
            **kwargs: Only `input_signature` counts, as in Keras.
        """

        def policy(views: tf.Tensor) -> dict[str, tf.Tensor]:
            values = self.call(views)
            action = tf.argmax(values, 1)
            return {"values": values, "action": action, "move": tf.gather(list(self.moves), action)}

        export_saved_model(self.reader, self.priority, Path(filepath), kwargs.get("input_signature"), policy=policy)
