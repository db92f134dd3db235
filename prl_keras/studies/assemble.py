"""From settings to a task or a world, and a compiled learner."""

import copy
import json
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from prl_keras import exploration, selectors, tasks
from prl_keras.core.component import Component, build_part, call_checked
from prl_keras.core.errors import UserError
from prl_keras.exploration import Explorer, FactorWorld, MixedTask, TaskWorld, World
from prl_keras.models import CoupledAdam, Representation
from prl_keras.pipelines import sources
from prl_keras.pipelines.manipulations import Manipulation
from prl_keras.pipelines.schedule import Stage, level_index
from prl_keras.pipelines.sources.sound_reading import RATE
from prl_keras.pipelines.spectrogram import Spectrogram
from prl_keras.tasks.task import Task
from prl_keras.priorities import Priority, as_priority
from prl_keras.settings.describe import describe
from prl_keras.settings.schemas import ExploreSettings, LearnerSettings, RunSettings
from prl_keras.tasks.experiments import PRESETS
from prl_keras.training.prioritized import Prioritized

_TASK_SETTINGS = ("options", "data", "source", "expected", "schedule", "spectrogram")
_TASK_ONLY = ("n_train", "n_test", "expected", "schedule", "spectrogram")


def make_part(base: type, spec: Any, **defaults: Any) -> Any:
    """A fresh part from a table, or a copy without state of one that came from Python."""
    if isinstance(spec, Mapping):
        return build_part(base, spec, **defaults)
    return copy.deepcopy(spec) if isinstance(spec, Component) else spec


def task_key(settings: LearnerSettings) -> tuple[Any, ...]:
    """Equal for settings that give the same task."""
    names = ("experiment", "manipulation", "n_train", "n_test", "validation", "world", "arms", *_TASK_SETTINGS)
    described = json.dumps(describe([getattr(settings, name, None) for name in names]))
    # A generated world is drawn anew for each seed.
    is_generated = settings.experiment == "mixed" or getattr(settings, "world", None) == "synthetic"
    return (
        settings.kind,
        described,
        settings.seed if is_generated else None,
        id(settings.task),
        None if isinstance(settings.data, str) else id(settings.data),
    )


def make_task(settings: LearnerSettings) -> Task:
    task = _whole_task(settings)
    source = task.source
    if settings.n_train or settings.n_test:
        source = source.limited(settings.n_train, settings.n_test)
    if validation := getattr(settings, "validation", None):
        source = source.for_validation(validation)
    return task if source is task.source else task.on(source)


def refuse_unused(settings: LearnerSettings, names: tuple[str, ...], reason: str) -> None:
    given = [name for name in names if getattr(settings, name) != type(settings).model_fields[name].default]
    if given:
        raise UserError(f"The setting {given[0]} has no effect here: {reason}.")


def _whole_task(settings: LearnerSettings) -> Task:
    if settings.task is not None:
        if not isinstance(settings.task, Task):
            raise UserError(f"task takes a prl.Task, from Python. Received: {settings.task!r}.")
        refuse_unused(settings, _TASK_SETTINGS, "the Task already settles it")
        return settings.task

    for name in {"data", "spectrogram"} & set(settings.options):
        raise UserError(f"{name} is a setting of its own. Write {name} in place of options.{name}.")
    if settings.experiment == "mixed":
        refuse_unused(settings, _TASK_SETTINGS[1:], "the mixed world makes its own data")
        return call_checked(MixedTask, settings.options, seed=settings.seed)

    rate = getattr(settings.data, "rate", None) or settings.source.get("rate", RATE)
    manipulation = None if settings.manipulation is None else make_part(Manipulation, settings.manipulation, rate=rate)
    wanted = {"categories": None, "itd": True}.get(settings.experiment or "", False)
    if manipulation is not None:
        if not isinstance(manipulation, Manipulation):
            raise UserError("Wrap a function in prl.manipulations.Function(function, levels).")
        wanted = {"sound": True, "image": False}.get(manipulation.domain or "")
    defaults = PRESETS[settings.experiment].reading if settings.experiment in PRESETS else None
    source = sources.load(settings.data, **{"sound": wanted, "defaults": defaults, **settings.source})
    if not source.rate:
        refuse_unused(settings, ("spectrogram",), "the stimuli aren't sounds")
    spectrogram = call_checked(Spectrogram, settings.spectrogram or {})
    if settings.experiment not in (None, "categories"):
        refuse_unused(
            settings, ("expected", "schedule"), f"{settings.experiment} has its own; name a manipulation instead"
        )
        return call_checked(
            getattr(tasks, settings.experiment), {**settings.options, "data": source}, spectrogram=spectrogram
        )

    refuse_unused(settings, ("options",), "they belong to the paper's experiments")
    schedule = None if settings.schedule is None else [call_checked(Stage, stage) for stage in settings.schedule]
    return Task(source, manipulation, settings.expected, schedule=schedule, spectrogram=spectrogram)


