"""The folder that one run or search owns: who may write it, whether it is finished, and how it resumes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, Self

import numpy as np

from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.storage import format_1
from prl_keras.storage.checksums import CHECKSUMS, changed_files, write_checksums
from prl_keras.storage.folders import CONFIG, REPORT, existing_config, locked, read_config, unused_name
from prl_keras.storage.identity import Identity

RESULT, CHECKPOINT, MODEL, SAVED_MODEL = "result.json", "checkpoint.npz", "model.keras", "savedmodel"
#: What only training can give.
_RESULTS = (
    *(RESULT, MODEL, "history.csv", "stimuli.csv", "examples.npz", "winners.npz", "code.npz", "weights"),
    *("best.json", "trials.csv", "histories.csv"),
)
#: What is made from those in seconds.
_VIEWS = (REPORT, SAVED_MODEL)


class RunFolder:
    """A folder that belongs to one identity.

    Args:
        path: The folder, which needn't exist yet.
        identity: The run that it holds or is to hold.
    """

    def __init__(self, path: str | Path, identity: Identity) -> None:
        self.path, self.identity = Path(path), identity

    def stored_config(self) -> dict[str, Any] | None:
        """Return the folder's config, or None if the folder is new.

        Raises:
            UserError: If the folder holds anything but this run. The message says what differs.
        """
        kind = self.identity.schema.kind
        stored = existing_config(self.path, kind)
        differences = [] if stored is None else self.identity.differences(stored)
        if differences:
            raise UserError(f"{self.path} holds another {kind}, with {'; '.join(differences)}. Choose another folder.")
        return stored

    @contextmanager
    def open(self, wait: bool = False) -> Iterator[Self]:
        """Own the folder. Damaged results are set aside, so that the run is done again.

        Args:
            wait: Whether to wait for another process that has the folder.

        Raises:
            UserError: If the folder is busy, or holds anything else. It is then left as it is.
        """
        self.stored_config()  # before the lock leaves a file in somebody's folder
        with locked(self.path, wait):
            stored = self.stored_config()
            for leftover in [*self.path.glob(f"{files.PARTIAL}*"), *self.path.glob(f"weights/{files.PARTIAL}*")]:
                files.remove(leftover)
            if stored is None:
                files.write_json(self.path / CONFIG, self.identity.config())
            elif not self.is_finished():
                self._prepare_to_go_on(stored)
            yield self

    def _prepare_to_go_on(self, stored: dict[str, Any]) -> None:
        config = self.identity.config()
        had_finished = (self.path / RESULT).exists() or (self.path / MODEL).exists()
        if had_finished and not (self.path / CHECKPOINT).exists():
            self.set_aside([*_RESULTS, *_VIEWS, CHECKSUMS])
        elif config["environment"] != stored["environment"]:
            later = [each for each in stored.get("resumed_under", []) if each != config["environment"]]
            config.update(environment=stored["environment"], resumed_under=[*later, config["environment"]])
        elif "resumed_under" in stored:
            config["resumed_under"] = stored["resumed_under"]
        files.write_json(self.path / CONFIG, config)

    def set_aside(self, names: Sequence[str]) -> None:
        """Move these entries to `replaced-N/`, since a file that looks damaged may be one that was edited."""
        aside = unused_name(self.path, "replaced")
        for name in names:
            if (self.path / name).exists():
                aside.mkdir(exist_ok=True)
                (self.path / name).rename(aside / name)

    def damaged(self) -> set[str]:
        """Return the files and subfolders that a finished run should have, and that are missing or changed."""
        config = read_config(self.path)
        names = format_1.damaged_files(self.path, config) if config["format_version"] == 1 else changed_files(self.path)
        return {PurePosixPath(name).parts[0] for name in names}

    def is_finished(self) -> bool:
        """Return whether all that training gives is there and whole."""
        return self.damaged() <= set(_VIEWS)

    def is_complete(self) -> bool:
        """Return whether the folder holds this very run, with nothing left to do or to mend."""
        try:
            return self.stored_config() is not None and not self.damaged() and (self.path / REPORT).exists()
        except UserError:
            return False

    def note_settings(self) -> None:
        """Store what may change within one folder, such as a search's number of trials."""
        now = self.identity.config()
        changes = {name: now[name] for name in ("format_version", "settings")}
        files.write_json(self.path / CONFIG, {**read_config(self.path), **changes})

    def save_checkpoint(self, variables: Sequence[Any], **arrays: Any) -> None:
        """One file, so that the weights and the history can't be of different moments."""
        state = {f"variable_{index}": variable.numpy() for index, variable in enumerate(variables)}
        files.write_arrays(self.path / CHECKPOINT, {**state, **arrays})

    def _checkpoint(self) -> dict[str, np.ndarray] | None:
        try:
            return files.read_arrays(self.path / CHECKPOINT)
        except UserError:
            return None  # missing or damaged: training from the start gives the same result

    def checkpoint_epochs(self) -> int:
        return len((self._checkpoint() or {}).get("tallies", ()))

    def restore_checkpoint(self, variables: Sequence[Any]) -> dict[str, np.ndarray] | None:
        arrays = self._checkpoint()
        if arrays is None:
            return None
        for index, variable in enumerate(variables):
            variable.assign(arrays.pop(f"variable_{index}"))
        return arrays

    def discard_checkpoint(self) -> None:
        """Forget the training so far."""
        files.remove(self.path / CHECKPOINT)

    def finish(self, result: Mapping[str, Any], model: Any = None) -> None:
        """Store the result and the model, and mark the folder as finished."""
        if model is not None:
            with files.atomic(self.path / MODEL) as scratch:
                model.save(scratch)
            model.export(self.path / SAVED_MODEL)
        files.write_json(self.path / RESULT, dict(result))
        files.remove(self.path / REPORT)
        self.seal()
        self.discard_checkpoint()

    def seal(self) -> None:
        """Take the files as they are now for the whole ones."""
        if read_config(self.path)["format_version"] > 1:
            write_checksums(self.path, [pattern for name in (*_RESULTS, *_VIEWS) for pattern in (name, f"{name}/**/*")])
