"""Auditing the tasks of any settings file."""

from collections.abc import Mapping
from typing import Any

from prl_keras.analysis.confounds import Audit, audit
from prl_keras.settings.schemas import SearchSettings, nested, starting_point
from prl_keras.studies.assemble import make_task, task_key
from prl_keras.studies.cells import Cell
from prl_keras.studies.study import Study

_IGNORED = {"method", *SearchSettings.model_fields}  # they don't change the stimuli


def audits(subject: Any, changes: Mapping[str, Any]) -> dict[str, Audit]:
    """The audit of each task in the settings of a run, study or search, by a description of it."""
    settings = {name: value for name, value in nested(changes, starting_point(subject)).items() if name not in _IGNORED}
    tasks: dict[Any, Cell] = {}
    for cell in Study({**settings, "seeds": [0], "methods": ["prl"]}).cells:
        tasks.setdefault(task_key(cell.settings), cell)
    found = {}
    for cell in tasks.values():
        task = make_task(cell.settings)
        labels = [f"{key} = {value}" for key, value in cell.labels.items() if key != "method" and len(tasks) > 1]
        found[", ".join([f"{task.name} on {task.source.name}", *labels])] = audit(task)
    return found
