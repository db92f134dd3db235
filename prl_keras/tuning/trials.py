"""Training one setting on one seed, and scoring it on the validation split."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from prl_keras.analysis.measurement import Observer
from prl_keras.analysis.preferences import observe_preference
from prl_keras.analysis.probing import observe_probes
from prl_keras.core import files
from prl_keras.core.errors import UserError, check_choice
from prl_keras.runs.learners import PassiveLearner
from prl_keras.runs.planning import Run
from prl_keras.runs.progress import Progress
from prl_keras.runs.runner import train
from prl_keras.runs.workers.jobs import Job
from prl_keras.storage.run_folder import RunFolder
from prl_keras.tasks.task import Task

RECORD = "seeds.json"
# The prioritized training loss is no objective: it falls with k and ε whether or not anything is learnt.
DIRECTIONS = {"balanced": "max", "bias": "max", "probe_accuracy": "max", "error_expected": "min", "error_all": "min"}
Objective = str | Callable[[Any, Task], float]


def check_objective(objective: Objective, task: Task) -> None:
    """Refuse an objective that can't be measured on the task.

    Raises:
        UserError: If it is unknown, or needs labels or an expected level that the task lacks.
    """
    if callable(objective):
        return
    check_choice("objective", objective, DIRECTIONS)
    if objective == "probe_accuracy" and len(task.source.classes) < 2:
        raise UserError("The objective probe_accuracy needs labels.")
    if objective in ("balanced", "bias", "error_expected") and not task.expected:
        raise UserError(f"The objective {objective} needs an expected level. Set one, or choose error_all.")


def score_file(folder: Path, epochs: int) -> Path:
    """Return the file of a run's scores after so many epochs."""
    return folder / f"score-{epochs:03}.json"


def weights_file(folder: Path, epochs: int) -> Path:
    """Return the file of the weights that got those scores."""
    return folder / f"score-{epochs:03}.weights.h5"


@dataclass(frozen=True)
class Trial:
    """One setting of a search, on each of its seeds.

    Attributes:
        folder: Its own, inside the tuner's.
        runs: Its run for each seed.
        epochs: How far they are trained.
        objective: What they are scored by.
        facts: What else its record says of it.
    """

    folder: Path
    runs: Mapping[int, Run]
    epochs: int
    objective: Objective
    facts: Mapping[str, Any]

    def _run_folder(self, seed: int) -> Path:
        return self.runs[seed].folder_in(self.folder.parent).path

    def _write_record(self, **entries: Any) -> None:
        files.write_json(self.folder / RECORD, {**self.facts, "epochs": self.epochs, **entries})

    @property
    def first_weights(self) -> Path:
        """The file of the first seed's weights, once it has ended."""
        return weights_file(self._run_folder(next(iter(self.runs))), self.epochs)

    def begin(self) -> Job:
        """Note that the trial has begun, and return the job that trains and scores its seeds."""
        self._write_record()
        return functools.partial(score_seeds, list(self.runs.values()), self.folder.parent, self.epochs, self.objective)

    def end(self, failure: str | None) -> dict[str, float] | None:
        """Note how the job ended. Return the mean `score` and each seed's, or None if there is a `failure`."""
        if failure:
            self._write_record(failure=failure)
            return None
        scores = {seed: files.read_json(score_file(self._run_folder(seed), self.epochs)) for seed in self.runs}
        self._write_record(scores=scores, runs={seed: run.name for seed, run in self.runs.items()})
        each = {f"score_seed_{seed}": found["score"] for seed, found in scores.items()}
        return {"score": float(np.mean(list(each.values()))), **each}


def score_seeds(runs: Sequence[Run], root: Path, epochs: int, objective: Objective, progress: Progress) -> None:
    """Train each run of a trial, going on from where it stands, and write its scores.

    Args:
        runs: One for each seed.
        root: The tuner's folder.
        epochs: How far to train, which under Hyperband is not to the end.
        objective: What to score.
        progress: Is told how far each run is.

    Raises:
        UserError: If training diverges, the score isn't finite, or the data or the user's code has changed.
    """
    for run in runs:
        task = run.load_task()
        with run.folder_in(root).open(wait=True) as folder:
            path = folder.path
            if score_file(path, epochs).exists():
                continue
            learner = cast(PassiveLearner, run.request.start(task))
            checkpoint = folder.read_checkpoint()
            if checkpoint and len(checkpoint.state["tallies"]) > epochs:  # Hyperband drew it again, for a shorter trial
                folder = RunFolder(path / f"epochs-{epochs}", run.identity)
            train(learner, folder, progress, until=epochs * learner.steps_per_epoch)
            with files.atomic(weights_file(path, epochs)) as scratch:
                learner.model.save_weights(scratch)
            scores = _scores(learner.model, learner.observer, task, learner.seed, objective)
            files.write_json(score_file(path, epochs), scores)


def _scores(model: Any, observer: Observer, task: Task, seed: int, objective: Objective) -> dict[str, Any]:
    tested = observe_preference(observer, task)
    scores: dict[str, Any] = {
        "bias": tested.bias,
        "error_all": tested.mean_error(),
        "error_expected": tested.mean_error(True),
    }
    if objective == "balanced":
        if tested.measure != "error":
            raise UserError("The objective balanced needs a model that reconstructs its stimuli. Choose bias.")
        scores["balanced"] = scores["bias"] - scores["error_all"] / _variance(task)
    elif objective == "probe_accuracy":
        scores["probe_accuracy"] = observe_probes(observer, task, seed).converged
    score = float(objective(model, task) if callable(objective) else scores[objective])
    if not math.isfinite(score):
        raise UserError(f"The objective came out as {score}.")
    return {"score": score, **scores}


def _variance(task: Task) -> float:
    """The error of always answering with the mean stimulus."""
    return float(np.var(task.examples(min(200, len(task.source.test))), axis=(0, 1), dtype=float).mean())
