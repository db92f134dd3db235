"""What every source is, and how its stimuli are split."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from prl_keras.core.errors import UserError, check_number
from prl_keras.pipelines.sources.disk import DiskArray
from prl_keras.pipelines.sources.picture_reading import PictureReading
from prl_keras.pipelines.sources.reading import Reading, as_float
from prl_keras.pipelines.sources.sound_reading import SoundReading

__all__ = ["Source", "Split"]


@dataclass(frozen=True, eq=False)
class Split:
    """Some rows of a store of stimuli, which may be on disk.

    Attributes:
        store: Has a `shape`, and gives an array for an array of row numbers.
        rows: (n,), the rows of the store in this split.
        labels: (n,) indices into the source's classes, or None.
        groups: (n,), or None. Stimuli of one group are never split up.
        names: (n,) file names, or None.
        notes: (n,) records of what reading did to each stimulus, or None if they came as arrays.
        items: (n,), the item that each stimulus is a version of; or None.
    """

    store: Any
    rows: np.ndarray
    labels: np.ndarray | None = None
    groups: np.ndarray | None = None
    names: np.ndarray | None = None
    notes: np.ndarray | None = None
    items: np.ndarray | None = None

    @classmethod
    def whole(cls, store: Any, labels: Any = None, groups: Any = None, names: Any = None, notes: Any = None) -> "Split":
        """Make a split of all rows of a store.

        Args:
            store: The stimuli.
            labels: The index of each one's class.
            groups: Each one's group.
            names: Each one's file name.
            notes: What reading did to each one.

        Returns:
            The split.
        """
        columns = (None if column is None else np.asarray(column) for column in (labels, groups, names, notes))
        return cls(store, np.arange(store.shape[0]), *columns)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def identifiers(self) -> np.ndarray:
        """What the user knows each stimulus by: its file's name, or else its row in the array, from 0."""
        return self.rows if self.names is None else self.names

    def take(self, indices: Any) -> np.ndarray:
        """Load some stimuli.

        Args:
            indices: Positions in this split, as a list, an array or a slice.

        Returns:
            The stimuli as float32.
        """
        return as_float(np.asarray(self.store[self.rows[indices]]))

    def subset(self, indices: Any) -> "Split":
        """Narrow the split, without loading anything.

        Args:
            indices: Positions in this split, a slice or a mask.

        Returns:
            A split of those stimuli.
        """
        columns = (self.labels, self.groups, self.names, self.notes, self.items)
        narrowed = (None if column is None else column[indices] for column in columns)
        return Split(self.store, self.rows[indices], *narrowed)

    def spread(self, count: int | None) -> np.ndarray:
        """Pick stimuli from all over the split, always the same.

        Args:
            count: The most to pick, or None for all.

        Returns:
            Their positions, in order.
        """
        if count is None or count >= len(self):
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).permutation(len(self))[:count])

    def spread_items(self, count: int | None) -> np.ndarray:
        """Do what `spread` does, but where stimuli are versions of items, pick all versions of so many items."""
        if self.items is None:
            return self.spread(count)
        items = np.unique(self.items)
        return np.flatnonzero(np.isin(self.items, np.random.default_rng(0).permutation(items)[:count]))

    @property
    def item_count(self) -> int:
        """The number of items, or of stimuli if they aren't versions of any."""
        return len(self) if self.items is None else len(np.unique(self.items))

    def chunks(self) -> Iterator[np.ndarray]:
        """Go through all stimuli in order.

        Yields:
            A few megabytes of them at a time.
        """
        size = max(1, 2**20 // int(np.prod(self.store.shape[1:])))
        for start in range(0, len(self), size):
            yield self.take(slice(start, start + size))

    def divide(self, share: float, seed: int) -> tuple["Split", "Split"]:
        """Hold some stimuli out: whole groups if there are groups, and else some of each class.

        Args:
            share: About how many to hold out.
            seed: Fixes which.

        Returns:
            The rest, and those held out.

        Raises:
            UserError: If there are too few to hold any out.
        """
        check_number("test_share", share, 0.001, 0.999)
        check_number("split_seed", seed, 0, whole=True)
        rng = np.random.default_rng(seed)

        def some(units: np.ndarray) -> np.ndarray:
            return rng.permutation(units)[: min(max(1, round(share * len(units))), len(units) - 1)]

        held = np.zeros(len(self), bool)
        if self.groups is not None:
            held = np.isin(self.groups, some(np.unique(self.groups)))
        else:
            labels = np.zeros(len(self), int) if self.labels is None else self.labels
            order = np.argsort(labels, kind="stable")
            for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
                held[some(members)] = True
        if not held.any():
            unit = "stimuli" if self.labels is None else "stimuli of a class"
            if self.groups is not None:
                unit = "groups"
            raise UserError(f"Holding data out for testing takes at least two {unit}.")
        return self.subset(~held), self.subset(held)


@dataclass(frozen=True, eq=False)
class Source:
    """Stimuli in a train and a test split: images, vectors or sounds.

    Images are (height, width, channels) in [0, 1]. Sounds are (samples,), or (samples, channels) if they
    aren't mono.

    Attributes:
        name: What figures call the data.
        train: The stimuli to learn from.
        test: The stimuli to measure on.
        classes: The names that the splits' labels index.
        rate: Samples a second if the stimuli are sounds, and else None.
        reading: How the stimuli were read. By default, they came as arrays of their shape.
        version: The earliest version of reading that gives these stimuli, labels and splits from the same
            data and settings. Version 1 turned files grey or mono, cropped or cut them, laid transparency on
            black, knew fewer formats, and told labels apart by their spelling.
        matched: Whether the classes are conditions, in each of which every item has a version. None is doubt: their
            folders hold the same file names, and nobody has said why.
        changes: What reading did to make the stimuli suit a diet, in words.

    Raises:
        UserError: If a split is empty, or the splits don't suit each other or the classes.
    """

    name: str
    train: Split
    test: Split
    classes: tuple[str, ...] = ()
    rate: int | None = None
    reading: Reading = field(default_factory=Reading)
    version: int = 1
    matched: bool | None = False
    changes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, split in (("train", self.train), ("test", self.test)):
            if not len(split):
                raise UserError(f"The {name} split of {self.name} is empty.")
            if split.labels is not None and not np.isin(split.labels, range(len(self.classes))).all():
                raise UserError(
                    f"The labels of {self.name} must be indices into its {len(self.classes)} classes. "
                    "prl.sources.arrays(stimuli, labels) takes labels of any kind."
                )
        if tuple(self.test.store.shape[1:]) != self.shape:
            raise UserError(
                f"The stimuli of {self.name} have shape {self.shape} in training but "
                f"{tuple(self.test.store.shape[1:])} at test."
            )
        if type(self.reading) is Reading:
            object.__setattr__(self, "reading", _reading_of_arrays(self.shape, self.rate))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one stimulus."""
        return tuple(self.train.store.shape[1:])

    @property
    def splits(self) -> tuple[Split, ...]:
        """Both splits, or the only one of stimuli that are all for testing."""
        return (self.test,) if self.train is self.test else (self.train, self.test)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the stimuli and labels as the model gets them, whatever files they came from."""
        digest = hashlib.sha256(repr((self.shape, self.rate, self.classes, len(self.train))).encode())
        for split in (self.train, self.test):
            for chunk in split.chunks():
                digest.update(np.ascontiguousarray(chunk).data)
            if split.labels is not None:
                digest.update(split.labels.astype("<i8").tobytes())
            if split.items is not None:
                digest.update(np.unique(split.items, return_inverse=True)[1].astype("<i8").tobytes())
        return digest.hexdigest()[:32]

    def current_fingerprint(self) -> str:
        """Return the fingerprint as it is now. An array in memory or on disk may have been written to since."""
        stores = (self.train.store, self.test.store)
        if all(isinstance(store, DiskArray) or _is_frozen(store) for store in stores):
            return self.fingerprint
        return replace(self).fingerprint

    def limited(self, n_train: int | None, n_test: int | None) -> "Source":
        """Use fewer stimuli, always the same ones. All versions of an item count as one.

        Args:
            n_train: The most training stimuli, or None for all.
            n_test: The most test stimuli, or None for all.

        Returns:
            The smaller source.
        """
        train, test = self.train.spread_items(n_train), self.test.spread_items(n_test)
        return replace(self, train=self.train.subset(train), test=self.test.subset(test))

    def for_validation(self, share: float) -> "Source":
        """Cut a source from the training split alone.

        Args:
            share: The share of it to test on.

        Returns:
            A source that has none of this one's test stimuli.

        Raises:
            UserError: If there are too few stimuli to hold any out.
        """
        train, validation = self.train.divide(share, seed=0)
        return replace(self, name=f"{self.name} (validation split)", train=train, test=validation)


def frozen(stimuli: np.ndarray) -> np.ndarray:
    """Return a copy of `stimuli` that nobody can change, so that callers may share it and its fingerprint holds."""
    own = stimuli.copy()
    own.setflags(write=False)
    return own


def _is_frozen(store: Any) -> bool:
    """Whether an array is read-only down to the memory that it shows."""
    if type(store) is not np.ndarray:
        return isinstance(store, bytes)
    return not store.flags.writeable and (store.base is None or _is_frozen(store.base))


def _reading_of_arrays(shape: tuple[int, ...], rate: int | None) -> Reading:
    if rate:
        return SoundReading(int(rate), shape[0], shape[1] if len(shape) > 1 else 1, from_arrays=True)
    if len(shape) == 3 and shape[2] in (1, 3):
        return PictureReading(shape[0], shape[1], colour=shape[2] == 3, from_arrays=True)
    return Reading()
