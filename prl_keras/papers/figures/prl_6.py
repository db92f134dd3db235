"""Figure 6 of the PRL paper: the learning curves of its main runs."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prl_keras.papers.claims import NEGATIVE, POSITIVE, Claim, Range, pick
from prl_keras.papers.figure import Evidence, PaperFigure, Pictures
from prl_keras.papers.prl_shared import (
    EXPERIMENTS,
    against_controls,
    main_cells,
)
from prl_keras.report import plots
from prl_keras.report.style import GREY, panels
from prl_keras.storage.listed_runs import ListedRun, overall_histories

LOSS_MARGIN = 0.05  # "doesn't rise", as a share of the loss


def tabulate(run: ListedRun) -> Evidence:
    """Return a row for each epoch, with the number of colours that the run was shown in it."""
    shown = run.stored.history.by_level("shown").reindex(columns=EXPERIMENTS["onset"].levels)
    table = overall_histories([run]).assign(colours=(shown > 0).sum(axis="columns"))
    columns = ["experiment", "method", "seed", "epoch", "loss", "test_error", "test_error_expected", "colours"]
    return Evidence(table[columns])


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield each claim."""
    for experiment, rows in table.groupby("experiment", sort=False):
        final = rows[rows["epoch"] == rows["epoch"].max()]
        yield Claim(f"{experiment}: PRL ends with the lowest training loss", against_controls(final, "loss"), NEGATIVE)
        yield Claim(
            f"{experiment}: PRL ends with the highest error over all levels", against_controls(final, "test_error")
        )
    onset = table[(table["experiment"] == "onset") & (table["method"] == "prl")]
    for colours, text, claimed in (
        (2, "rises when green arrives", POSITIVE),
        (3, f"rises by under {LOSS_MARGIN:.0%} when blue arrives", Range(high=LOSS_MARGIN)),
    ):
        epoch = onset.loc[onset["colours"] >= colours, "epoch"].min()
        if epoch > 1:
            before = onset.loc[onset["epoch"] < epoch, "epoch"].max()  # tiny epochs aren't all measured
            rise = pick(onset, "loss", epoch=epoch) / pick(onset, "loss", epoch=before) - 1
            yield Claim(f"onset: PRL's loss {text}", [(f"relative change at epoch {epoch}", rise)], claimed)


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    experiments = table.groupby("experiment", sort=False)
    figure, axes = panels(len(experiments), 3, 3.1, 2.0)
    measures = {
        "loss": "training loss",
        "test_error": "test error,\nall levels",
        "test_error_expected": "test error,\nexpected level",
    }
    for row, (name, rows) in zip(axes, experiments, strict=True):
        row[0].set_title(EXPERIMENTS[name].title, loc="left", weight="bold")
        for ax, (column, label) in zip(row, measures.items(), strict=True):
            for method, part in rows.groupby("method", sort=False):
                plots.seed_lines(ax, part, "epoch", column, method)
            plots.log_axis(ax, label)
            plots.whole_numbers(ax, "epoch")
            if rows["colours"].any():
                _mark_arrivals(ax, rows)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _mark_arrivals(ax: Axes, rows: pd.DataFrame) -> None:
    for count, colour in ((2, "green"), (3, "blue")):
        start = rows.loc[rows["colours"] >= count, "epoch"].min() - 0.5
        ax.axvline(start, color=GREY, linewidth=0.6, linestyle=":")
        ax.text(start, 1, f" + {colour}", transform=ax.get_xaxis_transform(), fontsize=7, va="top", rotation=90)


FIGURE: PaperFigure = PaperFigure(
    name="prl-6",
    title="Learning curves",
    caption="Faint lines are seeds. Test curves are measured on up to 500 of the test stimuli.",
    cells=main_cells,
    tabulate=tabulate,
    claims=claims,
    draw=draw,
)
