"""A folder's files on their way to a source: surveyed, decoded and split."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from prl_keras.core.errors import UserError, listed
from prl_keras.pipelines.sources.disk import cached, cached_with_notes
from prl_keras.pipelines.sources.file_types import VERSION_1_EXTENSIONS
from prl_keras.pipelines.sources.labels import encode_labels, has_mixed_spellings, unify_spellings
from prl_keras.pipelines.sources.picture_reading import PictureReading
from prl_keras.pipelines.sources.sound_reading import SoundReading
from prl_keras.pipelines.sources.source import Source, Split

T = TypeVar("T")


@dataclass
class Listing:
    """A folder's files, with what its layout says about them.

    Attributes:
        root: The folder.
        names: Each file's path below it.
        files: Each file.
        labels: Each file's class, or None.
        groups: Each file's group, or None.
        in_test: Whether each file is in the test split, or None if the folder has no splits.
        items: The item that each file is a version of, or None.
        matched: As for a `Source`.
    """

    root: Path
    names: list[str]
    files: list[Path]
    labels: list[str] | None = None
    groups: list[str] | None = None
    in_test: np.ndarray | None = None
    items: list[str] | None = None
    matched: bool | None = False

    @cached_property
    def _state(self) -> str:
        state = hashlib.sha256()
        for name, file in zip(self.names, self.files, strict=True):
            info = file.stat() if file.exists() else file.lstat()
            # The change time also moves when a file is replaced by one of the same size and date.
            state.update(ascii((name, info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino)).encode())
        return state.hexdigest()

    def apply(self, function: Callable[[Path], T]) -> Iterator[T]:
        """Yield a `function`'s result for each file, and in the end raise a `UserError` with the files that failed."""
        problems = []
        for name, file in zip(self.names, self.files, strict=True):
            try:
                result = function(file)
            except Exception as error:  # decoders raise anything on a damaged file
                problems.append(f"{name} ({str(error).rstrip('.')})")
            else:
                yield result
        if problems:
            raise UserError(f"{len(problems)} of the files in {self.root} can't be used: {listed(problems)}.")

    def survey(
        self, subject: str, columns: int, look: Callable[[Path], Any], decode: Callable[[Path], Any]
    ) -> np.ndarray:
        """Gather facts on every file, once for each state of the folder.

        Args:
            subject: Names the facts in the cache.
            columns: How many whole numbers `look` gives.
            look: Gives the facts on one file.
            decode: Decodes one file. It is used only if `look` fails, so that one error names all damaged files.

        Returns:
            (files, columns).

        Raises:
            UserError: If files can't be opened.
        """

        def facts() -> list[Any]:
            try:
                return list(self.apply(look))
            except UserError:
                for _ in self.apply(decode):  # damage may also lie deeper than `look` goes
                    pass
                raise

        what, count = (str(self.root.resolve()), subject), len(self.files)
        return cached(what, self._state, (count, columns), np.int64, facts)[np.arange(count)]

    def decode(self, reading: PictureReading | SoundReading, dtype: type) -> Split:
        """Decode every file, once for each state of the folder.

        Args:
            reading: How to read them.
            dtype: The type in which that reading's stimuli are stored.

        Returns:
            All stimuli, with their names and notes.

        Raises:
            UserError: If files can't be decoded.
        """
        what, shape = (str(self.root.resolve()), reading), (len(self.files), *reading.shape)
        store, notes = cached_with_notes(what, self._state, shape, dtype, lambda: self.apply(reading.decode))
        return Split.whole(store, names=np.array(self.names, object), notes=notes)

    def decode_pieces(
        self,
        reading: PictureReading | SoundReading,
        dtype: type,
        cut: Callable[[Path], list[tuple[np.ndarray, np.ndarray]]],
        counts: list[int],
        how: tuple[Any, ...],
    ) -> Split:
        """Do what `decode` does with a `reading` and a `dtype`, for pieces of the files. Each file is a group.

        Args:
            reading: How the pieces are read.
            dtype: The type in which they are stored.
            cut: Gives a file's pieces, each with its note.
            counts: How many pieces each file gives.
            how: All that `cut` depends on, beside the reading.
        """
        what, shape = (str(self.root.resolve()), reading, how), (sum(counts), *reading.shape)
        store, notes = cached_with_notes(what, self._state, shape, dtype, lambda: chain.from_iterable(self.apply(cut)))
        names = [f"{name}#{piece}" for name, count in zip(self.names, counts, strict=True) for piece in range(count)]
        return Split.whole(store, None, np.repeat(self.names, counts), np.array(names, object), notes)

    def labelled(self, decoded: Split) -> tuple[Split, tuple[str, ...]]:
        """Return the `decoded` stimuli with their labels, groups and items, and the names of the classes."""
        labels, classes = (None, ()) if self.labels is None else encode_labels(self.labels)
        items = None if self.items is None else np.array(self.items)
        groups = items if self.groups is None else unify_spellings(self.groups)
        if items is not None and len(set(zip(items, np.asarray(groups), strict=True))) > len(set(items)):
            raise UserError("group_by puts versions of one item into different groups, so they can't be kept together.")
        return replace(decoded, labels=labels, groups=groups, items=items), classes

    def source(
        self, decoded: Split, reading: PictureReading | SoundReading, version: int, test_share: float, split_seed: int
    ) -> Source:
        """Give the decoded stimuli their classes and splits.

        Args:
            decoded: What `decode` gave.
            reading: How they were read.
            version: The `Source.version` of the stimuli alone.
            test_share: The share held out, unless the folder has its own splits.
            split_seed: Fixes which files are held out.

        Returns:
            The source.

        Raises:
            UserError: If a split would be empty, or a group is in both.
        """
        whole, classes = self.labelled(decoded)
        groups = whole.groups
        if self.in_test is None:
            train, test = whole.divide(test_share, split_seed)
        else:
            train, test = whole.subset(~self.in_test), whole.subset(self.in_test)
            shared = [] if groups is None else np.intersect1d(groups[~self.in_test], groups[self.in_test]).tolist()
            if shared:
                raise UserError(f"These groups are in both the train and the test folder: {listed(shared)}.")
        has_new_formats = any(file.suffix.lower() not in VERSION_1_EXTENSIONS for file in self.files)
        if has_new_formats or has_mixed_spellings(self.labels) or has_mixed_spellings(self.groups):
            version = 2
        rate = reading.rate if isinstance(reading, SoundReading) else None
        return Source(self.root.resolve().name, train, test, classes, rate, reading, version, self.matched)
