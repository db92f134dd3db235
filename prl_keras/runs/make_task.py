"""From settings to a task."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from prl_keras.core.component import call_checked
from prl_keras.core.errors import UserError
from prl_keras.core.own_code import OwnCode
from prl_keras.exploration import MixedTask
from prl_keras.pipelines import sources
from prl_keras.pipelines.designs import Categories, Conditions
from prl_keras.pipelines.manipulations import Manipulation
from prl_keras.pipelines.schedule import Stage
from prl_keras.pipelines.sources.lookup import is_folder_of_files
from prl_keras.pipelines.sources.sound_reading import RATE
from prl_keras.pipelines.spectrogram import Spectrogram, front_end
from prl_keras.runs.make_parts import make_part
from prl_keras.settings.describe import describe
from prl_keras.settings.runs import LearnerSettings
from prl_keras.tasks.experiments import PRESETS, Preset
from prl_keras.tasks.task import Task

_TASK_SETTINGS = ("options", "data", "source", "test_data", "test_source", "expected", "schedule", "spectrogram")
_LEVEL_OPTIONS = ("pattern", "matched", "table", "column")
_EXPOSURE = ("exposure_share", "onset_time")


def task_key(settings: LearnerSettings, code: OwnCode | None = None) -> Hashable:
    """Return a value that is equal for `settings` that give the same task. `code` hashes a user's objects."""
    names = ("experiment", "manipulation", "n_train", "n_test", "validation", *_EXPOSURE, *_TASK_SETTINGS)
    described = json.dumps(describe([getattr(settings, name, None) for name in names], code))
    seed = settings.seed if settings.experiment == "mixed" else None  # that world is drawn anew for each seed
    objects = [
        id(each)
        for each in (settings.task, settings.data, settings.test_data)
        if not isinstance(each, str | Path | None)
    ]
    return described, seed, tuple(objects)


def expects_a_level(settings: LearnerSettings) -> bool:
    """Return whether the task that the `settings` describe has an expected level, without reading its data."""
    if settings.task is not None:
        return bool(isinstance(settings.task, Task) and settings.task.test_task.expected)
    return settings.experiment in (*PRESETS, "mixed") or (
        settings.expected is not None and np.size(settings.expected) > 0
    )


def make_task(settings: LearnerSettings) -> Task:
    """Return the task that the settings describe, on as many stimuli as they ask for.

    Raises:
        UserError: If the data can't be read or doesn't suit the task, or a setting would have no effect.
    """
    task = _whole_task(settings)
    source = task.source
    if settings.n_train or settings.n_test:
        source = source.limited(settings.n_train, settings.n_test)
    validation = getattr(settings, "validation", None)
    if validation:
        source = source.for_validation(validation)
    task = task if source is task.source else task.on(source)
    if validation:
        task = task.tested_on(None)  # a choice of settings must not see the test stimuli
    elif settings.n_test and task.test_task is not task:
        everything = task.test_task.source
        few = everything.limited(None, settings.n_test).test
        task = task.tested_on(task.test_task.on(replace(everything, train=few, test=few)))
    share, onset = (getattr(settings, name, None) for name in _EXPOSURE)
    if share is None and onset is None:
        return task
    if onset is not None and task.schedule.changes and settings.experiment not in PRESETS:
        raise UserError("onset_time would replace the stages of your schedule. Keep one of the two.")
    return task.exposed(share, onset)


def _whole_task(settings: LearnerSettings) -> Task:
    if settings.task is not None:
        if not isinstance(settings.task, Task):
            raise UserError(f"task takes a prl.Task, from Python. Received: {settings.task!r}.")
        settings.refuse_unused(_TASK_SETTINGS, "the Task already settles it")
        return settings.task

    if settings.test_data is None:
        settings.refuse_unused(("test_source",), "it says how to read test_data")
    _check_apart(settings.data, settings.test_data)
    for name in {"data", "spectrogram"} & set(settings.options):
        raise UserError(f"{name} is a setting of its own. Write {name} in place of options.{name}.")
    if settings.experiment == "mixed":
        settings.refuse_unused(_TASK_SETTINGS[1:], "the mixed world makes its own data")
        return call_checked(MixedTask, settings.options, seed=settings.seed)

    if settings.experiment in PRESETS:
        return _preset_task(settings, PRESETS[settings.experiment])
    return _own_task(settings)


