"""Plots that reports and the papers' figures are made of."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from prl_keras.report.style import GREY, level_colours, method_style, panels, styled

__all__ = ["tuning_curve"]


@styled()
def tuning_curve(result: Any, ax: Axes | None = None, **style: Any) -> Axes:
    """Mean error at each level, with the 95% interval over stimuli. Expected levels are shaded.

    Args:
        result: The `Preference` from `analysis.preference`.
        ax: Where to draw; by default a new pyplot figure.
        **style: For `Axes.errorbar`, such as `label` and `color`.

    Returns:
        The axes.
    """
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(4.2, 3), layout="constrained").subplots()
    table = result.to_frame()
    ax.errorbar(table.index, table["error"], 1.96 * table["error_se"], **{"marker": "o", **style})
    level_axis(ax, result.levels, [result.levels[index] for index in result.expected])
    ax.set(ylabel=f"test {result.measure}", title=f"{result.data}, {len(result.rows):,} stimuli")
    return ax


def level_axis(ax: Axes, levels: Sequence[str], expected: Sequence[str] = (), label: str = "level") -> None:
    """Put the `levels` on the horizontal axis of `ax` under `label`, and shade the `expected` ones."""
    crowded = len(levels) * max(map(len, levels)) > 44
    names = [name if len(name) <= 24 else f"{name[:23]}…" for name in levels]
    ax.set_xticks(
        range(len(levels)), names, rotation=40 * crowded, ha="right" if crowded else "center", rotation_mode="anchor"
    )
    ax.set_xlabel(f"{label} (shaded: expected)" if expected else label)
    for level in expected:
        ax.axvspan(levels.index(level) - 0.35, levels.index(level) + 0.35, color="#EDEDED", zorder=0, lw=0)
    ax.set_xlim(-0.5, len(levels) - 0.5)


def chance_line(ax: Axes, chance: Any, label: str = "chance") -> None:
    """Draw a dashed line with this `label` across `ax` at the height `chance`, if there is one."""
    if chance is not None and np.isfinite(chance):
        ax.axhline(chance, color=GREY, linestyle="--", linewidth=0.8, label=label, zorder=1)


def seed_lines(ax: Axes, table: pd.DataFrame, x: str, y: str, method: str, **style: Any) -> None:
    """Draw the mean over seeds as a line, and each seed faintly.

    Args:
        ax: Where to draw.
        table: Has the column `seed`.
        x: Its column for the horizontal axis.
        y: That for the vertical one.
        method: Gives the colour, the marker and the label.
        **style: For `Axes.plot`, in their place.
    """
    style = {**method_style(method), **style}
    for _, rows in table.groupby("seed"):
        rows = rows.sort_values(x)
        ax.plot(
            rows[x], rows[y], color=style["color"], linewidth=0.6, alpha=0.35, linestyle=style.get("linestyle", "-")
        )
    mean = table.groupby(x)[y].mean()
    ax.plot(mean.index, mean, **{**style, "marker": style["marker"] if len(mean) <= 13 else None})


def seed_dots(ax: Axes, position: float, values: Any, style: Mapping[str, Any], width: float = 0.6) -> None:
    """Draw a bar for the mean, and a dot for each seed.

    Args:
        ax: Where to draw.
        position: The bar's middle.
        values: One for each seed.
        style: For `Axes.plot`. It has a `color`.
        width: The bar's.
    """
    values = np.asarray(values, float)
    if not len(values) or np.isnan(values).all():
        return
    ax.bar(position, values.mean(), width, color=style["color"], alpha=0.35, linewidth=0)
    spread = np.linspace(-0.25, 0.25, len(values) + 2)[1:-1] * width * 1.5
    ax.plot(position + spread, values, **{**style, "linestyle": "none", "markersize": 3.5, "clip_on": False})


def by_method(ax: Axes, table: pd.DataFrame, column: str) -> None:
    """Draw `seed_dots` of one `column` in `ax`, for each method in `table`."""
    methods = list(table["method"].unique())
    for position, method in enumerate(methods):
        seed_dots(ax, position, table.loc[table["method"] == method, column], method_style(method))
    ax.set_xticks(range(len(methods)), [method_style(method)["label"].replace(" ", "\n") for method in methods])


def from_zero(ax: Axes, label: str) -> None:
    """Give `ax` a vertical axis with this `label` that includes zero, and has room beyond the farthest point."""
    low, high = min(0, ax.dataLim.y0), max(0, ax.dataLim.y1)
    ax.set(ylabel=label, ylim=(1.08 * low, 1.08 * high or float(low == 0)))


def log_axis(ax: Axes, label: str, which: str = "y") -> None:
    """Make the axis `which` of `ax` logarithmic, with this `label` and plain numbers in place of formulas."""
    ax.set(**{f"{which}scale": "log", f"{which}label": label})
    axis = ax.xaxis if which == "x" else ax.yaxis
    low, high = axis.get_data_interval()
    per_decade = (1,) if high > 100 * low else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=per_decade) if high > 4 * low else MaxNLocator(4))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def whole_numbers(ax: Axes, label: str) -> None:
    """Give `ax` a horizontal axis of whole numbers, with this `label`."""
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, nbins=6))
    ax.set_xlabel(label)


def stacked_shares(ax: Axes, x: Any, shares: np.ndarray, names: Sequence[str], title: str) -> None:
    """Draw shares that add up to one, stacked over time.

    Args:
        ax: Where to draw.
        x: The epoch or round, from 1, at which each row ends.
        shares: (times, names).
        names: What each share is of.
        title: The legend's.
    """
    edges = np.append(0, x) + 0.5
    areas = ax.stackplot(edges, np.vstack([shares, shares[-1]]).T, colors=level_colours(len(names)), step="post")
    if len(names) <= 16:
        ax.legend(areas[::-1], list(names)[::-1], title=title, loc="center left", bbox_to_anchor=(1, 0.5))
    ax.set(ylim=(0, 1), xlim=(edges[0], edges[-1]))


def information_matrix(ax: Axes, information: np.ndarray, factors: Sequence[str]) -> None:
    """Draw the (units, factors) matrix of mutual information. White is high, as in the paper."""
    extent = (0.5, len(information) + 0.5, len(factors) - 0.5, -0.5)
    image = ax.imshow(information.T, cmap="gray", vmin=0, aspect="auto", interpolation="nearest", extent=extent)
    ax.set_yticks(range(len(factors)), factors)
    whole_numbers(ax, "unit of the code")
    ax.figure.colorbar(image, ax=ax, label="MI / H(factor)")


def as_picture(x: np.ndarray) -> np.ndarray:
    """Return a stimulus `x` as (height, width, 3). Two channels are red and cyan, so grey is where they agree."""
    if x.ndim != 3:
        side = int(np.ceil(np.sqrt(x.size)))
        x = np.pad(0.5 + x.ravel() / 6, (0, side * side - x.size)).reshape(side, side, 1)
    channels = {1: [0, 0, 0], 2: [0, 1, 1], 3: [0, 1, 2], 6: [0, 4, 5]}.get(x.shape[2])
    return (x.mean(2, keepdims=True).repeat(3, 2) if channels is None else x[..., channels]).clip(0, 1)


def picture_grid(ax: Axes, stimuli: np.ndarray, row_names: Sequence[str] = (), upward: bool = False) -> None:
    """Draw stimuli in rows and columns.

    Args:
        ax: Where to draw.
        stimuli: (rows, columns, ...).
        row_names: What to write beside the rows.
        upward: For spectrograms, which have their low frequencies at the bottom, and are drawn square.
    """
    tiles = [[as_picture(x)[:: -1 if upward else 1] for x in row] for row in stimuli]
    framed = np.pad(np.array(tiles), ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)), constant_values=1)
    height, width = framed.shape[2:4]
    ax.imshow(
        np.concatenate(np.concatenate(framed, 1), 1), interpolation="nearest", aspect=width / height if upward else 1
    )
    ax.set_yticks((np.arange(len(row_names)) + 0.5) * height - 0.5, [name[:24] for name in row_names])
    ax.set_xticks([])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def example_figure(examples: Mapping[str, np.ndarray], levels: Sequence[str], upward: bool) -> Figure:
    """Return a `picture_grid` of each array of `examples`, with a row for each of `levels`, drawn `upward` or not."""
    levels = levels[:24]
    tall, wide = (1, 1) if upward else as_picture(examples["stimuli"][0, 0]).shape[:2]
    height = min(1.2, 0.48 * tall / wide) * len(levels) + 0.5
    figure, axes = panels(1, len(examples), 3.3, height)
    for ax, (name, stimuli) in zip(axes[0], examples.items(), strict=True):
        picture_grid(ax, stimuli[: len(levels)], levels if name == "stimuli" else (), upward)
        ax.set_title(name)
    return figure
