"""What a finished learner is measured on, whether it learnt passively or actively."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from prl_keras.analysis import disentanglement
from prl_keras.analysis.confounds import audit
from prl_keras.analysis.measurement import Observer
from prl_keras.analysis.preferences import Preference, observe_preference
from prl_keras.analysis.probing import observe_probes
from prl_keras.core import files
from prl_keras.exploration import STRATEGIES, Explorer, FactorWorld, MixedTask, TaskWorld
from prl_keras.exploration.rewards import Rewarder
from prl_keras.models.reader import Reader
from prl_keras.tasks.task import Task
from prl_keras.priorities import Priority
from prl_keras.settings.schemas import ExploreSettings
from prl_keras.studies.assemble import make_reward

_EXAMPLES = 6


def data_facts(task: Task) -> dict[str, Any]:
    source = task.source
    reading = source.reading.as_json()
    return {"name": source.name, "fingerprint": source.fingerprint, "reading": reading, "version": source.version}


def summary(tested: Preference) -> dict[str, Any]:
    def by_level(values: np.ndarray | None) -> dict[str, float] | None:
        return None if values is None else dict(zip(tested.levels, values, strict=True))

    return {
        "bias": tested.bias,
        "chance": tested.chance,
        "interval": tested.interval,
        "priority_bias": tested.priority_bias,
        "error_all": tested.mean_error(),
        "error_expected": tested.mean_error(expected=True),
        "error_other": tested.mean_error(expected=False),
        "error_by_level": tested.error_by_level,
        "share_by_level": by_level(tested.shares),
        "priority_share_by_level": by_level(tested.priority_shares),
        "chance_by_level": by_level(tested.exposure),
    }


def measure_task(observer: Observer, task: Task, seed: int, folder: Path) -> dict[str, Any]:
    """Test on all stimuli. Writes `stimuli.csv` and `examples.npz`, and returns the entries of `result.json`."""
    tested = observe_preference(observer, task)
    checked = audit(task)
    result = {
        **summary(tested),
        "task": task.name,
        "data": task.source.name,
        "levels": task.levels,
        "expected": [task.levels[index] for index in task.expected],
        "paired": tested.paired,
        "sound": bool(task.source.rate),
        "measure": tested.measure,
        "classes": len(task.source.classes),
        "n_train": len(task.source.train),
        "n_test": len(task.source.test),
        "audit": {"findings": checked.findings, "levels": checked.table.to_dict("records")},
    }
    if len(task.source.classes) > 1 and observer.has_code:
        scores = observe_probes(observer, task, seed)
        result.update(probe_accuracy=scores.paper, probe_accuracy_converged=scores.converged)

    if isinstance(task, MixedTask) and observer.has_code:
        result.update(measure_code(observer.reader, task.world, seed, folder))

    split = task.source.test
    table = pd.DataFrame({"stimulus": split.identifiers})
    if split.labels is not None:
        table["label"] = np.array(task.source.classes, object)[split.labels]
    errors = pd.DataFrame(tested.errors.astype(np.float32), columns=[f"error_{level}" for level in task.levels])
    files.write_table(folder / "stimuli.csv", table.join(errors))

    examples = {"stimuli": task.examples(_EXAMPLES)}
    if tested.measure == "error":
        shown = tf.constant(examples["stimuli"].reshape(-1, *task.shape))
        examples["reconstructions"] = observer.reader(shown).reconstruction.numpy().reshape(examples["stimuli"].shape)
    files.write_arrays(folder / "examples.npz", examples)
    return result


def codes_and_factors(reader: Reader, world: FactorWorld, seed: int) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
    """A function that encodes the same 10,000 disentangled samples with the network as it is by then."""
    factors = world.generator.factors("disentangled", 10_000, np.random.default_rng([seed, 1, 0, 0]))
    encode = tf.function(lambda x: reader(x).code, autograph=False)
    return lambda: (np.concatenate([encode(world.generator.render(part)) for part in np.split(factors, 10)]), factors)


def measure_code(reader: Reader, world: FactorWorld, seed: int, folder: Path) -> dict[str, Any]:
    """Score the code's disentanglement. Writes `code.npz`, and returns the entries of `result.json`."""
    codes, factors = codes_and_factors(reader, world, seed)()
    group_size = getattr(reader.model, "group_size", 1)
    arrays = {"information": disentanglement.mutual_information(codes, factors)}
    if len(world.shape) == 3 and hasattr(reader.model, "decode"):
        arrays["traversals"] = disentanglement.traversals(
            reader.model, world.generator.render(factors[:500]), 9, group_size
        )
    files.write_arrays(folder / "code.npz", arrays)
    scores = disentanglement.dci(codes[:2000], factors[:2000], seed, stages=40)
    return {
        "mir": disentanglement.mir(codes, factors),
        "mig": disentanglement.mig(codes, factors, group_size) if codes.shape[1] > group_size else None,
        **{f"dci_{name}": value for name, value in vars(scores).items()},
        "factors": world.generator.names,
    }


def measure_explorer(settings: ExploreSettings, explorer: Explorer, folder: Path) -> dict[str, Any]:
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
        means = _survey(explorer, world, make_reward(spec, world))
        result.update({f"novelty_{name}_{strategy}": mean for strategy, mean in means.items()})
    return {**result, **measure_code(explorer.model.reader, world, settings.seed, folder)}


def _survey(explorer: Explorer, world: FactorWorld, priority: Priority) -> dict[str, float]:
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
