"""What the figures of Li's paper on novelty seeking share."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from prl_keras.papers.scale import Scale
from prl_keras.report.style import GREY, PALETTE, method_style
from prl_keras.runs.learners import BanditLearner
from prl_keras.runs.planning import Request
from prl_keras.studies.cells import Cell

#: From what a figure calls the components of similarity novelty to the priority's name for them.
AUTOENCODER_COMPONENTS = {
    "activations (paper)": "activations",
    "tuning curves (ours)": "tuning",
    "pairs (ours)": "pairs",
}
VAE_COMPONENTS = {"posterior (paper)": "posterior", "pairs (ours)": "pairs"}
QUICK = {"rounds": 2, "pulls": 100, "steps": 100}
ALWAYS_DISENTANGLED = {"agent": "fixed", "arm": "disentangled"}
COLOURS = {
    "activations (paper)": PALETTE[3],
    "posterior (paper)": PALETTE[3],
    "tuning curves (ours)": PALETTE[4],
    "pairs (ours)": PALETTE[5],
    "random": method_style("random")["color"],
    "always disentangled": method_style("fixed")["color"],
    "always entangled": PALETTE[0],
    "pairs (ours), 1 arm in 8": PALETTE[7],
}


def bandit_cells(seeds: Iterable[int], settings: Mapping[str, Any], **labels: Any) -> list[Cell]:
    """Return a bandit's run with these settings for each seed."""
    return [Cell(labels, Request.parse(BanditLearner, {**settings, "seed": seed})) for seed in seeds]


def surveying(components: Mapping[str, str]) -> dict[str, Any]:
    """Return the setting by which a run measures the novelty of each strategy, under each of `components`."""
    return {"survey": {name: {"components": kind} for name, kind in components.items()}}


def trained_autoencoders(scale: Scale, factor_counts: Iterable[int]) -> list[Cell]:
    """Return runs that train on 4,000 disentangled samples, with no bandit, for each number of factors."""
    training = {"initial": 4000, "rounds": 0, "steps": 300 if scale.quick else 3000}
    settings = {"world": "synthetic", **ALWAYS_DISENTANGLED, **training, **surveying(AUTOENCODER_COMPONENTS)}
    cells = []
    for count in factor_counts:
        cells += bandit_cells(scale.seed_list(), {**settings, "options.factors": count}, factors=count)
    return cells


def scene_settings(scale: Scale) -> dict[str, Any]:
    """Return the settings that all runs on scenes share."""
    size = {**QUICK, "options.size": 8} if scale.quick else {}
    return {"world": "shapes", "data": scale.shapes or "sample", **size}


def band(ax: Axes, rows: pd.DataFrame, x: str, y: str, name: str, label: str = "") -> None:
    """Draw the mean of `y` over seeds with its standard error, in the colour of `name`."""
    by_x, colour = rows.dropna(subset=y).groupby(x)[y], COLOURS.get(name, GREY)
    ax.plot(by_x.mean(), "o-", color=colour, label=label or name, markersize=2.5)
    ax.fill_between(
        by_x.mean().index, by_x.mean() - by_x.sem(), by_x.mean() + by_x.sem(), color=colour, alpha=0.25, lw=0
    )
