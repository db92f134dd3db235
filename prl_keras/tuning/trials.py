"""Training one setting on one seed, and scoring it on the validation split."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from prl_keras.analysis.preferences import observe_preference
from prl_keras.analysis.probing import observe_probes
from prl_keras.core import files
from prl_keras.core.errors import UserError, check_choice
from prl_keras.runs.learner import Learner
from prl_keras.runs.learners import AgentLearner, PassiveLearner
from prl_keras.runs.planning import Run
from prl_keras.runs.progress import Progress
from prl_keras.runs.runner import train
from prl_keras.runs.workers.jobs import Job
from prl_keras.storage.run_folder import RunFolder
from prl_keras.tasks.task import Task

RECORD = "seeds.json"
# The prioritized training loss is no objective: it falls with k and ε whether or not anything is learnt.
DIRECTIONS = {
    **dict.fromkeys(["balanced", "bias", "probe_accuracy"], "max"),
    **dict.fromkeys(["error_expected", "error_all", "final_error"], "min"),
}
Searched = PassiveLearner | AgentLearner
Objective = str | Callable[[Any, Task], float]


def check_objective(objective: Objective, task: Task, learner: type[Learner]) -> None:
    """Refuse an objective that can't be measured on the task, or on this kind of learner.

    Raises:
        UserError: If it is unknown, or needs labels or an expected level that the task lacks.
    """
    if callable(objective):
        return
    check_choice("objective", objective, DIRECTIONS)
    if objective == "final_error" and learner is not AgentLearner:
        raise UserError("The objective final_error needs an agent, as in the experiment vergence.")
    if objective == "probe_accuracy" and len(task.source.classes) < 2:
        raise UserError("The objective probe_accuracy needs labels.")
    if objective in ("balanced", "bias", "error_expected") and not task.expected:
        remedy = "Set one, or choose error_all."
        if len(task.levels) == 1:
            remedy = "A search is scored on the training data, which here has no levels. Choose error_all."
        raise UserError(f"The objective {objective} needs an expected level. {remedy}")


def score_file(folder: Path, steps: int) -> Path:
    """Return the file of a run's scores in a trial of so many `steps`."""
    return folder / f"score-{steps}-steps.json"


def weights_file(folder: Path, steps: int) -> Path:
    """Return the file of its weights at the end of that trial."""
    return folder / f"score-{steps}-steps.weights.h5"


def scores_in_columns(by_seed: Mapping[str, Mapping[str, float | None]]) -> dict[str, float]:
    """Return the mean of each measure in a trial's scores, and each seed's as MEASURE_seed_SEED."""
    scores = pd.DataFrame(by_seed, dtype=float)
    each = {f"{measure}_seed_{seed}": scores.loc[measure, seed] for measure in scores.index for seed in scores}
    return {**scores.mean(axis="columns"), **each}


def late_stops(stops: Sequence[int], steps: int, count: int) -> list[int]:
    """Return the end of a trial of so many `steps`, and others of a run's `stops` in its second half, `count` in all.

    Example:
        >>> late_stops(range(10, 200, 10), 100, count=3)
        [60, 80, 100]
    """
    late = [*(stop for stop in stops if steps / 2 < stop < steps), steps]
    return sorted({late[round(place)] for place in np.linspace(len(late) - 1, 0, count)})


