"""PRL as a KerasTuner HyperModel."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras_tuner
import numpy as np

from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.settings.describe import describe
from prl_keras.settings.schemas import RunSettings, SearchSettings, nested, starting_point
from prl_keras.storage.identity import Identity
from prl_keras.studies.assemble import make_model, make_task, task_key
from prl_keras.studies.cells import Cell
from prl_keras.studies.executors import run_locally
from prl_keras.studies.outcome import data_facts
from prl_keras.studies.study import distinct
from prl_keras.training.prioritized import Prioritized
from prl_keras.tuning.space import Space
from prl_keras.tuning.trials import DIRECTIONS, Objective, check_objective, score_file, score_seeds, weights_file

RECORD = "seeds.json"


class HyperModel(keras_tuner.HyperModel):
    """Searches any task with KerasTuner's own tuners: give them `objective=hypermodel.objective`.

    Scores come from a validation split of the training data. Each trial runs in a process of its own, so
    memory stays flat, and keeps each seed's state in the tuner's folder: a trial that is resumed, promoted
    by Hyperband or drawn twice goes on from there, optimizer included.

    Args:
        subject: An experiment's name, a TOML file, a dict of settings, or a `Task`.
        space: From a setting to a list of values or a range, laid over the default space.
        objective: "balanced", the default, is the bias, less the error over all levels as a share of the stimuli's
            variance. The others are "bias", "probe_accuracy" (converged), "error_expected", "error_all",
            or a function (model, task) -> a number to maximise.
        seeds: A trial trains once for each (0 and 1). Its score is their mean; each is kept as `score_seed_N`.
        **settings: Any settings of a run. One that is given is not searched.
    """

    def __init__(
        self,
        subject: Any = None,
        space: Mapping[str, Any] | None = None,
        objective: Objective | None = None,
        seeds: Sequence[int] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        fixed = nested(settings, starting_point(subject))
        in_file = {name: fixed.pop(name, getattr(SearchSettings(), name)) for name in ("space", "objective", "seeds")}
        space, objective = space or in_file["space"], objective or in_file["objective"]
        self.seeds, self.criterion = distinct("seeds", in_file["seeds"] if seeds is None else seeds), objective
        base, *_ = (RunSettings.parse({"validation": 0.1, **fixed, "seed": seed}) for seed in self.seeds)
        if base.validation is None or base.method not in ("prl", "uniform", "full"):
            raise UserError("A search needs a validation share, and the method prl, uniform or full.")
        self.space, self.task = Space(base, fixed, space), make_task(base)
        self.data = data_facts(self.task)
        check_objective(objective, self.task)
        self.objective = keras_tuner.Objective("score", "max" if callable(objective) else DIRECTIONS[objective])

    def settings(self, hp: keras_tuner.HyperParameters) -> RunSettings:
        return self.space.settings(self.space.declare(hp))

    def build(self, hp: keras_tuner.HyperParameters) -> Prioritized:
        settings = self.settings(hp)
        changes_task = task_key(settings) != task_key(self.space.base)
        return make_model(settings, make_task(settings) if changes_task else self.task)

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: Prioritized,
        callbacks: Sequence[Any] = (),
        epochs: int | None = None,
        initial_epoch: int = 0,
        verbose: Any = None,
    ) -> dict[str, float]:
        """Train every seed, leave the first one's weights in `model`, and return the scores."""
        saver = next((callback for callback in callbacks if type(callback).__name__ == "SaveBestEpoch"), None)
        if saver is None or len(callbacks) > 2:
            raise keras_tuner.errors.FatalValueError(
                "Call tuner.search() with no callbacks: trials run in other processes."
            )
        settings, trial = self.settings(hp), Path(saver.filepath).parent
        if epochs is not None and ("tuner/epochs" not in hp.values or epochs > settings.epochs):
            settings = settings.changed({"epochs": epochs})
        epochs = epochs or settings.epochs
        seeded = [settings.changed({"seed": seed}) for seed in self.seeds]
        cells = [Cell({}, each, Identity.of(each, self.data)) for each in seeded]
        runs: list[Any] = [(cell.settings, cell.folder(trial.parent)) for cell in cells]
        record = {
            "values": describe(self.space.declare(hp)),
            "k": settings.k if settings.selector is None else None,
            "epochs": epochs,
        }
        files.write_json(trial / RECORD, record)
        if not all(score_file(folder.path, epochs).exists() for _, folder in runs):
            [(_, failure)] = run_locally(
                [functools.partial(score_seeds, runs, epochs, self.criterion)], 1, lambda *_: None
            )
            if failure:
                files.write_json(trial / RECORD, {**record, "failure": failure})
                raise keras_tuner.errors.FailedTrialError(failure)

        scores = {
            seed: files.read_json(score_file(folder.path, epochs))
            for seed, (_, folder) in zip(self.seeds, runs, strict=True)
        }
        files.write_json(
            trial / RECORD,
            {**record, "scores": scores, "runs": dict(zip(self.seeds, (c.name for c in cells), strict=True))},
        )
        model.load_weights(weights_file(runs[0][1].path, epochs))
        saver.set_model(model)
        saver.on_epoch_end(epochs - 1, {})
        each = {f"score_seed_{seed}": found["score"] for seed, found in scores.items()}
        return {"score": float(np.mean(list(each.values()))), **each}
