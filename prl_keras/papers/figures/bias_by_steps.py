"""Whether the controls' bias in Figure 8 follows the batch size or the number of steps, from that figure's runs."""

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.papers.figure import Evidence, PaperFigure, Pictures
from prl_keras.papers.prl_shared import METHODS
from prl_keras.papers.scale import Scale
from prl_keras.papers.sweeps import sweep_cells
from prl_keras.report import plots
from prl_keras.report.style import method_name, panels
from prl_keras.storage.listed_runs import ListedRun, overall_histories
from prl_keras.studies.cells import Cell

_DASHES = {250: "-", 2000: "--"}  # by batch size


def cells(scale: Scale) -> list[Cell]:
    """Return the runs at the paper's batch size and at its largest."""
    return sweep_cells(scale, "batch_size", {size: {"batch_size": size, "k": size // 5} for size in _DASHES})


def tabulate(run: ListedRun) -> Evidence:
    """Return the bias after each epoch."""
    table = overall_histories([run]).rename(columns={"value": "batch_size"})
    table["steps"] = (table["epoch"] / table["epoch"].max() * run.result.steps).round().astype(int)
    return Evidence(table[["batch_size", "method", "seed", "epoch", "steps", "test_bias"]])


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    figure, axes = panels(1, len(METHODS), 3.1, 2.5, sharey=True)
    for ax, method in zip(axes[0], METHODS, strict=True):
        for size, dashes in _DASHES.items():
            rows = table[(table["method"] == method) & (table["batch_size"] == size)]
            style = {"linestyle": dashes, "marker": None, "label": f"batch {size:,}"}
            plots.seed_lines(ax, rows, "steps", "test_bias", method, **style)
        ax.set(title=method_name(method), ylim=(0, 1.02))
        plots.log_axis(ax, "steps", "x")
    axes[0, 0].set_ylabel("bias")
    axes[0, 0].legend()
    return figure


FIGURE: PaperFigure = PaperFigure(
    name="bias-by-steps",
    title="The batch size, or the number of steps? (ours)",
    caption="Faint lines are seeds. The bias is measured on up to 500 test stimuli.",
    cells=cells,
    tabulate=tabulate,
    claims=lambda table: [],
    draw=draw,
)
