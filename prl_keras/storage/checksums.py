"""`checksums.json`, which marks a folder as finished and tells which of its files are still whole."""

import zlib
from collections.abc import Iterable
from pathlib import Path

from prl_keras.core import files
from prl_keras.core.errors import UserError

CHECKSUMS = "checksums.json"


def write_checksums(folder: Path, entries: Iterable[Path]) -> None:
    """Note the checksum of each of a folder's `entries` that is a file, and of each file in those that are folders."""
    matches = {path for entry in entries for path in (entry, *entry.rglob("*"))}
    stored = sorted(path for path in matches if path.is_file() and not path.name.startswith("."))
    files.write_json(folder / CHECKSUMS, {path.relative_to(folder).as_posix(): _checksum(path) for path in stored})


def listed_files(folder: Path) -> dict[str, str]:
    """Return the checksum that was noted for each file, or nothing if `checksums.json` can't be read."""
    try:
        stored = files.read_json(folder / CHECKSUMS)
    except UserError:
        return {}
    return stored if isinstance(stored, dict) else {}


def changed_files(folder: Path) -> list[str]:
    """Return the files that are missing or changed; just `checksums.json` itself if that can't be read."""
    stored = listed_files(folder)
    if not stored:
        return [CHECKSUMS]
    return [name for name, checksum in stored.items() if _checksum(folder / name) != checksum]


def is_unchanged(folder: Path, name: str) -> bool:
    """Return whether the file `name` in `folder` is there, with the checksum that was noted for it."""
    return listed_files(folder).get(name, "") == _checksum(folder / name)


def _checksum(path: Path) -> str | None:
    if not path.is_file():
        return None
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"