@dataclass(frozen=True)
class Trial:
    """One setting of a search, on each of its seeds.

    Attributes:
        folder: Its own, inside the tuner's.
        runs: Its run for each seed.
        steps: How far they are trained.
        checkpoints: At how many moments they are scored.
        objective: What they are scored by.
        facts: What else its record says of it.
    """

    folder: Path
    runs: Mapping[int, Run]
    steps: int
    checkpoints: int
    objective: Objective
    facts: Mapping[str, Any]

    def run_folder(self, seed: int) -> Path:
        """Return the folder of one `seed`'s run."""
        return self.runs[seed].folder_in(self.folder.parent).path

    def _write_record(self, **entries: Any) -> None:
        files.write_json(self.folder / RECORD, {**self.facts, **entries})

    @property
    def first_weights(self) -> Path:
        """The file of the first seed's weights, once it has ended."""
        return weights_file(self.run_folder(next(iter(self.runs))), self.steps)

    def begin(self) -> Job:
        """Note that the trial has begun, and return the job that trains and scores its seeds."""
        self._write_record()
        return functools.partial(score_seeds, self)

    def end(self, failure: str | None) -> dict[str, float] | None:
        """Note how the job ended. Return the mean `score` and each seed's, or None if there is a `failure`."""
        if failure:
            self._write_record(failure=failure)
            return None
        scores = {seed: files.read_json(score_file(self.run_folder(seed), self.steps)) for seed in self.runs}
        self._write_record(scores=scores, runs={seed: run.name for seed, run in self.runs.items()})
        each = {f"score_seed_{seed}": found["score"] for seed, found in scores.items()}
        return {"score": float(np.mean(list(each.values()))), **each}


def score_seeds(trial: Trial, progress: Progress) -> None:
    """Train each run of a `trial`, going on from where it stands, and write its scores. `progress` is told of each.

    Raises:
        UserError: If training diverges, the score isn't finite, or the data or the user's code has changed.
    """
    for run in trial.runs.values():
        task = run.load_task()
        with run.folder_in(trial.folder.parent).open(wait=True) as folder:
            if not score_file(folder.path, trial.steps).exists():
                _score_run(cast(Searched, run.request.start(task)), folder, trial, progress)


def _score_run(learner: Searched, folder: RunFolder, trial: Trial, progress: Progress) -> None:
    path, stops = folder.path, late_stops(learner.stops, trial.steps, trial.checkpoints)
    score_files = {stop: path / f"checkpoint-{stop}-steps.json" for stop in stops}
    unscored = [stop for stop in stops[:-1] if not score_files[stop].exists()] + stops[-1:]
    checkpoint = folder.read_checkpoint()
    if checkpoint and learner.steps_in(checkpoint.state) > unscored[0]:  # Hyperband drew it again, for a shorter trial
        folder = RunFolder(path / f"{trial.steps}-steps", folder.identity)
    for stop in unscored:
        train(learner, folder, progress, until=stop)
        files.write_json(score_files[stop], _scores(learner, trial.objective))
    with files.atomic(weights_file(path, trial.steps)) as scratch:
        learner.model.save_weights(scratch)
    means = pd.DataFrame(map(files.read_json, score_files.values()), dtype=float).mean()
    files.write_json(score_file(path, trial.steps), {**means, "learned": learner.check_learning().remedy is None})


def _scores(learner: Searched, objective: Objective) -> dict[str, Any]:
    observer, task = learner.observer, learner.task
    tested = observe_preference(observer, task)
    scores: dict[str, Any] = {
        "bias": tested.bias,
        "error_all": tested.mean_error(),
        "error_expected": tested.mean_error(True),
    }
    if isinstance(learner, AgentLearner):
        scores["final_error"] = learner.responses().final_error
    if objective == "balanced":
        if tested.measure != "error":
            raise UserError("The objective balanced needs a model that reconstructs its stimuli. Choose bias.")
        scores["balanced"] = scores["bias"] - scores["error_all"] / _variance(task)
    elif objective == "probe_accuracy":
        scores["probe_accuracy"] = observe_probes(observer, task, learner.seed).converged
    score = float(objective(learner.model, task) if callable(objective) else scores[objective])
    if not math.isfinite(score):
        raise UserError(f"The objective came out as {score}.")
    return {"score": score, **scores}


def _variance(task: Task) -> float:
    """The error of always answering with the mean stimulus."""
    return float(np.var(task.examples(min(200, len(task.source.test))), axis=(0, 1), dtype=float).mean())
