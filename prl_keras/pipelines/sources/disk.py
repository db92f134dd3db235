"""Decoded stimuli on disk, so that a data set needn't fit in memory."""

import hashlib
import math
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import FileLock

from prl_keras.core.errors import UserError
from prl_keras.core.files import PARTIAL, atomic, remove
from prl_keras.pipelines.sources.reading import NOTE


class DiskArray:
    """Rows of a raw file, read as they are asked for. Unlike a memory map, it keeps none resident.

    Args:
        file: A path, or an open file that the array then owns.
        row_shape: The shape of one row.
        dtype: The type of the values.
        count: The number of rows; by default, as many as the file holds.
    """

    def __init__(self, file: Path | IO[bytes], row_shape: Sequence[int], dtype: Any, count: int | None = None) -> None:
        self._file = file.open("rb", buffering=0) if isinstance(file, Path) else file
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self.dtype = np.dtype(dtype)
        self._row_bytes = math.prod(row_shape) * self.dtype.itemsize
        self.shape = (self._file.seek(0, os.SEEK_END) // self._row_bytes if count is None else count, *row_shape)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        result = np.empty((len(rows), *self.shape[1:]), self.dtype)
        with self._lock:
            for row, target in zip(rows.tolist(), result, strict=True):
                self._file.seek(row * self._row_bytes)
                if self._file.readinto(target.data) != self._row_bytes:  # type: ignore[attr-defined]
                    raise OSError(f"{self._file.name} was cut short while it was in use.")
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return DiskArray, (Path(self._file.name), self.shape[1:], self.dtype, self.shape[0])


def cache_folder() -> Path:
    """Find the cache.

    Returns:
        The folder that `PRL_CACHE` names, or else `~/.cache/prl_keras`.
    """
    return Path(os.environ.get("PRL_CACHE") or Path.home() / ".cache" / "prl_keras").resolve()


def cached(what: Any, state: Any, shape: Sequence[int], dtype: Any, rows: Callable[[], Iterable[Any]]) -> DiskArray:
    """Give an array that is computed once for each state of its data. A new state replaces the old one.

    Args:
        what: Names the data and how it is read.
        state: Changes whenever the data does.
        shape: The shape of the whole array.
        dtype: The type of its values.
        rows: Gives the rows in order, singly or in blocks.

    Returns:
        The array, on disk.

    Raises:
        UserError: If it isn't in the cache, and the cache can't be written.
    """

    def write(file: IO[bytes]) -> None:
        for row in rows():
            file.write(np.ascontiguousarray(row, dtype).data)

    file = _open_entry((what, tuple(shape[1:])), state, math.prod(shape) * np.dtype(dtype).itemsize, write)
    return DiskArray(file, shape[1:], dtype)


def cached_with_notes(
    what: Any,
    state: Any,
    shape: Sequence[int],
    dtype: Any,
    decoded: Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]],
) -> tuple[DiskArray, np.ndarray]:
    """Do what `cached` does, for stimuli that each come with a `NOTE`.

    Args:
        what: Names the data and how it is read.
        state: Changes whenever the data does.
        shape: The shape of all stimuli together.
        dtype: The type of their values.
        decoded: Gives each stimulus with its note.

    Returns:
        The stimuli on disk, and the notes in memory.

    Raises:
        UserError: If they aren't in the cache, and the cache can't be written.
    """

    def write(file: IO[bytes]) -> None:
        notes = bytearray()
        for stimulus, note in decoded():
            file.write(np.ascontiguousarray(stimulus, dtype).data)
            notes += note.tobytes()
        file.write(notes)  # in the same file, so that the two can't be of different states

    stimulus_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    file = _open_entry(what, state, stimulus_bytes + shape[0] * NOTE.itemsize, write)
    file.seek(stimulus_bytes)
    return DiskArray(file, shape[1:], dtype, shape[0]), np.frombuffer(file.read(), NOTE)


def _open_entry(what: Any, state: Any, size: int, write: Callable[[IO[bytes]], None]) -> IO[bytes]:
    """Open a file of the cache, after writing it if it is missing or isn't `size` bytes long."""
    from prl_keras import __version__

    folder = cache_folder() / _hash(what)
    path = folder / f"{_hash((state, __version__))}.raw"

    def is_whole() -> bool:
        return path.is_file() and path.stat().st_size == size

    try:
        # A whole file needs no lock, so that a cache which is filled may be read-only.
        if not is_whole():
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "lock"):
                if not is_whole():  # another process may have written it meanwhile
                    for stale in [*folder.glob("*.raw"), *folder.glob(f"{PARTIAL}*")]:
                        remove(stale)
                    with atomic(path) as scratch, scratch.open("wb") as file:
                        write(file)
                        if file.tell() != size:
                            raise UserError("The data holds another number of stimuli than it states.")
        return path.open("rb", buffering=0)
    except OSError as error:
        raise UserError(
            f"Cannot keep the decoded stimuli in {cache_folder()}: {error}. "
            "Set PRL_CACHE to a folder that has room and can be written."
        ) from error


def _hash(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]
