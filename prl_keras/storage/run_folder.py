"""The folder that one run or search owns: who may write it, whether it is finished, and how it resumes."""

import json
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self

import numpy as np

from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.storage import format_1
from prl_keras.storage.checksums import CHECKSUMS, changed_files, listed_files, write_checksums
from prl_keras.storage.folders import CONFIG, REPORT, existing_config, locked, read_config, unused_name
from prl_keras.storage.history import History
from prl_keras.storage.identity import Identity
from prl_keras.storage.results import Outcome, StimulusErrors
from prl_keras.storage.stored_run import HISTORY, MODEL, RESULT, SAVED_MODEL, StoredRun

_CHECKPOINT = "checkpoint.npz"
#: What only training can give, beside a learner's own arrays.
_RESULTS = (
    *(RESULT, MODEL, HISTORY, "weights", "errors.npz", "examples.npz", "winners.npz", "code.npz", "steering.npz"),
    *("best.json", "trials.csv", "histories.csv", "finalists.csv"),  # a search's
)
#: What is made from the results in seconds.
_VIEWS = (REPORT, SAVED_MODEL, "history.csv", "stimuli.csv")


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """Where a run stands: its learner's `state` and its `history`. They share a file, so they are of one moment."""

    state: dict[str, np.ndarray]
    history: History


