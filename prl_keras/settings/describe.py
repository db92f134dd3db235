"""Python objects among the settings, as JSON that changes whenever they do."""

import json
import math
import sys
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from prl_keras.core.origin import is_shipped
from prl_keras.core.own_code import OwnCode

PYTHON = "python"  # the key that marks what only the user's own program can make again


def describe(value: Any, code: OwnCode | None = None) -> Any:
    """Return a setting's value in JSON's types. A user's own code becomes its name and a hash.

    Args:
        value: Any setting.
        code: Collects the files and values that were hashed.

    Example:
        >>> from prl_keras.selectors import TopK
        >>> describe(TopK(k=25))
        {'k': 25, 'epsilon': 0.04, 'name': 'TopK'}
    """
    code = OwnCode() if code is None else code
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, BaseModel) and is_shipped(type(value)):  # an inner table of settings
        value = dict(value)
    if isinstance(value, Mapping):
        return {str(key): describe(item, code) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [describe(item, code) for item in value]
    if isinstance(value, str):
        return _describe_text(value, code)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no such number
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Path):
        return str(value)
    if id(value) not in code.described:
        code.described[id(value)] = (value, _describe_object(value, code))
    return code.described[id(value)][1]


def _describe_object(value: Any, code: OwnCode) -> Any:
    if hasattr(value, "definition") and hasattr(value, "levels"):  # a Task, which only TensorFlow could import
        return {PYTHON: f"Task {value.name}", "hash": code.hash([type(value), value.definition()])}
    if hasattr(value, "fingerprint"):
        return {PYTHON: f"Source {value.name}"}
    if hasattr(value, "get_config") and not isinstance(value, type):
        return _describe_configured(value, code)
    name = getattr(value, "__name__", type(value).__name__)
    if is_shipped(value) and name.endswith("_energy"):
        return name.removesuffix("_energy")
    if is_shipped(value) and isinstance(value, type | types.FunctionType):
        return {PYTHON: name}
    return {PYTHON: name, "hash": code.hash(value)}


def _describe_text(text: str, code: OwnCode) -> Any:
    """Keras takes a text such as "Custom>my_loss" for what the user registered under that name."""
    keras = sys.modules.get("keras")  # nothing is registered before it is imported
    registered = keras.saving.get_registered_object(text) if keras and ">" in text else None
    return text if registered is None else {PYTHON: text, "hash": code.hash(registered)}


def _describe_configured(thing: Any, code: OwnCode) -> dict[str, Any]:
    """A part, or one of Keras's own objects: its arguments, and a hash if those don't tell all."""
    is_part, name = hasattr(thing, "arguments"), type(thing).__name__
    is_network = hasattr(thing, "fit")
    if is_network:
        return {PYTHON: name, "hash": code.hash(thing)}  # its weights count
    arguments = thing.arguments if is_part else thing.get_config()
    table = {**describe({key: value for key, value in arguments.items() if value is not None}, code), "name": name}
    holds_own_code = '"hash":' in json.dumps(table)
    if is_shipped(type(thing)) and not holds_own_code:
        return table
    # To the user's code, an argument is more than its JSON: a path stands for a file, and a source for its stimuli.
    return {**table, PYTHON: name, "hash": code.hash([type(thing), arguments] if is_part else thing)}
