"""Conditions × settings × methods × seeds, with paired comparisons."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.analysis.behaviour import agreement, read_behaviour
from prl_keras.analysis.statistics import compare
from prl_keras.core import files
from prl_keras.core.errors import UserError, check_choice, check_number, unknown
from prl_keras.report.pages import write_report
from prl_keras.settings.describe import PYTHON, describe
from prl_keras.settings.schemas import METHODS, RunSettings, flattened, nested, starting_point
from prl_keras.storage.folders import CONFIG, existing_config, locked, new_config, read_config
from prl_keras.studies import cells
from prl_keras.studies.assemble import make_task, task_key
from prl_keras.studies.cells import Cell

MAX_RUNS = 10_000
_OWN_SETTINGS: dict[str, Any] = {
    "seeds": (0, 1, 2, 3, 4),
    "methods": METHODS,
    "grid": {},
    "conditions": {},
    "behaviour": None,
    "title": None,
}
_MEASURES = (
    *("bias", "priority_bias", "agreement", "error_expected", "error_other", "error_all"),
    *("probe_accuracy", "probe_accuracy_converged", "mir"),
)


class Study:
    """A grid of runs. Methods that share a seed share initial weights, data order and levels.

    Args:
        subject: An experiment's name, a TOML file, a dict of settings, or a `Task`.
        **settings: Any settings of a run, and these of the study: `seeds` (by default 0 to 4); `methods`
            (by default prl, uniform, full, yoked and untrained); `grid`, from a setting to its values;
            `conditions`, from a name to settings; `behaviour`, a CSV file of people's preferences; `title`.
    """

    def __init__(self, subject: Any = None, **settings: Any) -> None:
        self.base = nested(settings, starting_point(subject))
        for name in self.base:
            if name in ("seed", "method"):
                raise UserError(f"A study takes a list, {name}s = [...], in place of {name}.")
            if name not in {*RunSettings.model_fields, *_OWN_SETTINGS}:
                raise unknown("setting", name, {*RunSettings.model_fields, *_OWN_SETTINGS})
        own = {name: self.base.pop(name, default) for name, default in _OWN_SETTINGS.items()}
        self.seeds, self.methods = distinct("seeds", own["seeds"]), distinct("methods", own["methods"])
        for method in self.methods:
            check_choice("method", method, METHODS)
        self.behaviour, self.title, self.conditions = own["behaviour"], own["title"], own["conditions"]
        each = self.conditions.values() if isinstance(self.conditions, Mapping) else ()
        if not all(isinstance(table, Mapping) for table in [own["grid"], self.conditions, *each]):
            raise UserError("grid is a table of lists, and conditions a table of tables of settings.")
        self.grid = {key: distinct(f"grid.{key}", values) for key, values in flattened(own["grid"]).items()}
        varied = [*self.grid, *(key for changes in self.conditions.values() for key in changes)]
        if {"seed", "method"} & set(varied):
            raise UserError("Vary seed and method with the study's seeds = [...] and methods = [...].")
        count = math.prod(map(len, [self.seeds, self.methods, self.conditions or [0], *self.grid.values()]))
        if count > MAX_RUNS:
            raise UserError(f"The study has {count:,} runs, and the limit is {MAX_RUNS:,}. Split it.")
        self.keys = ["condition"] * bool(self.conditions) + list(self.grid)
        self.cells = list(self._cells())

    def _cells(self) -> Iterator[Cell]:
        labels_of = [_labels(values) for values in self.grid.values()]
        for name, changes in (self.conditions or {None: {}}).items():
            for point in itertools.product(*(enumerate(values) for values in self.grid.values())):
                chosen = {key: value for key, (_, value) in zip(self.grid, point, strict=True)}
                labels = {} if name is None else {"condition": name}
                labels.update({key: names[i] for key, names, (i, _) in zip(self.grid, labels_of, point, strict=True)})
                values = nested(chosen, nested(flattened(changes), self.base))
                for seed, method in itertools.product(self.seeds, self.methods):
                    settings = RunSettings.parse({**values, "seed": seed, "method": method})
                    yield Cell({**labels, "method": method}, settings.canonical())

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
        """Do the runs that `out` lacks, and return the table of `results.csv`, one row for each run.

        A run that fails is in the table with its cause, and doesn't stop the others.

        Args:
            out: The study's folder. It keeps every run that it ever held; its tables describe this study.
            jobs: Processes at a time; by default one for each core.
            scheduler: The address of a Dask scheduler whose workers see the same files.
            index: Do only this run, from 0 to `len(study) - 1`, and leave the tables to `prl report`.
            progress: Show a progress bar.
        """
        root = Path(out)
        stored = existing_config(root, "study")
        if index is not None:
            check_number("index", index, 0, len(self) - 1, whole=True)
        identified = cells.identify(self.cells, root, check=index is None)
        definition = {
            **self.base,
            "seeds": self.seeds,
            "methods": self.methods,
            "grid": self.grid,
            "conditions": self.conditions,
        }
        entries = [cell.entry() for cell in identified]
        # The same study on data that has changed goes on in its folder, but one of format 1 is left as it is.
        if stored and (stored["settings"] != describe(definition) or stored["format_version"] == 1):
            _refuse_other_study(root, stored, identified)
        content = {"title": self.title, "keys": self.keys, "people": self._people(), "cells": entries}
        config = new_config("study", settings=describe(definition), **content)
        with locked(root, wait=True):
            files.write_json(root / CONFIG, config)
        if index is not None:
            cells.execute([identified[index]], root, 1, None, progress)
            return cells.gather([entries[index]], root)
        cells.execute(identified, root, jobs, scheduler, progress)
        with locked(root, wait=True):
            files.write_json(root / CONFIG, config)  # another study may have started here meanwhile
            return summarise_study(root)

    def _people(self) -> dict[str, float] | None:
        people = None
        if self.behaviour is not None:
            for settings in {task_key(cell.settings): cell.settings for cell in self.cells}.values():
                people = read_behaviour(self.behaviour, make_task(settings).levels)
        return people


def _refuse_other_study(root: Path, stored: Mapping[str, Any], planned: Sequence[Cell]) -> None:
    finished = [entry["run"] for entry in stored["cells"] if cells.is_finished(root, entry["run"])]
    if finished and {cell.name for cell in planned}.isdisjoint(finished):
        config = read_config(root / "runs" / finished[0])
        nearest = min((cell.identity.differences(config) for cell in planned), key=len)
        raise UserError(
            f"{root} holds a study that has no run in common with this one: it has {'; '.join(nearest)}. "
            "Choose another folder."
        )


def distinct(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not hasattr(values, "__len__") or not len(values):
        raise UserError(f"{name} must be a list with at least one entry. Received: {values!r}.")
    if len(values) > MAX_RUNS:
        raise UserError(f"{name} has {len(values):,} entries, and a study's limit is {MAX_RUNS:,} runs.")
    if len({json.dumps(describe(value), sort_keys=True) for value in values}) < len(values):
        raise UserError(f"{name} lists an entry twice, which would count one run as two. Received: {list(values)!r}.")
    return [value.item() if hasattr(value, "item") else value for value in values]


def _labels(values: Sequence[Any]) -> list[Any]:
    """Short names for a grid's values, as long as they tell them apart."""
    described = [describe(value) for value in values]
    short = [value.get(PYTHON) or value.get("name") if isinstance(value, dict) else value for value in described]
    if all(isinstance(name, str | int | float) for name in short) and len(set(short)) == len(short):
        return short
    return [json.dumps(value, ensure_ascii=False) for value in described]


def summarise_study(root: Path) -> pd.DataFrame:
    """Write `results.csv`, `comparisons.csv` and the report from the runs that are there."""
    config = read_config(root)
    table = cells.gather(config["cells"], root)
    cells.refuse_unpaired(table, root, config["keys"])
    finished = table["status"] == "finished"
    if config["people"] and finished.any():
        errors = [
            {level: row[f"error_at_{level}"] for level in config["people"]} for _, row in table[finished].iterrows()
        ]
        table.loc[finished, "agreement"] = [agreement(by_level, config["people"]) for by_level in errors]
    profiles = [column for column in table if column.startswith(("share_at_", "priority_share_at_", "won_at_"))]
    measures = [measure for measure in _MEASURES if measure in table] + profiles
    comparisons = compare(table[finished], config["keys"], measures)
    files.write_table(root / "results.csv", table)
    files.write_table(root / "comparisons.csv", comparisons)
    write_report(root, config)
    return table