def _check_apart(diet: Any, test: Any) -> None:
    """Patches of a test picture have other pixels than it has, so the audit wouldn't see the leak."""
    if is_folder_of_files(diet) and is_folder_of_files(test):
        outer, inner = sorted(
            (Path(data).expanduser().resolve() for data in (diet, test)), key=lambda path: len(path.parts)
        )
        if inner.is_relative_to(outer):
            raise UserError(
                f"{inner} lies within {outer}, so the diet and test_data would share files. Keep them apart."
            )


def _preset_task(settings: LearnerSettings, preset: Preset) -> Task:
    settings.refuse_unused(("expected", "schedule"), f"{settings.experiment} has its own; name a manipulation instead")
    source, spectrogram = _source_and_front_end(settings, sound=preset.sound, defaults=preset.reading)
    return _with_test_data(
        call_checked(preset.make, {**settings.options, "data": source}, spectrogram=spectrogram), settings
    )


def _with_test_data(task: Task, settings: LearnerSettings) -> Task:
    """A manipulation gives the diet and the test stimuli the same levels."""
    if settings.test_data is None:
        return task
    return task.tested_on(
        task.on(sources.like(task.source, settings.test_data, labelled=False, **settings.test_source))
    )


def _own_task(settings: LearnerSettings) -> Task:
    """Without a manipulation, the levels are the data's classes or conditions."""
    settings.refuse_unused(("options",), "they belong to the paper's experiments")
    manipulation, sound = None, None
    if settings.manipulation is not None:
        rate = getattr(settings.data, "rate", None) or settings.source.get("rate", RATE)
        manipulation = make_part(Manipulation, settings.manipulation, rate=rate)
        if not isinstance(manipulation, Manipulation):
            raise UserError("Wrap a function in prl.manipulations.Function(function, levels).")
        sound = None if manipulation.domain is None else manipulation.domain == "sound"
    elif settings.test_data is not None:
        return _diet_and_test(settings)
    source, spectrogram = _source_and_front_end(settings, sound=sound, **_matching(settings, settings.source))
    schedule = None if settings.schedule is None else [call_checked(Stage, stage) for stage in settings.schedule]
    design = Conditions(source.classes) if settings.experiment == "conditions" else manipulation
    task = Task(source, design, settings.expected, schedule=schedule, spectrogram=spectrogram)
    return _with_test_data(task, settings)


def _matching(settings: LearnerSettings, options: Mapping[str, Any]) -> dict[str, Any]:
    """What the experiment adds to the `options` of the data that has the levels."""
    if settings.experiment == "conditions":
        return {"defaults": {"matched": True}}
    if settings.experiment == "categories" and (options.get("matched") or "pattern" in options):
        raise UserError('pattern and matched are for versions of the same items. Use experiment = "conditions".')
    return {}


def _diet_and_test(settings: LearnerSettings) -> Task:
    """The diet has no levels, so what `source` says of levels is about the test stimuli."""
    settings.refuse_unused(("schedule",), "the diet has no levels")
    of_levels = {name: value for name, value in settings.source.items() if name in _LEVEL_OPTIONS}
    of_diet = {name: value for name, value in settings.source.items() if name not in _LEVEL_OPTIONS}
    diet, spectrogram = _source_and_front_end(settings.model_copy(update={"source": of_diet}))
    options = {**of_levels, **settings.test_source}
    defaults = _matching(settings, options).get("defaults", {}) if is_folder_of_files(settings.test_data) else {}
    tested = sources.like(diet, settings.test_data, settings.experiment is not None, **{**defaults, **options})
    if settings.experiment is None:
        settings.refuse_unused(("expected",), 'the test stimuli have no levels without experiment = "conditions"')
        test = Task.plain(tested, spectrogram=spectrogram)
    else:
        design = (Conditions if settings.experiment == "conditions" else Categories)(tested.classes)
        test = Task(tested, design, settings.expected, spectrogram=spectrogram)
    return Task.plain(diet, spectrogram=spectrogram).tested_on(test)


def _source_and_front_end(settings: LearnerSettings, **wanted: Any) -> tuple[sources.Source, Spectrogram]:
    source = sources.load(settings.data, **{**wanted, **settings.source})
    if not source.rate:
        settings.refuse_unused(("spectrogram",), "the stimuli aren't sounds")
    return source, front_end(settings.spectrogram or {})
