"""Figure 2B of the novelty paper: novelty seeking against random choice, in the synthetic world."""

from collections.abc import Iterator

import pandas as pd

from prl_keras.papers.agents import (
    CAPTION,
    agent_cells,
    draw_rounds,
    final_scores,
    rounds_table,
    seeker_claims,
)
from prl_keras.papers.claims import Claim, pick, within
from prl_keras.papers.figure import PaperFigure
from prl_keras.papers.novelty_shared import (
    QUICK,
)
from prl_keras.papers.scale import Scale
from prl_keras.studies.cells import Cell

EVEN_MARGIN = 0.05  # "stays at one half"
_SEEKERS = {"activations (paper)": {"priority.components": "activations"}, "tuning curves (ours)": {}}
_CONTROLS = {"random": {"agent": "random"}, "two identical arms": {"arms": ["disentangled", "disentangled"]}}


def cells(scale: Scale) -> list[Cell]:
    """Return the runs of each agent."""
    shared = {"world": "synthetic", **(QUICK if scale.quick else {})}
    return agent_cells(scale.seed_list(), shared, {**_SEEKERS, **_CONTROLS})


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield each claim."""
    scores = final_scores(table)
    for agent in _SEEKERS:
        yield from seeker_claims(scores, agent)
    yield Claim(
        f"with two identical arms, the share stays within {EVEN_MARGIN} of one half (our check)",
        [("share - 0.5", pick(scores, "share", condition="two identical arms") - 0.5)],
        within(EVEN_MARGIN),
    )


FIGURE: PaperFigure = PaperFigure(
    name="novelty-2b",
    title="Novelty seeking against random choice: autoencoder",
    caption=CAPTION,
    cells=cells,
    tabulate=rounds_table,
    claims=claims,
    draw=draw_rounds,
)
