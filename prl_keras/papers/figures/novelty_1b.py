"""Figure 1B of the novelty paper: what each unit of the code knows of each factor."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from prl_keras.papers.claims import Claim, Range
from prl_keras.papers.figure import Evidence, PaperFigure, Pictures
from prl_keras.papers.novelty_shared import (
    trained_autoencoders,
)
from prl_keras.report import plots
from prl_keras.report.style import method_style, panels
from prl_keras.storage.listed_runs import ListedRun


def tabulate(run: ListedRun) -> Evidence:
    """Return a row for each unit and factor, both counted from 1."""
    assert run.result.code is not None
    rows = [
        (unit + 1, factor + 1, information, run.seed, run.result.code.mir)
        for (unit, factor), information in np.ndenumerate(run.stored.arrays("code")["information"])
    ]
    return Evidence(pd.DataFrame(rows, columns=["unit", "factor", "information", "seed", "mir"]))


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield each claim."""
    scores = table.groupby("seed")["mir"].first()
    yield Claim(
        "trained on disentangled data, the code is mostly disentangled (MIR above 0.5)",
        [("MIR", scores)],
        Range(low=0.5),
    )


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    figure, axes = panels(1, 2, 3.3, 2.5, width_ratios=[3, 1])
    matrix = table[table["seed"] == table["seed"].min()].pivot(index="unit", columns="factor", values="information")
    plots.information_matrix(axes[0, 0], matrix.to_numpy(), [f"factor {index}" for index in matrix.columns])
    plots.seed_dots(axes[0, 1], 0, table.groupby("seed")["mir"].first(), method_style("fixed"))
    axes[0, 1].set(ylabel="MIR", ylim=(0, 1), xticks=[])
    return figure


FIGURE: PaperFigure = PaperFigure(
    name="novelty-1b",
    title="What each unit knows",
    caption="The matrix is of the first seed; units come in groups of four. Dots are seeds.",
    cells=lambda scale: trained_autoencoders(scale, [3]),
    tabulate=tabulate,
    claims=claims,
    draw=draw,
)
