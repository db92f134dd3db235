"""Prioritized representation learning and novelty seeking in Keras.

Names load on first use: importing the package starts no TensorFlow and sets no flag.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

_HOMES = {
    "analysis": "analysis",
    "exploration": "exploration",
    "manipulations": "pipelines.manipulations",
    "models": "models",
    "priorities": "priorities",
    "report": "report",
    "selectors": "selectors",
    "sources": "pipelines.sources",
    "tasks": "tasks",
    "tuning": "tuning",
    "Prioritized": "training.prioritized:Prioritized",
    "Spectrogram": "pipelines.spectrogram:Spectrogram",
    "Stage": "pipelines.schedule:Stage",
    "Study": "studies.study:Study",
    "Task": "tasks.task:Task",
    "UserError": "core.errors:UserError",
    "code_version": "core.own_code:code_version",
    "configure": "core.runtime:configure",
    "explore": "studies.explore:explore",
    "load_model": "training.saving:load_model",
    "reproduce": "studies.papers:reproduce",
    "run": "studies.run:run",
}

if TYPE_CHECKING:
    from prl_keras import analysis as analysis
    from prl_keras import exploration as exploration
    from prl_keras import models as models
    from prl_keras import priorities as priorities
    from prl_keras import report as report
    from prl_keras import selectors as selectors
    from prl_keras import tasks as tasks
    from prl_keras import tuning as tuning
    from prl_keras.core.errors import UserError as UserError
    from prl_keras.core.own_code import code_version as code_version
    from prl_keras.core.runtime import configure as configure
    from prl_keras.pipelines import manipulations as manipulations
    from prl_keras.pipelines import sources as sources
    from prl_keras.pipelines.schedule import Stage as Stage
    from prl_keras.pipelines.spectrogram import Spectrogram as Spectrogram
    from prl_keras.tasks.task import Task as Task
    from prl_keras.studies.explore import explore as explore
    from prl_keras.studies.papers import reproduce as reproduce
    from prl_keras.studies.run import run as run
    from prl_keras.studies.study import Study as Study
    from prl_keras.training.prioritized import Prioritized as Prioritized
    from prl_keras.training.saving import load_model as load_model


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'prl_keras' has no attribute {name!r}")
    module_name, _, attribute = _HOMES[name].partition(":")
    module = import_module(f"prl_keras.{module_name}")
    return getattr(module, attribute) if attribute else module


def __dir__() -> list[str]:
    return sorted(_HOMES)
