"""Auditing the tasks of any settings file."""

from collections.abc import Mapping
from typing import Any

from prl_keras.analysis.confounds import Audit, audit
from prl_keras.core.errors import UserError
from prl_keras.runs.learners import BanditLearner
from prl_keras.runs.make_task import make_task, task_key
from prl_keras.settings.search import SearchSettings
from prl_keras.studies.cells import Cell
from prl_keras.studies.study import Study

_IGNORED = {
    "method",
    "methods",
    "agent",
    "first_seed",
    "robustness",
    *SearchSettings.model_fields,
}  # they don't change the stimuli


def audits(given: Mapping[str, Any]) -> dict[str, Audit | str]:
    """Audit each task in the settings of a run, a study or a search.

    Args:
        given: The unchecked settings.

    Returns:
        The audits, by a description of their tasks, and in words how any responses of people were read.

    Raises:
        UserError: If the settings describe no task, or the responses don't suit it.
    """
    settings = {name: value for name, value in given.items() if name not in _IGNORED}
    if BanditLearner.OWN_TASKS & set(settings):
        raise UserError("The audit compares the levels of a task, and a bandit's world has none.")
    study = Study({**settings, "seeds": [0]})
    responses = study.responses()
    tasks: dict[Any, Cell] = {}
    for cell in study.cells:
        tasks.setdefault(task_key(cell.request.settings), cell)
    found: dict[str, Audit | str] = {}
    for cell in tasks.values():
        task = make_task(cell.request.settings)
        labels = [f"{key} = {value}" for key, value in cell.labels.items() if key != "method" and len(tasks) > 1]
        found[", ".join([f"{task.test_task.name} on {task.data_name}", *labels])] = audit(task)
    for _, rated in responses.by_item[:1]:
        found["People's responses"] = "\n".join(rated.people.remarks)
    return found
