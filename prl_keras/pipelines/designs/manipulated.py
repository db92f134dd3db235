"""The design in which a manipulation shows every stimulus at every level."""

import numpy as np
import tensorflow as tf

from prl_keras.core.errors import UserError
from prl_keras.core.internals import all_layers
from prl_keras.pipelines.designs.base import Design
from prl_keras.pipelines.manipulations import Manipulation
from prl_keras.pipelines.sources import Source, Split


class Everywhere(Design):
    """A design in which every stimulus can be shown at every level."""

    def availability(self, split: Split) -> np.ndarray:
        """Return True everywhere."""
        return np.broadcast_to(True, (len(split), len(self.levels)))

    def levels_for(self, split: Split, rows: np.ndarray, wished: np.ndarray) -> np.ndarray:
        """Return the wished levels."""
        return wished

    def draw_levels(self, split: Split, rows: np.ndarray, among: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return random ones of `among`."""
        return rng.choice(among, len(rows))

    def rows_for(self, split: Split, levels: np.ndarray, order: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the rows in their order."""
        return order

    def test_rows(self, split: Split, limit: int | None) -> np.ndarray:
        """Return rows from all over the split."""
        return split.spread(limit)

    def example_rows(self, split: Split, level: int, count: int) -> np.ndarray:
        """Return the same rows for every level."""
        return np.resize(split.spread(count), count)

    @property
    def levels_per_stimulus(self) -> int:
        """All of them."""
        return len(self.levels)


class Manipulated(Everywhere):
    """Levels are those of a manipulation, so they can be compared within each stimulus.

    Args:
        manipulation: Makes the versions.
    """

    def __init__(self, manipulation: Manipulation) -> None:
        self.manipulation = manipulation
        self.name = manipulation.task_name
        self.levels, self.variants = manipulation.levels, manipulation.variants
        self.noisy, self.compiles = manipulation.noisy, manipulation.compiles

    def check(self, source: Source) -> None:
        """Refuse stimuli of another kind, sample rate or number of channels than the manipulation takes."""
        name, domain = type(self.manipulation).__name__, self.manipulation.domain
        kind = "image" if len(source.shape) == 3 else "vector"
        if source.rate:
            kind = "sound"
        if domain not in (None, kind):
            raise UserError(f"{name} needs {domain}s, but {source.name} has {kind}s.")
        for part in all_layers(self.manipulation):
            if getattr(part, "rate", source.rate) != source.rate:
                raise UserError(f"{source.name} has {source.rate} samples a second. Pass rate={source.rate} to {name}.")
            if getattr(part, "needs_mono", False) and len(source.shape) > 1:
                raise UserError(
                    f"{type(part).__name__} makes two ears of one channel, but {source.name} has {source.shape[1]}. "
                    "Read it with mono=True; in settings, that is source.mono = true."
                )

    def apply(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        """Return the manipulated stimuli."""
        return self.manipulation(stimuli, level, seeds)

    def cut_off(self, stimuli: np.ndarray, level: int) -> np.ndarray | None:
        """Return what the manipulation says that it cuts off."""
        return self.manipulation.cut_off(stimuli, level)
