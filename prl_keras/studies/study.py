"""Conditions × settings × methods × seeds, with paired comparisons."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.analysis.behaviour import read_behaviour
from prl_keras.core import files
from prl_keras.core.errors import UserError, check_number, listed, unknown
from prl_keras.runs.learners import choose_learner
from prl_keras.runs.make_task import make_task, task_key
from prl_keras.runs.planning import Request, find_method
from prl_keras.runs.workers.pool import check_jobs
from prl_keras.settings.describe import PYTHON, describe
from prl_keras.settings.reading import given_settings
from prl_keras.settings.tables import flattened, nested
from prl_keras.storage.folders import CONFIG, existing_config, locked, new_config
from prl_keras.storage.listed_runs import gather, wide_table
from prl_keras.studies import cells
from prl_keras.studies.cells import Cell, PlannedCell
from prl_keras.studies.summary import summarise_study

MAX_RUNS = 10_000
_OWN_SETTINGS = ("learner", "seeds", "methods", "grid", "conditions", "behaviour", "title")


class Study:
    """A grid of runs of one kind of learner. Methods that share a seed share initial weights, data order and levels.

    Args:
        subject: The name of an experiment or a world, a TOML file, a dict of settings, or a `Task`.
        **settings: Any settings of a run, and these of the study: `learner` ("passive", or "bandit" if a world or
            arms are named); `seeds` (by default 0 to 4); `methods` (by default the learner's treatment and its
            controls); `grid`, from a setting to its values; `conditions`, from a name to settings; `behaviour`, a
            CSV file of people's preferences; and `title`.

    Raises:
        UserError: If a setting is unknown or wrong, or there would be more than 10,000 runs.

    Example:
        >>> len(Study("disparity", methods=["prl", "uniform"], grid={"k": [25, 50]}))
        20
        >>> Study("synthetic").methods
        ['novelty', 'random']
    """

    def __init__(self, subject: Any = None, **settings: Any) -> None:
        self.learner, self.base = choose_learner(given_settings(subject, settings))
        self._check_names()
        self.seeds = distinct("seeds", self.base.pop("seeds", range(5)))
        default_methods = [method.name for method in self.learner.methods if method.is_default]
        self.methods = distinct("methods", self.base.pop("methods", default_methods))
        self.behaviour, self.title = self.base.pop("behaviour", None), self.base.pop("title", None)
        self.conditions, grid = self.base.pop("conditions", {}), self.base.pop("grid", {})
        each_condition = self.conditions.values() if isinstance(self.conditions, Mapping) else ()
        if not all(isinstance(table, Mapping) for table in [grid, self.conditions, *each_condition]):
            raise UserError("grid is a table of lists, and conditions a table of tables of settings.")
        self.grid = {key: distinct(f"grid.{key}", values) for key, values in flattened(grid).items()}
        varied = {*self.grid, *(key for changes in self.conditions.values() for key in changes)}
        if varied & {"seed", self.learner.schema.method_setting}:
            raise UserError("Vary seed and method with the study's seeds = [...] and methods = [...].")
        for key in {key for changes in self.conditions.values() for key in flattened(changes)}:
            for axis in (axis for axis in self.grid if f"{key}.".startswith(f"{axis}.")):
                raise UserError(f"A condition sets {key}, which the grid's {axis} would replace. Keep one of the two.")
        count = math.prod(map(len, [self.seeds, self.methods, self.conditions or [None], *self.grid.values()]))
        if count > MAX_RUNS:
            raise UserError(f"The study has {count:,} runs, and the limit is {MAX_RUNS:,}. Split it.")
        self.keys = ["condition", *self.grid] if self.conditions else list(self.grid)
        self.cells = list(self._cells())

    def _check_names(self) -> None:
        schema = self.learner.schema
        in_place_of = {"seed": "seeds", "method": "methods", schema.method_setting: "methods"}
        known = {*schema.model_fields, *_OWN_SETTINGS}
        for name in self.base:
            if name in in_place_of:
                raise UserError(f"A study takes a list, {in_place_of[name]} = [...], in place of {name}.")
            if name not in known:
                raise unknown("setting", name, known)

    def _settings(self) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """The labels and the settings of each condition at each point of the grid."""
        axes = [list(zip(_labels(values), values, strict=True)) for values in self.grid.values()]
        for condition, changes in (self.conditions or {None: {}}).items():
            for point in itertools.product(*axes):
                labels = {} if condition is None else {"condition": condition}
                labels.update({key: label for key, (label, _) in zip(self.grid, point, strict=True)})
                chosen = {key: value for key, (_, value) in zip(self.grid, point, strict=True)}
                yield labels, nested(chosen, nested(flattened(changes), self.base))

    def _cells(self) -> Iterator[Cell]:
        methods = [find_method(self.learner, name) for name in self.methods]
        for labels, given in self._settings():
            for seed, method in itertools.product(self.seeds, methods):
                own = {"seed": seed, self.learner.schema.method_setting: method.name}
                request = Request.parse(self.learner, given | own)
                yield Cell({**labels, "method": method.name}, request.without_ignored())

    def __len__(self) -> int:
        return len(self.cells)

    def run(
        self,
        out: str | Path,
        jobs: int | None = None,
        scheduler: str | None = None,
        index: int | None = None,
        progress: bool = True,
    ) -> pd.DataFrame:
        """Do the runs that `out` lacks, and write the study's tables and report.

        Args:
            out: The study's folder. It keeps every run that it ever held; its tables describe this study.
            jobs: Workers at a time; by default as many as the cores, GPUs and free memory allow.
            scheduler: The address of a Dask scheduler whose workers see the same files.
            index: Do only this run, from 0 to `len(study) - 1`, and leave the tables to `prl report`.
            progress: Show a progress bar.

        Returns:
            The table of `results.csv`, with a row for each run. A run that fails is in it with its cause, and
            doesn't stop the others.

        Raises:
            UserError: Before any run, if a setting or the data is wrong, or `out` holds something else.
        """
        root = Path(out)
        stored = existing_config(root, "study")
        if index is not None:
            check_number("index", index, 0, len(self) - 1, whole=True)
        check_jobs(jobs)
        plan = cells.plan_cells(self.cells, root, check=index is None)
        planned = plan.cells
        config = self._config(planned)
        # The same study on data that has changed goes on in its folder, but one of format 1 is left as it is.
        if stored and (stored["settings"] != config["settings"] or stored["format_version"] == 1):
            _refuse_other_study(root, stored, planned)
        with locked(root, wait=True):
            files.write_json(root / CONFIG, config)
        if index is not None:
            cells.execute(replace(plan, cells=[planned[index]]), root, 1, None, progress)
            return wide_table(gather([planned[index].entry()], root))
        cells.execute(plan, root, jobs, scheduler, progress)
        with locked(root, wait=True):
            files.write_json(root / CONFIG, config)  # another study may have started here meanwhile
            return summarise_study(root)

    def _config(self, planned: Sequence[PlannedCell]) -> dict[str, Any]:
        own = {"seeds": self.seeds, "methods": self.methods, "grid": self.grid, "conditions": self.conditions}
        return new_config(
            "study",
            settings=describe({**self.base, "learner": self.learner.name, **own}),
            title=self.title,
            keys=self.keys,
            ranking=[method.name for method in self.learner.methods],
            people=self._people(),
            cells=[cell.entry() for cell in planned],
        )

    def _people(self) -> dict[str, float] | None:
        """People's preferences, which must suit the levels of each of the study's tasks."""
        if self.behaviour is None:
            return None
        tasks = {task_key(cell.request.settings): cell.request.settings for cell in self.cells}
        for settings in tasks.values():
            if (settings.experiment, settings.manipulation, settings.task) == (None, None, None):
                raise UserError("behaviour gives preferences for the levels of a task, and this study has none.")
            people = read_behaviour(self.behaviour, make_task(settings).levels)
        return people


def _refuse_other_study(root: Path, stored: Mapping[str, Any], planned: Sequence[PlannedCell]) -> None:
    finished = [run for run in gather(stored["cells"], root) if run.is_finished]
    if finished and {cell.run.name for cell in planned}.isdisjoint(run.name for run in finished):
        if any(cell.run.identity.is_longer_than(run.stored.config) for run in finished[:1] for cell in planned):
            return
        nearest = min((cell.run.identity.differences(finished[0].stored.config) for cell in planned), key=len)
        raise UserError(
            f"{root} holds a study that has no run in common with this one: it has {listed(nearest, most=4)}. "
            "Choose another folder."
        )


def distinct(name: str, values: Any) -> list[Any]:
    """Return the values of a setting that lists seeds, methods or the points of a grid.

    Args:
        name: The setting's name, for the message.
        values: What was given.

    Raises:
        UserError: If it is no list, or is empty, too long, or has an entry twice.
    """
    if isinstance(values, str | Mapping) or not hasattr(values, "__len__") or not len(values):
        raise UserError(f"{name} must be a list with at least one entry. Received: {values!r}.")
    if len(values) > MAX_RUNS:
        raise UserError(f"{name} has {len(values):,} entries, and a study's limit is {MAX_RUNS:,} runs.")
    if len({json.dumps(describe(value), sort_keys=True) for value in values}) < len(values):
        raise UserError(f"{name} lists an entry twice, which would count one run as two. Received: {listed(values)}.")
    return [value.item() if hasattr(value, "item") else value for value in values]


def _labels(values: Sequence[Any]) -> list[Any]:
    """Short names for a grid's values, as long as they tell them apart."""
    described = [describe(value) for value in values]
    short = [value.get(PYTHON) or value.get("name") if isinstance(value, dict) else value for value in described]
    if all(isinstance(name, str | int | float) for name in short) and len(set(short)) == len(short):
        return short
    return [json.dumps(value, ensure_ascii=False) for value in described]
