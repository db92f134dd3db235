"""KerasTuner's tuners, set up so that they resume."""

from pathlib import Path
from typing import Any

import keras_tuner

from prl_keras.core import internals
from prl_keras.core.errors import UserError
from prl_keras.tuning.hypermodel import HyperModel

PROJECT = "tuner"


class GridSearch(keras_tuner.GridSearch):
    """KerasTuner's grid search, which by itself forgets the order of its trials when it is reloaded."""

    def reload(self) -> None:
        """Load the search so far, with the order of its trials."""
        super().reload()
        internals.restore_grid_order(self.oracle)


def hyperband_trials(rungs: int, asked: int | None) -> int:
    """Return the number of trials that were `asked` for, or by default that of Hyperband's whole schedule.

    Raises:
        UserError: If the hypermodel's `rungs` are too few, or none of the trials would reach the last.
    """
    if rungs < 3:
        raise UserError("Hyperband needs 3 steps or epochs or more, to have short and long trials.")
    oracle = keras_tuner.oracles.HyperbandOracle(keras_tuner.Objective("score", "max"), max_epochs=rungs)
    brackets = internals.hyperband_brackets(oracle)
    if asked is not None and asked < brackets[-1]:
        raise UserError(
            f"Hyperband needs {brackets[-1]} trials before one reaches the full length. Received: trials={asked}. "
            "Leave trials out, or raise it."
        )
    return asked or sum(brackets)


def make_tuner(name: str, hypermodel: HyperModel, trials: int, seed: int, directory: Path) -> keras_tuner.Tuner:
    """Return a tuner that goes on from what its folder holds.

    Args:
        name: "random", "grid", "bayesian" or "hyperband".
        hypermodel: What it searches.
        trials: How many at most.
        seed: Fixes its draws.
        directory: The search's folder.
    """
    options: dict[str, Any] = {
        "objective": hypermodel.objective,
        "seed": seed + 1,  # KerasTuner takes 0 for "no seed"
        "directory": str(directory),
        "project_name": PROJECT,
        "overwrite": False,
        "max_consecutive_failed_trials": trials + 1,
    }
    if name == "hyperband":
        tuner = keras_tuner.Hyperband(hypermodel, max_epochs=hypermodel.rungs, **options)
    elif name == "bayesian":
        # By default the first 3 × dimensions trials are random, which can be the whole of a small search.
        random_trials = max(2, min(trials // 3, 12))
        tuner = keras_tuner.BayesianOptimization(
            hypermodel, max_trials=trials, num_initial_points=random_trials, **options
        )
    else:
        kind = GridSearch if name == "grid" else keras_tuner.RandomSearch
        tuner = kind(hypermodel, max_trials=trials, **options)
    # A tuner reloads only if its own loop has run. Ours drives the oracle alone.
    if (directory / PROJECT / "oracle.json").exists() and not tuner.oracle.trials:
        tuner.oracle.reload()
        if name == "grid":
            internals.restore_grid_order(tuner.oracle)
    tuner.oracle.max_trials, tuner.oracle.verbose = trials, 0
    internals.forget_ended_retries(tuner.oracle)
    return tuner
