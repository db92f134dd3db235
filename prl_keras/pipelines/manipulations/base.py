"""The contract of a manipulation, and those made from functions or from other manipulations."""

import inspect
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from typing_extensions import override

from prl_keras.core import randomness
from prl_keras.core.component import Component, register
from prl_keras.core.errors import UserError, check_number
from prl_keras.core.tensors import materialize, per_sample

__all__ = ["Crossed", "Function", "Manipulation"]

MAX_LEVELS = 256


def level_name(value: Any) -> str:
    """Return the name of the level with this `value`. A number has no needless zeros."""
    return f"{value:.10g}" if isinstance(value, numbers.Real) else str(value)


def checked_levels(name: str, values: Iterable[Any], *bounds: float, whole: bool = False) -> list[Any]:
    """Return a manipulation's numeric levels as a list.

    Args:
        name: That of its argument, for the message.
        values: What was given.
        *bounds: The least and the largest value allowed.
        whole: Whether they must be integers.

    Raises:
        UserError: If they are no list of such numbers.
    """
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise UserError(f"{name} must be a list of levels. Received: {name}={values!r}.")
    values = list(values)
    for value in values:
        check_number(name, value, *bounds, whole=whole)
    return values


class Manipulation(Component):
    """(stimuli, level of each, seed) -> stimuli: batched, stateless, and compiled by XLA. Write `call`.

    Images are (N, height, width, channels). Sounds are waves (N, samples, ears), before the spectrogram.

    Args:
        levels: The levels' values or names.

    Attributes:
        levels: The levels' names.
        variants: Ways to show one level, such as a shift's two signs. `seed % variants` picks one: at
            random in training, while tests average over them all.
        noisy: Whether the seed matters beyond the variant.
        domain: "image", "sound", or None for either.
        compiles: False for code that must run outside a graph.

    Raises:
        UserError: Unless there are 2 to 256 of them, all different.
    """

    variants = 1
    noisy = False
    compiles = True
    domain: str | None = "image"

    def __init__(self, levels: Iterable[Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        names = tuple(level_name(level) for level in levels)
        if not 2 <= len(names) <= MAX_LEVELS or len(set(names)) < len(names):
            raise UserError(
                f"{type(self).__name__} needs 2 to {MAX_LEVELS} levels that differ. "
                f"Received {len(names)}: {names[:12]}."
            )
        object.__setattr__(self, "levels", names)  # a plain tuple, not one that Keras tracks

    levels: tuple[str, ...]

    @property
    def task_name(self) -> str:
        """What reports call a task that has this manipulation."""
        return type(self).__name__.lower()

    def __call__(self, stimuli: Any, level: Any, seed: Any = 0) -> tf.Tensor:
        """`level` holds indices into `levels`: one, or (N,). `seed` is one for the batch, or (N,)."""
        stimuli = tf.cast(stimuli, tf.float32)
        count = tf.shape(stimuli)[0]
        seeds = tf.cast(seed, tf.int32)
        if len(seeds.shape) == 0:
            seeds = randomness.sample_seeds(seeds, 0, count)
        if self.domain == "sound" and len(stimuli.shape) == 2:
            stimuli = stimuli[..., None]
        if self.domain and len(stimuli.shape) != {"image": 4, "sound": 3}[self.domain]:
            raise UserError(f"{type(self).__name__} takes a batch of {self.domain}s. Received: shape {stimuli.shape}.")
        changed = self.call(stimuli, tf.broadcast_to(tf.cast(level, tf.int32), (count,)), seeds)
        # A step reads an image several times. A sound is read once, and storing its ears interleaved is slow.
        return materialize(changed) if self.domain == "image" else changed

    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        """Return the changed stimuli, of one shape at all levels.

        Args:
            stimuli: A batch, as float32.
            level: (N,), each one's index into `levels`.
            seeds: (N,), for each one's variant and any other draw.
        """
        raise NotImplementedError

    def cut_off(self, stimuli: np.ndarray, level: int) -> np.ndarray | None:
        """Return the share of each of `stimuli` that a `level` pushes out of view, or None if it moves nothing."""
        return None


def of_level(values: Sequence[float], level: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Return for each sample the entry of `values` at its `level`, shaped to broadcast against `like`."""
    return per_sample(tf.gather(np.array(values, np.float32), level), like)


@keras.saving.register_keras_serializable("prl", "ManipulationFunction")  # a priority has this name too
class Function(Manipulation):
    """Any function `f(stimuli, value)` or `f(stimuli, value, seed)`, in NumPy or TensorFlow.

    It gets an array of the stimuli that share a level, and that level's value. It runs in the input
    pipeline, and is not compiled.

    Args:
        function: Returns the changed stimuli, of one shape at all levels.
        levels: The values, or a dict from names to values.

    Raises:
        UserError: If the function can't be called in either way, or when it gives stimuli of different shapes.
    """

    domain = None
    compiles = False

    def __init__(self, function: Callable[..., Any], levels: Sequence[Any] | Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(levels, **kwargs)
        self.function = function
        object.__setattr__(self, "values", tuple(levels.values() if isinstance(levels, Mapping) else levels))
        parameters = inspect.signature(function).parameters.values()
        by_position = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        self.seed_by_name = any(each.name == "seed" and each.kind is not each.POSITIONAL_ONLY for each in parameters)
        self.noisy = self.seed_by_name or sum(each.default is each.empty for each in by_position) > 2
        positional, keywords = self._call_with("stimuli", "value", 0)
        try:
            inspect.signature(function).bind(*positional, **keywords)
        except TypeError as error:
            raise UserError(
                f"A manipulation is called as f(stimuli, value) or f(stimuli, value, seed), but this one can't be: "
                f"{error}. Give its other parameters defaults."
            ) from None

    @property
    @override
    def task_name(self) -> str:
        name = getattr(self.function, "__name__", "")  # a partial has none, and a lambda's is "<lambda>"
        return name if name.isidentifier() else super().task_name

    def _call_with(self, stimuli: Any, value: Any, seed: int) -> tuple[tuple[Any, ...], dict[str, int]]:
        """The function's positional and keyword arguments."""
        if self.seed_by_name:
            return (stimuli, value), {"seed": seed}
        return ((stimuli, value, seed) if self.noisy else (stimuli, value)), {}

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        stimuli, level, seeds = (np.asarray(tensor) for tensor in (stimuli, level, seeds))
        result = None
        for index in np.unique(level):
            rows = level == index
            positional, keywords = self._call_with(stimuli[rows], self.values[index], int(seeds[rows][0]))
            changed = np.asarray(self.function(*positional, **keywords), np.float32)
            result = np.empty((len(level), *changed.shape[1:]), np.float32) if result is None else result
            if changed.shape != result[rows].shape:
                raise UserError(
                    f"At level {self.levels[index]} the manipulation gave shape {changed.shape}, not "
                    f"{result[rows].shape}. It must return one stimulus for each, of one shape at all levels."
                )
            result[rows] = changed
        return tf.constant(result)


@register
class Crossed(Manipulation):
    """Every level of `first`, followed by every level of `second`. Levels are named "a/b".

    Raises:
        UserError: If one is no manipulation, one is of images and one of sounds, or there are over 256 pairs.

    Example:
        >>> from prl_keras.pipelines.manipulations import Blur, Colour
        >>> Crossed(Colour(["red", "blue"]), Blur([0, 1])).levels
        ('red/0', 'red/1', 'blue/0', 'blue/1')
    """

    def __init__(self, first: Manipulation, second: Manipulation, **kwargs: Any) -> None:
        if not (isinstance(first, Manipulation) and isinstance(second, Manipulation)):
            raise UserError("Crossed takes two manipulations. Wrap a function in Function(f, levels).")
        super().__init__([f"{a}/{b}" for a in first.levels for b in second.levels], **kwargs)
        if {first.domain, second.domain} == {"image", "sound"}:
            raise UserError("A manipulation of images can't be crossed with one of sounds.")
        self.first, self.second = first, second
        self.domain = first.domain or second.domain
        self.variants = first.variants * second.variants
        self.noisy, self.compiles = first.noisy or second.noisy, first.compiles and second.compiles

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        count = len(self.second.levels)
        # The second gets fresh bits, so that two noises differ, and keeps its part of the variant.
        variant = seeds // self.first.variants % self.second.variants
        fresh = randomness.mix(seeds, 1) // (2 * self.second.variants) * self.second.variants
        return self.second(self.first(stimuli, level // count, seeds), level % count, fresh + variant)

    @override
    def cut_off(self, stimuli: np.ndarray, level: int) -> np.ndarray | None:
        first, second = divmod(level, len(self.second.levels))
        shares = [self.first.cut_off(stimuli, first), self.second.cut_off(self.first(stimuli, first).numpy(), second)]
        known = [1 - share for share in shares if share is not None]
        return 1 - np.prod(known, 0) if known else None
