"""Every priority on the disparity task, which the PRL paper sketches but doesn't run."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.analysis.statistics import Estimate, estimate
from prl_keras.report import prl_figures
from prl_keras.studies.cells import Cell
from prl_keras.studies.papers.recipe import Claim, Recipe, Scale, claim, labelled, pick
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


def _cells(scale: Scale) -> list[Cell]:
    base = {"n_test": 2000, **scale.passive("disparity", 2)}
    cells = []
    for name, (family, settings) in _PRIORITIES.items():
        # A uniform run doesn't depend on its priority, so all with one model share a control.
        control = {key: value for key, value in settings.items() if key == "model"}
        both = Study(base, methods=["prl"], **settings).cells + Study(base, methods=["uniform"], **control).cells
        cells += labelled(both, priority=name, family=family)
    return cells


def _table(root: Path, results: pd.DataFrame) -> pd.DataFrame:
    kept = ["priority", "family", "method", "seed", "bias", "chance", "won_at_0", "error_expected", "error_all"]
    return results[kept].rename(columns={"won_at_0": "winners_at_zero"})


def _claims(table: pd.DataFrame) -> Iterator[Claim]:
    def gain(name: str, measure: str = "bias") -> tuple[str, Estimate]:
        ours, control = (pick(table, measure, priority=name, method=method) for method in ("prl", "uniform"))
        return f"{name} - uniform", estimate(ours - control)

    yield claim("compression raises the bias for zero disparity", [gain("compression")])
    novelties = table.loc[table["family"] == "novelty", "priority"].unique()
    for name in novelties:
        yield claim(f"novelty as {name} lowers it", [gain(name)], Estimate.below)
    yield claim("novelty works against compression, in each of its forms", map(gain, novelties), Estimate.below)

    # In short runs the control's bias is near 1 too, which leaves a priority no room to raise it.
    wins = functools.partial(gain, measure="winners_at_zero")
    yield claim("compression trains on zero disparity more than the control does", [wins("compression")])
    yield claim("each form of novelty trains on it less", map(wins, novelties), Estimate.below)


RECIPES = {
    "priorities": Recipe("Every priority on the disparity task (ours)", _cells, _table, _claims, prl_figures.priorities)
}
