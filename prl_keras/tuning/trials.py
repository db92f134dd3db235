"""Training one setting on one seed, and scoring it on the validation split."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from prl_keras.analysis.measurement import Observer
from prl_keras.analysis.preferences import observe_preference
from prl_keras.analysis.probing import observe_probes
from prl_keras.core import files
from prl_keras.core.errors import UserError, check_choice
from prl_keras.tasks.task import Task
from prl_keras.settings.schemas import RunSettings
from prl_keras.storage.run_folder import RunFolder
from prl_keras.studies.assemble import make_model, make_task
from prl_keras.studies.monitor import Monitor, Progress

# The prioritized training loss is no objective: it falls with k and ε whether or not anything is learnt.
DIRECTIONS = {"balanced": "max", "bias": "max", "probe_accuracy": "max", "error_expected": "min", "error_all": "min"}
Objective = str | Callable[[Any, Task], float]


def check_objective(objective: Objective, task: Task) -> None:
    if callable(objective):
        return
    check_choice("objective", objective, DIRECTIONS)
    if objective == "probe_accuracy" and len(task.source.classes) < 2:
        raise UserError("The objective probe_accuracy needs labels.")
    if objective in ("balanced", "bias", "error_expected") and not task.expected:
        raise UserError(f"The objective {objective} needs an expected level. Set one, or choose error_all.")


def score_file(folder: Path, epochs: int) -> Path:
    return folder / f"score-{epochs:03}.json"


def weights_file(folder: Path, epochs: int) -> Path:
    return folder / f"score-{epochs:03}.weights.h5"


def score_seeds(
    runs: Sequence[tuple[RunSettings, RunFolder]], epochs: int, objective: Objective, progress: Progress
) -> None:
    """Train each run up to `epochs`, going on from where it stands, and write its scores."""
    for settings, planned in runs:
        path, identity = planned.path, planned.identity
        identity.code.adopt_constants()
        task = make_task(settings)
        identity.check_unchanged(task.source.fingerprint)
        with planned.open(wait=True) as folder:
            if score_file(path, epochs).exists():
                continue
            model = make_model(settings, task)
            observer = Observer(model)
            if folder.checkpoint_epochs() > epochs:  # Hyperband drew this setting again, for a shorter trial
                folder = RunFolder(path / f"epochs-{epochs}", identity)
            monitor = Monitor(folder, model, task, observer, progress)
            monitor.train(settings, epochs)
            with files.atomic(weights_file(path, epochs)) as scratch:
                model.save_weights(scratch)
            files.write_json(score_file(path, epochs), _scores(model, observer, task, settings.seed, objective))


def _scores(model: Any, observer: Observer, task: Task, seed: int, objective: Objective) -> dict[str, Any]:
    tested = observe_preference(observer, task)
    scores: dict[str, Any] = {
        "bias": tested.bias,
        "error_all": tested.mean_error(),
        "error_expected": tested.mean_error(True),
    }
    if objective == "balanced":
        if tested.measure != "error":
            raise UserError("The objective balanced needs a model that reconstructs. Choose bias.")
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
