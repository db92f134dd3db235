"""The design in which each item comes as a file of its own at every level."""

import numpy as np

from prl_keras.core.errors import UserError
from prl_keras.pipelines.designs.categories import Categories
from prl_keras.pipelines.sources import Source, Split


class Conditions(Categories):
    """A row is one version of an item. Training takes rows as it takes classes, and tests compare within an item."""

    name = "conditions"
    revisions = 0

    def check(self, source: Source) -> None:
        """Refuse stimuli that aren't matched versions of items."""
        if not source.matched:
            raise UserError(
                f"The conditions of {source.name} are unknown. Read a folder with matched=True, or a pattern."
            )
        super().check(source)

    def test_rows(self, split: Split, limit: int | None) -> np.ndarray:
        """Return all versions of items from all over the split."""
        return split.spread_items(None if limit is None else max(1, limit // len(self.levels)))

    def example_rows(self, split: Split, level: int, count: int) -> np.ndarray:
        """Return the same items for every level."""
        return np.resize(self.versions(split, np.arange(len(split)))[:, level], count)

    def versions(self, split: Split, rows: np.ndarray) -> np.ndarray:
        """Return the row at each level of each item among `rows`, in the order of the items' names."""
        items, places = np.unique(np.asarray(split.items), return_inverse=True)
        table = np.zeros((len(items), len(self.levels)), int)
        table[places, split.labels] = np.arange(len(split))
        return table[np.unique(places[rows])]
