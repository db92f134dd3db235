"""Figure 8 of the PRL paper: what the batch size, k and the size of the code do."""

from collections.abc import Iterator

import pandas as pd

from prl_keras.analysis.statistics import Estimate, estimate
from prl_keras.papers.claims import Claim, below, claim, pick, within
from prl_keras.papers.figure import PaperFigure
from prl_keras.papers.prl_shared import (
    BIAS_MARGIN,
    CONTROLS,
    METHODS,
    against_controls,
)
from prl_keras.papers.scale import Scale
from prl_keras.papers.sweeps import CAPTION, draw_sweeps, sweep_cells, sweep_table
from prl_keras.studies.cells import Cell


def cells(scale: Scale) -> list[Cell]:
    """Return the runs of the three sweeps, which share those at the paper's own setting."""
    return [
        *sweep_cells(scale, "batch_size", {size: {"batch_size": size, "k": size // 5} for size in (50, 250, 2000)}),
        *sweep_cells(scale, "k", {k: {"k": k} for k in (25, 50, 100, 200)}),
        *sweep_cells(scale, "latent", {2: {"latent": 2}, 6: {}, 16: {"latent": 16}}),
    ]


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield the verdict on each claim."""

    def at(column: str, method: str, sweep: str, value: int) -> pd.Series:
        return pick(table, column, method=method, sweep=sweep, value=value)

    def advantage(k: int) -> pd.Series:
        return at("bias", "prl", "k", k) - at("bias", "uniform", "k", k)

    changes = [
        (f"{n} - 250", estimate(at("bias", "prl", "batch_size", n) - at("bias", "prl", "batch_size", 250)))
        for n in (50, 2000)
    ]
    yield claim(f"PRL's bias stays within {BIAS_MARGIN} across batch sizes", changes, within(BIAS_MARGIN))
    fading = [
        (f"{m}, 2000 - 50", estimate(at("bias", m, "batch_size", 2000) - at("bias", m, "batch_size", 50)))
        for m in CONTROLS
    ]
    yield claim("the controls' bias fades with large batches", fading, Estimate.below)
    yield claim(
        "PRL's advantage in bias is largest at k = 50",
        [(f"50 - {k}", estimate(advantage(50) - advantage(k))) for k in (25, 100, 200)],
    )
    yield claim(
        f"at k = 200 the advantage is under {BIAS_MARGIN}",
        [("PRL - uniform", estimate(advantage(200)))],
        below(BIAS_MARGIN),
    )
    falls = [
        (f"{m}, {large} - {small}", estimate(at("error_all", m, "latent", large) - at("error_all", m, "latent", small)))
        for m in METHODS
        for small, large in ((2, 6), (6, 16))
    ]
    yield claim("the error falls as the code grows", falls, Estimate.below)
    wins = [
        (f"size {n}, {name}", found)
        for n in (6, 16)
        for name, found in against_controls(table, "error_expected", sweep="latent", value=n)
    ]
    yield claim("from size 6 up, PRL has the lowest error at zero disparity", wins, Estimate.below)


FIGURE: PaperFigure = PaperFigure(
    name="prl-8",
    title="Batch size, k and latent size",
    caption=CAPTION,
    cells=cells,
    tabulate=sweep_table,
    claims=claims,
    draw=draw_sweeps,
)
