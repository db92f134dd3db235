"""`.keras` files that can be loaded again, without running any code that is in them."""

import json
import zipfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import keras

from prl_keras.core.errors import UserError

_REGISTER = "@keras.saving.register_keras_serializable()"


def check_loadable(config: Any) -> None:
    """Refuse a model that Keras would save, but couldn't load without running code from the file.

    Args:
        config: The model's serialised parts.

    Raises:
        UserError: If it holds a Python lambda, or a Lambda layer whose function Keras couldn't find again.
    """
    for entry in _entries(config):
        if entry.get("class_name") == "Lambda" and not _can_load(entry["config"]["function"]):
            raise UserError(
                f"Cannot save the Lambda layer {entry['config']['name']!r}, because its function could not be loaded "
                f"again. Use a stock layer or keras.ops in its place, or write the function with `def` and put "
                f"{_REGISTER} above it."
            )
        if entry.get("class_name") == "__lambda__":
            raise UserError(
                "Cannot save a Python lambda, as a loss, an activation or a Lambda layer's argument, because it "
                f"could not be loaded again. Write the function with `def` and put {_REGISTER} above it."
            )


def load_model(path: str | Path, **kwargs: Any) -> keras.Model:
    """Load a `.keras` file, with this package's classes known to Keras. Code in the file is never run.

    Args:
        path: The file.
        **kwargs: `custom_objects` and `compile`, as for `keras.saving.load_model`.

    Returns:
        The model, compiled as it was saved.

    Raises:
        UserError: If the file is damaged, holds code, or names a class or a function that hasn't been imported.
    """
    import_module("prl_keras.pipelines.manipulations")
    import_module("prl_keras.training.prioritized")
    import_module("prl_keras.training.agent")
    if Path(path).suffix != ".keras":
        raise UserError(f"load_model reads .keras files; tf.saved_model.load reads a SavedModel. Received: {path}.")
    if Path(path).is_file():
        _check_file(Path(path), kwargs.get("compile", True))
    try:
        return keras.saving.load_model(path, **{**kwargs, "safe_mode": True})
    except (TypeError, ValueError) as error:
        missing = [line for line in str(error).split("Exception encountered: ") if line.startswith("Could not locate")]
        if not missing:
            raise
        raise UserError(
            f"{missing[0].split('. ')[0]}, which {path} needs. In Python, import your code with {_REGISTER} above "
            "that definition, or pass it in custom_objects; then call prl.load_model or prl.score."
        ) from error


def _check_file(path: Path, with_compilation: bool) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            config = json.loads(archive.read("config.json"))
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise UserError(f"{path} is damaged: it is not a whole .keras file.") from error
    needed = config if with_compilation else config.get("config")
    if any(entry.get("class_name") == "__lambda__" for entry in _entries(needed)):
        raise UserError(
            f"{path} holds the code of a Python lambda, as in a Lambda layer, and loading never runs a file's code. "
            f"Make the same model in Python and call its load_weights on this file. A run's folder also has the "
            "exported model, in savedmodel/."
        )


def _entries(config: Any) -> Iterator[dict[str, Any]]:
    """Every dict in a serialised object, outer ones first."""
    if isinstance(config, dict):
        yield config
        config = list(config.values())
    if isinstance(config, list | tuple):
        for part in config:
            yield from _entries(part)


def _can_load(function: Any) -> bool:
    if function.get("class_name") == "__lambda__":
        return False
    try:
        return callable(keras.saving.deserialize_keras_object(function, safe_mode=True))
    except (TypeError, ValueError):
        return False
