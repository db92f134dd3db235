"""Python objects among the settings, as JSON that changes whenever they do."""

import functools
import hashlib
import inspect
import re
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from prl_keras.core.origin import is_shipped

PYTHON = "python"  # the key that marks what only the user's own program can make again


def describe(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [describe(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "signature") and hasattr(value, "levels"):
        return {PYTHON: f"Task {value.name}", "hash": value.signature()}
    if hasattr(value, "fingerprint"):
        return {PYTHON: f"Source {value.name}"}
    if hasattr(value, "arguments") or hasattr(value, "get_config"):
        arguments = value.arguments if hasattr(value, "arguments") else value.get_config()
        spec = {**describe({k: v for k, v in arguments.items() if v is not None}), "name": type(value).__name__}
        return spec if is_shipped(type(value)) else {**spec, PYTHON: spec["name"], "hash": _hash(type(value))}
    name = getattr(value, "__name__", type(value).__name__)
    if is_shipped(value) and name.endswith("_energy"):
        return name.removesuffix("_energy")
    return {PYTHON: name} if is_shipped(value) else {PYTHON: name, "hash": _hash(value)}


def _hash(thing: Any) -> str:
    return hashlib.sha256(repr(_essence(thing, set())).encode()).hexdigest()[:16]


def _essence(thing: Any, seen: set[int]) -> Any:
    """A function's code and the values that it reads, without addresses or line numbers."""
    if isinstance(thing, types.CodeType):
        return thing.co_code, thing.co_names, _essence(thing.co_consts, seen)
    if isinstance(thing, list | tuple):
        return [_essence(item, seen) for item in thing]
    if isinstance(thing, set | frozenset):
        return sorted(map(repr, thing))
    if isinstance(thing, dict):
        return _essence(list(thing.items()), seen)
    if isinstance(thing, functools.partial):
        return _essence([thing.func, thing.args, thing.keywords], seen)
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    if isinstance(thing, type | types.FunctionType):
        if (
            id(thing) in seen
            or is_shipped(thing)
            or "site-packages" in str(getattr(inspect.getmodule(thing), "__file__", ""))
        ):
            return thing.__name__
        seen.add(id(thing))
        if isinstance(thing, type):
            members = {k: v for k, v in sorted(vars(thing).items()) if k in ("__init__", "__call__") or k[0] != "_"}
            return _essence([thing.__bases__, members], seen)
        names = sorted(_names(thing.__code__) & set(thing.__globals__))
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        defaults = [thing.__defaults__, thing.__kwdefaults__]
        return _essence([thing.__code__, defaults, cells, [thing.__globals__[name] for name in names]], seen)
    if hasattr(thing, "__array__"):
        return hashlib.sha256(np.asarray(thing).tobytes()).hexdigest()
    if hasattr(thing, "__dict__") and type(thing).__repr__ is object.__repr__ and id(thing) not in seen:
        seen.add(id(thing))
        return _essence([type(thing), vars(thing)], seen)
    return re.sub(r" at 0x\w+", "", repr(thing))


def _names(code: types.CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return set(code.co_names).union(*inner)
