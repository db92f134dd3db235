"""The figures of the PRL paper, each from its table. A function's docstring ends its figure's caption."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from prl_keras.analysis.statistics import estimate
from prl_keras.report import plots
from prl_keras.report.style import GREY, PALETTE, method_name, method_style, panels

_AXES = {"disparity": "disparity (pixels)", "symmetry": "symmetry", "itd": "ITD (ms)", "onset": "colour"}
_LEVELS = {
    "disparity": ["0", "2", "4", "6", "8"],
    "symmetry": ["both", "left-right", "top-bottom", "none"],
    "itd": ["0", "40", "80", "160"],
    "onset": ["red", "green", "blue"],
}
_SWEEPS = {
    "epsilon": "ε",
    "batch_size": "batch size (k is a fifth;\nat 50, no winner is random)",
    "k": "k",
    "latent": "size of the code",
}


def stimuli(table: pd.DataFrame, pictures: Mapping[str, np.ndarray]) -> Figure:
    """Two eyes or ears are drawn in red and cyan."""
    figure, axes = panels(2, 2, 3.6, 2.5)
    for ax, (name, rows) in zip(axes.flat, table.groupby("experiment", sort=False), strict=False):
        plots.picture_grid(ax, pictures[name], list(rows["level"]), upward=name == "itd")
        ax.set_title(_AXES[name])
    return figure


def main_result(table: pd.DataFrame) -> Figure:
    """Dots and faint lines are seeds, dashed lines chance, and the shaded level is the expected one."""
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
        row[0].set_title(_AXES[name].partition(" (")[0].replace("colour", "exposure onset"), loc="left", weight="bold")
        for method, part in plots.by_level(rows, _LEVELS[name], "error_at_").groupby("method", sort=False):
            plots.seed_lines(row[3], part, "level", "value", method)
        plots.level_axis(row[3], _LEVELS[name], _LEVELS[name][:1])
        row[3].set_xlabel(_AXES[name])
        plots.from_zero(row[3], "test error")
    axes[0, 3].legend(ncols=3, loc="lower right", columnspacing=0.8, handlelength=1.2)
    return figure


def sweeps(table: pd.DataFrame) -> Figure:
    """Faint lines are seeds. A dashed control doesn't depend on the setting."""
    groups = table.groupby("sweep", sort=False)
    figure, axes = panels(len(groups), 3, 3.1, 2.4)
    measures = {"error_all": "error, all disparities", "error_expected": "error, zero disparity", "bias": "bias"}
    for row, (name, rows) in zip(axes, groups, strict=True):
        values = sorted(rows["value"].unique())
        rows = rows.assign(place=rows["value"].map(values.index))
        steps = rows.groupby("value")["steps"].first()
        ticks = [f"{value:g}" + f"\n{steps[value]:,.0f} steps" * (name == "batch_size") for value in values]
        for ax, (column, label) in zip(row, measures.items(), strict=True):
            for method, part in rows.groupby("method", sort=False):
                constant = (part.groupby("seed")["error_all"].nunique() == 1).all()
                plots.seed_lines(
                    ax, part, "place", column, method, **({"linestyle": "--", "marker": None} if constant else {})
                )
            ax.set_xticks(range(len(values)), ticks)
            ax.set_xlabel(_SWEEPS[name])
            plots.from_zero(ax, label)
        plots.chance_line(row[2], rows["chance"].iloc[0])
    figure.legend(*axes[0, 2].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def priority_parts(table: pd.DataFrame) -> Figure:
    """Test batches of random disparities; faint lines are seeds. The uniform model never acts on its priority."""
    figure, axes = panels(2, 4, 2.6, 2.2)
    measures = {"energy": "energy", "error": "error", "priority": "priority", "win_rate": "share that win"}
    dashes = dict(zip(sorted(table["epoch"].unique(), reverse=True), ("-", "--", ":"), strict=False))
    for row, (by, rows) in zip(axes, table.groupby("by", sort=False), strict=True):
        values = sorted(rows["value"].unique())
        rows = rows.assign(place=rows["value"].map(values.index))
        for ax, (column, label) in zip(row, measures.items(), strict=True):
            for (method, epoch), part in rows.groupby(["method", "epoch"]):
                style = {"linestyle": dashes[epoch], "label": f"{method_name(method)}, epoch {epoch}"}
                if column != "energy":
                    plots.seed_lines(ax, part, "place", column, method, **style)
                elif method == "uniform":  # the same for every model
                    plots.seed_lines(ax, part, "place", column, method, color=GREY)
            ax.set_xticks(range(len(values)), values)
            ax.set_xlabel(_AXES.get(by, by))
            plots.from_zero(ax, label)
        plots.chance_line(row[3], 0.2)
    figure.legend(*axes[0, 3].get_legend_handles_labels(), loc="outside upper center", ncols=5, handlelength=4)
    return figure


def learning_curves(table: pd.DataFrame) -> Figure:
    """Faint lines are seeds. Test curves are measured on up to 500 of the test stimuli."""
    experiments = table.groupby("experiment", sort=False)
    figure, axes = panels(len(experiments), 3, 3.1, 2.0)
    measures = {
        "loss": "training loss",
        "test_error": "test error,\nall levels",
        "test_error_expected": "test error,\nexpected level",
    }
    for row, (name, rows) in zip(axes, experiments, strict=True):
        row[0].set_title(name.replace("itd", "ITD"), loc="left", weight="bold")
        for ax, (column, label) in zip(row, measures.items(), strict=True):
            for method, part in rows.groupby("method", sort=False):
                plots.seed_lines(ax, part, "epoch", column, method)
            plots.log_axis(ax, label)
            plots.whole_numbers(ax, "epoch")
            for count, colour in ((2, "green"), (3, "blue")) if name == "onset" else ():
                start = rows.loc[rows["colours"] >= count, "epoch"].min() - 0.5
                ax.axvline(start, color=GREY, linewidth=0.6, linestyle=":")
                ax.text(start, 1, f" + {colour}", transform=ax.get_xaxis_transform(), fontsize=7, va="top", rotation=90)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def latent_space(table: pd.DataFrame, pictures: Mapping[str, np.ndarray]) -> Figure:
    """The pictures are of the first seed, and shade is the digit. Dots in the bar charts are seeds."""
    figure, axes = panels(2, 3, 3.2, 2.7)
    shade = 0.3 + 0.7 * pictures["labels"] / max(1, pictures["labels"].max())
    for column, method in enumerate(("prl", "uniform")):
        ax = axes[0, column]
        for points, colours, name in zip(np.split(pictures[f"{method}_tsne"], 2), ("Reds", "Blues"), "04", strict=True):
            ax.scatter(*points.T, s=3, c=colormaps[colours](shade), linewidths=0, rasterized=True)
            ax.plot([], [], "o", color=colormaps[colours](0.7), label=f"disparity {name}")
        ax.set(title=f"{method_name(method)}: codes", xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
        decoded = pictures[f"{method}_decoded"]
        plots.picture_grid(axes[1, column], decoded.reshape(4, 6, *decoded.shape[1:]))
        axes[1, column].set_title(f"{method_name(method)}: decoded random codes")
        for place, name in enumerate("04"):
            values = table.loc[table["method"] == method, f"neighbour_accuracy_{name}"]
            style = {**method_style(method), **({"label": None} if place else {})}
            plots.seed_dots(axes[0, 2], place + 0.4 * column - 0.2, values, style, 0.36)
    axes[0, 2].set_xticks([0, 1], ["0", "4"])
    axes[0, 2].set(xlabel="disparity (pixels)", ylabel="digit read from 10 neighbours", ylim=(0, 1))
    plots.by_method(axes[1, 2], table, "eye_difference")
    axes[1, 2].set_ylabel("decoded eyes' difference\n(1: as at disparity 2)")
    handles = [*axes[0, 0].get_legend_handles_labels()[0], *axes[0, 2].get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside upper center", ncols=4)
    return figure


def stability(table: pd.DataFrame) -> Figure:
    """One line for each seed of PRL, on up to 500 test stimuli. The dashed line is chance."""
    draws = table.groupby("draw", sort=False)
    figure, axes = panels(1, len(draws), 4.2, 2.9, sharey=True)
    for ax, (draw, rows) in zip(axes[0], draws, strict=True):
        for seed, part in rows.groupby("seed"):
            ax.plot(part["epoch"], part["test_bias"], linewidth=1.1, label=f"seed {seed}")
        plots.chance_line(ax, 1 / len(_LEVELS["disparity"]))
        plots.whole_numbers(ax, "epoch")
        ax.set(title=f"{draw} draws", ylabel="bias", ylim=(0, 1.02))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right upper")
    return figure


def priorities(table: pd.DataFrame) -> Figure:
    """Dots are seeds, and bars 95% intervals. Each control is a uniform run of the same model and seed."""
    names = list(table["priority"].unique())
    colours = dict(
        zip(table["family"].unique(), (PALETTE[0], PALETTE[6], PALETTE[2], PALETTE[3], PALETTE[4]), strict=False)
    )
    figure, axes = panels(1, 2, 4.3, 0.3 * len(names) + 0.8, sharey=True)
    for place, name in enumerate(names):
        rows = table[table["priority"] == name]
        ours, control = (rows[rows["method"] == method].set_index("seed") for method in ("prl", "uniform"))
        colour = colours[rows["family"].iloc[0]]
        for ax, values in zip(axes[0], (ours["bias"] - control["bias"], ours["winners_at_zero"]), strict=True):
            found = estimate(values)
            ax.plot([found.low, found.high], [place] * 2, color=colour, alpha=0.3, linewidth=5, solid_capstyle="butt")
            ax.plot(values, [place] * len(values), "o", color=colour, markersize=3.5)
    for ax, line in zip(axes[0], (0, table["chance"].iloc[0]), strict=True):
        ax.axvline(line, color=GREY, linestyle="--", linewidth=0.8)
    axes[0, 0].set_yticks(range(len(names)), names)
    axes[0, 0].set(
        xlabel="bias for zero disparity, PRL - uniform",
        xticks=[-1, -0.5, 0, 0.5, 1],
        xlim=(-1, 1),
        ylim=(len(names) - 0.5, -0.5),
    )
    axes[0, 1].set(xlabel="share of the winners at zero disparity", xlim=(0, 1))
    handles = [axes[0, 1].plot([], [], "o", color=colour, label=family)[0] for family, colour in colours.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles))
    return figure
