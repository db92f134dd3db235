"""The figures of the novelty paper and of the bridge. A function's docstring ends its figure's caption."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prl_keras.report import plots
from prl_keras.report.explore_page import information_matrix
from prl_keras.report.style import GREY, PALETTE, method_style, panels

_STRATEGIES = ("single", "entangled", "disentangled")
_COLOURS = {
    "activations (paper)": PALETTE[3],
    "posterior (paper)": PALETTE[3],
    "tuning curves (ours)": PALETTE[4],
    "pairs (ours)": PALETTE[5],
    "random": method_style("random")["color"],
    "always disentangled": method_style("fixed")["color"],
    "always entangled": PALETTE[0],
    "pairs (ours), 1 arm in 8": PALETTE[7],
}


def _band(ax: Axes, rows: pd.DataFrame, x: str, y: str, name: str, label: str = "") -> None:
    """The mean over seeds, with its standard error."""
    by_x, colour = rows.dropna(subset=y).groupby(x)[y], _COLOURS.get(name, GREY)
    ax.plot(by_x.mean(), "o-", color=colour, label=label or name, markersize=2.5)
    ax.fill_between(
        by_x.mean().index, by_x.mean() - by_x.sem(), by_x.mean() + by_x.sem(), color=colour, alpha=0.25, lw=0
    )


def information(table: pd.DataFrame) -> Figure:
    """The matrix is of the first seed; units come in groups of four. Dots are seeds."""
    figure, axes = panels(1, 2, 3.3, 2.5, width_ratios=[3, 1])
    matrix = table[table["seed"] == table["seed"].min()].pivot(index="unit", columns="factor", values="information")
    information_matrix(axes[0, 0], matrix.to_numpy(), [f"factor {index}" for index in matrix.columns])
    plots.seed_dots(axes[0, 1], 0, table.groupby("seed")["mir"].first(), method_style("fixed"))
    axes[0, 1].set(ylabel="MIR", ylim=(0, 1), xticks=[])
    return figure


def rewards(table: pd.DataFrame) -> Figure:
    """Means over 1,000 samples. Faint lines are seeds; bars and bands are standard errors."""
    kinds = table.groupby("components", sort=False)
    figure, axes = panels(1, len(kinds) + ("factors" in table), 2.75, 2.6)
    for ax, (name, rows) in zip(axes[0], kinds, strict=False):
        main = (rows[rows["factors"] == 3] if "factors" in rows else rows)[list(_STRATEGIES)]
        ax.plot(main.to_numpy().T, color=_COLOURS[name], linewidth=0.5, alpha=0.4)
        ax.errorbar(range(3), main.mean(), main.sem(), color=_COLOURS[name], marker="o", capsize=3)
        ax.set_xticks(range(3), _STRATEGIES, fontsize=8)
        label = "data, with three factors" if "factors" in rows else "data"
        ax.set(title=name, ylabel="mean novelty (nats)", xlabel=label, xlim=(-0.4, 2.4))
        if "factors" in rows:
            _band(axes[0, -1], rows.assign(gap=rows["disentangled"] - rows["entangled"]), "factors", "gap", name)
    if "factors" in table:
        axes[0, -1].set(
            ylabel="disentangled minus\nentangled (nats)", xlabel="factors", xticks=table["factors"].unique()
        )
        plots.chance_line(axes[0, -1], 0, label="_none")
        axes[0, -1].set_title("the gap")
    return figure


def bandit(table: pd.DataFrame) -> Figure:
    """Bands are standard errors, and dots are seeds. The dashed line is chance with two arms."""
    figure, axes = panels(2, 2, 3.8, 2.3, width_ratios=[3, 2], sharey=True)
    for place, (name, rows) in enumerate(table.groupby("condition", sort=False)):
        seeds, style = rows.groupby("seed"), {"color": _COLOURS.get(name, GREY), "marker": "o"}
        label = name.replace("identical arms", "disentangled arms (share of the first)")
        _band(axes[0, 0], rows, "round", "share_disentangled", name, label)
        _band(axes[1, 0], rows, "round", "mir", name)
        plots.seed_dots(axes[0, 1], place, seeds["share_disentangled"].mean(), style)
        plots.seed_dots(axes[1, 1], place, seeds["mir"].last(), style)
    for row, label, title in zip(
        axes, ("share of the\ndisentangled arm", "MIR"), ("all rounds", "at the end"), strict=True
    ):
        row[0].set(ylabel=label, ylim=(0, 1.02), xlim=(0.5, table["round"].max() + 0.5))
        plots.whole_numbers(row[0], "round")
        row[1].set(xticks=[], xlabel=f"each agent, {title}")
    for ax in axes[0]:
        plots.chance_line(ax, 0.5, label="_none")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def active_passive(table: pd.DataFrame) -> Figure:
    """A row's learners train on equally many samples. Dots and faint lines are seeds; dashed lines are chance."""
    settings = table.groupby(["world", "priority"], sort=False)
    figure, axes = panels(len(settings), 3, 3, 2.05)
    for row, ((world, priority), rows) in zip(axes, settings, strict=True):
        levels, runs = list(rows["level"].unique()), rows.drop_duplicates(["method", "seed"])
        rows = rows.assign(place=rows["level"].map(levels.index))
        has_mir = runs["mir"].notna().all()
        curves = {
            0: ("chosen", "share of the\nwinners or pulls"),
            **({} if has_mir else {2: ("votes", "share of the\nvotes by error")}),
        }
        for index, (column, label) in curves.items():
            for method, part in rows.groupby("method", sort=False):
                plots.seed_lines(row[index], part, "place", column, method)
            plots.level_axis(row[index], levels, label="data" if has_mir else "disparity (pixels)")
            plots.chance_line(row[index], 1 / len(levels))
            row[index].set(ylabel=label, ylim=(0, 1.02))
        row[0].set_title(f"{world}, {priority}", loc="left", weight="bold")
        plots.by_method(row[1], runs, "bias")
        plots.chance_line(row[1], runs["chance"].iloc[0])
        row[1].set(ylabel="bias for\n" + ("disentangled" if has_mir else "zero disparity"), ylim=(0, 1))
        if has_mir:
            plots.by_method(row[2], runs, "mir")
            row[2].set(ylabel="MIR", ylim=(0, 1))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure
