"""PRL or an agent as a KerasTuner HyperModel."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import keras
import keras_tuner
import tensorflow as tf

from prl_keras.core import internals
from prl_keras.core.errors import UserError
from prl_keras.runs.learner import Learner
from prl_keras.runs.learners import AgentLearner, PassiveLearner, choose_learner
from prl_keras.runs.make_task import task_key
from prl_keras.runs.planning import Request
from prl_keras.runs.workers.jobs import pack
from prl_keras.runs.workers.resources import worker_environment
from prl_keras.runs.workers.worker import Worker
from prl_keras.settings.agent import ActSettings
from prl_keras.settings.describe import describe
from prl_keras.settings.length import LENGTH_SETTINGS, steps_per_epoch, total_steps
from prl_keras.settings.reading import given_settings
from prl_keras.settings.search import SearchSettings
from prl_keras.studies.grid import distinct
from prl_keras.tuning.space import Space, TrialSettings
from prl_keras.tuning.trials import DIRECTIONS, Objective, Trial, check_objective

#: A trial's default length. Up to about 1,000 steps, any learner prefers what is easiest at first.
SEARCH_STEPS = 2400
_RUNGS = 9
DEFAULT_OBJECTIVES: dict[type[Learner], str] = {PassiveLearner: "balanced", AgentLearner: "final_error"}


def searched_learner(given: Mapping[str, Any]) -> type[Learner]:
    """Return the kind of learner that a search's settings ask for.

    Raises:
        UserError: If it can't be searched.
    """
    learner, _ = choose_learner(given)
    if learner not in DEFAULT_OBJECTIVES:
        raise UserError(f"A search takes a passive learner or an agent. Give a {learner.name} a study with a grid.")
    return learner


class HyperModel(keras_tuner.HyperModel):
    """Searches any task with KerasTuner's own tuners: give them `objective=hypermodel.objective`.

    Scores come from a validation split of the training data. Trials run in a warm worker process, so
    memory stays flat. Each keeps each seed's state in the tuner's folder: a trial that is resumed, promoted
    by Hyperband or drawn twice goes on from there, optimizer included.

    Args:
        subject: An experiment's name, a TOML file, a dict of settings, or a `Task`.
        space: From a setting to a list of values or a range, laid over the default space.
        objective: "balanced", the default, is the bias, less the error over all levels as a share of the stimuli's
            variance. The others are "bias", "probe_accuracy" (converged), "error_expected", "error_all",
            an agent's default "final_error", or a function (model, task) -> a number to maximise.
        seeds: A trial trains once for each (0 and 1). Its score is their mean; each is kept as `score_seed_N`.
        **settings: Any settings of a run. One that is given is not searched, and a passive learner's `steps` are
            2,400 by default. Also `checkpoints`: a seed's score is its mean over so many moments in the second half
            of training (4).

    Raises:
        UserError: If a setting, the space or the objective is wrong.

    Example:
        >>> list(HyperModel("disparity", {"epsilon": [0, 0.1]}, latent=4).space.dimensions)
        ['k_share', 'epsilon', 'batch_size']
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
        given = given_settings(subject, settings)
        self.learner = searched_learner(given)
        fixed = {"objective": DEFAULT_OBJECTIVES[self.learner], **given}
        fixed.pop("learner", None)
        own = ("space", "objective", "seeds", "checkpoints")
        in_file = {name: fixed.pop(name, getattr(SearchSettings(), name)) for name in own}
        self.checkpoints = SearchSettings.parse({"checkpoints": in_file["checkpoints"]}).checkpoints
        if self.learner is PassiveLearner and all(fixed.get(name) is None for name in LENGTH_SETTINGS):
            fixed["steps"] = SEARCH_STEPS
        self.seeds = distinct("seeds", in_file["seeds"] if seeds is None else seeds)
        self.criterion: Objective = objective or in_file["objective"]
        requests = [Request.parse(self.learner, {"validation": 0.1, **fixed, "seed": seed}) for seed in self.seeds]
        self.method, base = requests[0].method, cast(TrialSettings, requests[0].settings)
        if base.validation is None or self.method.follows or not self.method.trains:
            raise UserError("A search needs a validation share, and a method that trains by itself, such as prl.")
        self.space = Space(base, fixed, space or in_file["space"], self.method.ignores)
        self.task = requests[0].load_task()
        self.data = self.task.data_facts()
        check_objective(self.criterion, self.task, self.learner)
        direction = "max" if callable(self.criterion) else DIRECTIONS[self.criterion]
        self.objective = keras_tuner.Objective("score", direction)
        self._worker: Worker | None = None  # for a stock tuner, which runs one trial at a time

    def settings(self, hp: keras_tuner.HyperParameters) -> TrialSettings:
        """Return the settings of the trial with these hyperparameters."""
        return self.space.settings(self.space.declare(hp))

    def request(self, settings: TrialSettings) -> Request:
        """Return the run with a trial's settings."""
        return Request.parse(self.learner, dict(settings))

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        """Return the compiled, untrained model of the trial with these hyperparameters."""
        return self.start(hp).model

    def start(self, hp: keras_tuner.HyperParameters) -> Learner:
        """Return the untrained learner of the trial with these hyperparameters, on the CPU.

        Raises:
            UserError: If its settings are wrong.
        """
        request = self.request(self.settings(hp))
        changes_task = task_key(request.settings) != task_key(self.space.base)
        with tf.device("/CPU:0"):  # the GPUs are the workers'
            return request.start(request.load_task() if changes_task else self.task)

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        callbacks: Sequence[Any] = (),
        epochs: int | None = None,
        initial_epoch: int = 0,
        verbose: Any = None,
    ) -> dict[str, float]:
        """Train a trial on every seed. A tuner calls this.

        Args:
            hp: The trial's hyperparameters.
            model: What `build` gave. It is left with the first seed's weights.
            callbacks: KerasTuner's own.
            epochs: How far to train; by default, as the settings say.
            initial_epoch: Is ignored, since each seed goes on from its own checkpoint.
            verbose: Is ignored.

        Returns:
            The mean `score`, and each seed's as `score_seed_N`.

        Raises:
            FatalValueError: If the search was given callbacks.
            FailedTrialError: If a seed fails.
        """
        saver = internals.weight_saver(callbacks)
        if saver is None or len(callbacks) > 2:
            raise keras_tuner.errors.FatalValueError(
                "Call tuner.search() with no callbacks: trials run in other processes."
            )
        trial = self.trial(hp, Path(saver.filepath).parent, epochs)
        if self._worker is None:
            self._worker = Worker(worker_environment(0))
        failure = self._worker.do(pack(trial.begin()))
        scores = trial.end(failure)
        if scores is None:
            raise keras_tuner.errors.FailedTrialError(failure)
        model.load_weights(trial.first_weights)
        saver.set_model(model)
        saver.on_epoch_end(trial.facts.get("epochs", 1) - 1, {})
        return scores

    def trial(self, hp: keras_tuner.HyperParameters, folder: Path, epochs: int | None = None) -> Trial:
        """Return the planned runs of a trial.

        Args:
            hp: Its hyperparameters.
            folder: Its folder, inside the tuner's.
            epochs: How far to train; by default, as far as Hyperband or else the settings say.
        """
        settings = self.settings(hp)
        steps, hyperbands = total_steps(dict(settings), self.data["n_train"]), hp.values.get("tuner/epochs")
        if epochs is None or (hyperbands and isinstance(settings, ActSettings)):  # an agent has no epochs
            return self._planned(hp, folder, settings, steps * (hyperbands or self.rungs) // self.rungs, self.seeds)
        in_epochs = settings.changed({"epochs": epochs})
        asked = total_steps(dict(in_epochs), self.data["n_train"])
        # A trial that Hyperband promotes must keep its settings, to find its own checkpoint.
        return self._planned(hp, folder, settings if hyperbands and asked <= steps else in_epochs, asked, self.seeds)

    def retrial(self, hp: keras_tuner.HyperParameters, folder: Path, seeds: Sequence[int]) -> Trial:
        """Return the planned runs of a trial with hyperparameters `hp` in `folder`, on other `seeds`, twice as long."""
        settings = self.settings(hp)
        steps = 2 * total_steps(dict(settings), self.data["n_train"])
        return self._planned(hp, folder, settings.changed({"steps": steps}), steps, seeds)

    @property
    def rungs(self) -> int:
        """The length of the longest trial in the units that Hyperband deals out: epochs, or parts of the steps."""
        base = self.space.base
        return getattr(base, "epochs", None) or min(base.steps or _RUNGS, _RUNGS)

    def _planned(
        self, hp: keras_tuner.HyperParameters, folder: Path, settings: TrialSettings, steps: int, seeds: Sequence[int]
    ) -> Trial:
        runs = {seed: self.request(settings).changed(seed=seed).plan(self.data) for seed in seeds}
        facts = {"values": describe(self.space.declare(hp)), "steps": steps}
        if not isinstance(settings, ActSettings):
            facts["k"] = settings.k if settings.selector is None else None
            facts["epochs"] = math.ceil(steps / steps_per_epoch(dict(settings), self.data["n_train"]))
            facts["steps"] = None if settings.epochs else steps  # given in epochs, they differ with the batch size
        return Trial(folder.resolve(), runs, steps, self.checkpoints, self.criterion, facts)
