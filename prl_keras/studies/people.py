"""A study's `behaviour`: reading it before the runs, and holding their scores against it afterwards."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from prl_keras.analysis.behaviour import agreement, read_behaviour
from prl_keras.analysis.file_names import FileNames
from prl_keras.analysis.item_statistics import can_partial_out, correlate, of_units, rank_correlations
from prl_keras.analysis.measurement import rendered_batches
from prl_keras.analysis.people import summarise_trials
from prl_keras.analysis.simple_measures import baselines
from prl_keras.analysis.trials import read_trials
from prl_keras.core.errors import UserError
from prl_keras.core.typed_tables import column_names
from prl_keras.pipelines.designs import Conditions
from prl_keras.pipelines.sources.joining import all_stimuli
from prl_keras.runs.make_task import make_task, task_key
from prl_keras.settings.runs import LearnerSettings
from prl_keras.settings.study import Behaviour
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.storage.rated_stimuli import ItemAgreement, RatedStimuli, rated_file, rated_name
from prl_keras.storage.results import StimulusErrors
from prl_keras.tasks.task import Task


class Responses(NamedTuple):
    """People's preferences `by_level`; or else `by_item`, for the data facts of each of a study's tasks."""

    by_level: dict[str, float] | None = None
    by_item: Sequence[tuple[Mapping[str, Any], RatedStimuli]] = ()


def read_responses(behaviour: Behaviour, settings: Sequence[LearnerSettings]) -> Responses:
    """Read a study's `behaviour`, which must suit the task of each of its runs' `settings`.

    Raises:
        UserError: If it can't be read, or doesn't suit one of them.
    """
    path = Path(behaviour.table).expanduser()
    is_by_level = not behaviour.columns and path.is_file() and column_names(path, ["level"], ["preference"])
    by_level, by_item = None, {}
    for each in {task_key(each): each for each in settings}.values():
        if (each.experiment, each.manipulation, each.task, each.test_data) == (None,) * 4:
            raise UserError("behaviour gives preferences for the stimuli or levels of a task, and this study has none.")
        task = make_task(each)
        if is_by_level:
            sign = -1 if behaviour.reversed else 1
            by_level = {level: sign * value for level, value in read_behaviour(path, task.test_task.levels).items()}
        else:
            data = task.data_facts()
            if rated_name(data) not in by_item:
                by_item[rated_name(data)] = (data, _rated(task.test_task, behaviour))
    return Responses(by_level, list(by_item.values()))


def _rated(task: Task, behaviour: Behaviour) -> RatedStimuli:
    if task.manipulation is not None:
        raise UserError(
            f"A manipulation makes this task's stimuli, so {behaviour.table} needs the columns level and preference. "
            'Responses to files need experiment = "conditions" or "categories", or test_data alone.'
        )
    everything, test = all_stimuli(task.source), task.source.test
    names, tested = everything.identifiers.astype(str).tolist(), test.identifiers.astype(str).tolist()
    rows = np.arange(len(everything))
    levels = np.array(task.levels)[task.design.levels_for(everything, rows, np.zeros_like(rows))].tolist()
    if everything.names is None and task.source.train.store is not test.store:  # both splits have a row 0
        names, levels = tested, levels[-len(test) :]
    conditions = dict(zip(names, levels, strict=True))
    if len(task.levels) == 1:  # folders still tell whether conditions share participants
        conditions = {name: name.rpartition("/")[0] for name in names}
    trials = read_trials(
        behaviour.table, FileNames(names, conditions), behaviour.columns, behaviour.keys, behaviour.where
    )
    people = summarise_trials(trials, tested, conditions, behaviour.reversed)

    rows = np.arange(len(test))
    own_levels = task.design.levels_for(test, rows, np.zeros_like(rows))
    items = np.asarray(test.items).tolist() if isinstance(task.design, Conditions) else tested
    stimuli = pd.DataFrame({"item": items, "level": np.array(task.levels)[own_levels]}, tested)
    batches = rendered_batches(task, test, rows, own_levels, np.zeros_like(rows))
    pictures = [np.rint(255 * batch.inputs[: batch.size].clip(0, 1)).astype(np.uint8) for batch in batches]
    return RatedStimuli(people, stimuli, baselines(task), np.concatenate(pictures))


class Judge:
    """Holds the runs of the study in `root`, which has this `config`, against what it stored of people's responses."""

    def __init__(self, root: Path, config: Mapping[str, Any]) -> None:
        self._root, self._by_level, self._is_by_item = root, config["people"], config.get("people_by_item", False)
        self._read = functools.cache(RatedStimuli.read)

    def _rated(self, run: ListedRun) -> RatedStimuli | None:
        path = rated_file(self._root, run.stored.config["data"])
        return self._read(path) if self._is_by_item and path.exists() else None

    def with_agreement(self, run: ListedRun) -> ListedRun:
        """Return a `run` with its agreement among its numbers, if there are responses."""
        if not run.is_finished or run.result.preferences is None:
            return run
        if self._by_level:
            return replace(run, added={"agreement": agreement(run.result.preferences.error_by_level, self._by_level)})
        rated = self._rated(run)
        if rated is None:
            return run
        scores = _scores(run)
        found = dict(zip(scores, rank_correlations(rated.people, scores).tolist(), strict=True))
        names = {"error": "agreement", "priority": "priority_agreement"}
        return replace(run, added={names[by]: value for by, value in found.items()})

    def item_agreement(self, runs: Sequence[ListedRun], treatment: str) -> ItemAgreement | None:
        """Return how the finished `runs` of one setting agree with people, with the `treatment` first."""
        rated = self._rated(runs[0]) if runs else None
        if rated is None:
            return None
        people, items = rated.people, rated.stimuli["item"].to_dict()
        methods = sorted(dict.fromkeys(run.labels["method"] for run in runs), key=lambda method: method != treatment)
        predictors = {}
        for method in methods:
            by_seed = pd.concat(
                {run.seed: _scores(run) for run in runs if run.labels["method"] == method}, axis="columns"
            )
            predictors.update(
                {(method, by): by_seed.xs(by, axis="columns", level=1) for by in by_seed.columns.unique(1)}
            )
        first = predictors[methods[0], "error"].mean(axis="columns")
        predictors.update({(str(name), "baseline"): values.to_frame() for name, values in rated.baselines.items()})

        rows = []
        for (name, by), scores in predictors.items():
            found = correlate(people, scores, items)
            row = {"predictor": name, "by": by, "r": found.r, "low": found.low, "high": found.high}
            if by != "baseline" and can_partial_out(people, rated.baselines):
                beyond = correlate(people, scores, items, rated.baselines)
                row.update(beyond=beyond.r, beyond_low=beyond.low, beyond_high=beyond.high)
            row["seeds"] = None if by == "baseline" else scores.shape[1]
            rows.append({**row, "predicted": found.predicted, "ceiling": people.ceiling, "units": found.units})
        scatter = people.units.assign(score=of_units(people, first.to_frame())[:, 0])
        scatter["level"] = "all" if people.chose else scatter["file"].map(rated.stimuli["level"])
        return ItemAgreement(rated, pd.DataFrame(rows).dropna(axis="columns", how="all"), scatter, first)


def _scores(run: ListedRun) -> pd.DataFrame:
    """By file, how much the run likes it by error, and by priority if it has one. Higher is preferred."""
    by_file = StimulusErrors(**run.stored.arrays("errors")).by_file().dropna(axis="columns")
    return by_file.assign(error=-by_file["error"]).astype(float)
