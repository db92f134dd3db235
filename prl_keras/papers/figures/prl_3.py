"""Figure 3 of the PRL paper: its main result."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.papers.claims import NEGATIVE, POSITIVE, Claim
from prl_keras.papers.figure import Evidence, PaperFigure, Pictures
from prl_keras.papers.prl_shared import (
    EXPERIMENTS,
    SCORES,
    against_controls,
    error_by_level,
    main_cells,
)
from prl_keras.report import plots
from prl_keras.report.style import panels
from prl_keras.storage.listed_runs import ListedRun, wide_name, wide_table


def tabulate(run: ListedRun) -> Evidence:
    """Return a run's row, with its scores, its probes and its error at each level."""
    table = wide_table([run])
    errors = {wide_name("error", level) for experiment in EXPERIMENTS.values() for level in experiment.levels}
    wanted = {"experiment", "classes", *SCORES, "probe_accuracy", "probe_accuracy_converged", *errors}
    return Evidence(table[[column for column in table if column in wanted]])


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield each claim."""
    statements = [
        ("bias", "higher bias", POSITIVE),
        ("probe_accuracy", "higher probe accuracy", POSITIVE),
        ("probe_accuracy_converged", "higher probe accuracy once the probe has converged (our check)", POSITIVE),
        ("error_expected", "lower error at the expected level", NEGATIVE),
        ("error_other", "higher error at the other levels", POSITIVE),
    ]
    for column, words, claimed in statements:
        if column not in table:
            continue  # data without labels has no probes
        for experiment in table["experiment"].unique():
            yield Claim(
                f"{experiment}: PRL has {words}", against_controls(table, column, experiment=experiment), claimed
            )


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    experiments = table.groupby("experiment", sort=False)
    figure, axes = panels(len(experiments), 4, 2.6, 1.95, width_ratios=[1, 1, 1, 1.9])
    measures = {
        "probe_accuracy": "accuracy,\npaper's probe",
        "probe_accuracy_converged": "accuracy,\nconverged probe",
        "bias": "bias",
    }
    for row, (name, rows) in zip(axes, experiments, strict=True):
        for ax, (column, label) in zip(row, measures.items(), strict=False):
            plots.by_method(ax, rows.reindex(columns=["method", column]), column)
            guess = 1 / rows["classes"].max() if "classes" in rows else None
            plots.chance_line(ax, rows["chance"].iloc[0] if column == "bias" else guess)
            ax.set(ylabel=label, ylim=(0, 1))
        experiment = EXPERIMENTS[name]
        row[0].set_title(experiment.title, loc="left", weight="bold")
        error_by_level(row[3], rows, experiment)
    axes[0, 3].legend(ncols=3, loc="lower right", columnspacing=0.8, handlelength=1.2)
    return figure


FIGURE: PaperFigure = PaperFigure(
    name="prl-3",
    title="Probe accuracy, bias and error",
    caption="Dots and faint lines are seeds, dashed lines chance, and the shaded level is the expected one.",
    cells=main_cells,
    tabulate=tabulate,
    claims=claims,
    draw=draw,
)
