"""What the novelty paper's figures of bandits share: agents that seek novelty, beside their controls."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.papers.claims import Claim, Part, Range, pick
from prl_keras.papers.figure import Evidence, Pictures
from prl_keras.papers.novelty_shared import (
    COLOURS,
    band,
    bandit_cells,
)
from prl_keras.report import plots
from prl_keras.report.style import GREY, panels
from prl_keras.storage.listed_runs import ListedRun, overall_histories
from prl_keras.studies.cells import Cell

CAPTION = "Bands are standard errors, and dots are seeds. The dashed line is chance with two arms."


def agent_cells(seeds: Sequence[int], shared: Mapping[str, Any], agents: Mapping[str, Any]) -> list[Cell]:
    """Return the runs of `agents`, each of which has a name and its changes to the `shared` settings."""
    cells = []
    for name, changes in agents.items():
        cells += bandit_cells(seeds, {**shared, **changes}, condition=name)
    return cells


def rounds_table(run: ListedRun) -> Evidence:
    """Return a row for each round of a run, with the first disentangled arm's share of the pulls."""
    share = run.stored.history.by_level("share")["disentangled"]
    table = overall_histories([run]).assign(share_disentangled=share)
    return Evidence(table[["round", "share_disentangled", "mir", "condition", "seed"]])


def final_scores(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each run, with its mean `share` of disentangled pulls and its last `mir`."""
    runs = table.groupby(["condition", "seed"], sort=False)
    return runs.agg(share=("share_disentangled", "mean"), mir=("mir", "last")).reset_index()


def mir_gain(scores: pd.DataFrame, agent: str, control: str = "random") -> list[Part]:
    """Return an agent's MIR minus that of its random control, as the parts of a claim."""
    gain = pick(scores, "mir", condition=agent) - pick(scores, "mir", condition=control)
    return [("MIR - random agent's", gain)]


def seeker_claims(scores: pd.DataFrame, agent: str, control: str = "random", chance: float = 1 / 2) -> Iterator[Claim]:
    """Yield the paper's two claims about an agent that seeks novelty.

    Args:
        scores: From `final_scores`.
        agent: The agent's name.
        control: That of the random agent with the same arms.
        chance: The disentangled arm's share of those arms.
    """
    share = pick(scores, "share", condition=agent)
    count = f"{(share > chance).sum()} of {len(share)} seeds"
    yield Claim(f"{agent}: the agent prefers the disentangled arm", [("share", share)], Range(low=chance), note=count)
    yield Claim(f"{agent}: its code is more disentangled than the random agent's", mir_gain(scores, agent, control))


def draw_rounds(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return each agent's share of disentangled pulls and its MIR, over the rounds and at the end."""
    figure, axes = panels(2, 2, 3.8, 2.3, width_ratios=[3, 2], sharey=True)
    for place, (name, rows) in enumerate(table.groupby("condition", sort=False)):
        seeds, style = rows.groupby("seed"), {"color": COLOURS.get(name, GREY), "marker": "o"}
        label = name.replace("identical arms", "disentangled arms (share of the first)")
        band(axes[0, 0], rows, "round", "share_disentangled", name, label)
        band(axes[1, 0], rows, "round", "mir", name)
        plots.seed_dots(axes[0, 1], place, seeds["share_disentangled"].mean(), style)
        plots.seed_dots(axes[1, 1], place, seeds["mir"].last(), style)
    for row, label, title in zip(
        axes, ("share of the\ndisentangled arm", "MIR"), ("all rounds", "at the end"), strict=True
    ):
        row[0].set(ylabel=label, ylim=(0, 1.02), xlim=(0.5, table["round"].max() + 0.5))
        plots.whole_numbers(row[0], "round")
        row[1].set(xticks=[], xlabel=f"each agent, {title}")
    for ax in axes[0]:
        plots.chance_line(ax, 0.5, label="_none")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
