"""One active run, from its settings to its folder."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prl_keras import exploration
from prl_keras.analysis.disentanglement import mir
from prl_keras.analysis.measurement import Observer
from prl_keras.core import files
from prl_keras.core.component import call_checked
from prl_keras.core.errors import UserError
from prl_keras.exploration import STRATEGIES, Explorer, FactorWorld, TaskWorld, World
from prl_keras.exploration.rewards import Rewarder
from prl_keras.models import CoupledAdam
from prl_keras.pipelines import sources
from prl_keras.pipelines.schedule import level_index
from prl_keras.priorities import Priority, SimilarityNovelty, as_priority
from prl_keras.studies.assemble import make_network, make_part, make_task, over, refuse_unused
from prl_keras.studies.folder import RunFolder
from prl_keras.studies.monitor import Progress, check_loss
from prl_keras.studies.outcome import codes_and_factors, measure_code, measure_task
from prl_keras.studies.settings import ExploreSettings, explore_settings

_TASK_ONLY = ("n_train", "n_test", "expected", "schedule", "spectrogram")


def explore(subject: Any = None, *, out: str | Path, **settings: Any) -> dict[str, Any]:
    """Let a bandit choose what a model learns from, write the run folder, and return `result.json`.

    It resumes as `run` does.

    Args:
        subject: "synthetic", "shapes", an experiment's name or a `Task` (whose levels become the arms), a
            TOML file, or a dict of settings.
        out: The run folder.
        **settings: Any settings of a bandit run.
    """
    return execute_explore(explore_settings(subject, settings), Path(out))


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


def _make_priority(spec: Any, world: World) -> Priority:
    return as_priority(make_part(Priority, over(world.priority, spec), energy=world.energy))


def make_explorer(settings: ExploreSettings, world: World) -> Explorer:
    arms = len(world.arms)
    agent = exploration.Boltzmann(arms, settings.inverse_temperature, settings.alternate)
    if settings.agent != "novelty":
        fixed = settings.agent == "fixed"
        agent = (
            exploration.FixedArm(arms, level_index(settings.arm, world.arms)) if fixed else exploration.RandomArm(arms)
        )
    priority = _make_priority(settings.priority, world)
    is_papers = isinstance(world, FactorWorld) and isinstance(priority, SimilarityNovelty)
    standardise = not is_papers if settings.standardise is None else settings.standardise
    optimizer = CoupledAdam(settings.learning_rate or world.training["learning_rate"], world.training["weight_decay"])
    capacity = settings.initial + settings.rounds * settings.pulls
    explorer = Explorer(
        world, make_network(settings, world), priority, agent, optimizer, capacity, standardise, settings.seed
    )
    explorer.model.get_config()
    if settings.survey and not isinstance(world, FactorWorld):
        raise UserError("survey compares a world's sampling strategies, so it needs the world synthetic or shapes.")
    for spec in settings.survey.values():
        _make_priority(spec, world)(explorer.model.reader(world.sample(0, 2, np.random.default_rng(0))))
    return explorer


def execute_explore(
    settings: ExploreSettings, out: Path, progress: Progress = lambda done: None, wait: bool = False
) -> dict[str, Any]:
    world = make_world(settings)
    explorer = make_explorer(settings, world)
    with RunFolder(out, settings, {"name": world.name, "fingerprint": world.fingerprint}).open(wait) as folder:
        if not folder.finished:
            _take_turns(settings, explorer, folder, progress)
            folder.finish(_measure(settings, explorer, folder.path), explorer.model)
        return folder.conclude()


def _take_turns(settings: ExploreSettings, explorer: Explorer, folder: RunFolder, progress: Progress) -> None:
    """Learn and explore in turns, and learn once more at the end."""
    world, agent, rows = explorer.world, explorer.agent, []
    explorer.initialise(settings.initial)
    if saved := folder.restore_checkpoint(explorer.variables):
        rows, agent.values, agent.counts = json.loads(str(saved["history"])), saved["values"], saved["counts"]
        for arms in saved["pulled"]:
            explorer.replay(arms)
    encode = codes_and_factors(explorer.model.reader, world, settings.seed) if isinstance(world, FactorWorld) else None
    for turn in range(len(rows), settings.rounds + 1):
        loss = explorer.learn(settings.steps, settings.batch_size or world.training["batch_size"])
        check_loss(loss, explorer.model, f"in round {turn + 1}")
        row: dict[str, Any] = {
            "round": turn + 1,
            "samples": len(explorer.buffer),
            "loss": loss,
            **({"mir": mir(*encode())} if encode else {}),
        }
        if turn < settings.rounds:
            rewards = explorer.explore(settings.pulls)
            for index, arm in enumerate(world.arms):
                pulled = explorer.pulled[-1] == index
                row[f"share_{arm}"] = pulled.mean()
                row[f"reward_{arm}"] = rewards[pulled].mean() if pulled.any() else None
                row[f"value_{arm}"] = agent.values[index]
        else:
            explorer.rewarder.calibrate(explorer.experience())  # the saved priority must suit the saved network
        rows.append(files.plain(row))
        files.write_table(folder.path / "history.csv", pd.DataFrame(rows))
        state = {"values": agent.values, "counts": agent.counts, "pulled": explorer.pulled[1:]}
        folder.save_checkpoint(explorer.variables, history=json.dumps(rows), **state)
        progress((turn + 1) / (settings.rounds + 1))


def _measure(settings: ExploreSettings, explorer: Explorer, folder: Path) -> dict[str, Any]:
    world, pulls = explorer.world, int(explorer.agent.counts.sum())
    shares = (
        explorer.agent.counts / pulls
        if pulls
        else np.bincount(explorer.pulled[0], minlength=len(world.arms)) / settings.initial
    )
    steps = int(explorer.model.steps_done.numpy())
    result: dict[str, Any] = {
        "agent": settings.agent,
        "reward": type(explorer.model.priority).__name__,
        "standardised": explorer.standardise,
        "data": world.name,
        "share_by_arm": dict(zip(world.arms, shares, strict=True)),
        "pulls": pulls,
        "steps": steps,
        "trained_on": steps * (settings.batch_size or world.training["batch_size"]),
    }
    kinds = world.strategies if isinstance(world, FactorWorld) else world.arms
    if isinstance(world, FactorWorld) or "disentangled" in kinds:
        result["disentangled_share"] = shares[np.array(kinds) == "disentangled"].sum()
    if isinstance(world, TaskWorld):
        return {**measure_task(Observer(explorer.model), world.task, settings.seed, folder), **result}
    assert isinstance(world, FactorWorld)
    rng = np.random.default_rng(0)
    files.write_arrays(
        folder / "examples.npz", {"stimuli": [world.sample(arm, 8, rng) for arm in range(len(world.arms))]}
    )
    for name, spec in settings.survey.items():
        means = survey(explorer, world, _make_priority(spec, world))
        result.update({f"novelty_{name}_{strategy}": mean for strategy, mean in means.items()})
    return {**result, **measure_code(explorer.model.reader, world, settings.seed, folder)}


def survey(explorer: Explorer, world: FactorWorld, priority: Priority) -> dict[str, float]:
    """The mean reward over a sequence of 1,000 samples of each strategy, each time with fresh novelty weights."""
    rewarder = Rewarder(explorer.model.reader, priority)
    rewarder.calibrate(explorer.experience())
    fresh, means = priority.get_weights(), {}
    for index, strategy in enumerate(STRATEGIES):
        priority.set_weights(fresh)
        factors = world.generator.factors(strategy, 1000, np.random.default_rng([explorer.seed, 9, index, 0]))
        offers = (rewarder.offer(world.generator.render(part), seed) for seed, part in enumerate(np.split(factors, 20)))
        means[strategy] = float(np.mean([pull(turn) for pull in offers for turn in range(50)]))
    return means
