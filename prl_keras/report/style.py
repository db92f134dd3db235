"""One look for every figure."""

import io
import logging
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from prl_keras.core.files import atomic

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
PALETTE = ("#D55E00", "#009E73", "#0072B2", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#B8A800")
GREY = "#6B6B6B"
_METHODS = {
    "prl": ("PRL", PALETTE[0], "o"),
    "uniform": ("uniform", PALETTE[1], "s"),
    "full": ("full", PALETTE[2], "^"),
    "yoked": ("yoked", PALETTE[3], "D"),
    "untrained": ("untrained", GREY, "v"),
    "bandit": ("bandit", PALETTE[4], "P"),
    "novelty": ("novelty agent", PALETTE[4], "P"),
    "random": ("random agent", PALETTE[6], "X"),
    "active": ("active agent", PALETTE[4], "P"),
    "frozen-active": ("frozen agent", PALETTE[5], "P"),
    "frozen-prl": ("frozen PRL", PALETTE[0], "o"),
    "frozen-uniform": ("frozen uniform", PALETTE[1], "s"),
    "fixed": ("fixed arm", PALETTE[2], "^"),
}
_RC: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": mpl.cycler(color=PALETTE),  # type: ignore[attr-defined]
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.markersize": 4,
    "text.parse_math": False,  # a level named $5 or $10 is text
    "svg.fonttype": "none",
    "svg.hashsalt": "prl",
    "pdf.fonttype": 42,
}


def method_name(method: str) -> str:
    """Return what readers see in place of a `method`'s name."""
    return _METHODS.get(method, (method,))[0]


def method_style(method: str) -> dict[str, Any]:
    """Return a `method`'s label, colour and marker, which are the same in every figure."""
    label, colour, marker = _METHODS.get(method, (method, PALETTE[6], "o"))
    return {"label": label, "color": colour, "marker": marker}


def level_colours(count: int) -> list[Any]:
    """Return a colour for each of `count` levels."""
    return list(mpl.colormaps["viridis"](np.linspace(0, 0.92, count)))


@contextmanager
def styled() -> Iterator[None]:
    """Our style, for this block or function only."""
    fonts = logging.getLogger("fontTools")
    level = fonts.level
    with mpl.rc_context(_RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # pages leave the glyphs to the browser
        fonts.setLevel(logging.ERROR)
        try:
            yield
        finally:
            fonts.setLevel(level)


def panels(
    rows: int = 1, columns: int = 1, width: float = 3.3, height: float = 2.5, **options: Any
) -> tuple[Figure, Any]:
    """Return a figure, and its axes as an array of `rows` by `columns`.

    Args:
        rows: Rows of panels.
        columns: Columns of them.
        width: That of each panel, in inches.
        height: Likewise.
        **options: For `Figure.subplots`.
    """
    figure = Figure((width * columns, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def caption(figure: Figure, text: str) -> Figure:
    """Return `figure` with `text` below it, which names its data, scale and seeds."""
    width, height = figure.get_size_inches()
    lines = textwrap.wrap(text, int(width * 17))
    figure.set_size_inches(width, height + 0.14 * len(lines))
    figure.supxlabel("\n".join(lines), fontsize=7, color=GREY)
    return figure


@styled()
def as_svg(figure: Figure) -> bytes:
    """Return a `figure` as SVG, with no date in it."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


@styled()
def save_figure(figure: Figure, stem: Path) -> None:
    """Save a `figure` as PNG and PDF, at `stem` with each suffix."""
    for suffix, metadata in ((".png", {"Software": None}), (".pdf", {"CreationDate": None})):
        with atomic(stem.with_name(stem.name + suffix)) as scratch:
            figure.savefig(scratch, dpi=150, metadata=metadata)
