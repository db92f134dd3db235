"""Figure 2 of the PRL paper: the stimuli of the four experiments."""

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.papers.figure import Evidence, PaperFigure, Pictures
from prl_keras.papers.prl_shared import (
    EXPERIMENTS,
    main_cells,
)
from prl_keras.papers.scale import FIRST_SEED, Scale
from prl_keras.report import plots
from prl_keras.report.style import panels
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.studies.cells import Cell


def cells(scale: Scale) -> list[Cell]:
    """Return PRL's main run of each experiment, on the first seed."""
    return [cell for cell in main_cells(scale, methods=["prl"]) if cell.request.settings.seed == FIRST_SEED]


def tabulate(run: ListedRun) -> Evidence:
    """Return the audit of each level, and some stimuli at it."""
    experiment, tested = run.labels["experiment"], run.result.preferences
    assert tested is not None
    rows = [{"experiment": experiment, **level, "seed": run.seed} for level in tested.audit.levels]
    return Evidence(pd.DataFrame(rows), {experiment: run.stored.arrays("examples")["stimuli"]})


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    figure, axes = panels(2, 2, 3.6, 2.5)
    for ax, (name, rows) in zip(axes.flat, table.groupby("experiment", sort=False), strict=False):
        plots.picture_grid(ax, pictures[name], list(rows["level"]), upward=EXPERIMENTS[name].sound)
        ax.set_title(EXPERIMENTS[name].axis)
    return figure


FIGURE: PaperFigure = PaperFigure(
    name="prl-2",
    title="Stimuli",
    caption="Two eyes or ears are drawn in red and cyan.",
    cells=cells,
    tabulate=tabulate,
    claims=lambda table: [],
    draw=draw,
    has_pictures=True,
)
