"""How often the preference for zero disparity forms and lasts, which the PRL paper doesn't ask."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.papers.claims import Verdict, measured
from prl_keras.papers.figure import Evidence, PaperFigure, Pictures
from prl_keras.papers.prl_shared import (
    EXPERIMENTS,
)
from prl_keras.papers.scale import Scale
from prl_keras.report import plots
from prl_keras.report.style import panels
from prl_keras.storage.listed_runs import ListedRun, overall_histories
from prl_keras.studies.cells import Cell
from prl_keras.studies.study import Study

FORMED = 0.8  # the bias at which a preference counts as formed
SETTLED = 5  # before this epoch, the controls' bias can be near 1 too


def cells(scale: Scale) -> list[Cell]:
    """Return PRL's runs under both ways to draw disparities."""
    conditions = {"magnitude": {}, "signed": {"options.draw": "signed"}}
    return Study(scale.passive("disparity"), methods=["prl"], conditions=conditions).cells


def tabulate(run: ListedRun) -> Evidence:
    """Return the bias after each epoch."""
    table = overall_histories([run]).rename(columns={"condition": "draw"})
    return Evidence(table[["draw", "seed", "epoch", "test_bias"]])


def claims(table: pd.DataFrame) -> Iterator[Verdict]:
    """Yield how many seeds met each fate."""
    for draw, rows in table.groupby("draw", sort=False):
        bias = rows[rows["epoch"] >= min(SETTLED, rows["epoch"].max())].groupby("seed")["test_bias"]
        formed, lasted = bias.max() >= FORMED, bias.last() >= FORMED
        counts = f"never formed in {(~formed).sum()}, formed and decayed in {(formed & ~lasted).sum()}"
        counts += f", and lasted in {lasted.sum()}"
        yield measured(
            f"{draw} draws: how often the bias is {FORMED} or more from epoch {SETTLED} on",
            f"of {len(formed)} seeds, it {counts}",
            len(formed),
        )


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    draws = table.groupby("draw", sort=False)
    figure, axes = panels(1, len(draws), 4.2, 2.9, sharey=True)
    for ax, (draw, rows) in zip(axes[0], draws, strict=True):
        for seed, part in rows.groupby("seed"):
            ax.plot(part["epoch"], part["test_bias"], linewidth=1.1, label=f"seed {seed}")
        plots.chance_line(ax, 1 / len(EXPERIMENTS["disparity"].levels))
        plots.whole_numbers(ax, "epoch")
        ax.set(title=f"{draw} draws", ylabel="bias", ylim=(0, 1.02))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right upper")
    return figure


FIGURE: PaperFigure = PaperFigure(
    name="stability",
    title="How often the preference forms and lasts (ours)",
    caption="One line for each seed of PRL, on up to 500 test stimuli. The dashed line is chance.",
    cells=cells,
    tabulate=tabulate,
    claims=claims,
    draw=draw,
)
