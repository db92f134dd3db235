"""What Figures 4 and 8 of the PRL paper share: disparity runs in which one setting varies."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.papers.figure import Evidence, Pictures, labelled
from prl_keras.papers.prl_shared import (
    METHODS,
    SCORES,
)
from prl_keras.papers.scale import Scale
from prl_keras.report import plots
from prl_keras.report.style import panels
from prl_keras.storage.listed_runs import ListedRun, wide_table
from prl_keras.studies.cells import Cell
from prl_keras.studies.study import Study

CAPTION = "Faint lines are seeds. A dashed control doesn't depend on the setting."
_AXES = {
    "epsilon": "ε",
    "batch_size": "batch size (k is a fifth;\nat 50, no winner is random)",
    "k": "k",
    "latent": "size of the code",
}


def sweep_cells(scale: Scale, setting: str, changes: Mapping[float, Mapping[str, Any]]) -> list[Cell]:
    """Return the runs of a sweep of `setting`. `changes` has the settings that stand for each of its values."""
    cells = []
    for value, settings in changes.items():
        study = Study(scale.passive("disparity"), methods=METHODS, **settings)
        cells += labelled(study.cells, sweep=setting, value=value)
    return cells


def sweep_table(run: ListedRun) -> Evidence:
    """Return a run's row, with its sweep, its value and its scores."""
    return Evidence(wide_table([run])[["sweep", "value", *SCORES]])


def draw_sweeps(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return a row of panels for each sweep."""
    groups = table.groupby("sweep", sort=False)
    figure, axes = panels(len(groups), 3, 3.1, 2.4)
    measures = {"error_all": "error, all disparities", "error_expected": "error, zero disparity", "bias": "bias"}
    for row, (name, rows) in zip(axes, groups, strict=True):
        values = sorted(rows["value"].unique())
        rows = rows.assign(place=rows["value"].map(values.index))
        steps = rows.groupby("value")["steps"].first()
        ticks = [f"{value:g}" for value in values]
        if steps.nunique() > 1:
            ticks = [f"{value:g}\n{steps[value]:,.0f} steps" for value in values]
        for ax, (column, label) in zip(row, measures.items(), strict=True):
            for method, part in rows.groupby("method", sort=False):
                constant = (part.groupby("seed")["error_all"].nunique() == 1).all()
                style = {"linestyle": "--", "marker": None} if constant else {}
                plots.seed_lines(ax, part, "place", column, method, **style)
            ax.set_xticks(range(len(values)), ticks)
            ax.set_xlabel(_AXES.get(name, name))
            plots.from_zero(ax, label)
        plots.chance_line(row[2], rows["chance"].iloc[0])
    figure.legend(*axes[0, 2].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