class RunFolder:
    """A folder that belongs to one identity.

    Args:
        path: The folder, which needn't exist yet.
        identity: The run that it holds or is to hold.
        lean: Whether the folder does without a SavedModel and a report, as a study's runs do.
    """

    def __init__(self, path: str | Path, identity: Identity, lean: bool = False) -> None:
        self.path, self.identity, self.lean = Path(path), identity, lean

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
        if had_finished and not (self.path / _CHECKPOINT).exists():
            self.set_aside([*_RESULTS, *_VIEWS, CHECKSUMS])
        else:
            environments = [stored["environment"], *stored.get("resumed_under", [])]
            if config["environment"] not in environments:
                environments.append(config["environment"])
            config["environment"], *later = environments
            if later:
                config["resumed_under"] = later
            checkpoint = self.read_checkpoint()
            if checkpoint is not None:
                self.write_history(checkpoint.history)  # format 1 has it as a CSV file alone
        files.write_json(self.path / CONFIG, config)

    @property
    def continuation(self) -> Path:
        """The file in which a finished run keeps its last checkpoint, for longer runs to go on from."""
        return self.path / f"continuation-{self.identity.hash_without_length}.npz"

    def lengthen(self) -> None:
        """Turn the shorter run that the folder holds into this one, stopped. Its results move to `shorter-N/`."""
        if self.continuation.exists():
            self.continuation.replace(self.path / _CHECKPOINT)
        if (self.path / RESULT).exists():
            aside = unused_name(self.path, "shorter")
            files.write_json(aside / CONFIG, files.read_json(self.path / CONFIG))
            self.set_aside({*_RESULTS, *_VIEWS, CHECKSUMS} - {"weights"}, aside)
        self.note_settings()

    def copy_training(self, shorter: Path) -> None:
        """Take the stored weights and the continuation of the run in the folder `shorter`."""
        if (shorter / "weights").is_dir():
            shutil.copytree(shorter / "weights", self.path / "weights", dirs_exist_ok=True)
        with files.atomic(self.path / _CHECKPOINT) as scratch:
            shutil.copyfile(shorter / self.continuation.name, scratch)

    def set_aside(self, names: Iterable[str], aside: Path | None = None) -> None:
        """Move the entries with these `names` `aside`, or to `replaced-N/`. What looks damaged may have been edited."""
        aside = aside or unused_name(self.path, "replaced")
        for path in (self.path / name for name in names if (self.path / name).exists()):
            aside.mkdir(exist_ok=True)
            path.rename(aside / path.name)

    @property
    def _is_format_1(self) -> bool:
        return read_config(self.path)["format_version"] == 1

    def damaged(self) -> set[str]:
        """Return the files and subfolders that a finished run should have, and that are missing or changed."""
        if self._is_format_1:
            names = format_1.damaged_files(self.path, read_config(self.path))
        else:
            names = changed_files(self.path)
        entries = {PurePosixPath(name).parts[0] for name in names}
        if self.lean:
            return entries - {REPORT, SAVED_MODEL}
        return entries if (self.path / REPORT).exists() else entries | {REPORT}

    def is_finished(self) -> bool:
        """Return whether all that only training can give is there and whole."""
        views = {REPORT, SAVED_MODEL} if self._is_format_1 else set(_VIEWS)
        return self.damaged() <= views

    def is_complete(self) -> bool:
        """Return whether the folder holds this very run, with nothing left to do or to mend."""
        try:
            return self.stored_config() is not None and not self.damaged()
        except UserError:
            return False

    def note_settings(self) -> None:
        """Store what may change within one folder, such as a search's number of trials."""
        now = self.identity.config()
        changes = {name: now[name] for name in ("format_version", "settings")}
        files.write_json(self.path / CONFIG, {**read_config(self.path), **changes})

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Store where the run stands, and bring its history up to date."""
        self.write_history(checkpoint.history)
        files.write_arrays(self.path / _CHECKPOINT, {**checkpoint.state, "history": checkpoint.history.to_json()})

    def write_history(self, history: History) -> None:
        """Store the `history` so far, and its view."""
        files.write_text(self.path / HISTORY, history.to_json())
        files.write_table(self.path / "history.csv", history.wide())

    def read_checkpoint(self) -> Checkpoint | None:
        """Return where the run stands; or None if that is unknown, since training anew gives the same result."""
        try:
            state = files.read_arrays(self.path / _CHECKPOINT)
        except UserError:
            return None
        rows = json.loads(str(state.pop("history")))
        is_format_1 = isinstance(rows[0], dict)
        return Checkpoint(state, format_1.history(rows) if is_format_1 else History.from_lists(rows))

    def discard_checkpoint(self) -> None:
        """Forget the training so far."""
        files.remove(self.path / _CHECKPOINT)

    def write_outcome(self, outcome: Outcome, model: Any) -> None:
        """Store all that a learner hands over, and mark the folder as finished.

        Args:
            outcome: Its findings.
            model: Its Keras model, or None if it has none.
        """
        for name, arrays in outcome.arrays.items():
            files.write_arrays(self.path / f"{name}.npz", dict(arrays))
        if outcome.stimuli is not None:
            files.write_arrays(self.path / "errors.npz", asdict(outcome.stimuli))
            files.write_table(self.path / "stimuli.csv", outcome.stimuli.wide())
        if model is not None:
            with files.atomic(self.path / MODEL) as scratch:
                model.save(scratch)
            if not self.lean:
                model.export(self.path / SAVED_MODEL)
        self.finish(outcome.result.to_json(), [f"{name}.npz" for name in outcome.arrays])

    def finish(self, result: Mapping[str, Any], further: Iterable[str] = ()) -> None:
        """Store the `result`, and mark the folder as finished, with any `further` files that belong to it."""
        files.write_json(self.path / RESULT, dict(result))
        files.remove(self.path / REPORT)
        self.seal(further)
        can_be_lengthened = self.identity.schema.length(self.identity.settings, self.identity.data) is not None
        if can_be_lengthened and (self.path / _CHECKPOINT).exists():
            (self.path / _CHECKPOINT).replace(self.continuation)
        self.discard_checkpoint()

    def rewrite_tables(self, names: Collection[str]) -> None:
        """Write those of `names` again that are CSV views of the results."""
        stored = StoredRun(self.path)
        if "history.csv" in names:
            files.write_table(self.path / "history.csv", stored.history.wide())
        if "stimuli.csv" in names:
            files.write_table(self.path / "stimuli.csv", StimulusErrors(**stored.arrays("errors")).wide())

    def seal(self, further: Iterable[str] = ()) -> None:
        """Take the files as they are now for the whole ones. A folder of format 1 stays without checksums."""
        if not self._is_format_1:
            names = {*_RESULTS, *_VIEWS, *further, *listed_files(self.path)}
            write_checksums(self.path, [self.path / name for name in names])
