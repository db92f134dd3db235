"""Worlds: named arms, each of which gives stimuli."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from typing_extensions import override

from prl_keras.core.errors import UserError, check_choice, check_number
from prl_keras.core.streams import Stream
from prl_keras.exploration.generators import STRATEGIES, Generator, MLPGenerator
from prl_keras.pipelines.sources import Source, Split
from prl_keras.pipelines.sources.joining import join_sources, join_splits
from prl_keras.priorities.energy import Energy, laplacian_energy
from prl_keras.tasks.task import Task

__all__ = ["FactorWorld", "MixedTask", "SourceWorld", "TaskWorld", "World"]


class World:
    """Named arms, each of which gives stimuli. Write `sample`.

    Args:
        name: What figures call it.
        arms: The arms' names.
        shape: That of one stimulus.
        fingerprint: Changes whenever its stimuli do.

    Attributes:
        network: The table of a run's default model.
        priority: The table of its default reward.
        training: Its default `batch_size`, `learning_rate` and `weight_decay`.
        energy: For the compression priority.
        strategies: How each arm samples, which by default is its name.
        task: The task whose levels are the arms, if there is one.
        generator: What makes the stimuli from known factors, if anything does.
    """

    def __init__(self, name: str, arms: Sequence[str], shape: tuple[int, ...], fingerprint: str) -> None:
        self.name, self.arms, self.shape, self.fingerprint = name, tuple(arms), shape, fingerprint
        self.network: dict[str, Any] = {"name": "ConvAutoencoder" if len(shape) == 3 else "SparseAutoencoder"}
        self.priority: dict[str, Any] = {"name": "SimilarityNovelty"}
        self.training: dict[str, Any] = {"batch_size": 50, "learning_rate": 1e-3, "weight_decay": 1e-5}
        self.energy: Energy = laplacian_energy
        self.strategies = self.arms
        self.task: Task | None = None
        self.generator: Generator | None = None

    def data_facts(self) -> dict[str, Any]:
        """Return what a run's `config.json` says of the data."""
        return {"name": self.name, "fingerprint": self.fingerprint} if self.task is None else self.task.data_facts()

    def sample(self, arm: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` stimuli from one `arm`, drawn with `rng`: (count, *shape), as float32."""
        raise NotImplementedError


class FactorWorld(World):
    """Each arm samples a generator's factors by one strategy: "single", "entangled" or "disentangled".

    Args:
        generator: Makes the stimuli.
        strategies: That of each arm. One may come several times.

    Raises:
        UserError: If a strategy is unknown, or there are none or over 256.
    """

    generator: Generator

    def __init__(self, generator: Generator, strategies: Sequence[str] = ("entangled", "disentangled")) -> None:
        check_number("the number of arms", len(strategies), 1, 256)
        for strategy in strategies:
            check_choice("arm", strategy, STRATEGIES)
        repeats = [list(strategies[: i + 1]).count(strategy) for i, strategy in enumerate(strategies)]
        arms = [strategy if n == 1 else f"{strategy} {n}" for strategy, n in zip(strategies, repeats, strict=True)]
        super().__init__(generator.name, arms, generator.shape, generator.fingerprint)
        self.generator, self.strategies = generator, tuple(strategies)
        self.network, self.priority = generator.network, generator.priority
        self.training = {**generator.training, "weight_decay": 0.0}

    @override
    def sample(self, arm: int, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.generator.render(self.generator.factors(self.strategies[arm], count, rng))


class TaskWorld(World):
    """A task's levels as arms; a pull gives a random training stimulus at that level.

    Args:
        task: Any task without a schedule.

    Raises:
        UserError: If it has one.
    """

    task: Task

    def __init__(self, task: Task) -> None:
        if task.schedule.is_given:
            raise UserError("A bandit chooses its own levels, so its task can't have a schedule.")
        super().__init__(task.source.name, task.levels, task.shape, task.source.fingerprint)
        self.task, self.network, self.energy = task, task.network, task.energy
        if isinstance(task, MixedTask):
            self.priority, self.training = task.world.priority, task.world.training

    @override
    def sample(self, arm: int, count: int, rng: np.random.Generator) -> np.ndarray:
        split = self.task.source.train
        rows = rng.choice(self.task.design.rows_at(split, arm), count)
        return self.task.present(split, rows, arm, rng.integers(2**31 - 1, size=count))


class SourceWorld(TaskWorld):
    """Any sources of one kind as arms, by name.

    Args:
        arms: From each arm's name to its source.

    Raises:
        UserError: If there are fewer than two, or their stimuli differ in kind or shape.
    """

    def __init__(self, arms: Mapping[str, Source]) -> None:
        super().__init__(Task(join_sources(arms)))


class MixedTask(Task):
    """The synthetic world for a passive learner: entangled and disentangled samples, half and half.

    The two kinds are the levels, and the disentangled one is expected.

    Args:
        factors: Those of the world.
        samples: How many to train on.
        seed: Fixes the world and the samples.

    Raises:
        UserError: If a number is out of range.
    """

    def __init__(self, factors: int = 3, samples: int = 20_000, seed: int = 0) -> None:
        check_number("samples", samples, 10, 2_000_000, whole=True)
        self.world = world = FactorWorld(MLPGenerator(factors, seed))
        self.generator = world.generator
        rng = Stream.MIXED_SAMPLES.generator(seed)
        train, test = (
            join_splits([Split.whole(world.sample(arm, count // 2, rng)) for arm in (0, 1)])
            for count in (samples, 2000)
        )
        source = Source(world.name, train, test, world.arms)
        super().__init__(source, expected="disentangled", architecture=world.network, name="mixed world")
