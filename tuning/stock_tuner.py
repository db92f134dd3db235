"""One of KerasTuner's own tuners, on a task and an objective of your own.

python tuning/stock_tuner.py runs/stock-tuner [key=value ...]
"""

import sys

import prl_keras as prl
from prl_keras.settings.reading import parse_assignments


def priority_bias(model, task):
    """`task` holds the validation split as its test data."""
    return prl.analysis.preference(model, task).priority_bias


if __name__ == "__main__":
    prl.configure(threads=1)
    import keras_tuner

    settings = {"epochs": 5, "trials": 10, **parse_assignments(sys.argv[2:])}
    trials = settings.pop("trials")
    task = prl.Task(prl.sources.load("sample"), prl.manipulations.Shift([0, 2, 4]), expected=0)
    hypermodel = prl.tuning.HyperModel(task, objective=priority_bias, **settings)
    tuner = keras_tuner.BayesianOptimization(hypermodel, hypermodel.objective, trials, seed=1, directory=sys.argv[1])
    tuner.search()
    [best] = tuner.oracle.get_best_trials()
    if best.score is None:  # KerasTuner names a best trial even if all have failed
        sys.exit(best.message)
    print(best.hyperparameters.values, best.score)
