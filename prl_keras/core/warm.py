"""What a worker keeps from one run for the next: tasks that it has read, and steps that it has compiled."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


class Kept:
    """The things that were used last, on a shelf for each kind. `made` counts those that had to be made."""

    def __init__(self) -> None:
        self.shelves: dict[str, OrderedDict[Hashable, Any]] = defaultdict(OrderedDict)
        self.made = 0


_kept: Kept | None = None


@contextmanager
def keeping(kept: Kept | None = None) -> Iterator[Kept]:
    """Within this block, `reuse` keeps what it makes, in `kept` if that is given. Runs in it must take turns."""
    global _kept
    before, _kept = _kept, kept or Kept()
    try:
        yield _kept
    finally:
        _kept = before


def reuse(kind: str, key: Hashable | None, make: Callable[[], T], most: int) -> T:
    """Return what was made for this key before, or else make it. Outside a worker, it is always made.

    Args:
        kind: Names the shelf.
        key: Must differ wherever the thing would. None means that this can't be told.
        make: Makes the thing.
        most: How many of its kind are kept.

    Example:
        >>> with keeping():
        ...     [reuse("numbers", "key", lambda: number, most=1) for number in (1, 2)]
        [1, 1]
    """
    if _kept is None or key is None:
        return make()
    shelf = _kept.shelves[kind]
    if key not in shelf:
        while len(shelf) >= most:
            shelf.popitem(last=False)
        shelf[key] = make()
        _kept.made += 1
    shelf.move_to_end(key)
    return shelf[key]
