"""A figure as its table and a way to draw it, and the folder in which a study keeps its figures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prl_keras.core import files
from prl_keras.report.style import caption, panels, save_figure, styled

__all__ = ["Chart"]

_WRITTEN = ".written.txt"
_SUFFIXES = (".pdf", ".png", ".csv")


@dataclass(frozen=True, eq=False)
class Chart:
    """One figure of a report.

    Attributes:
        title: What it shows.
        table: All the numbers in it, as its CSV file has them.
        draw: Draws such a table in some axes.
        caption: Its data, scale and seeds, and how to read it.
        size: Its width and height in a report, in inches.
    """

    title: str
    table: pd.DataFrame
    draw: Callable[[pd.DataFrame, Axes], None]
    caption: str
    size: tuple[float, float] = (4.4, 2.6)

    @styled()
    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the table in `ax`, or by default in a new pyplot figure, and return the axes."""
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.figure(figsize=self.size, layout="constrained").subplots()
        self.draw(self.table, ax)
        return ax

    @styled()
    def figure(self) -> Figure:
        """Return the figure as a report has it, with its caption."""
        figure, axes = panels(width=self.size[0], height=self.size[1])
        self.plot(axes[0, 0])
        return caption(figure, self.caption)


def save_charts(folder: Path, charts: Mapping[str, Chart], figures: Mapping[str, Figure]) -> None:
    """Write each of the `charts`, with its one of `figures`, as PDF, PNG and CSV, in place of those in the `folder`."""
    listing = folder / _WRITTEN  # so that no file of the user's own is taken for a stale one
    earlier = listing.read_text(encoding="utf-8").splitlines() if listing.exists() else []
    for name in set(earlier) - set(charts):
        for suffix in _SUFFIXES:
            (folder / f"{Path(name).name}{suffix}").unlink(missing_ok=True)
    files.write_text(listing, "\n".join(charts))
    for name, chart in charts.items():
        save_figure(figures[name], folder / name)
        files.write_table(folder / f"{name}.csv", chart.table)
