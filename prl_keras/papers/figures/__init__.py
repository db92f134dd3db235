"""A file for each figure, with its runs, its claims and its drawing. A new one is added to the lists here."""

from prl_keras.papers.figure import PaperFigure
from prl_keras.papers.figures import (
    active_passive,
    agent_passive,
    agent_rearing,
    agent_steering,
    bias_by_steps,
    novelty_1b,
    novelty_1c,
    novelty_1d,
    novelty_2b,
    novelty_scenes,
    priorities,
    prl_2,
    prl_3,
    prl_4,
    prl_5,
    prl_6,
    prl_7,
    prl_8,
    stability,
)

_PRL: list[PaperFigure] = [
    file.FIGURE for file in (prl_2, prl_3, prl_4, prl_5, prl_6, prl_7, prl_8, bias_by_steps, stability)
]
_NOVELTY: list[PaperFigure] = [file.FIGURE for file in (novelty_1b, novelty_1c, novelty_1d, novelty_2b, novelty_scenes)]
_ACTIVE: list[PaperFigure] = [file.FIGURE for file in (agent_steering, agent_passive, agent_rearing)]
_ALL = [*_PRL, priorities.FIGURE, *_NOVELTY, active_passive.FIGURE, *_ACTIVE]

FIGURES = {figure.name: figure for figure in _ALL}
GROUPS = {"all": _ALL, "prl": _PRL, "novelty": _NOVELTY, "active": _ACTIVE}
