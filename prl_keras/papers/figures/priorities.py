"""Every priority on the disparity task, which the PRL paper sketches but doesn't run."""

import functools
from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.analysis.statistics import estimate
from prl_keras.papers.claims import NEGATIVE, Claim, Part, pick
from prl_keras.papers.figure import Evidence, PaperFigure, Pictures, labelled
from prl_keras.papers.scale import Scale
from prl_keras.report.style import GREY, PALETTE, panels
from prl_keras.storage.listed_runs import ListedRun, wide_name, wide_table
from prl_keras.studies.cells import Cell
from prl_keras.studies.study import Study

# name: (family, settings)
_PRIORITIES: dict[str, tuple[str, dict[str, Any]]] = {
    "compression": ("compression", {}),
    "compression, Sobel": ("compression", {"priority.energy": "sobel"}),
    "compression, Gaussian": ("compression", {"priority.energy": "gaussian"}),
    "compression, difference": ("compression", {"priority.form": "difference"}),
    "negated compression": ("other", {"priority": {"name": "Negated", "priority": {"name": "Compression"}}}),
    "reconstruction error": ("novelty", {"priority": "ReconstructionError"}),
    "distance to the batch": ("novelty", {"priority": "BatchDistance"}),
    "distance to memory": ("novelty", {"priority": "MemoryDistance"}),
    "similarity novelty": ("novelty", {"priority": "SimilarityNovelty"}),
    "-log ρ (VAE)": ("novelty", {"priority": "NegativeElbo", "model": "VAE"}),
    "saliency": ("surprise", {"priority": "Saliency"}),
    "distance to a view": ("skill", {"priority": "ViewDistance"}),
    "distance to a centre": ("skill", {"priority": "ClusterDistance"}),
}


def cells(scale: Scale) -> list[Cell]:
    """Return a run of each priority, and its uniform control."""
    base = scale.passive("disparity")
    cells = []
    for name, (family, settings) in _PRIORITIES.items():
        # A uniform run doesn't depend on its priority, so all with one model share a control.
        control = {key: value for key, value in settings.items() if key == "model"}
        both = Study(base, methods=["prl"], **settings).cells + Study(base, methods=["uniform"], **control).cells
        cells += labelled(both, priority=name, family=family)
    return cells


def tabulate(run: ListedRun) -> Evidence:
    """Return a run's row, with its scores and the share of its winners that had zero disparity."""
    table = wide_table([run]).rename(columns={wide_name("won", "0"): "winners_at_zero"})
    scores = ["bias", "chance", "winners_at_zero", "error_expected", "error_all"]
    return Evidence(table[["priority", "family", "method", "seed", *scores]])


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield each claim."""

    def gain(name: str, measure: str = "bias") -> Part:
        ours, control = (pick(table, measure, priority=name, method=method) for method in ("prl", "uniform"))
        return f"{name} - uniform", ours - control

    yield Claim("compression raises the bias for zero disparity", [gain("compression")])
    novelties = table.loc[table["family"] == "novelty", "priority"].unique()
    for name in novelties:
        yield Claim(f"novelty as {name} lowers it", [gain(name)], NEGATIVE)
    yield Claim("novelty works against compression, in each of its forms", map(gain, novelties), NEGATIVE)

    # Where the control's bias is near 1 too, a priority has no room to raise it.
    wins = functools.partial(gain, measure="winners_at_zero")
    yield Claim("compression trains on zero disparity more than the control does", [wins("compression")])
    yield Claim("each form of novelty trains on it less", map(wins, novelties), NEGATIVE)


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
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
            found = estimate(values.dropna())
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


FIGURE: PaperFigure = PaperFigure(
    name="priorities",
    title="Every priority on the disparity task (ours)",
    caption="Dots are seeds, and bars 95% intervals. Each control is a uniform run of the same model and seed.",
    cells=cells,
    tabulate=tabulate,
    claims=claims,
    draw=draw,
)
