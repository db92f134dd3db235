"""The contract of a design."""

import abc

import numpy as np
import tensorflow as tf

from prl_keras.pipelines.sources import Source, Split


class Design(abc.ABC):
    """Says which stimulus can be shown at which level, and how. A row is a position in a split.

    Attributes:
        name: What reports call a task of this design, unless it has a name of its own.
        levels: The levels' names. Everywhere else a level is an index into them.
        variants: Ways to show one level. `seed % variants` picks one.
        noisy: Whether a sample's seed matters beyond its variant.
        compiles: Whether `apply` can run inside a graph.
        revisions: How often its results have changed. It adds to the algorithm version.
    """

    name: str
    levels: tuple[str, ...]
    variants = 1
    noisy = False
    compiles = True
    revisions = 0

    @abc.abstractmethod
    def check(self, source: Source) -> None:
        """Refuse stimuli that don't suit the design.

        Raises:
            UserError: With the remedy.
        """

    @abc.abstractmethod
    def apply(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        """Return a batch of the source's stimuli, each as it is at its `level` (N,) under its `seeds` (N,)."""

    @abc.abstractmethod
    def availability(self, split: Split) -> np.ndarray:
        """Return for each row and level whether that stimulus can be shown at it: (rows, levels), boolean."""

    def rows_at(self, split: Split, level: int) -> np.ndarray:
        """Return the rows that can be shown at a level."""
        return np.flatnonzero(self.availability(split)[:, level])

    @abc.abstractmethod
    def levels_for(self, split: Split, rows: np.ndarray, wished: np.ndarray) -> np.ndarray:
        """Return the level at which to show each of `rows`: the `wished` one, if the stimulus can be shown at it."""

    @abc.abstractmethod
    def draw_levels(self, split: Split, rows: np.ndarray, among: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a level for each of `rows`: one of `among`, drawn with `rng`, if there is a choice."""

    @abc.abstractmethod
    def rows_for(self, split: Split, levels: np.ndarray, order: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a row to show at each of `levels`: those of `order`, if they can be; and else drawn with `rng`."""

    @abc.abstractmethod
    def test_rows(self, split: Split, limit: int | None) -> np.ndarray:
        """Return about `limit` rows, or all, that are always the same and leave no level out."""

    @abc.abstractmethod
    def example_rows(self, split: Split, level: int, count: int) -> np.ndarray:
        """Return `count` rows to picture a level by, with repeats if there are too few."""

    @property
    @abc.abstractmethod
    def levels_per_stimulus(self) -> int:
        """At how many levels one stimulus can be shown."""

    def versions(self, split: Split, rows: np.ndarray) -> np.ndarray:
        """Return (items, levels): the row that shows each item among `rows` at each level. By default its own."""
        return np.repeat(rows[:, None], len(self.levels), 1)

    def cut_off(self, stimuli: np.ndarray, level: int) -> np.ndarray | None:
        """Return the share of each stimulus that a level pushes out of view, or None if that is unknown."""
        return None
