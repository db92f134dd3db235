"""The order of a study's work: the primary comparison, further seeds where it is open, then the other controls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from prl_keras.analysis.deciding import LOOKS
from prl_keras.core import files
from prl_keras.core.errors import UserError, listed
from prl_keras.core.verdicts import UNDECIDED
from prl_keras.runs.workers.pool import Pool, open_pool
from prl_keras.storage.folders import CONFIG, existing_config, locked
from prl_keras.storage.listed_runs import gather, wide_table
from prl_keras.storage.rated_stimuli import rated_file
from prl_keras.studies import cells
from prl_keras.studies.cells import Cell, PlannedCell
from prl_keras.studies.concluding import by_setting, conclude
from prl_keras.studies.grid import Setting
from prl_keras.studies.people import Responses
from prl_keras.studies.summary import listed_runs, summarise_study

_SEEDS_REPLACED = 3  # with more failures than these, the seeds that are left would be a selection


class _Study(Protocol):
    cells: list[Cell]
    settings: list[Setting]
    seeds: list[int]
    primary_methods: list[str]
    is_sequential: bool

    def cells_of(self, setting: Setting, seeds: Sequence[int], methods: Sequence[str]) -> Iterator[Cell]: ...

    def config(self) -> dict[str, Any]: ...

    def responses(self) -> Responses: ...


class Conductor:
    """Takes one study through its runs in one folder.

    Args:
        study: The study.
        root: Its folder.
        check: Whether to look for mistakes in all of its settings first.
        show_progress: Whether to show progress bars.

    Raises:
        UserError: If a setting or the data is wrong, or the folder holds something else. Nothing is written then.
    """

    def __init__(self, study: _Study, root: Path, check: bool, show_progress: bool) -> None:
        self.study, self.root, self.show_progress = study, root, show_progress
        stored = existing_config(root, "study")
        self._cells = list(study.cells)
        self._plan = cells.plan_cells(self._cells, root, check)
        responses = study.responses()
        self._config = {**study.config(), "people": responses.by_level, "people_by_item": bool(responses.by_item)}
        self._rated = responses.by_item
        self._tried: set[str] = set()
        # The same study on data that has changed goes on in its folder, but one of format 1 is left as it is.
        if stored and (stored["settings"] != self._config["settings"] or stored["format_version"] == 1):
            _refuse_other_study(root, stored, self._plan.cells)

    @property
    def config(self) -> dict[str, Any]:
        """What `config.json` holds, with the runs that are due so far."""
        return {**self._config, "cells": [cell.entry() for cell in self._plan.cells]}

    def run_one(self, index: int) -> pd.DataFrame:
        """Do the run with this `index` alone, and return its row of the results."""
        with locked(self.root, wait=True):
            stored, config = existing_config(self.root, "study"), self.config
            first_runs = config["cells"]
            if stored and stored["cells"][: len(first_runs)] == first_runs and stored["settings"] == config["settings"]:
                config["cells"] = stored["cells"]  # with the further seeds that earlier looks added
            self._store(config)
        cell = self._plan.cells[index]
        with open_pool(1, None) as pool:
            cells.execute(replace(self._plan, cells=[cell]), self.root, pool, self.show_progress)
        return wide_table(gather([cell.entry()], self.root))

    def run_all(self, jobs: int | None, scheduler: str | None) -> pd.DataFrame:
        """Do all that is missing, with so many `jobs` or on a `scheduler`, and return the results."""
        with open_pool(jobs, scheduler, self._plan.step_bytes) as pool:
            while True:
                self._write_config()
                self._do(
                    [cell for cell in self._plan.cells if cell.labels["method"] in self.study.primary_methods], pool
                )
                further = self._further_cells()
                if not further:
                    break
                self._cells += further
                # All of them anew, so that no answer mixes seeds from before and after a change of the data.
                self._plan = cells.plan_cells(self._cells, self.root, check=False)
            self._do(self._plan.cells, pool)
        return self._summarise(with_figures=True)

    def _do(self, planned: Sequence[PlannedCell], pool: Pool) -> None:
        """Do those that haven't been tried, and keep the report up to date meanwhile."""
        untried = [cell for cell in planned if cell.run.name not in self._tried]
        has_news = bool(self._tried)
        self._tried.update(cell.run.name for cell in untried)
        interim = cells.Interim(lambda: self._summarise(with_figures=False), at_start=has_news)
        cells.execute(replace(self._plan, cells=untried), self.root, pool, self.show_progress, interim)

    def _further_cells(self) -> list[Cell]:
        """The primary comparison's runs up to the next look, in each setting that is still undecided."""
        if not self.study.is_sequential:
            return []
        config = self.config
        runs, further = listed_runs(self.root, config), list[Cell]()
        each_setting = zip(
            self.study.settings, by_setting(runs, config["keys"]), conclude(runs, config).answers, strict=False
        )
        for setting, own_runs, answer in each_setting:
            pair = [run for run in own_runs if run.labels["method"] in self.study.primary_methods]
            tried, lost = {run.seed for run in pair}, {run.seed for run in pair if not run.is_finished}
            whole = len(tried) - len(lost)
            if answer.answer == UNDECIDED and whole < LOOKS[-1] and len(lost) <= _SEEDS_REPLACED:
                next_look = min(look for look in LOOKS if look > whole)
                seeds = range(max(tried) + 1, max(tried) + 1 + next_look - whole)
                further += self.study.cells_of(setting, seeds, self.study.primary_methods)
        return further

    def _store(self, config: Mapping[str, Any]) -> None:
        files.write_json(self.root / CONFIG, dict(config))
        for data, rated in self._rated:
            rated.write(rated_file(self.root, data))

    def _write_config(self) -> None:
        with locked(self.root, wait=True):
            self._store(self.config)

    def _summarise(self, with_figures: bool) -> pd.DataFrame:
        with locked(self.root, wait=True):
            self._store(self.config)  # another study may have started here meanwhile
            return summarise_study(self.root, with_figures)


def _refuse_other_study(root: Path, stored: Mapping[str, Any], planned: Sequence[PlannedCell]) -> None:
    finished = [run for run in gather(stored["cells"], root) if run.is_finished]
    if not finished or not {cell.run.name for cell in planned}.isdisjoint(run.name for run in finished):
        return
    example = finished[0].stored.config
    if any(cell.run.identity.is_longer_than(example) for cell in planned):
        return
    nearest = min((cell.run.identity.differences(example) for cell in planned), key=len)
    raise UserError(
        f"{root} holds a study that has no run in common with this one: it has {listed(nearest, most=4)}. "
        "Choose another folder."
    )
