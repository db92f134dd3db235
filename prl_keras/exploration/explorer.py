"""The active learner's phases: initialisation, learning and exploration."""

import math
from collections.abc import Callable, Iterator

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core.errors import UserError
from prl_keras.core.streams import Stream
from prl_keras.exploration.bandit import Boltzmann, FixedArm
from prl_keras.exploration.rewards import Offer, Rewarder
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
        self.standardise = standardise
        self.model = Prioritized(network, priority, Full(), seed=seed)
        # The same network under another priority, since the reward must learn from pulls and not from replay.
        self._learner = Prioritized(network, Loss(), Full(), seed=seed)
        for model in (self.model, self._learner):
            model.compile(optimizer)
            model.prepare(world.sample(0, 2, np.random.default_rng(0)))
        self._steps = CompiledFunction(self._train_on, try_xla=self._learner.jit_compile)
        self.rewarder = Rewarder(self.model.reader, self.model.priority)
        self.restart(world, agent, capacity, seed)

    def restart(self, world: World, agent: Boltzmann, capacity: int, seed: int) -> None:
        """Begin again with an empty buffer, and keep what is compiled. The weights stay as they are.

        Args:
            world: One whose stimuli have the same shape.
            agent: Chooses the arms.
            capacity: All the samples that the buffer will hold.
            seed: Fixes every draw.

        Raises:
            UserError: If the buffer would pass the limit of 4 GiB.
        """
        if 4 * capacity * math.prod(world.shape) > MAX_BUFFER_BYTES:
            raise UserError(f"A buffer of {capacity:,} samples would pass the limit of 4 GiB. Lower rounds or pulls.")
        self.world, self.agent, self.seed = world, agent, seed
        self._buffer = np.empty((capacity, *world.shape), np.float32)
        self.pulled: list[np.ndarray] = []  # the arms of each round; round 0 is the initialisation
        for model in (self.model, self._learner):
            model.draw_seed.assign(seed)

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

        def as_reward(score: float) -> float:
            reward = score if math.isfinite(score) else np.nan_to_num(score, neginf=known.min(), posinf=known.max())
            if not self.standardise:
                return reward
            return min(max((reward - mean) / spread, -_EXTREME), _EXTREME) if varies else 0.0

        for start, block in self._candidates(pulls):
            seed = int(self._rng(Stream.REWARD_SEEDS, start).integers(2**31))
            offer = self.rewarder.offer(block.reshape(-1, *self.world.shape), seed)
            turns = slice(start, min(start + len(block), pulls))
            arms[turns], rewards[turns] = self._take_turns(offer, chances[turns], as_reward)
            chosen = block[np.arange(turns.stop - start), arms[turns]]
            self._buffer[filled + start : filled + turns.stop] = chosen
        self.pulled.append(arms)
        return rewards

    def _take_turns(
        self, offer: Offer, chances: np.ndarray, as_reward: Callable[[float], float]
    ) -> tuple[list[int], list[float]]:
        """Choose, pull and learn, once for each chance. The offer has a candidate of each arm for each turn.

        A call of the priority costs far more than a pull, and one pull seldom changes the next choices. So a few turns
        are guessed ahead and pulled at once, and those from the first wrong guess on are taken back.
        """
        agent, arm_count = self.agent, len(self.world.arms)
        arms: list[int] = []
        rewards: list[float] = []
        reach = 1
        while len(arms) < len(chances):
            first = len(arms)
            ahead = chances[first : first + reach]
            guesses = [agent.choose(chance) for chance in ahead]
            scores = offer.pull([(first + turn) * arm_count + arm for turn, arm in enumerate(guesses)])
            for chance, guess, score in zip(ahead, guesses, scores, strict=True):
                if agent.choose(chance) != guess:
                    offer.take_back(keep=len(arms) - first)
                    break
                arms.append(guess)
                rewards.append(as_reward(float(score)))
                agent.learn(guess, rewards[-1])
            reach = min(2 * (len(arms) - first), Offer.MOST_AT_ONCE)
        return arms, rewards
