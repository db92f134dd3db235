"""Mistakes that a user can mend, and the checks that find them."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any


class UserError(ValueError):
    """A problem with settings, data or folders. The command line shows it without a traceback."""


def unknown(what: str, name: object, known: Iterable[str]) -> UserError:
    """The error for a name that isn't among `known`, with the nearest one that is."""
    options = sorted(known)
    nearest = difflib.get_close_matches(str(name), options, n=1, cutoff=0.5)
    listed = ", ".join(options[:40]) + ", ..." * (len(options) > 40)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {listed}." if options else "There are none."
    return UserError(f"Unknown {what} {name!r}. {hint}")


def check_choice(what: str, name: object, known: Iterable[str]) -> None:
    options = list(known)
    if name not in options:
        raise unknown(what, name, options)


def check_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, whole: bool = False) -> None:
    kind = numbers.Integral if whole else numbers.Real
    is_number = isinstance(value, kind) and not isinstance(value, bool) and math.isfinite(value)
    if not (is_number and low <= value <= high):
        bounds = f" between {low:g} and {high:g}"
        if high == math.inf:
            bounds = "" if low == -math.inf else f" of {low:g} or more"
        raise UserError(f"{name} must be a {'whole ' * whole}number{bounds}. Received: {name}={value!r}.")
