"""Letting one compiled model serve many runs.

A worker's model is an engine: each run puts its own initial weights into it, and takes the trained ones out again into
a twin, which has the run's own seed and settings in its config and is the one that is saved. A run alone does just the
same, so its result can't differ.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from prl_keras.core.origin import is_shipped
from prl_keras.core.own_code import OwnCode
from prl_keras.runs.network_key import network_key
from prl_keras.selectors import Selector, Shuffled, TopK
from prl_keras.settings.describe import describe
from prl_keras.settings.runs import LearnerSettings


def engine_key(settings: LearnerSettings, network: keras.Model, task: Any, *others: Any) -> str | None:
    """Return a key that differs wherever two runs would compile different steps.

    Args:
        settings: Those of the network and the priority count, but not the seed.
        network: The run's untrained network.
        task: A task or a world. Its shape and its defaults count, but not its stimuli.
        *others: All else that the step is made from.

    Returns:
        None for a network of the user's own of which that can't be told.
    """
    is_shipped_network = settings.model is None or isinstance(settings.model, Mapping)
    computation = "shipped" if is_shipped_network else network_key(network, task.shape)
    if computation is None:
        return None
    parts = describe([settings.model, settings.latent, settings.sparsity, task.network, settings.priority])
    return json.dumps([computation, parts, OwnCode().hash([task.shape, task.energy, *others])])


class InitialValues:
    """The values that some `variables` have now, which `restore` gives them again."""

    def __init__(self, variables: Sequence[keras.Variable]) -> None:
        self._values = [(variable, variable.numpy()) for variable in variables]

    def restore(self) -> None:
        """Put the values back."""
        for variable, value in self._values:
            variable.assign(value)


def copy_values(source: Sequence[keras.Variable], target: Sequence[keras.Variable]) -> None:
    """Give each variable of `target` the value of its counterpart in `source`."""
    for theirs, ours in zip(source, target, strict=True):
        if theirs is not ours:
            ours.assign(theirs.numpy())


def bring_up_to_date(twin: Any, engine: Any) -> None:
    """Give a compiled `twin` all that `engine` has learnt, with the optimizer's state. Both are `Prioritized`."""
    twin.built, twin.reader.input_spec = True, engine.reader.input_spec
    twin.reader.may_reconstruct = engine.reader.may_reconstruct
    if not twin.optimizer.built:
        twin.optimizer.build(twin.trainable_variables)
    copy_values([*engine.variables, *engine.optimizer.variables], [*twin.variables, *twin.optimizer.variables])


class Dial(keras.optimizers.schedules.LearningRateSchedule):
    """A schedule that stays at one number, which can be `set` after the step that reads it is compiled."""

    def __init__(self) -> None:
        self._number = tf.Variable(0.0, trainable=False, dtype=tf.float64)

    def __call__(self, step: Any) -> tf.Tensor:
        """Return the number, whatever the `step`."""
        return self._number.read_value()

    def set(self, number: float) -> None:
        """Change the `number`."""
        self._number.assign(number)


def without_epsilon(selector: Selector, stand_in: Any = 0.0) -> tuple[Selector, float]:
    """Return a selector that has `stand_in` in place of the ε of this `selector`, and that ε.

    A selector that has no constant ε, or is a user's own, comes back as it is.

    Example:
        >>> from prl_keras.selectors import Uniform
        >>> selector, epsilon = without_epsilon(Uniform(5))
        >>> selector.arguments, epsilon
        ({'k': 5, 'epsilon': 0.0}, 1.0)
    """
    if type(selector) is Shuffled:
        inner, inner_epsilon = without_epsilon(selector.selector, stand_in)
        return Shuffled(inner), inner_epsilon
    epsilon = getattr(selector, "epsilon", None)
    if not (is_shipped(type(selector)) and isinstance(epsilon, int | float)):
        return selector, 0.0
    kind = TopK if isinstance(selector, TopK) else type(selector)  # so PRL and its uniform control share a step
    return kind(**{**selector.arguments, "epsilon": stand_in}), epsilon
