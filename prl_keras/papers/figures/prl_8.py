"""Figure 8 of the PRL paper: what the batch size, k and the size of the code do."""

from collections.abc import Iterator

import pandas as pd

from prl_keras.papers.claims import NEGATIVE, Claim, Range, pick, within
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
    """Yield each claim."""

    def at(column: str, method: str, sweep: str, value: int) -> pd.Series:
        return pick(table, column, method=method, sweep=sweep, value=value)

    def advantage(k: int) -> pd.Series:
        return at("bias", "prl", "k", k) - at("bias", "uniform", "k", k)

    changes = [
        (f"{n} - 250", at("bias", "prl", "batch_size", n) - at("bias", "prl", "batch_size", 250)) for n in (50, 2000)
    ]
    yield Claim(f"PRL's bias stays within {BIAS_MARGIN} across batch sizes", changes, within(BIAS_MARGIN))
    fading = [
        (f"{m}, 2000 - 50", at("bias", m, "batch_size", 2000) - at("bias", m, "batch_size", 50)) for m in CONTROLS
    ]
    yield Claim("the controls' bias fades with large batches", fading, NEGATIVE)
    yield Claim(
        "PRL's advantage in bias is largest at k = 50",
        [(f"50 - {k}", advantage(50) - advantage(k)) for k in (25, 100, 200)],
    )
    yield Claim(
        f"at k = 200 the advantage is under {BIAS_MARGIN}",
        [("PRL - uniform", advantage(200))],
        Range(high=BIAS_MARGIN),
    )
    falls = [
        (f"{m}, {large} - {small}", at("error_all", m, "latent", large) - at("error_all", m, "latent", small))
        for m in METHODS
        for small, large in ((2, 6), (6, 16))
    ]
    yield Claim("the error falls as the code grows", falls, NEGATIVE)
    wins = [
        (f"size {n}, {name}", found)
        for n in (6, 16)
        for name, found in against_controls(table, "error_expected", sweep="latent", value=n)
    ]
    yield Claim("from size 6 up, PRL has the lowest error at zero disparity", wins, NEGATIVE)


FIGURE: PaperFigure = PaperFigure(
    name="prl-8",
    title="Batch size, k and latent size",
    caption=CAPTION,
    cells=cells,
    tabulate=sweep_table,
    claims=claims,
    draw=draw_sweeps,
)
