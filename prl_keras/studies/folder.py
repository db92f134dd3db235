"""The folder that a run, study or search owns: who may write it, and how it resumes."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from prl_keras import __version__
from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.studies.settings import Settings

FORMAT_VERSION = 1
CONFIG, RESULT, CHECKPOINT = "config.json", "result.json", "checkpoint.npz"
_LIBRARIES = ("tensorflow", "keras", "numpy", "scipy", "scikit-learn", "librosa")


def read_config(path: Path) -> dict[str, Any]:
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
    return config


def holds(path: Path, kind: str) -> dict[str, Any] | None:
    """The config of a folder of this kind, or None if it is empty. Anything else is refused."""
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


@contextmanager
def locked(path: Path, wait: bool) -> Iterator[None]:
    """The system releases the lock if the process dies."""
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


def new_config(kind: str, algorithm_version: int = 1, **content: Any) -> dict[str, Any]:
    """A folder of many runs keeps the default version, since each of its runs has its own."""
    stamps = {"kind": kind, "format_version": FORMAT_VERSION, "algorithm_version": algorithm_version}
    return {**stamps, **content, "environment": _environment()}


def _environment() -> dict[str, Any]:
    import tensorflow as tf

    versions = {"prl_keras": __version__, "python": platform.python_version()}
    versions.update({name: tf.__version__ if name == "tensorflow" else metadata.version(name) for name in _LIBRARIES})
    return {"versions": versions, "threads": tf.config.threading.get_intra_op_parallelism_threads() or None}


class RunFolder:
    """A folder that belongs to one set of settings and one set of data. `result.json` marks it as finished."""

    def __init__(self, path: str | Path, settings: Settings, data: Mapping[str, Any]) -> None:
        self.path, self.settings, self.data = Path(path), settings, dict(data)

    def check(self) -> dict[str, Any] | None:
        stored = holds(self.path, self.settings.kind)
        if stored is None:
            return None
        theirs, ours = self.settings.identity_of(stored["settings"]), self.settings.identity()
        differing = [name for name in sorted({*theirs, *ours}) if theirs.get(name) != ours.get(name)]
        reasons = [f"{name} = {stored['settings'].get(name)!r}" for name in differing]
        if stored["data"]["fingerprint"] != self.data["fingerprint"]:
            reasons.append(f"other data: {stored['data']['name']}, as it was then")
        if stored["algorithm_version"] != self.settings.algorithm_version:
            reasons.append(f"algorithm version {stored['algorithm_version']}")
        if reasons:
            raise UserError(
                f"{self.path} holds another {self.settings.kind}, with {'; '.join(reasons)}. Choose another folder."
            )
        return stored

    @contextmanager
    def open(self, wait: bool = False) -> Iterator["RunFolder"]:
        """Own the folder. One that holds anything else is refused, and left as it is."""
        self.check()
        with locked(self.path, wait):
            stored = self.check()
            for leftover in [*self.path.glob(f"{files.PARTIAL}*"), *self.path.glob(f"weights/{files.PARTIAL}*")]:
                files.remove(leftover)
            settings = self.settings
            config = new_config(settings.kind, settings.algorithm_version, settings=settings.as_json(), data=self.data)
            if stored is None:
                files.write_json(self.path / CONFIG, config)
            elif not self.finished and config["environment"] not in [
                stored["environment"],
                *stored.get("resumed_under", []),
            ]:
                stored.setdefault("resumed_under", []).append(config["environment"])
                files.write_json(self.path / CONFIG, stored)
            yield self

    def note_settings(self) -> None:
        """Store what may change within one folder, such as a search's number of trials."""
        files.write_json(self.path / CONFIG, {**read_config(self.path), "settings": self.settings.as_json()})

    @property
    def finished(self) -> bool:
        return (self.path / RESULT).exists()

    def save_checkpoint(self, variables: Sequence[Any], **arrays: Any) -> None:
        """One file, so that the weights and the history can't be of different moments."""
        state = {f"variable_{index}": variable.numpy() for index, variable in enumerate(variables)}
        files.write_arrays(self.path / CHECKPOINT, {**state, **arrays})

    def checkpoint_epochs(self) -> int:
        saved = self.path / CHECKPOINT
        return len(files.read_arrays(saved)["tallies"]) if saved.exists() else 0

    def restore_checkpoint(self, variables: Sequence[Any]) -> dict[str, np.ndarray] | None:
        if not (self.path / CHECKPOINT).exists():
            return None
        arrays = files.read_arrays(self.path / CHECKPOINT)
        for index, variable in enumerate(variables):
            variable.assign(arrays.pop(f"variable_{index}"))
        return arrays

    def finish(self, result: Mapping[str, Any], model: Any = None) -> None:
        if model is not None:
            with files.atomic(self.path / "model.keras") as scratch:
                model.save(scratch)
            model.export(self.path / "savedmodel")
        files.write_json(self.path / RESULT, dict(result))
        files.remove(self.path / CHECKPOINT)

    def conclude(self) -> dict[str, Any]:
        """The stored result, after drawing the report if that is missing."""
        from prl_keras.report.pages import write_report

        if not (self.path / "report.html").exists():
            write_report(self.path, read_config(self.path))
        return files.read_json(self.path / RESULT)
