"""Mistakes that a user can mend, and the checks that find them."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any


class UserError(ValueError):
    """A problem with settings, data or folders. The command line shows it without a traceback."""


def listed(items: Iterable[object], most: int = 10) -> str:
    """Return the first `most` of `items` for a message, with the number of the rest.

    Example:
        >>> listed(range(100), most=3)
        '0, 1, 2 and 97 more'
    """
    names = [str(item) for item in items]
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def unknown(what: str, name: object, known: Iterable[str]) -> UserError:
    """Return the error for a name that isn't known, with the nearest one that is.

    Args:
        what: What the name should stand for, such as "setting".
        name: The name that was given.
        known: The names that would do.
    """
    options = sorted(known)
    nearest = difflib.get_close_matches(str(name), options, n=1, cutoff=0.5)
    if nearest:
        hint = f"Did you mean {nearest[0]!r}?"
    elif options:
        hint = f"Choose from: {listed(options, most=40)}."
    else:
        hint = "There are none."
    return UserError(f"Unknown {what} {name!r}. {hint}")


def check_choice(what: str, name: object, known: Iterable[str]) -> None:
    """Refuse a name that isn't known. The arguments are those of `unknown`.

    Raises:
        UserError: If `name` is not in `known`.
    """
    options = list(known)
    if name not in options:
        raise unknown(what, name, options)


def check_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, whole: bool = False) -> None:
    """Refuse anything but a finite number within bounds.

    Args:
        name: What the message calls the value.
        value: What was given.
        low: The least value allowed.
        high: The largest value allowed.
        whole: Whether it must be an integer.

    Raises:
        UserError: If `value` is no such number. True and False are none.
    """
    kind = numbers.Integral if whole else numbers.Real
    is_number = isinstance(value, kind) and not isinstance(value, bool) and math.isfinite(value)
    if is_number and low <= value <= high:
        return
    wanted = "a whole number" if whole else "a number"
    if high < math.inf:
        wanted += f" between {low:g} and {high:g}"
    elif low > -math.inf:
        wanted += f" of {low:g} or more"
    raise UserError(f"{name} must be {wanted}. Received: {name}={value!r}.")
