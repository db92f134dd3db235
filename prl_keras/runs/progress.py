"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as Bars

#: Takes the share of the work that is done.
Progress = Callable[[float], None]


def no_progress(done: float) -> None:
    """Show nothing."""


@contextmanager
def progress_bar(description: str, total: float = 1.0, show: bool = True) -> Iterator[Callable[..., None]]:
    """Show a bar on standard error.

    Args:
        description: The text before the bar.
        total: The amount at which it is full.
        show: False hides it.

    Yields:
        A function that takes how much is done, and perhaps a new description.
    """
    text = TextColumn("{task.description}", markup=False)
    columns = (text, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with Bars(*columns, console=Console(file=sys.stderr), disable=not show) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done, text=None: bar.update(task, completed=done, description=text)
