"""Conditions × settings × methods × seeds, with paired comparisons."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.analysis.deciding import LOOKS
from prl_keras.core.errors import UserError, check_number, unknown
from prl_keras.runs.learners import choose_learner
from prl_keras.runs.make_task import expects_a_level
from prl_keras.runs.planning import Request, find_method
from prl_keras.runs.workers.pool import check_jobs
from prl_keras.settings.describe import describe
from prl_keras.settings.reading import given_settings
from prl_keras.settings.study import Behaviour, StudySettings
from prl_keras.storage.folders import new_config
from prl_keras.studies.cells import Cell
from prl_keras.studies.concluding import primary_control
from prl_keras.studies.conducting import Conductor
from prl_keras.studies.grid import MAX_RUNS, Grid, Setting, distinct
from prl_keras.studies.people import Responses, read_responses
from prl_keras.studies.robustness import robustness_conditions

AUTO = "auto"


class Study:
    """A grid of runs of one kind of learner. Methods that share a seed share initial weights, data order and levels.

    Args:
        subject: The name of an experiment or a world, a TOML file, a dict of settings, or a `Task`.
        **settings: Any settings of a run, and these of the study: `learner` ("passive", "bandit" or "agent"; by
            default the task's); `seeds`, a list or "auto", which adds seeds from `first_seed` on until there is an
            answer (the default where a level is expected; else 0 to 4); `margin`; `methods` (by default the learner's
            treatment and its controls); `grid`, from a setting to its values; `conditions`, from a name to settings;
            `robustness`; `behaviour`, a table of people's ratings or choices; `title` and `note`.

    Attributes:
        cells: The runs that it starts with. Under "auto" they are those of the first six seeds.

    Raises:
        UserError: If a setting is unknown or wrong, or it would start with more than 12,000 runs.

    Example:
        >>> len(Study("disparity", methods=["prl", "uniform"], grid={"k": [25, 50]}))
        24
        >>> Study("synthetic").methods
        ['novelty', 'random']
    """

    def __init__(self, subject: Any = None, **settings: Any) -> None:
        self.learner, given = choose_learner(given_settings(subject, settings))
        self._check_names(given)
        self.base = {name: value for name, value in given.items() if name not in StudySettings.model_fields}
        self.own = own = StudySettings.parse({name: given[name] for name in given.keys() - self.base.keys()})
        default_methods = [method.name for method in self.learner.methods if method.is_default]
        self.methods = distinct("methods", default_methods if own.methods is None else own.methods)
        ranking = [method.name for method in self.learner.methods]
        control = primary_control(ranking, self.methods)
        self.primary_methods = self.methods if control is None else [ranking[0], control]
        self.grid = self._make_grid()
        self._check_size(seeds=1)
        self.settings = list(self.grid.settings(self.base))
        self.is_sequential = self._is_sequential()
        self.seeds = self._first_seeds()
        self._check_size(len(self.seeds))
        self.cells = [cell for setting in self.settings for cell in self.cells_of(setting, self.seeds, self.methods)]

    def _check_names(self, given: Mapping[str, Any]) -> None:
        schema = self.learner.schema
        in_place_of = {"seed": "seeds", "method": "methods", schema.method_setting: "methods"}
        known = {"learner", *schema.model_fields, *StudySettings.model_fields}
        for name in given:
            if name in in_place_of:
                raise UserError(f"A study takes a list, {in_place_of[name]} = [...], in place of {name}.")
            if name not in known:
                raise unknown("setting", name, known)

    def _make_grid(self) -> Grid:
        grid = Grid(self.own.grid, self.own.conditions)
        if grid.varied & {"seed", self.learner.schema.method_setting}:
            raise UserError("Vary seed and method with the study's seeds = [...] and methods = [...].")
        if not self.own.robustness:
            return grid
        if grid.keys:
            raise UserError("robustness varies the settings around one point. Leave grid and conditions out.")
        return Grid({}, robustness_conditions(Request.parse(self.learner, self.base)))

    def _check_size(self, seeds: int) -> None:
        count = self.grid.size * len(self.methods) * seeds
        if count > MAX_RUNS:
            raise UserError(f"The study has {count:,} runs or more, and the limit is {MAX_RUNS:,}. Split it.")

    def _is_sequential(self) -> bool:
        if self.own.seeds is None:
            return all(expects_a_level(self.learner.schema.parse(setting.values)) for setting in self.settings)
        if isinstance(self.own.seeds, str) and self.own.seeds != AUTO:
            raise UserError(f'seeds must be a list, or "{AUTO}". Received: {self.own.seeds!r}.')
        return isinstance(self.own.seeds, str)

    def _first_seeds(self) -> list[int]:
        if self.is_sequential or self.own.seeds is None:
            return list(range(self.own.first_seed, self.own.first_seed + (LOOKS[0] if self.is_sequential else 5)))
        self.own.refuse_unused(("first_seed",), "seeds lists them all")
        return distinct("seeds", self.own.seeds)

    def cells_of(self, setting: Setting, seeds: Sequence[int], methods: Sequence[str]) -> Iterator[Cell]:
        """Yield the runs of one of the study's `setting`s, for some `seeds` and `methods`."""
        for seed, method in itertools.product(seeds, [find_method(self.learner, name) for name in methods]):
            own = {"seed": seed, self.learner.schema.method_setting: method.name}
            request = Request.parse(self.learner, setting.values | own)
            yield Cell({**setting.labels, "method": method.name}, request.without_ignored())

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
        """Do the runs that `out` lacks, the primary comparison first, and write the study's tables and report.

        Args:
            out: The study's folder. It keeps every run that it ever held; its tables describe this study.
            jobs: Workers at a time; by default as many as the cores, GPUs and free memory allow.
            scheduler: The address of a Dask scheduler whose workers see the same files.
            index: Do only this run, from 0 to `len(study) - 1`, and leave the tables to `prl report`.
            progress: Show a progress bar.

        Returns:
            The table of `results.csv`, with a row for each run. A run that fails is in it with its cause, and
            doesn't stop the others. Its `attrs["finding"]` has the answer in words.

        Raises:
            UserError: Before any run, if a setting or the data is wrong, or `out` holds something else.
        """
        if index is not None:
            check_number("index", index, 0, len(self) - 1, whole=True)
        check_jobs(jobs)
        conductor = Conductor(self, Path(out), check=index is None, show_progress=progress)
        return conductor.run_all(jobs, scheduler) if index is None else conductor.run_one(index)

    def config(self) -> dict[str, Any]:
        """Return what the study's `config.json` holds, but for its list of runs and people's responses."""
        seeds = AUTO if self.is_sequential else self.seeds
        own = {"seeds": seeds, "methods": self.methods, "grid": self.grid.axes, "conditions": self.grid.conditions}
        if self.is_sequential:
            own["first_seed"] = self.own.first_seed
        return new_config(
            "study",
            settings=describe({**self.base, "learner": self.learner.name, **own}),
            title=self.own.title,
            note=self.own.note,
            keys=self.grid.keys,
            ranking=[method.name for method in self.learner.methods],
            rule={"margin": self.own.margin, "is_sequential": self.is_sequential},
        )

    def responses(self) -> Responses:
        """Read the study's `behaviour`, if it has one."""
        if self.own.behaviour is None:
            return Responses()
        return read_responses(Behaviour.of(self.own.behaviour), [cell.request.settings for cell in self.cells])
