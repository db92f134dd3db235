"""Telling our code from a user's."""

from typing import Any


def is_shipped(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] in ("prl_keras", "keras")
