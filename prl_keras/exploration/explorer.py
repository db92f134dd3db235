"""The active learner's phases: initialisation, learning and exploration."""

import math
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core.errors import UserError
from prl_keras.core.streams import Stream
from prl_keras.exploration.bandit import Boltzmann, FixedArm
from prl_keras.exploration.rewards import Rewarder
from prl_keras.exploration.worlds import World
from prl_keras.models.compilation import CompiledFunction
from prl_keras.priorities import Loss, Priority
from prl_keras.selectors import Full
from prl_keras.training.prioritized import Prioritized

__all__ = ["Explorer"]

MAX_BUFFER_BYTES = 4 * 2**30
_CANDIDATES = 250
_CALIBRATION_VALUES = 2**23
_EXTREME = 10.0  # standard deviations; one wild reward must not settle a running mean
_ROUNDING = 1e-6  # a relative spread below this is float32's, and no scale for rewards


class Explorer:
    """A network, a priority as its reward, an agent, and a buffer of all that it has experienced.

    Every draw is a function of (seed, round), so the buffer can be rebuilt from the arms that were pulled.

    Args:
        world: Gives the arms.
        network: Any model that `Prioritized` can train without a compiled loss.
        priority: The reward.
        agent: Chooses the arms.
        optimizer: Its state lasts through all rounds.
        capacity: All the samples that the buffer will hold.
        standardise: Measure rewards in standard deviations of the priority over the buffer, taken anew
            after each learning phase.
        seed: Fixes every draw.

    Raises:
        UserError: If the buffer would pass the limit of 4 GiB, or the network lacks what the priority needs.
    """

    def __init__(
        self,
        world: World,
        network: keras.Model,
        priority: Priority,
        agent: Boltzmann,
        optimizer: keras.optimizers.Optimizer,
        capacity: int,
        standardise: bool = True,
        seed: int = 0,
    ) -> None:
        if 4 * capacity * math.prod(world.shape) > MAX_BUFFER_BYTES:
            raise UserError(f"A buffer of {capacity:,} samples would pass the limit of 4 GiB. Lower rounds or pulls.")
        self.world, self.agent, self.standardise, self.seed = world, agent, standardise, seed
        self._buffer = np.empty((capacity, *world.shape), np.float32)
        self.pulled: list[np.ndarray] = []  # the arms of each round; round 0 is the initialisation
        self.model = Prioritized(network, priority, Full(), seed=seed)
        # The same network under another priority, since the reward must learn from pulls and not from replay.
        self._learner = Prioritized(network, Loss(), Full(), seed=seed)
        for model in (self.model, self._learner):
            model.compile(optimizer)
            model.prepare(world.sample(0, 2, np.random.default_rng(0)))
        self._steps = CompiledFunction(self._train_on, try_xla=self._learner.jit_compile)
        self.rewarder = Rewarder(self.model.reader, self.model.priority)

    @property
    def buffer(self) -> np.ndarray:
        """All the samples so far, (samples, *shape)."""
        return self._buffer[: sum(map(len, self.pulled))]

    @property
    def variables(self) -> list[keras.Variable]:
        """Those of the network, the reward and the optimizer."""
        return [*self.model.variables, self._learner.steps_done, *self.model.optimizer.variables]

    def _rng(self, stream: Stream, part: int = 0) -> np.random.Generator:
        return stream.generator(self.seed, len(self.pulled), part)

    def _candidates(self, pulls: int) -> Iterator[tuple[int, np.ndarray]]:
        """The first pull of a block, and what each arm would give at each of its pulls: (pulls, arms, *shape)."""
        arms = range(len(self.world.arms))
        size = math.ceil(pulls / math.ceil(pulls / max(1, _CANDIDATES // len(arms))))
        for start in range(0, pulls, size):
            rng = self._rng(Stream.CANDIDATES, start)
            yield start, np.stack([self.world.sample(arm, size, rng) for arm in arms], 1)

    def replay(self, arms: np.ndarray) -> None:
        """Add a round to the buffer in which these `arms` were pulled."""
        filled = len(self.buffer)
        for start, block in self._candidates(len(arms)):
            chosen = arms[start : start + len(block)]
            self._buffer[filled + start : filled + start + len(chosen)] = block[np.arange(len(chosen)), chosen]
        self.pulled.append(arms)

    def initialise(self, samples: int) -> None:
        """Collect so many `samples` from random arms, and learn nothing."""
        arms = self._rng(Stream.INITIAL_ARMS).integers(len(self.world.arms), size=samples)
        self.replay(np.full(samples, self.agent.arm) if isinstance(self.agent, FixedArm) else arms)

    def learn(self, steps: int, batch_size: int) -> float:
        """Train for `steps` on random batches of `batch_size` from the whole buffer, and return the mean loss."""
        buffer, rng = self.buffer, self._rng(Stream.REPLAY)
        self._learner.reset_metrics()
        # A network for vectors takes less time for a step than for the call. Convolutions are slow in a loop.
        together = math.gcd(steps, 20) if len(self.world.shape) == 1 else 1
        for rows in rng.integers(len(buffer), size=(steps // together, together, batch_size)):
            self._steps(tf.constant(buffer[rows]))
        self.model.steps_done.assign(self._learner.steps_done)
        return float(self._learner.get_metrics_result()["loss"])

    def _train_on(self, batches: tf.Tensor) -> None:
        def step(index: tf.Tensor) -> list[tf.Tensor]:
            self._learner.train_step(tf.gather(batches, index))
            return [index + 1]

        if batches.shape[0] == 1:
            step(0)
        else:
            tf.while_loop(lambda index: index < batches.shape[0], step, [0])

    def experience(self) -> np.ndarray:
        """Return the buffer, or an even sample of a large one."""
        most = min(5000, max(250, _CALIBRATION_VALUES // math.prod(self.world.shape)))
        return self.buffer[:: math.ceil(len(self.buffer) / most)]

    def explore(self, pulls: int) -> np.ndarray:
        """Make so many `pulls` with the network frozen, and return their rewards."""
        warm_up = self.standardise and len(self.pulled) == 1
        known = self.rewarder.calibrate(self.experience(), warm_up).astype(float)
        known = known[np.isfinite(known)] if np.isfinite(known).any() else np.zeros(1)
        chances, arms, rewards = self._rng(Stream.CHOICES).random(pulls), np.zeros(pulls, int), np.zeros(pulls)
        mean, spread, filled = known.mean(), known.std(), len(self.buffer)
        varies = spread > _ROUNDING * abs(mean)
        for start, block in self._candidates(pulls):
            pull = self.rewarder.offer(
                block.reshape(-1, *self.world.shape), int(self._rng(Stream.REWARD_SEEDS, start).integers(2**31))
            )
            for offset, turn in enumerate(range(start, min(start + len(block), pulls))):
                arm = arms[turn] = self.agent.choose(chances[turn])
                reward = np.nan_to_num(pull(offset * block.shape[1] + arm), neginf=known.min(), posinf=known.max())
                if self.standardise:
                    reward = np.clip((reward - mean) / spread, -_EXTREME, _EXTREME) if varies else 0.0
                self.agent.learn(arm, reward)
                rewards[turn], self._buffer[filled + turn] = reward, block[offset, arm]
        self.pulled.append(arms)
        return rewards
