"""The compiled parts of the closed loop: looking, learning to move, and learning to see."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core import randomness
from prl_keras.core.errors import UserError
from prl_keras.models import CoupledAdam
from prl_keras.models.compilation import CompiledFunction
from prl_keras.models.record import Record
from prl_keras.priorities import Loss, Priority
from prl_keras.selectors import Full
from prl_keras.training.agent import Agent, make_policy, policy_input
from prl_keras.training.prioritized import Prioritized

#: Some fields of a batch's record, with the policy's input under `FEATURES` and its output under `VALUES`.
#: `ERRORS` are those of the reconstruction, or the losses of a network that makes none.
Look = dict[str, Any]
ERRORS, FEATURES, VALUES = "network errors", "policy features", "policy values"
_SCALE_MEMORY = 0.99  # the running RMS of the rewards forgets over about a hundred steps
_LARGEST_REWARD = 5.0


def _record_on_demand(names: Sequence[str], fetch: Callable[[str], Any], rerun: Any) -> Record:
    record = Record(rerun)
    for name in names:
        record = record.defer(name, functools.partial(fetch, name))
    return record


def _fields_read(priority: Priority, record: Record) -> set[str]:
    """Handing over the whole record would double the time of a look."""
    read = set()

    def fetch(name: str) -> Any:
        read.add(name)
        return getattr(record, name)

    def use_priority() -> None:
        watched = _record_on_demand(record.names(), fetch, record.rerun)
        priority.calibrate(watched)
        priority.update(watched, tf.ones_like(priority(watched)))

    tf.function(use_priority, autograph=False).get_concrete_function()  # traced but not run, so no state changes
    return read


class Actor:
    """An `Agent` in training. Nothing here is ever told the offset.

    Args:
        network: Any model that `Prioritized` can train without a compiled loss.
        priority: Its change is the reward.
        optimizer: The network's.
        moves: What each action adds to the offset.
        sees: What the policy gets: "code" or "stimulus".
        example: A batch of views.

    Attributes:
        agent: The network, the priority and the policy.
        trainer: The network under its optimizer.
        policy_optimizer: The policy's.

    Raises:
        UserError: If the network lacks what the priority or the policy needs.
    """

    def __init__(
        self,
        network: keras.Model,
        priority: Priority,
        optimizer: keras.optimizers.Optimizer,
        moves: list[int],
        sees: str,
        example: np.ndarray,
    ) -> None:
        # The priority learns from what is looked at, so it must not learn from replay too.
        self.trainer = Prioritized(network, Loss(), Full())
        self.trainer.compile(optimizer)
        self.trainer.prepare(example)
        record = self.trainer.reader(tf.constant(example))
        priority(record)
        self._all_fields, self._read_fields = record.names(), _fields_read(priority, record)
        self.features = int(policy_input(record, sees).shape[1])
        self.agent = Agent(network, priority, make_policy(self.features, len(moves), seed=0), moves, sees)
        self.policy_optimizer = CoupledAdam(coupled_decay=0.0)
        self.policy_optimizer.build(self.agent.policy.trainable_variables)
        self._mean_square = keras.Variable(0.0, trainable=False)
        try_xla = self.trainer.jit_compile
        self._look = CompiledFunction(self._fields, try_xla)
        self._reinforce = CompiledFunction(self._q_learning, try_xla)
        self._train = CompiledFunction(lambda views: self.trainer.train_step(views)["loss"], try_xla)

    @property
    def variables(self) -> list[keras.Variable]:
        """All that training changes."""
        of_the_network = [*self.trainer.variables, *self.trainer.optimizer.variables]
        of_the_policy = [*self.agent.policy.variables, *self.policy_optimizer.variables, self._mean_square]
        return [*of_the_network, *self.agent.priority.variables, *of_the_policy]

    def look(self, views: np.ndarray) -> Look:
        """Return what the network, frozen, and the policy make of a batch of `views`."""
        return self._look(views)

    def _fields(self, views: tf.Tensor) -> Look:
        # Both looks of a move get the same draws, so that the reward isn't their difference.
        seeds = randomness.sample_seeds(self.trainer.draw_seed, self.policy_optimizer.iterations, tf.shape(views)[0])
        record = self.trainer.reader(views, seeds=seeds)
        features = policy_input(record, self.agent.sees)
        fields = {name: getattr(record, name) for name in self._read_fields}
        error = record.error if record.has("error") else record.loss
        return {**fields, ERRORS: error, FEATURES: features, VALUES: self.agent.policy(features)}

    def reinforce(self, before: Look, actions: np.ndarray, after: Look, discount: float) -> np.ndarray:
        """Take one step of Q-learning on a batch of moves, and return their rewards in the priority's units.

        Args:
            before: The look before the moves.
            actions: The index of each move.
            after: The look after them, by the same network.
            discount: γ.

        Raises:
            UserError: If the policy has diverged.
        """
        changes, loss = self._reinforce(before, actions.astype(np.int32), after, np.float32(discount))
        if not np.isfinite(loss):
            raise UserError("The policy has diverged. Try a lower policy_learning_rate or learning_rate.")
        return changes.numpy()

    def _q_learning(
        self, before: Look, actions: tf.Tensor, after: Look, discount: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        changes = self._change_in_priority(before, after)
        target = self._scaled(changes) + discount * tf.reduce_max(after[VALUES], 1)
        policy = self.agent.policy
        with tf.GradientTape() as tape:
            taken = tf.reduce_sum(policy(before[FEATURES]) * tf.one_hot(actions, len(self.agent.moves)), 1)
            loss = keras.losses.huber(target, taken)
        self.policy_optimizer.apply(tape.gradient(loss, policy.trainable_variables), policy.trainable_variables)
        return changes, loss

    def _change_in_priority(self, before: Look, after: Look) -> tf.Tensor:
        """Both looks are one batch, for priorities that compare an input with its batch. A blank view pays nothing."""
        both = tf.nest.map_structure(lambda first, second: tf.concat([first, second], 0), before, after)
        record, priority = (
            _record_on_demand(self._all_fields, both.__getitem__, self.trainer.reader),
            self.agent.priority,
        )
        priority.calibrate(record)
        earlier, later = tf.split(priority(record), 2)
        priority.update(record, tf.concat([tf.ones_like(earlier), tf.zeros_like(later)], 0))  # each view counts once
        return tf.where(tf.math.is_finite(later - earlier), later - earlier, 0.0)

    def _scaled(self, changes: tf.Tensor) -> tf.Tensor:
        """In units of their running RMS, which is corrected for its start at zero as Adam's moments are."""
        mean_square = _SCALE_MEMORY * self._mean_square + (1 - _SCALE_MEMORY) * tf.reduce_mean(tf.square(changes))
        self._mean_square.assign(mean_square)
        weight = 1 - _SCALE_MEMORY ** tf.cast(self.policy_optimizer.iterations + 1, tf.float32)
        rewards = tf.math.divide_no_nan(changes, tf.sqrt(mean_square / weight))
        return tf.clip_by_value(rewards, -_LARGEST_REWARD, _LARGEST_REWARD)

    def train(self, views: np.ndarray) -> float:
        """Train the network on a batch of `views`, unweighted, and return its mean loss since `reset_metrics`."""
        return float(self._train(views))
