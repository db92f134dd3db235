"""The contract of a selector."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import keras
import tensorflow as tf
from typing_extensions import override

from prl_keras.core import randomness
from prl_keras.core.component import Component, register
from prl_keras.core.errors import UserError, check_number
from prl_keras.core.tensors import nan_last

__all__ = ["Draw", "Full", "Selector", "Shuffled", "WeightFunction", "as_selector"]

Scheduled: TypeAlias = float | keras.optimizers.schedules.LearningRateSchedule


@dataclass(frozen=True)
class Draw:
    """What a selector knows beside the scores.

    Attributes:
        seeds: (N,), for random draws.
        step: The number of training steps so far, for schedules.
        batch_size: The size of a full batch, if it is known; this one may be shorter.
    """

    seeds: tf.Tensor
    step: Any
    batch_size: int | None

    def value(self, setting: Scheduled) -> tf.Tensor:
        """Return a `setting` that is a number, or its value at this step if it is a schedule."""
        if callable(setting):
            return tf.cast(setting(self.step), tf.float64)
        return tf.constant(setting, tf.float64)

    def share(self, setting: Scheduled) -> tf.Tensor:
        """Return the `value` of a `setting`, clipped to [0, 1]."""
        return tf.cast(tf.clip_by_value(self.value(setting), 0, 1), tf.float32)

    def order(self, purpose: str) -> tf.Tensor:
        """Return a random permutation of the batch, from the stream called `purpose`."""
        return descending(randomness.integers(self.seeds, purpose))


class Selector(Component):
    """(N,) scores -> (N,) weights, which are never negative and carry no gradient. Write `call`.

    Multiplying all scores by a positive number changes no shipped selector's choice under its defaults.
    """

    #: Whether a batch may end up with no winner. Such a batch changes no weight of the network.
    may_reject_all = True

    def __call__(self, scores: Any, seed: Any = 0, step: Any = 0, batch_size: int | None = None) -> tf.Tensor:
        """Return the weights of a batch, (N,), as float32.

        Args:
            scores: (N,), the priorities.
            seed: Fixes the random draws, together with the step.
            step: The number of training steps so far.
            batch_size: The size of a full batch, if this one may be shorter.

        Raises:
            UserError: If `call` gives another shape.
        """
        self.built = True  # any state is made in __init__
        scores = nan_last(tf.cast(scores, tf.float32))
        draw = Draw(randomness.sample_seeds(seed, step, tf.shape(scores)[0]), step, batch_size)
        weights = tf.cast(self.call(scores, draw), tf.float32)
        if len(weights.shape) != 1:
            raise UserError(
                f"A selector must give one weight for each sample, shape (N,). Received: {tuple(weights.shape)}."
            )
        return tf.stop_gradient(weights)

    def call(self, scores: tf.Tensor, draw: Draw) -> tf.Tensor:
        """Return a weight for each sample, (N,).

        Args:
            scores: (N,), with -inf for a sample that has none.
            draw: The seeds, the step and the size of a full batch.
        """
        raise NotImplementedError

    def check(self, batch_size: int) -> None:
        """Refuse settings that don't suit the `batch_size`.

        Raises:
            UserError: With the remedy.
        """

    def winners(self, count: tf.Tensor, batch_size: int | None) -> tf.Tensor | None:
        """How many of `count` samples win, if that is known beforehand."""
        return None


@register
class Full(Selector):
    """The control that trains on every sample."""

    may_reject_all = False

    @override
    def call(self, scores: tf.Tensor, draw: Draw) -> tf.Tensor:
        return tf.ones_like(scores)


@register
class Shuffled(Selector):
    """The control for any selector: the same weights, dealt to the samples at random."""

    def __init__(self, selector: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.selector = as_selector(selector)
        self.may_reject_all = self.selector.may_reject_all

    @override
    def call(self, scores: tf.Tensor, draw: Draw) -> tf.Tensor:
        return tf.gather(self.selector.call(scores, draw), draw.order("shuffle"))

    @override
    def check(self, batch_size: int) -> None:
        self.selector.check(batch_size)

    @override
    def winners(self, count: tf.Tensor, batch_size: int | None) -> tf.Tensor | None:
        return self.selector.winners(count, batch_size)


@register
class WeightFunction(Selector):
    """Any function from scores to weights. A weight that is negative or not finite makes the loss NaN.

    Args:
        function: From N scores to N weights.

    Raises:
        UserError: If it can't be called.
    """

    def __init__(self, function: Callable[[tf.Tensor], tf.Tensor], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not callable(function):
            raise UserError(f"A selector must be a Selector or a function of the scores. Received: {function!r}.")
        self.function = function

    @override
    def call(self, scores: tf.Tensor, draw: Draw) -> tf.Tensor:
        weights = tf.cast(self.function(scores), tf.float32)
        return tf.where(weights >= 0, weights, float("nan"))


def as_selector(selector: Any) -> Selector:
    """Return `selector` as a `Selector`, wrapping a plain function.

    Raises:
        UserError: If it is a class, or can't be called.
    """
    if isinstance(selector, type):
        raise UserError(f"selector must be an instance. Received the class: write {selector.__name__}().")
    return selector if isinstance(selector, Selector) else WeightFunction(selector)


def descending(values: tf.Tensor) -> tf.Tensor:
    """Indices from the largest value to the smallest; equal values keep their order."""
    return tf.math.top_k(values, tf.shape(values)[0]).indices


def check_scheduled(name: str, setting: Scheduled, *bounds: float, whole: bool = False) -> None:
    """Check a `setting` as `check_number` does with `name`, `bounds` and `whole`; a schedule, at its first step.

    Raises:
        UserError: If it is out of range. A schedule's later values are clipped.
    """
    if isinstance(setting, keras.optimizers.schedules.LearningRateSchedule):
        check_number(name, float(setting(0)), *bounds)
    else:
        check_number(name, setting, *bounds, whole=whole)
