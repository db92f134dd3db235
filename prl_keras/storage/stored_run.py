"""Reading a run's folder, whatever its format."""

import functools
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.storage import format_1
from prl_keras.storage.checksums import is_unchanged
from prl_keras.storage.folders import read_config
from prl_keras.storage.history import History
from prl_keras.storage.results import Result

RESULT, HISTORY, MODEL, SAVED_MODEL = "result.json", "history.json", "model.keras", "savedmodel"


class StoredRun:
    """The files of one run as typed values. Each is read when it is first asked for.

    Anything that reads a missing or damaged file raises a `UserError` that names it.

    Args:
        path: The run's folder.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """What is in `config.json`."""
        return read_config(self.path)

    @property
    def _is_format_1(self) -> bool:
        return self.config["format_version"] == 1

    def has_whole_result(self) -> bool:
        """Return whether `result` can be read, and is as the run wrote it."""
        try:
            return (self._is_format_1 or is_unchanged(self.path, RESULT)) and self.result is not None
        except UserError:
            return False

    def result_json(self) -> dict[str, Any]:
        """Return what is in `result.json`, as it was stored."""
        return files.read_json(self.path / RESULT)

    @functools.cached_property
    def result(self) -> Result:
        """The findings of a finished run."""
        stored, is_format_1 = self.result_json(), self._is_format_1
        try:
            return Result.from_json(format_1.result(stored, self.config) if is_format_1 else stored)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self.path / RESULT} is damaged: some of its entries are missing or wrong.") from error

    @functools.cached_property
    def history(self) -> History:
        """The measurements so far. A learner that never trained has none."""
        if (self.path / RESULT).exists() and not self.result.steps:
            return History()
        if self._is_format_1:
            return format_1.read_history(self.path / "history.csv")
        return History.from_lists(files.read_json(self.path / HISTORY))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """Return the arrays of the file `NAME.npz`."""
        return files.read_arrays(self.path / f"{name}.npz")

    def model_config(self) -> dict[str, Any]:
        """Return the Keras config in `model.keras`, as plain data; or nothing if that can't be read."""
        try:
            with zipfile.ZipFile(self.path / MODEL) as archive:
                return json.loads(archive.read("config.json"))
        except (OSError, KeyError, ValueError, zipfile.BadZipFile):
            return {}

    def weights_file(self, epoch: int) -> Path:
        """Return the file of the network's weights after an epoch."""
        return self.path / "weights" / f"epoch-{epoch:03}.weights.h5"
