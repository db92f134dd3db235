"""KerasTuner's tuners, set up so that they resume."""

import functools
from pathlib import Path
from typing import Any

import keras_tuner

from prl_keras.core.errors import UserError
from prl_keras.tuning.hypermodel import HyperModel

PROJECT = "tuner"


class GridSearch(keras_tuner.GridSearch):
    """KerasTuner's grid search, which by itself forgets the order of its trials when it is reloaded."""

    def reload(self) -> None:
        super().reload()
        oracle = self.oracle

        def order(a: str, b: str) -> int:
            return oracle._compare(*(oracle.trials[name].hyperparameters.values for name in (a, b)))

        for name in sorted(oracle.start_order, key=functools.cmp_to_key(order)):
            oracle._ordered_ids.insert(name)
        oracle._populate_next = list(oracle.start_order)


def hyperband_trials(epochs: int, asked: int | None) -> int:
    """Hyperband's whole schedule, or as many trials as were asked for, if one of them reaches `epochs`."""
    if epochs < 3:
        raise UserError("Hyperband needs 3 epochs or more, to have short and long trials.")
    oracle = keras_tuner.oracles.HyperbandOracle(keras_tuner.Objective("score", "max"), max_epochs=epochs)
    brackets = [sum(oracle._get_size(b, rung) for rung in range(b + 1)) for b in range(oracle._get_num_brackets())]
    if asked is not None and asked < brackets[-1]:
        raise UserError(
            f"Hyperband needs {brackets[-1]} trials before one reaches {epochs} epochs. Received: trials={asked}. "
            "Leave trials out, raise it, or lower epochs."
        )
    return asked or sum(brackets)


def make_tuner(name: str, hypermodel: HyperModel, trials: int, seed: int, directory: Path) -> keras_tuner.Tuner:
    options: dict[str, Any] = {
        "objective": hypermodel.objective,
        "seed": seed + 1,  # KerasTuner takes 0 for "no seed"
        "directory": str(directory),
        "project_name": PROJECT,
        "overwrite": False,  # True would let any worker delete the folder
        "max_consecutive_failed_trials": trials + 1,
    }
    if name == "hyperband":
        tuner = keras_tuner.Hyperband(hypermodel, max_epochs=hypermodel.space.base.epochs, **options)
        if hasattr(tuner.oracle, "trials"):  # a worker's oracle is only a client of the chief's
            tuner.oracle.max_trials = trials
    else:
        kind = {"random": keras_tuner.RandomSearch, "grid": GridSearch, "bayesian": keras_tuner.BayesianOptimization}[
            name
        ]
        # By default the first 3 × dimensions trials are random, which can be the whole of a small search.
        extra = {"num_initial_points": max(2, min(trials // 3, 12))} if name == "bayesian" else {}
        tuner = kind(hypermodel, max_trials=trials, **extra, **options)
    if hasattr(tuner.oracle, "trials"):
        # The oracle saves a trial as ongoing even when it has just ended.
        tuner.oracle._retry_queue = [
            trial for trial in dict.fromkeys(tuner.oracle._retry_queue) if trial not in tuner.oracle.end_order
        ]
        tuner.oracle.verbose = 0
    return tuner
