"""The design in which the levels are the data's classes."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from prl_keras.core.errors import UserError, listed
from prl_keras.pipelines.designs.base import Design
from prl_keras.pipelines.manipulations.base import MAX_LEVELS
from prl_keras.pipelines.sources import Source, Split


class Categories(Design):
    """Each stimulus has one level, its class, so no stimulus is seen at two.

    Args:
        classes: The classes' names.
    """

    name = "categories"
    revisions = 1

    def __init__(self, classes: Sequence[str]) -> None:
        self.levels = tuple(classes)

    def check(self, source: Source) -> None:
        """Refuse too few, too many or other classes, and a split that lacks one."""
        if source.matched is None:
            raise UserError(
                f"The folders of {source.name} all hold the same file names, which is ambiguous. If files of one name "
                'are versions of one item, use experiment = "conditions" (in Python, matched=True). If they have '
                "nothing to do with each other, set source.matched = false."
            )
        if not 2 <= len(self.levels) <= MAX_LEVELS:
            raise UserError(
                f"Without a manipulation, the levels are the classes, of which there must be 2 to {MAX_LEVELS}. "
                f"{source.name} has {len(self.levels)}."
            )
        if source.classes != self.levels:
            raise UserError(
                f"The task's classes are {listed(self.levels)}. {source.name} has {listed(source.classes)}."
            )
        for which, split in (("train", source.train), ("test", source.test)):
            absent = [self.levels[index] for index in np.setdiff1d(range(len(self.levels)), _labels(split))]
            if absent:
                raise UserError(f"The {which} split has no stimulus of these classes: {listed(absent)}.")

    def apply(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        """Return the stimuli as they are."""
        return stimuli

    def availability(self, split: Split) -> np.ndarray:
        """Return True at each stimulus's own class."""
        return _labels(split)[:, None] == np.arange(len(self.levels))

    def rows_at(self, split: Split, level: int) -> np.ndarray:
        """Return the members of a class."""
        return np.flatnonzero(_labels(split) == level)

    def levels_for(self, split: Split, rows: np.ndarray, wished: np.ndarray) -> np.ndarray:
        """Return the rows' own classes."""
        return _labels(split)[rows]

    def draw_levels(self, split: Split, rows: np.ndarray, among: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the rows' own classes, and draw nothing."""
        return _labels(split)[rows]

    def rows_for(self, split: Split, levels: np.ndarray, order: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return each class's members in a random order, again and again if it is asked for more often."""
        rows = np.zeros_like(order)
        for level in range(len(self.levels)):
            places = levels == level
            rows[places] = np.resize(rng.permutation(self.rows_at(split, level)), places.sum())
        return rows

    def test_rows(self, split: Split, limit: int | None) -> np.ndarray:
        """Return rows from all over the split, and the first of each class."""
        _, first_of_each = np.unique(_labels(split), return_index=True)
        return np.union1d(split.spread(limit), first_of_each)

    def example_rows(self, split: Split, level: int, count: int) -> np.ndarray:
        """Return the first members of the class."""
        return np.resize(self.rows_at(split, level), count)

    @property
    def levels_per_stimulus(self) -> int:
        """Its class alone."""
        return 1


def _labels(split: Split) -> np.ndarray:
    return np.asarray(split.labels)
