"""Putting a search's best few settings to a second test, since the best of many scores is partly luck."""

from collections.abc import Mapping
from pathlib import Path

import keras_tuner
import pandas as pd

from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.runs.progress import progress_bar
from prl_keras.runs.workers.pool import Pool
from prl_keras.tuning.hypermodel import HyperModel
from prl_keras.tuning.trials import RECORD, scores_in_columns
from prl_keras.tuning.tuners import PROJECT

FRESH_SEEDS = 3


def best_first(table: pd.DataFrame, direction: str) -> pd.DataFrame:
    """Return the rows of a `table` of scores from the best in this `direction` on. Those that learned come first."""
    ranked = table.sort_values("score", ascending=direction == "min", kind="stable")
    if "learned" not in ranked:
        return ranked
    return ranked.sort_values("learned", key=lambda share: share < 0.5, kind="stable")


def confirm(
    root: Path, hypermodel: HyperModel, finalists: Mapping[str, keras_tuner.HyperParameters], pool: Pool, progress: bool
) -> pd.DataFrame:
    """Train each finalist on fresh seeds for twice as long, and score it as its trial was scored.

    Args:
        root: The search's folder.
        hypermodel: What was searched.
        finalists: The hyperparameters of each, by its trial's name.
        pool: Does the runs.
        progress: Whether to show a progress bar.

    Returns:
        A row for each finalist, the winner first.

    Raises:
        UserError: If all of them fail.
    """
    first_seed = max(hypermodel.seeds) + 1
    seeds = range(first_seed, first_seed + FRESH_SEEDS)
    trials = {
        name: hypermodel.retrial(hp, root / PROJECT / f"finalist_{name}", seeds) for name, hp in finalists.items()
    }
    for name, trial in trials.items():
        pool.submit(name, trial.begin())
    with progress_bar("confirming the best", len(trials), progress) as bar:
        for ended in range(len(trials)):
            name, failure = pool.next_outcome()
            trials[name].end(failure)
            bar(ended + 1)

    rows = []
    for name, trial in trials.items():
        record = files.read_json(trial.folder / RECORD)
        found = scores_in_columns(record["scores"]) if "scores" in record else {"failure": record["failure"]}
        rows.append({"trial": name, "steps": trial.steps, **found})
    if all("failure" in row for row in rows):
        raise UserError(f"Each of the best settings failed when it was trained for longer: {rows[0]['failure']}")
    table = pd.DataFrame(rows)
    has_score = table["score"].notna()
    return pd.concat([best_first(table[has_score], hypermodel.objective.direction), table[~has_score]])
