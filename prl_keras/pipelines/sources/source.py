"""What every source is, and how its stimuli are split."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from prl_keras.core.errors import UserError, check_number

__all__ = ["Source", "Split"]


def as_float(values: np.ndarray) -> np.ndarray:
    """Unsigned integers stand for [0, 1]."""
    if values.dtype.kind == "u":
        return values.astype(np.float32) / np.float32(np.iinfo(values.dtype).max)
    return values.astype(np.float32, copy=False)


@dataclass(frozen=True, eq=False)
class Split:
    """Some rows of a store of stimuli, which may be on disk.

    Attributes:
        store: Has a `shape`, and gives an array for an array of row numbers.
        rows: (n,), the rows of the store in this split.
        labels: (n,) indices into the source's classes, or None.
        groups: (n,), or None. Stimuli of one group are never split up.
        names: (n,) file names, or None.
    """

    store: Any
    rows: np.ndarray
    labels: np.ndarray | None = None
    groups: np.ndarray | None = None
    names: np.ndarray | None = None

    @classmethod
    def whole(cls, store: Any, labels: Any = None, groups: Any = None, names: Any = None) -> "Split":
        columns = (None if column is None else np.asarray(column) for column in (labels, groups, names))
        return cls(store, np.arange(store.shape[0]), *columns)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: Any) -> np.ndarray:
        """Stimuli as float32."""
        return as_float(np.asarray(self.store[self.rows[indices]]))

    def subset(self, indices: Any) -> "Split":
        columns = (self.rows, self.labels, self.groups, self.names)
        return Split(self.store, *(None if column is None else column[indices] for column in columns))  # type: ignore[arg-type]

    def spread(self, count: int | None) -> np.ndarray:
        """Up to `count` indices, always the same, drawn from all over the split."""
        if count is None or count >= len(self):
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).permutation(len(self))[:count])

    def chunks(self) -> Iterator[np.ndarray]:
        """All stimuli in order, a few megabytes at a time."""
        size = max(1, 2**20 // int(np.prod(self.store.shape[1:])))
        for start in range(0, len(self), size):
            yield self.take(slice(start, start + size))

    def divide(self, share: float, seed: int) -> tuple["Split", "Split"]:
        """The rest, and about `share` held out: whole groups if there are groups, else of each class."""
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
            unit = "groups" if self.groups is not None else "stimuli" + " of a class" * (self.labels is not None)
            raise UserError(f"Holding data out for testing takes at least two {unit}.")
        return self.subset(~held), self.subset(held)


@dataclass(frozen=True, eq=False)
class Source:
    """Images (height, width, channels) in [0, 1], vectors, or sounds (samples,) if `rate` is set."""

    name: str
    train: Split
    test: Split
    classes: tuple[str, ...] = ()
    rate: int | None = None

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

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.train.store.shape[1:])

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the stimuli and labels as the model gets them, whatever files they came from."""
        digest = hashlib.sha256(repr((self.shape, self.rate, self.classes, len(self.train))).encode())
        for split in (self.train, self.test):
            for chunk in split.chunks():
                digest.update(np.ascontiguousarray(chunk).data)
            if split.labels is not None:
                digest.update(split.labels.astype("<i8").tobytes())
        return digest.hexdigest()[:32]

    def limited(self, n_train: int | None, n_test: int | None) -> "Source":
        train, test = self.train.spread(n_train), self.test.spread(n_test)
        return replace(self, train=self.train.subset(train), test=self.test.subset(test))

    def for_validation(self, share: float) -> "Source":
        """A source cut from the training split alone; the test split is not in it."""
        train, validation = self.train.divide(share, seed=0)
        return replace(self, name=f"{self.name} (validation split)", train=train, test=validation)


def encode_labels(labels: Sequence[Any] | np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Indices and class names. Names that are all numbers go in numeric order."""
    values, indices = np.unique(np.asarray(labels), return_inverse=True)
    names = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in values.tolist()]
    try:
        order = np.argsort([float(name) for name in names], kind="stable")
    except ValueError:
        order = np.arange(len(names))
    return np.argsort(order)[indices], tuple(names[i] for i in order)
