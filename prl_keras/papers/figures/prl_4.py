"""Figure 4 of the PRL paper: what the share of random winners, ε, does."""

from collections.abc import Iterator

import pandas as pd

from prl_keras.papers.claims import Claim, Range, pick, within
from prl_keras.papers.figure import PaperFigure
from prl_keras.papers.prl_shared import (
    BIAS_MARGIN,
    CONTROLS,
    ERROR_MARGIN,
    against_controls,
)
from prl_keras.papers.scale import Scale
from prl_keras.papers.sweeps import CAPTION, draw_sweeps, sweep_cells, sweep_table
from prl_keras.studies.cells import Cell


def cells(scale: Scale) -> list[Cell]:
    """Return the runs at each ε."""
    return sweep_cells(scale, "epsilon", {epsilon: {"epsilon": epsilon} for epsilon in (0.0, 0.04, 0.2, 1.0)})


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield each claim."""

    def prl(column: str, epsilon: float) -> pd.Series:
        return pick(table, column, method="prl", value=epsilon)

    yield Claim(
        "ε = 0 gives a higher error over all levels than the controls", against_controls(table, "error_all", value=0)
    )
    yield Claim(
        "ε = 0 gives a higher error over all levels than ε = 0.04",
        [("difference", prl("error_all", 0) - prl("error_all", 0.04))],
    )
    yield Claim(
        f"ε = 0.04 keeps the bias within {BIAS_MARGIN} of 1",
        [("bias - 1", prl("bias", 0.04) - 1)],
        Range(low=-BIAS_MARGIN),
    )
    ratios = [
        (f"PRL / {name} - 1", prl("error_all", 0.04) / pick(table, "error_all", method=name, value=0.04) - 1)
        for name in CONTROLS
    ]
    yield Claim(
        f"at ε = 0.04 the error over all levels is within {ERROR_MARGIN:.0%} of the controls'",
        ratios,
        within(ERROR_MARGIN),
    )
    # ε = 1 is the uniform control by construction, so it can't test this.
    nearer = []
    for column in ("bias", "error_all"):
        uniform = pick(table, column, method="uniform", value=0.04)
        distances = {epsilon: (prl(column, epsilon) - uniform).abs() for epsilon in (0.04, 0.2)}
        nearer.append((f"gain in {column}", distances[0.04] - distances[0.2]))
    yield Claim("ε = 0.2 is nearer to the uniform control than ε = 0.04 is", nearer)


FIGURE: PaperFigure = PaperFigure(
    name="prl-4",
    title="The share of random winners",
    caption=CAPTION,
    cells=cells,
    tabulate=sweep_table,
    claims=claims,
    draw=draw_sweeps,
)
