"""From a source's stimuli to a model's inputs."""

import math
import tempfile
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from prl_keras.core.errors import UserError
from prl_keras.pipelines.designs import Design
from prl_keras.pipelines.sources import Source, Split
from prl_keras.pipelines.sources.disk import DiskArray
from prl_keras.pipelines.spectrogram import Spectrogram

_MAX_CACHE_BYTES = 4 * 2**30
_CACHED_AT_ONCE = 64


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
        changed = self.design.apply(_with_ears(stimuli), level, seeds)
        return self.spectrogram(_with_ears(changed), stimuli, rate)

    @cached_property
    def compiled_render(self) -> Callable[..., tf.Tensor]:
        """`render` under XLA, if the design allows it."""
        if not self.design.compiles:
            return self.render
        per_sample = tf.TensorSpec((None,), tf.int32)
        signature = [tf.TensorSpec((None, *self.source.shape)), per_sample, per_sample]
        return tf.function(self.render, input_signature=signature, jit_compile=True, autograph=False)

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
        split, levels = self.source.test, np.arange(len(self.design.levels))
        rows = np.concatenate([self.design.example_rows(split, level, count) for level in levels.tolist()])
        shown = self.present(split, rows, levels.repeat(count), self.test_seeds(rows, 0))
        return shown.reshape(len(levels), count, *shown.shape[1:])

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of one input.

        Raises:
            UserError: If the design gives inputs that no model should get.
        """
        examples = self.examples(2)
        if not np.isfinite(examples).all():
            raise UserError("The manipulation gives values that aren't finite numbers.")
        if len(self.source.shape) == 3 and np.abs(examples).max() > 16:
            raise UserError(f"Images are in [0, 1], but the manipulation gives {examples.max():g}. Divide by 255?")
        if not self.design.compiles and not np.array_equal(examples, self.examples(2)):
            raise UserError(
                "The manipulation gives other stimuli each time, so runs could be neither paired nor resumed. "
                "Give the function a parameter `seed`, and draw from numpy.random.default_rng(seed)."
            )
        return examples.shape[2:]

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
            for start in range(0, count, _CACHED_AT_ONCE):
                pairs, variant = np.divmod(np.arange(start, min(start + _CACHED_AT_ONCE, count)), variants)
                file.write(self.present(split, rows[pairs], levels[pairs], variant).data)
            places = available.cumsum().reshape(available.shape) - 1  # of each (row, level) among those available
            self._caches[split] = (DiskArray(file, self.shape, np.float32), places)
        return True


def _with_ears(waves: tf.Tensor) -> tf.Tensor:
    """(N, samples, ears), for mono too."""
    return waves[..., None] if len(waves.shape) == 2 else waves