def make_network(settings: LearnerSettings, subject: Any) -> keras.Model:
    """`subject` is a task or a world: it has a `shape`, and in `network` the table of its default model."""
    sizes = {name: value for name in ("latent", "sparsity") if (value := getattr(settings, name)) is not None}
    spec = {} if settings.model is None else settings.model
    if isinstance(spec, Mapping):
        for name in sizes.keys() & spec.keys():
            raise UserError(f"{name} and model.{name} are the same setting. Give one of them.")
        return build_part(
            Representation, {**over(subject.network, spec), **sizes}, shape=subject.shape, seed=settings.seed
        )
    if isinstance(spec, keras.Model) or not callable(spec):
        raise UserError(
            "model takes a name, or a function (task, seed) -> keras.Model, so that each run starts afresh."
        )
    keras.utils.set_random_seed(settings.seed)
    return spec(subject, settings.seed, **sizes)


def over(default: Mapping[str, Any], spec: Any) -> Any:
    """A table that names the default part, or none, only changes the default's arguments."""
    if spec is None or (isinstance(spec, Mapping) and spec.get("name", default["name"]) == default["name"]):
        return {**default, **(spec or {})}
    return spec


def _make_selector(settings: RunSettings) -> Any:
    if settings.method in ("full", "untrained", "yoked"):  # a yoked run's batches carry their weights
        return selectors.Full()
    if settings.selector is None:
        return (
            selectors.TopK(settings.k, settings.epsilon) if settings.method == "prl" else selectors.Uniform(settings.k)
        )
    selector = make_part(selectors.Selector, settings.selector)
    return selector if settings.method == "prl" else selectors.Shuffled(selector)


def make_model(settings: RunSettings, task: Task) -> Prioritized:
    """The compiled and built model. Everything that could be refused later is refused here."""
    winners_only = settings.winners_only and settings.method in ("prl", "uniform")
    priority = make_part(Priority, over({"name": "Compression"}, settings.priority), energy=task.energy)
    model = Prioritized(make_network(settings, task), priority, _make_selector(settings), winners_only=winners_only)
    model.selector.check(settings.batch_size)
    if settings.method != "untrained":
        task.schedule.boundaries(settings.epochs * -(-len(task.source.train) // settings.batch_size))
    model.compile(task.optimizer(settings.learning_rate, settings.weight_decay), loss=settings.loss)
    model.check_savable()
    model.prepare(task.first_batch())
    return model


def make_world(settings: ExploreSettings) -> World:
    if isinstance(settings.arms, dict):
        refuse_unused(settings, (*_TASK_ONLY, "data", "options"), "the arms name their own data")
        return exploration.SourceWorld(
            {name: sources.load(data, **settings.source) for name, data in settings.arms.items()}
        )
    if settings.world is None:
        return TaskWorld(make_task(settings))
    refuse_unused(settings, (*_TASK_ONLY, "source"), "it is for tasks, not for worlds")
    generator: Any
    if settings.world == "synthetic":
        refuse_unused(settings, ("data",), "the synthetic world makes its own")
        generator = call_checked(exploration.MLPGenerator, settings.options, seed=settings.seed)
    elif settings.data == "sample":
        generator = call_checked(exploration.RenderedScenes, settings.options)
    else:
        generator = call_checked(exploration.Shapes3D, settings.options, data=settings.data)
    return FactorWorld(generator) if settings.arms is None else FactorWorld(generator, settings.arms)


def make_reward(spec: Any, world: World) -> Priority:
    return as_priority(make_part(Priority, over(world.priority, spec), energy=world.energy))


def make_explorer(settings: ExploreSettings, world: World) -> Explorer:
    arms = len(world.arms)
    agent = exploration.Boltzmann(arms, settings.inverse_temperature, settings.alternate)
    if settings.agent != "novelty":
        fixed = settings.agent == "fixed"
        agent = (
            exploration.FixedArm(arms, level_index(settings.arm, world.arms)) if fixed else exploration.RandomArm(arms)
        )
    priority = make_reward(settings.priority, world)
    optimizer = CoupledAdam(settings.learning_rate or world.training["learning_rate"], world.training["weight_decay"])
    capacity = settings.initial + settings.rounds * settings.pulls
    explorer = Explorer(
        world, make_network(settings, world), priority, agent, optimizer, capacity, settings.standardised, settings.seed
    )
    explorer.model.check_savable()
    if settings.survey and not isinstance(world, FactorWorld):
        raise UserError("survey compares a world's sampling strategies, so it needs the world synthetic or shapes.")
    for spec in settings.survey.values():
        make_reward(spec, world)(explorer.model.reader(world.sample(0, 2, np.random.default_rng(0))))
    return explorer
