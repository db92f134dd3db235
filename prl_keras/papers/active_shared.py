"""What the figures of the agent share. The papers never ran one, so the claims are ours, fixed before any run."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from prl_keras.papers.claims import Part, pick
from prl_keras.papers.scale import Scale
from prl_keras.runs.learners import choose_learner
from prl_keras.runs.planning import Request
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.studies.cells import Cell

#: An agent "verges" if it ends at under this share of the error of staying put.
VERGING = 0.5
STEPS, QUICK_STEPS = 2000, 40


def agent_settings(scale: Scale) -> dict[str, Any]:
    """Return the settings of an agent that verges on the digits."""
    size = {"steps": QUICK_STEPS, "n_train": 2000, "n_test": 100} if scale.quick else {"steps": STEPS, "n_test": 2000}
    return {"experiment": "vergence", "data": scale.stimuli(), **size}


def seeded_cells(seeds: Iterable[int], settings: Mapping[str, Any], **labels: Any) -> list[Cell]:
    """Return a run with these `settings` and `labels` for each of `seeds`."""
    return [Cell(labels, Request.parse(*choose_learner({**settings, "seed": seed}))) for seed in seeds]


def steering_facts(run: ListedRun) -> dict[str, Any]:
    """Return an agent's labels and seed, its `final_error`, and that of `staying` put."""
    steering = run.result.steering
    assert steering is not None
    return {**run.labels, "seed": run.seed, "final_error": steering.final_error, "staying": steering.error_by_move[0]}


def share_of_staying(runs: pd.DataFrame, column: str = "final_error", **where: Any) -> list[Part]:
    """Return a `column` of the `runs` that match `where` as a share of the error of staying put, for a claim."""
    return [("share of staying put", pick(runs, column, **where) / pick(runs, "staying", **where))]
