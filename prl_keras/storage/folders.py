"""What the folder of a run, study, search or reproduction has in common: a `config.json` and a lock."""

import functools
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from prl_keras import __version__
from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.storage import format_1

FORMAT_VERSION = 2
CONFIG = "config.json"
REPORT: str = "report.html"
_LIBRARIES = ("keras", "numpy", "scipy", "scikit-learn", "librosa")


def read_config(path: Path) -> dict[str, Any]:
    """Return what is in a folder's `config.json`.

    Raises:
        UserError: If the file is missing, damaged, not ours, or of a newer format.
    """
    if not (path / CONFIG).is_file():
        raise UserError(f"{path} is not the folder of a run, study or search: it has no {CONFIG}.")
    config = files.read_json(path / CONFIG)
    if not isinstance(config, dict) or not isinstance(config.get("format_version"), int) or "kind" not in config:
        raise UserError(f"{path / CONFIG} was not written by prl_keras.")
    if config["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {config['format_version']}, and this prl_keras reads up to "
            f"{FORMAT_VERSION}. Upgrade prl_keras."
        )
    return format_1.config(config) if config["format_version"] == 1 else config


def existing_config(path: Path, kind: str) -> dict[str, Any] | None:
    """Return the config of a folder that is about to be written to, or None if the folder is new or empty.

    Args:
        path: The folder.
        kind: What it is to hold, such as "run" or "study".

    Raises:
        UserError: If it holds anything else.
    """
    if path.exists() and not path.is_dir():
        raise UserError(f"{path} is a file. Choose a folder for the results.")
    names = {entry.name for entry in path.iterdir() if not entry.name.startswith(".")} if path.exists() else set()
    if not names:
        return None
    if CONFIG not in names:
        raise UserError(f"{path} already holds other files, such as {min(names)}. Choose a new or empty folder.")
    config = read_config(path)
    if config["kind"] != kind:
        raise UserError(f"{path} holds the results of a {config['kind']}, not of a {kind}. Choose another folder.")
    return config


def new_config(kind: str, algorithm_version: int = 1, **content: Any) -> dict[str, Any]:
    """Return a config of today's format, with the versions of the libraries.

    Args:
        kind: What the folder holds.
        algorithm_version: A folder of many runs keeps the default, since each of its runs has its own.
        **content: The other entries.
    """
    stamps = {"kind": kind, "format_version": FORMAT_VERSION, "algorithm_version": algorithm_version}
    return {**stamps, **content, "environment": _environment()}


def _environment() -> dict[str, Any]:
    import tensorflow as tf

    device = "CPU"
    for gpu in tf.config.get_visible_devices("GPU")[:1]:
        device = tf.config.experimental.get_device_details(gpu).get("device_name", "GPU")
    threads = tf.config.threading.get_intra_op_parallelism_threads() or None
    return {"versions": {**_versions(), "tensorflow": tf.__version__}, "threads": threads, "device": device}


@functools.cache
def _versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"prl_keras": __version__, "python": platform.python_version(), **libraries}


@contextmanager
def locked(path: Path, wait: bool) -> Iterator[None]:
    """Keep other processes out of a folder. The system releases the lock if this one dies.

    Args:
        path: The folder, which is made if need be.
        wait: Whether to wait for a process that has the lock.

    Raises:
        UserError: If another process has the lock, and `wait` is false.
    """
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / ".lock")
    try:
        lock.acquire(timeout=-1 if wait else 0)
    except Timeout:
        raise UserError(f"Another process is writing to {path}.") from None
    try:
        yield
    finally:
        lock.release()


def unused_name(folder: Path, stem: str) -> Path:
    """Return the first of `STEM-1`, `STEM-2` and so on that `folder` doesn't have."""
    number = 1
    while (folder / f"{stem}-{number}").exists():
        number += 1
    return folder / f"{stem}-{number}"
