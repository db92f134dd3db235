"""From a source's stimuli to a model's inputs."""

import math
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import tensorflow as tf

from prl_keras.core.errors import UserError
from prl_keras.pipelines.designs import Design
from prl_keras.pipelines.sources import Source, Split
from prl_keras.pipelines.sources.disk import DiskArray
from prl_keras.pipelines.spectrogram import Spectrogram

_MAX_CACHE_BYTES = 4 * 2**30
_CACHED_AT_ONCE = 128
_TRANSFORMED_AT_ONCE = 16


class Presenter:
    """Renders stimuli at their levels, and keeps the spectrograms of sounds, which cost more than a training step.

    Args:
        source: The stimuli.
        design: Gives them their levels.
        spectrogram: The front end, if they are sounds.

    Raises:
        UserError: If the stimuli don't suit the design.
    """

    def __init__(self, source: Source, design: Design, spectrogram: Spectrogram) -> None:
        design.check(source)
        self.source, self.design, self.spectrogram = source, design, spectrogram
        self._caches: dict[Split, tuple[DiskArray, np.ndarray]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Presenter, (self.source, self.design, self.spectrogram)  # a compiled function and a cache don't travel

    def render(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        """Return the inputs for a batch of the source's stimuli, each at its `level` and under its `seeds`."""
        rate = self.source.rate
        if not rate:
            return self.design.apply(stimuli, level, seeds)
        return self.spectrogram(self._heard(stimuli, level, seeds), stimuli, rate)

    def _heard(self, waves: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        """The sounds at their levels, (N, samples, ears)."""
        return _with_ears(self.design.apply(_with_ears(waves), level, seeds))

    @cached_property
    def compiled_render(self) -> Callable[..., tf.Tensor]:
        """`render` under XLA, if the design allows it."""
        return self._compiled(self.render)

    def _compiled(self, function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
        """A `function` of stimuli, levels and seeds under XLA, if the design allows it."""
        if not self.design.compiles:
            return function
        per_sample = tf.TensorSpec((None,), tf.int32)
        signature = [tf.TensorSpec((None, *self.source.shape)), per_sample, per_sample]
        return tf.function(function, input_signature=signature, jit_compile=True, autograph=False)

    def present(self, split: Split, rows: np.ndarray, level: Any, seeds: Any) -> np.ndarray:
        """Return the inputs for some of a split's stimuli.

        Args:
            split: The train or the test split.
            rows: Positions in it.
            level: The index of one level, or of one for each row.
            seeds: One seed, or one for each row.
        """
        level, seeds = (np.broadcast_to(values, len(rows)).astype(np.int32) for values in (level, seeds))
        if split not in self._caches:
            return self.compiled_render(tf.constant(split.take(rows)), level, seeds).numpy()
        inputs, places = self._caches[split]
        return inputs[places[rows, level] * self.design.variants + seeds % self.design.variants]

    def test_seeds(self, rows: np.ndarray, variant: Any) -> np.ndarray:
        """Return seeds that pick a `variant`, and give each of `rows` the same noise at every level."""
        return (rows * self.design.variants + variant).astype(np.int32)

    def examples(self, count: int) -> np.ndarray:
        """Return `count` test stimuli at each level: (levels, count, *shape)."""
        shown = self.present(self.source.test, *self._example_draws(count))
        return shown.reshape(len(self.design.levels), count, *shown.shape[1:])

    def _example_draws(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, levels and seeds of `count` test stimuli at each level."""
        levels = np.arange(len(self.design.levels), dtype=np.int32)
        rows = np.concatenate([self.design.example_rows(self.source.test, level, count) for level in levels.tolist()])
        return rows, levels.repeat(count), self.test_seeds(rows, 0)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of one input.

        Raises:
            UserError: If the design gives inputs that no model should get.
        """
        # Not compiled, which takes a second: a study may make hundreds of tasks.
        rows, levels, seeds = self._example_draws(2)
        arguments = [tf.constant(values) for values in (self.source.test.take(rows), levels, seeds)]
        examples = self.render(*arguments).numpy()
        if not np.isfinite(examples).all():
            raise UserError("The manipulation gives values that aren't finite numbers.")
        if len(self.source.shape) == 3 and np.abs(examples).max() > 16:
            raise UserError(f"Images are in [0, 1], but the manipulation gives {examples.max():g}. Divide by 255?")
        if not self.design.compiles and not np.array_equal(examples, self.render(*arguments)):
            raise UserError(
                "The manipulation gives other stimuli each time, so runs could be neither paired nor resumed. "
                "Give the function a parameter `seed`, and draw from numpy.random.default_rng(seed)."
            )
        return examples.shape[1:]

    def cache(self, split: Split) -> bool:
        """Keep every input of a split of sounds in a scratch file, unless it is too large. Return whether it is."""
        variants = self.design.variants
        count = len(split) * self.design.levels_per_stimulus * variants
        if not self.source.rate or self.design.noisy or 4 * count * math.prod(self.shape) > _MAX_CACHE_BYTES:
            return False
        if split not in self._caches:
            available = self.design.availability(split)
            rows, levels = np.nonzero(available)
            file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (the DiskArray closes it)
            hear, power = self._compiled(self._heard), self._power_without_repeats(self.source.rate)
            for start in range(0, count, _CACHED_AT_ONCE):
                pairs, variant = np.divmod(np.arange(start, min(start + _CACHED_AT_ONCE, count)), variants)
                waves = tf.constant(split.take(rows[pairs]))
                heard = hear(waves, levels[pairs].astype(np.int32), variant.astype(np.int32))
                file.write(self.spectrogram.image(heard, waves, self.source.rate, power).numpy().data)
            places = available.cumsum().reshape(available.shape) - 1  # of each (row, level) among those available
            self._caches[split] = (DiskArray(file, self.shape, np.float32), places)
        return True

    def _power_without_repeats(self, rate: int) -> Callable[[tf.Tensor], tf.Tensor]:
        """`Spectrogram.power`, outside a graph and once for each wave that differs. Most levels leave an ear alone."""
        power = partial(self.spectrogram.power, rate=rate)
        compiled = tf.function(power, jit_compile=True, autograph=False) if self.design.compiles else power

        def power_of(ears: tf.Tensor) -> tf.Tensor:
            waves = np.asarray(ears).reshape(-1, ears.shape[-1])
            distinct, places = _distinct_rows(waves)
            # In blocks of one size, so that it is compiled once.
            blocks = np.resize(distinct, (math.ceil(len(distinct) / _TRANSFORMED_AT_ONCE), _TRANSFORMED_AT_ONCE))
            powers = np.concatenate([compiled(waves[block]) for block in blocks])
            return tf.constant(powers[places.reshape(ears.shape[:-1])])

        return power_of


def _distinct_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of a matrix without repeats, and the place among them of each row's equal."""
    # Sums are far cheaper than a hash, and rows of one sum are then compared in full.
    first_with_sum: dict[float, int] = {}
    equals = np.arange(len(values))
    for row, total in enumerate((values @ np.linspace(1, 2, values.shape[1], dtype=np.float32)).tolist()):
        first = first_with_sum.setdefault(total, row)
        if np.array_equal(values[row], values[first]):
            equals[row] = first
    return np.unique(equals, return_inverse=True)


def _with_ears(waves: tf.Tensor) -> tf.Tensor:
    """(N, samples, ears), for mono too."""
    return waves[..., None] if len(waves.shape) == 2 else waves
