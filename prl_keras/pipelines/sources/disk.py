"""Decoded stimuli on disk, so that a data set needn't fit in memory."""

import hashlib
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import FileLock

from prl_keras.core.errors import UserError
from prl_keras.core.files import atomic, remove


class DiskArray:
    """Rows of a raw file, read as they are asked for. Unlike a memory map, it keeps none resident."""

    def __init__(self, file: Path | IO[bytes], row_shape: Sequence[int], dtype: Any) -> None:
        self._file = file.open("rb", buffering=0) if isinstance(file, Path) else file
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self.dtype = np.dtype(dtype)
        self._row_bytes = int(np.prod(row_shape)) * self.dtype.itemsize
        self.shape = (self._file.seek(0, os.SEEK_END) // self._row_bytes, *row_shape)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        result = np.empty((len(rows), *self.shape[1:]), self.dtype)
        with self._lock:
            for row, target in zip(rows.tolist(), result, strict=True):
                self._file.seek(row * self._row_bytes)
                if self._file.readinto(target.data) != self._row_bytes:  # type: ignore[attr-defined]
                    raise OSError(f"{self._file.name} was cut short while it was in use.")
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return DiskArray, (Path(self._file.name), self.shape[1:], self.dtype)


def cache_folder() -> Path:
    return Path(os.environ.get("PRL_CACHE") or Path.home() / ".cache" / "prl_keras").resolve()


def _hash(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]


def cached(
    what: Any, state: Any, row_shape: Sequence[int], dtype: Any, rows: Callable[[], Iterable[np.ndarray]]
) -> DiskArray:
    """The array of `rows()`, written once for each `state` of `what`. A new state replaces the old one."""
    from prl_keras import __version__

    folder = cache_folder() / _hash((what, tuple(row_shape)))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{_hash((state, __version__))}.raw"
    with FileLock(folder / "lock"):
        if not path.exists():
            for stale in folder.glob("*.raw"):
                remove(stale)
            with atomic(path) as scratch, scratch.open("wb") as file:
                for row in rows():
                    file.write(np.ascontiguousarray(row, dtype).data)
        return DiskArray(path, row_shape, dtype)


def decode_files(
    root: Path,
    files: Sequence[Path],
    decode: Callable[[Path], np.ndarray],
    options: Any,
    row_shape: Sequence[int],
    dtype: Any,
) -> DiskArray:
    """Decode every file, or name all that can't be decoded."""

    def rows() -> Iterable[np.ndarray]:
        problems = []
        for file in files:
            try:
                if not file.stat().st_size:
                    raise UserError("the file is empty")
                yield decode(file)
            except Exception as error:  # decoders raise anything on a damaged file
                problems.append(f"{os.path.relpath(file, root)} ({str(error).rstrip('.')})")
        if problems:
            raise UserError(f"{len(problems)} of the files in {root} can't be used: {'; '.join(problems)}.")

    # The change time also moves when a file is replaced by one of the same size and date.
    state = hashlib.sha256()
    for file in files:
        info = file.stat() if file.exists() else file.lstat()
        state.update(ascii((str(file), info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino)).encode())
    return cached((str(root.resolve()), options), state.hexdigest(), row_shape, dtype, rows)
