"""Passive weighting beside active choice, which neither paper compares."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prl_keras.analysis.statistics import estimate, paired
from prl_keras.core.errors import UserError
from prl_keras.report import novelty_figures
from prl_keras.settings.schemas import ExploreSettings
from prl_keras.studies.assemble import make_task
from prl_keras.studies.cells import Cell
from prl_keras.studies.papers.recipe import MEASURED, Claim, Recipe, Scale, claim, labelled
from prl_keras.studies.study import Study

_K, _BATCH, _PHASES = 50, 250, 12
# A bandit replays its samples in smaller batches, so its control is a bandit too.
_CONTROLS = {"prl": "uniform", "bandit": "random"}


def _bandits(method: str, settings: dict[str, Any], seeds: list[int]) -> list[Cell]:
    return [Cell({"method": method}, ExploreSettings.parse({**settings, "seed": seed})) for seed in seeds]


def _cells(scale: Scale) -> list[Cell]:
    """Every learner takes as many steps, on 50 samples each. A bandit trains on a sample about four times."""
    digits = scale.passive("disparity", 8)  # in the first few epochs, any learner prefers zero disparity
    mixed: dict[str, Any] = {
        "experiment": "mixed",
        "seeds": scale.seed_list(5),
        "epochs": 3 if scale.quick else 30,
        "learning_rate": 0.01,
    }
    cells = []
    for world, base, group_size, decay in (
        ("disparity", digits, 1, {}),
        ("mixed world", mixed, 4, {"weight_decay": 0.0}),
    ):
        uniform = Study(base, methods=["uniform"], **decay).cells
        stimuli = len(make_task(uniform[0].settings).source.train)
        steps, left_over = divmod(base["epochs"] * stimuli, _BATCH * _PHASES)
        if left_over or stimuli % _BATCH:
            raise UserError(
                f"To train all learners on equally many samples, the {stimuli:,} stimuli must fill batches "
                f"of {_BATCH}, and the steps must divide by {_PHASES}. Change --epochs or the data."
            )
        shared = {key: value for key, value in base.items() if key not in ("seeds", "epochs")}
        pulls = steps * _K // 4
        turns = {**shared, "rounds": _PHASES - 1, "steps": steps, "batch_size": _K, "initial": pulls, "pulls": pulls}
        random = _bandits("random", {**turns, "agent": "random", "priority": "Compression"}, base["seeds"])
        priorities: dict[str, Any] = {
            "compression": "Compression",
            "novelty": {"name": "SimilarityNovelty", "group_size": group_size},
        }
        for name, priority in priorities.items():
            bandit = _bandits("bandit", {**turns, "priority": priority}, base["seeds"])
            passive = Study(base, methods=["prl"], priority=priority, **decay).cells
            cells += labelled([*passive, *uniform, *bandit, *random], world=world, priority=name)
    return cells


def _table(root: Path, results: pd.DataFrame) -> pd.DataFrame:
    """One row for each run and level: the level's share of the winners or pulls, and of the votes."""
    rows = []
    for _, run in results.iterrows():
        chosen = run.filter(regex="^pulled_at_" if run["method"] in ("bandit", "random") else "^won_at_").dropna()
        facts = run.reindex(["world", "priority", "method", "seed", "steps", "bias", "chance", "mir"]).to_dict()
        for column, share in chosen.items():
            level = column.partition("_at_")[2]
            rows.append({**facts, "level": level, "chosen": share, "votes": run[f"share_at_{level}"]})
    return pd.DataFrame(rows)


def _claims(table: pd.DataFrame) -> Iterator[Claim]:
    for (world, priority), rows in table.groupby(["world", "priority"], sort=False):
        name, runs = f"{world}, {priority}", rows.drop_duplicates(["method", "seed"])
        for measure in ("bias", "mir"):
            if runs[measure].notna().all():
                evidence = "; ".join(
                    f"{method.replace('prl', 'PRL')} - {control}: {paired(runs, measure, method, control)}"
                    for method, control in _CONTROLS.items()
                )
                yield Claim(f"{name}: the effect on {measure.replace('mir', 'MIR')}", MEASURED, evidence)
        for column, words in (("chosen", "what they choose"), ("votes", "what they come to encode best")):
            shares = {
                m: rows[rows["method"] == m].pivot(index="seed", columns="level", values=column)
                for m in ("prl", "bandit", "uniform")
            }
            overlap = {m: np.minimum(shares[m], shares["bandit"]).sum(axis="columns") for m in ("prl", "uniform")}
            found = claim(
                f"{name}: in {words}, PRL is more like the bandit than the uniform control is",
                [("difference", estimate(overlap["prl"] - overlap["uniform"]))],
            )
            means = f"overlap with the bandit {overlap['prl'].mean():.2f} against {overlap['uniform'].mean():.2f}"
            yield found._replace(evidence=f"{means}; {found.evidence}")


RECIPES = {
    "active-passive": Recipe(
        "Active choice beside passive weighting (ours)", _cells, _table, _claims, novelty_figures.active_passive
    )
}
