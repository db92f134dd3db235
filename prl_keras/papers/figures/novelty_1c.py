"""Figure 1C of the novelty paper: how novel each kind of data is to an autoencoder."""

import functools
from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.papers.claims import Claim, pick
from prl_keras.papers.figure import PaperFigure, Pictures
from prl_keras.papers.novelty_shared import (
    AUTOENCODER_COMPONENTS,
    band,
    trained_autoencoders,
)
from prl_keras.papers.surveys import CAPTION, draw_survey, order_claims, survey_table
from prl_keras.report import plots
from prl_keras.report.style import panels


def _with_gap(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(gap=rows["disentangled"] - rows["entangled"])


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield each claim."""
    for name, rows in _with_gap(table).groupby("components", sort=False):
        yield from order_claims(name, rows[rows["factors"] == 3])
        gap = functools.partial(pick, rows, "gap")
        growth = [
            (f"M = {more} - M = {fewer}", gap(factors=more) - gap(factors=fewer)) for fewer, more in ((2, 4), (4, 8))
        ]
        yield Claim(f"{name}: the gap grows with the number of factors", growth)


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    kinds = _with_gap(table).groupby("components", sort=False)
    figure, axes = panels(1, len(kinds) + 1, 2.75, 2.6)
    *surveys, gaps = axes[0]
    for ax, (name, rows) in zip(surveys, kinds, strict=True):
        draw_survey(ax, name, rows[rows["factors"] == 3], "data, with three factors")
        band(gaps, rows, "factors", "gap", name)
    gaps.set(title="the gap", ylabel="disentangled minus\nentangled (nats)", xlabel="factors")
    gaps.set_xticks(table["factors"].unique())
    plots.chance_line(gaps, 0, label="_none")
    return figure


FIGURE: PaperFigure = PaperFigure(
    name="novelty-1c",
    title="Novelty of each kind of data: autoencoder",
    caption=CAPTION,
    cells=lambda scale: trained_autoencoders(scale, [2, 3, 4, 8]),
    tabulate=lambda run: survey_table(run, AUTOENCODER_COMPONENTS, ["factors"]),
    claims=claims,
    draw=draw,
)
