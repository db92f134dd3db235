"""What the figures of López et al. (2024) share. Every margin of theirs was fixed before any run."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from prl_keras import tasks
from prl_keras.analysis.measurement import Observer
from prl_keras.core.errors import UserError
from prl_keras.papers.claims import Part, pick
from prl_keras.papers.figure import labelled
from prl_keras.papers.scale import Scale
from prl_keras.report import plots
from prl_keras.runs.make_task import make_task
from prl_keras.settings.runs import RunSettings
from prl_keras.storage.listed_runs import ListedRun, wide_name
from prl_keras.storage.stored_run import MODEL
from prl_keras.studies.cells import Cell
from prl_keras.studies.study import Study
from prl_keras.tasks.task import Task
from prl_keras.training.saving import load_model

CONTROLS = ("uniform", "full")
METHODS = ("prl", *CONTROLS)
BIAS_MARGIN = 0.1  # "near", "holds" and "ends", in bias
ERROR_MARGIN = 0.25  # "comparable", as a share of the other learner's error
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
        settings = scale.passive(experiment, sound)
        has_default_length = not scale.quick and scale.epochs is None
        if sound and has_default_length and tasks.itd(settings["data"]).source.name == "FSDD":
            settings["epochs"] *= 10  # it is a tenth of AudioMNIST's size
        cells += labelled(Study(settings, methods=methods).cells, experiment=experiment)
    return cells


def prl_beside_uniform(scale: Scale) -> list[Cell]:
    """Return the main runs of PRL and its uniform control on disparity."""
    return main_cells(scale, ["disparity"], ["prl", "uniform"])


def against_controls(table: pd.DataFrame, column: str, **where: Any) -> list[Part]:
    """Return PRL minus each control, in a column of the rows that match `where`."""
    ours = pick(table, column, method="prl", **where)
    return [(f"PRL - {name}", ours - pick(table, column, method=name, **where)) for name in CONTROLS]


def error_by_level(ax: Axes, runs: pd.DataFrame, experiment: Experiment) -> None:
    """Draw in `ax` each method's error at the levels of an `experiment`, from a row for each of its `runs`."""
    places = {wide_name("error", level): place for place, level in enumerate(experiment.levels)}
    errors = runs.rename(columns=places).melt(["method", "seed"], list(places.values()), var_name="level")
    for method, part in errors.groupby("method", sort=False):
        plots.seed_lines(ax, part, "level", "value", method)
    plots.level_axis(ax, experiment.levels, experiment.levels[:1])
    ax.set_xlabel(experiment.axis)
    plots.from_zero(ax, "test error")


def trained_network(run: ListedRun) -> tuple[Task, Any, Observer]:
    """Return a run's task, its network and an observer of that.

    Raises:
        FileNotFoundError: If its model was deleted.
        UserError: If the data has no labels, or has changed since the run.
    """
    config = run.stored.config
    model_file = (run.stored.path / MODEL).resolve(strict=True)
    task = make_task(RunSettings.parse(config["settings"]))
    if task.source.fingerprint != config["data"]["fingerprint"] or task.source.test.labels is None:
        raise UserError(f"This figure needs labelled data, unchanged since the runs: {config['settings']['data']}.")
    model = load_model(model_file)
    return task, model.model, Observer(model)
