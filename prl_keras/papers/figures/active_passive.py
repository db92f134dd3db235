"""Passive weighting beside active choice, which neither paper compares."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from prl_keras.analysis.statistics import paired
from prl_keras.core.errors import UserError
from prl_keras.papers.claims import Claim, Verdict, measured
from prl_keras.papers.figure import Evidence, PaperFigure, Pictures, labelled
from prl_keras.papers.novelty_shared import (
    bandit_cells,
)
from prl_keras.papers.scale import Scale
from prl_keras.report import plots
from prl_keras.report.style import method_name, panels
from prl_keras.runs.make_task import make_task
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.studies.cells import Cell
from prl_keras.studies.study import Study

_K, _BATCH, _PHASES = 50, 250, 12
# A bandit replays its samples in smaller batches, so its control is a bandit too.
_CONTROLS = {"prl": "uniform", "bandit": "random"}


def cells(scale: Scale) -> list[Cell]:
    """Return PRL, a bandit and their controls, under two priorities in two worlds."""
    digits = scale.passive("disparity")
    mixed = {"experiment": "mixed", "seeds": scale.seed_list(), "epochs": 3 if scale.quick else 30}
    return [
        *_world_cells("disparity", digits, group_size=1),
        *_world_cells("mixed world", {**mixed, "learning_rate": 0.01}, group_size=4, weight_decay=0.0),
    ]


def _world_cells(world: str, study: Mapping[str, Any], group_size: int, **passive_only: Any) -> list[Cell]:
    uniform = Study(study, methods=["uniform"], **passive_only).cells
    rounds = _matching_rounds(study, stimuli=len(make_task(uniform[0].request.settings).source.train))
    random = bandit_cells(study["seeds"], {**rounds, "agent": "random", "priority": "Compression"}, method="random")
    priorities = {"compression": "Compression", "novelty": {"name": "SimilarityNovelty", "group_size": group_size}}
    found = []
    for name, priority in priorities.items():
        bandit = bandit_cells(study["seeds"], {**rounds, "priority": priority}, method="bandit")
        passive = Study(study, methods=["prl"], priority=priority, **passive_only).cells
        found += labelled([*passive, *uniform, *bandit, *random], world=world, priority=name)
    return found


def _matching_rounds(study: Mapping[str, Any], stimuli: int) -> dict[str, Any]:
    """A bandit's settings for as many steps as the study's, on 50 samples each. It trains on each about four times."""
    steps, left_over = divmod(study["epochs"] * stimuli, _BATCH * _PHASES)
    if left_over or stimuli % _BATCH:
        raise UserError(
            f"To train all learners on equally many samples, the {stimuli:,} stimuli must fill batches "
            f"of {_BATCH}, and the steps must divide by {_PHASES}. Change --epochs or the data."
        )
    shared = {key: value for key, value in study.items() if key not in ("seeds", "epochs")}
    pulls = steps * _K // 4
    return {**shared, "rounds": _PHASES - 1, "steps": steps, "batch_size": _K, "initial": pulls, "pulls": pulls}


def tabulate(run: ListedRun) -> Evidence:
    """Return a row for each level: its share of the run's winners or pulls, and of the votes."""
    result, tested = run.result, run.result.preferences
    assert tested is not None
    facts = {**run.labels, "seed": run.seed, "steps": result.steps, "bias": tested.bias, "chance": tested.chance}
    facts["mir"] = result.code.mir if result.code else None
    rows = [
        {**facts, "level": entry.level, "chosen": entry.value, "votes": tested.share_by_level[str(entry.level)]}
        for entry in result.level_entries()
        if entry.measure in ("won", "pulled")
    ]
    return Evidence(pd.DataFrame(rows))


def claims(table: pd.DataFrame) -> Iterator[Claim | Verdict]:
    """Yield each claim."""
    for (world, priority), rows in table.groupby(["world", "priority"], sort=False):
        name, runs = f"{world}, {priority}", rows.drop_duplicates(["method", "seed"])
        for measure, words in (("bias", "bias"), ("mir", "MIR")):
            if runs[measure].notna().all():
                evidence = "; ".join(
                    f"{method_name(method)} - {control}: {paired(runs, measure, method, control)}"
                    for method, control in _CONTROLS.items()
                )
                yield measured(f"{name}: the effect on {words}", evidence, runs["seed"].nunique())
        for column, words in (("chosen", "what they choose"), ("votes", "what they come to encode best")):
            shares = {
                m: rows[rows["method"] == m].pivot(index="seed", columns="level", values=column)
                for m in ("prl", "bandit", "uniform")
            }
            overlap = {m: _overlap(shares[m], shares["bandit"]) for m in ("prl", "uniform")}
            yield Claim(
                f"{name}: in {words}, PRL is more like the bandit than the uniform control is",
                [("difference", overlap["prl"] - overlap["uniform"])],
                note=f"overlap with the bandit {overlap['prl'].mean():.2f} against {overlap['uniform'].mean():.2f}",
            )


def _overlap(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    """How much two learners' shares of the levels have in common, for each seed that both have."""
    return np.minimum(*first.align(second, join="inner")).sum(axis="columns")


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    settings = table.groupby(["world", "priority"], sort=False)
    figure, axes = panels(len(settings), 3, 3, 2.05)
    for row, ((world, priority), rows) in zip(axes, settings, strict=True):
        levels, runs = list(rows["level"].unique()), rows.drop_duplicates(["method", "seed"])
        rows = rows.assign(place=rows["level"].map(levels.index))
        has_mir = runs["mir"].notna().all()
        curves = {0: ("chosen", "share of the\nwinners or pulls")}
        if not has_mir:
            curves[2] = ("votes", "share of the\nvotes by error")
        for index, (column, label) in curves.items():
            for method, part in rows.groupby("method", sort=False):
                plots.seed_lines(row[index], part, "place", column, method)
            plots.level_axis(row[index], levels, label="data" if has_mir else "disparity (pixels)")
            plots.chance_line(row[index], 1 / len(levels))
            row[index].set(ylabel=label, ylim=(0, 1.02))
        row[0].set_title(f"{world}, {priority}", loc="left", weight="bold")
        plots.by_method(row[1], runs, "bias")
        plots.chance_line(row[1], runs["chance"].iloc[0])
        row[1].set(ylabel="bias for\n" + ("disentangled" if has_mir else "zero disparity"), ylim=(0, 1))
        if has_mir:
            plots.by_method(row[2], runs, "mir")
            row[2].set(ylabel="MIR", ylim=(0, 1))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


FIGURE: PaperFigure = PaperFigure(
    name="active-passive",
    title="Active choice beside passive weighting (ours)",
    caption=(
        "A row's learners train on equally many samples. Dots and faint lines are seeds; dashed lines are chance."
    ),
    cells=cells,
    tabulate=tabulate,
    claims=claims,
    draw=draw,
)
