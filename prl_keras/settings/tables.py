"""Tables of settings, and the dotted keys that reach into them."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from prl_keras.core.errors import UserError
from prl_keras.settings.length import LENGTH_SETTINGS


def nested(changes: Mapping[str, Any], base: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return `base` with `changes` laid over it. A dotted key goes into a table, and a length replaces the other.

    Raises:
        UserError: If a dotted key reaches into something that is no table.

    Example:
        >>> nested({"priority.energy": "sobel"}, {"priority": "Compression"})
        {'priority': {'name': 'Compression', 'energy': 'sobel'}}
    """
    result = dict(base or {})
    if set(changes) & set(LENGTH_SETTINGS):
        result = {name: value for name, value in result.items() if name not in LENGTH_SETTINGS}
    whole_tables_first = sorted(changes.items(), key=lambda item: "." in item[0])
    for key, value in whole_tables_first:
        head, dot, rest = key.partition(".")
        if dot:
            inner = result.get(head) or {}
            if isinstance(inner, str | Path):
                inner = {"table" if head == "behaviour" else "name": inner}
            if isinstance(inner, BaseModel):
                inner = dict(inner)
            if not isinstance(inner, Mapping):
                raise UserError(f"Cannot set {key}, since {head} is not a table.")
            value = nested({rest: value}, inner)
        result[head] = copy.copy(value) if isinstance(value, dict) else value
    return result


def flattened(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return `table` with dotted keys for its inner tables. One with a name is a whole part, and stays as it is.

    Example:
        >>> flattened({"options": {"draw": "signed"}, "model": {"name": "VAE"}})
        {'options.draw': 'signed', 'model': {'name': 'VAE'}}
    """
    flat = {}
    for key, value in table.items():
        if isinstance(value, Mapping) and value and "name" not in value:
            flat.update({f"{key}.{inner}": item for inner, item in flattened(value).items()})
        else:
            flat[key] = value
    return flat
