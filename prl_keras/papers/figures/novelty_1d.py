"""Figure 1D of the novelty paper: how novel each kind of data is to a discrete VAE."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.papers.claims import Claim
from prl_keras.papers.figure import PaperFigure, Pictures
from prl_keras.papers.novelty_shared import (
    ALWAYS_DISENTANGLED,
    VAE_COMPONENTS,
    bandit_cells,
    scene_settings,
    surveying,
)
from prl_keras.papers.scale import Scale
from prl_keras.papers.surveys import CAPTION, draw_survey, order_claims, survey_table
from prl_keras.report.style import panels
from prl_keras.studies.cells import Cell


def cells(scale: Scale) -> list[Cell]:
    """Return runs that only ever get disentangled scenes."""
    settings = {**scene_settings(scale), **ALWAYS_DISENTANGLED, **surveying(VAE_COMPONENTS)}
    return bandit_cells(scale.seed_list(), settings, condition="always disentangled")


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield each claim."""
    for name, rows in table.groupby("components", sort=False):
        yield from order_claims(name, rows)


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    kinds = table.groupby("components", sort=False)
    figure, axes = panels(1, len(kinds), 2.75, 2.6)
    for ax, (name, rows) in zip(axes[0], kinds, strict=True):
        draw_survey(ax, name, rows, "data")
    return figure


FIGURE: PaperFigure = PaperFigure(
    name="novelty-1d",
    title="Novelty of each kind of data: discrete VAE",
    caption=CAPTION,
    cells=cells,
    tabulate=lambda run: survey_table(run, VAE_COMPONENTS),
    claims=claims,
    draw=draw,
)
