"""Novelty seeking against random choice, for a discrete VAE on scenes."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from prl_keras.papers.agents import (
    CAPTION,
    agent_cells,
    draw_rounds,
    final_scores,
    mir_gain,
    rounds_table,
    seeker_claims,
)
from prl_keras.papers.claims import NEGATIVE, Claim
from prl_keras.papers.figure import PaperFigure
from prl_keras.papers.novelty_shared import (
    ALWAYS_DISENTANGLED,
    VAE_COMPONENTS,
    scene_settings,
    surveying,
)
from prl_keras.papers.scale import Scale
from prl_keras.studies.cells import Cell

_RARE = {"arms": [*["entangled"] * 7, "disentangled"]}
_AGENTS: dict[str, dict[str, Any]] = {
    "posterior (paper)": {},
    "pairs (ours)": {"priority.components": "pairs"},
    "random": {"agent": "random"},
    "always disentangled": {**ALWAYS_DISENTANGLED, **surveying(VAE_COMPONENTS)},  # the runs of Figure 1D
    # These three show whether random choice already gets all the disentangled data that the network needs.
    "always entangled": {"agent": "fixed", "arm": "entangled"},
    "pairs (ours), 1 arm in 8": {"priority.components": "pairs", **_RARE},
    "random, 1 arm in 8": {"agent": "random", **_RARE},
}


def cells(scale: Scale) -> list[Cell]:
    """Return the runs of each agent."""
    return agent_cells(scale.seed_list(), scene_settings(scale), _AGENTS)


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield each claim."""
    scores = final_scores(table)
    yield from seeker_claims(scores, "posterior (paper)")
    yield from seeker_claims(scores, "pairs (ours)")
    yield Claim(
        "a learner that only gets disentangled data beats the random agent (our check)",
        mir_gain(scores, "always disentangled"),
    )
    yield Claim(
        "a learner that only gets entangled data falls behind it (our check)",
        mir_gain(scores, "always entangled"),
        NEGATIVE,
    )
    yield from seeker_claims(scores, "pairs (ours), 1 arm in 8", "random, 1 arm in 8", chance=1 / 8)


FIGURE: PaperFigure = PaperFigure(
    name="novelty-scenes",
    title="Novelty seeking against random choice: discrete VAE",
    caption=CAPTION,
    cells=cells,
    tabulate=rounds_table,
    claims=claims,
    draw=draw_rounds,
)
