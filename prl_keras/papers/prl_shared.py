"""What the figures of López et al. (2024) share. Every margin of theirs was fixed before any run."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from prl_keras import tasks
from prl_keras.analysis.measurement import Observer
from prl_keras.analysis.statistics import Estimate, estimate
from prl_keras.core.errors import UserError
from prl_keras.papers.claims import pick
from prl_keras.papers.figure import labelled
from prl_keras.papers.scale import Scale
from prl_keras.runs.make_task import make_task
from prl_keras.settings.runs import RunSettings
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.storage.stored_run import MODEL
from prl_keras.studies.cells import Cell
from prl_keras.studies.study import Study
from prl_keras.tasks.task import Task
from prl_keras.training.saving import load_model

CONTROLS = ("uniform", "full")
METHODS = ("prl", *CONTROLS)
BIAS_MARGIN = 0.1  # "near", "holds" and "ends", in bias
SCORES = ("method", "seed", "bias", "chance", "error_expected", "error_other", "error_all", "steps")


class Experiment(NamedTuple):
    """How figures show an experiment: its `title`, the label of its `axis`, and its `levels`, the expected first."""

    title: str
    axis: str
    levels: list[str]
    sound: bool = False


EXPERIMENTS = {
    "disparity": Experiment("disparity", "disparity (pixels)", ["0", "2", "4", "6", "8"]),
    "symmetry": Experiment("symmetry", "symmetry", ["both", "left-right", "top-bottom", "none"]),
    "itd": Experiment("ITD", "ITD (ms)", ["0", "40", "80", "160"], sound=True),
    "onset": Experiment("exposure onset", "colour", ["red", "green", "blue"]),
}


def main_cells(scale: Scale, experiments: Iterable[str] = EXPERIMENTS, methods: Sequence[str] = METHODS) -> list[Cell]:
    """Return the paper's main runs, or those of some `experiments` and `methods`."""
    cells = []
    for experiment in experiments:
        sound = EXPERIMENTS[experiment].sound
        settings = scale.passive(experiment, 30, sound=sound)
        has_default_length = not scale.quick and scale.epochs is None
        if sound and has_default_length and tasks.itd(settings["data"]).source.name == "FSDD":
            settings["epochs"] *= 10  # it is a tenth of AudioMNIST's size
        cells += labelled(Study(settings, methods=methods).cells, experiment=experiment)
    return cells


def prl_beside_uniform(scale: Scale) -> list[Cell]:
    """Return the main runs of PRL and its uniform control on disparity."""
    return main_cells(scale, ["disparity"], ["prl", "uniform"])


def against_controls(table: pd.DataFrame, column: str, **where: Any) -> list[tuple[str, Estimate]]:
    """Return PRL minus each control, in a column of the rows that match `where`."""
    ours = pick(table, column, method="prl", **where)
    return [(f"PRL - {name}", estimate(ours - pick(table, column, method=name, **where))) for name in CONTROLS]


def trained_networks(runs: Sequence[ListedRun]) -> Iterator[tuple[ListedRun, Task, Any, Observer]]:
    """Yield each run with its task, its network and an observer of that. They share a model, which compiles once.

    Raises:
        UserError: If the data has no labels, or has changed since the runs.
    """
    config = runs[0].stored.config
    task = make_task(RunSettings.parse(config["settings"]))
    if task.source.fingerprint != config["data"]["fingerprint"] or task.source.test.labels is None:
        raise UserError(f"This figure needs labelled data, unchanged since the runs: {config['settings']['data']}.")
    model = load_model(runs[0].stored.path / MODEL)
    observer = Observer(model)
    for run in runs:
        model.model.set_weights(load_model(run.stored.path / MODEL, compile=False).model.get_weights())
        yield run, task, model.model, observer
