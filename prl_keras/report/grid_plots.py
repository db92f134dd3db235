"""The one view of a grid.

Each function draws a table with a row for each seed of each setting: the setting's labels, its `answer`, its `mean`
with the interval `low` to `high`, and the seed's own `value`.
"""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from prl_keras.core.verdicts import LESS, MORE, NO_DIFFERENCE, NOT_LEARNED, PENDING
from prl_keras.report.plots import log_axis
from prl_keras.report.style import GREY, PALETTE

_COLOURS = {MORE: PALETTE[0], LESS: PALETTE[2], NO_DIFFERENCE: "black"}
_WITHOUT_NUMBERS = (NOT_LEARNED, PENDING)
_MOST_WORDS_IN_A_MAP = 64


def dose_response(table: pd.DataFrame, ax: Axes, *, axis: str, label: str, margin: float | None) -> None:
    """Draw a `table` in `ax` against the numeric setting `axis`, under this `label`, with any `margin` shaded."""
    settings = table.drop_duplicates(axis).sort_values(axis)
    values = settings[axis].to_numpy(float)
    ax.plot(table[axis], table["value"], ".", color=GREY, alpha=0.45, markersize=4)
    ax.plot(values, settings["mean"], color=GREY, linewidth=1)
    for place, (answer, mean, low, high) in zip(values, _estimates(settings), strict=True):
        colour = _COLOURS.get(answer, GREY)
        ax.plot([place, place], [low, high], color=colour)
        ax.plot(place, mean, "o", color=colour, markersize=6, markerfacecolor=colour if answer in _COLOURS else "white")
        if answer in _WITHOUT_NUMBERS:
            ax.update_datalim([(place, 0)])
            ax.text(place, 0.5, answer, transform=ax.get_xaxis_transform(), rotation=90, ha="center", va="center")
    if values.min() > 0 and values.max() > 10 * values.min():
        log_axis(ax, axis, "x")
        ax.minorticks_off()
    if len(values) <= 10:
        ax.set_xticks(values, [f"{value:g}" for value in values])
    if margin is not None:
        ax.axhspan(-margin, margin, color="#EDEDED", zorder=0, linewidth=0)
        ax.axhline(0, color=GREY, linewidth=0.6)
    ax.set(xlabel=axis, ylabel=label)


def grid_map(table: pd.DataFrame, ax: Axes, *, axes: Sequence[str], label: str, is_difference: bool) -> None:
    """Draw a `table` in `ax` over two numeric settings, its `axes`, with a colour bar under this `label`."""
    settings = table.drop_duplicates(list(axes)).set_index([axes[1], axes[0]])
    means, answers = (settings[column].unstack().sort_index() for column in ("mean", "answer"))
    shown = np.ma.masked_invalid(means.to_numpy(float))
    reach = max(0.1, np.abs(shown).max()) if shown.count() else 1
    colours = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} if is_difference else {"cmap": "viridis"}
    image = ax.imshow(shown, origin="lower", aspect="auto", **colours)  # type: ignore[arg-type]
    for row, column in np.ndindex(*shown.shape) if shown.size <= _MOST_WORDS_IN_A_MAP else ():
        mean, answer = means.iloc[row, column], answers.iloc[row, column]
        number = "" if pd.isna(mean) else f"{mean:+.2f}" if is_difference else f"{mean:.3g}"
        is_dark = bool(number) and np.mean(image.to_rgba(np.array(mean))[:3]) < 0.5
        words = f"{number}\n{'' if pd.isna(answer) else answer}".strip()
        style = {"color": "white" if is_dark else "black", "fontweight": "bold" if answer in _COLOURS else "normal"}
        ax.text(column, row, words, ha="center", va="center", fontsize=8, fontdict=style)
    if shown.size > _MOST_WORDS_IN_A_MAP:
        rows, columns = np.nonzero(answers.isin([MORE, LESS]).to_numpy())
        ax.plot(columns, rows, ".", color="black")
    ax.set_xticks(range(means.shape[1]), [f"{value:g}" for value in means.columns])
    ax.set_yticks(range(means.shape[0]), [f"{value:g}" for value in means.index])
    ax.set(xlabel=axes[0], ylabel=axes[1])
    ax.figure.colorbar(image, ax=ax, label=label)


def forest(table: pd.DataFrame, ax: Axes, *, label: str, margin: float | None) -> None:
    """Draw a `table` in `ax` with a row for each value of `setting`, under this `label`, with any `margin` shaded."""
    settings = table.drop_duplicates("setting")
    places = {name: place for place, name in enumerate(settings["setting"])}
    ax.plot(table["value"], table["setting"].map(places), ".", color=GREY, alpha=0.45, markersize=4)
    for place, (answer, mean, low, high) in enumerate(_estimates(settings)):
        colour = _COLOURS.get(answer, GREY)
        ax.plot([low, high], [place, place], color=colour)
        ax.plot(mean, place, "o", color=colour, markersize=6, markerfacecolor=colour if answer in _COLOURS else "white")
        if not pd.isna(answer):
            ax.text(1.02, place, answer, transform=ax.get_yaxis_transform(), va="center", color=colour, fontsize=8)
    if margin is not None:
        ax.axvspan(-margin, margin, color="#EDEDED", zorder=0, linewidth=0)
        ax.axvline(0, color=GREY, linewidth=0.6)
    ax.set_yticks(range(len(places)), [textwrap.fill(name, 40, max_lines=2) for name in places])
    ax.set(xlabel=label, ylim=(len(places) - 0.5, -0.5))


def _estimates(settings: pd.DataFrame) -> list[tuple[str, float, float, float]]:
    return list(settings[["answer", "mean", "low", "high"]].itertuples(index=False, name=None))
