"""The agent, which moves its sensors to raise its priority, and learns from what it looks at."""

from typing import Any

import keras
import numpy as np

from prl_keras.analysis.learning import Check, best_gain, check_learning, choose_remedy
from prl_keras.analysis.measurement import Observer
from prl_keras.analysis.preferences import Preference, observe_preference, preference
from prl_keras.core import warm
from prl_keras.core.errors import UserError
from prl_keras.core.streams import Stream
from prl_keras.exploration import Environments, Eyes
from prl_keras.exploration.actor import ERRORS, VALUES, Actor
from prl_keras.exploration.memory import Memory
from prl_keras.exploration.steering import Responses, respond
from prl_keras.runs.divergence import check_loss
from prl_keras.runs.learner import Learner, Method, State, assign_values, values_of
from prl_keras.runs.learners import passive
from prl_keras.runs.make_parts import make_network, make_priority
from prl_keras.runs.make_task import make_task
from prl_keras.runs.measuring import as_learning, measure_on_task
from prl_keras.runs.reusing import InitialValues, copy_values, engine_key
from prl_keras.settings.agent import ActSettings
from prl_keras.settings.runs import LearnerSettings
from prl_keras.storage.history import Entry
from prl_keras.storage.results import Outcome, Steering
from prl_keras.storage.stored_run import MODEL, StoredRun
from prl_keras.tasks.active import ActiveTask
from prl_keras.training.agent import Agent, make_policy
from prl_keras.training.memory import check_fits, step_bytes
from prl_keras.training.saving import load_model

_ENGINES_KEPT = 3
_MEASURE_STEPS = 100
_MONITORED, _TESTED = 50, 1000  # test stimuli, each of which is shown at every offset
_BATCH_PER_WINNER = 5  # as in the paper


def ever_less(settings: ActSettings, step: int) -> float:
    """Return the share of random actions at a `step`. It falls from 1 to the `settings`' `exploration`."""
    return float(np.interp(step, [0, settings.exploration_steps], [1, settings.exploration]))


def always(settings: ActSettings, step: int) -> float:
    """Return 1, the share of random actions of an agent whose policy only learns on the side."""
    return 1.0


_OF_THE_NETWORK = ("batch_size", "memory", "learning_rate", "weight_decay")
ACTIVE = Method("active", ever_less, is_default=True)
RANDOM = Method("random", always, ignores=("exploration", "exploration_steps"), is_default=True)
UNTRAINED = Method("untrained", ever_less, ignores=_OF_THE_NETWORK, trains=False, is_default=True)
FROZEN = [
    Method(f"frozen-{leader.name}", ever_less, follows=leader, trains=False)
    for leader in (ACTIVE, passive.PRL, passive.UNIFORM)
]


class AgentLearner(Learner):
    """Moves in a batch of episodes. After each move its policy learns from the reward, and its network from memory.

    A method's policy is a function from the settings and the step to the share of random actions. Under a method that
    doesn't train, the network is frozen and only the policy learns.
    """

    name = "agent"
    schema = ActSettings
    methods = (ACTIVE, RANDOM, UNTRAINED, *FROZEN)
    settings: ActSettings
    task: ActiveTask

    @classmethod
    def load_task(cls, settings: ActSettings) -> ActiveTask:
        """Return the task that the settings describe."""
        task = make_task(settings)
        if not isinstance(task, ActiveTask):
            raise UserError("An agent needs a task in which it can move: vergence, orienting, or a prl.ActiveTask.")
        if not isinstance(task.test_task, ActiveTask):
            raise UserError("An agent is tested by moving, so the task that it is tested on must be an ActiveTask too.")
        return task

    @classmethod
    def leader(cls, settings: ActSettings, method: Method) -> tuple[type[Learner], dict[str, Any]]:
        """Return the run that raises the network, on as many samples as the active agent's trains on."""
        assert method.follows is not None
        if method.follows is ACTIVE:
            return super().leader(settings, method)
        shared = (*LearnerSettings.model_fields, "steps", "learning_rate", "weight_decay", "validation")
        winners = {"k": settings.batch_size, "batch_size": _BATCH_PER_WINNER * settings.batch_size}
        given = {name: getattr(settings, name) for name in shared}
        return passive.PassiveLearner, {**given, **winners, "method": method.follows.name}

    @classmethod
    def check(cls, settings: ActSettings, method: Method, task: ActiveTask) -> None:
        """Refuse a rearing that the task can't show, or that the passive learner would have to undergo."""
        if settings.rearing is not None and method.follows not in (None, ACTIVE):
            raise UserError(f"A rearing can't apply to {method.name}, since a passive learner raises its network.")
        _impaired_eyes(settings).check(task)

    def reset(self, seed: int) -> None:
        """Put this seed's initial weights into a compiled actor, with new episodes and an empty memory."""
        settings, task = self.settings, self.task
        self.check(settings, self.method, task)
        self.seed, self.steps_done = seed, 0
        self._network = make_network(settings, task, seed)
        key = engine_key(settings, self._network, task, task.moves, settings.sees, settings.weight_decay)
        self.actor, self.observer, initial = warm.reuse("agent engine", key, self._make_engine, most=_ENGINES_KEPT)
        initial.restore()
        actor, policy_seed = self.actor, int(Stream.POLICY.generator(seed).integers(2**31))
        copy_values(self._network.variables, actor.agent.model.variables)
        copy_values(make_policy(actor.features, len(task.moves), policy_seed).variables, actor.agent.policy.variables)
        actor.trainer.draw_seed.assign(seed)
        actor.trainer.optimizer.learning_rate = settings.learning_rate
        actor.policy_optimizer.learning_rate = settings.policy_learning_rate
        largest_batch = max(settings.batch_size, settings.environments)
        check_fits(actor.trainer, largest_batch)
        self.step_bytes = step_bytes(actor.trainer, largest_batch)
        self.environments = Environments(task, settings.environments)
        self.memory = Memory(task, settings.memory, _impaired_eyes(settings))
        self._logs: list[dict[str, float]] = []  # of each step of the last `advance`

    def _make_engine(self) -> tuple[Actor, Observer, InitialValues]:
        settings, task = self.settings, self.task
        priority = make_priority(settings.priority, {"name": "Compression"}, task.energy)
        optimizer = task.optimizer(settings.learning_rate, settings.weight_decay)
        example = task.first_batch()["stimuli"]
        actor = Actor(self._network, priority, optimizer, task.moves.tolist(), settings.sees, example)
        actor.agent.check_savable()
        return actor, Observer(actor.agent), InitialValues(actor.variables)

    def follow(self, leader: StoredRun) -> None:
        """Take the network that the `leader` raised."""
        copy_values(load_model(leader.path / MODEL, compile=False).model.variables, self.actor.agent.model.variables)

    @property
    def model(self) -> Agent:  # type: ignore[override]
        """The agent so far, with this run's settings in its config. A later run may change it."""
        engine = self.actor.agent
        copy_values(engine.model.variables, self._network.variables)
        return Agent(self._network, engine.priority, engine.policy, self.task.moves.tolist(), self.settings.sees)

    @property
    def depends_on_length(self) -> bool:
        """A longer run would freeze a network that was raised for longer."""
        return self.method.follows is not None

    @property
    def stops(self) -> list[int]:
        """Every hundredth step, and the last."""
        return [*range(_MEASURE_STEPS, self.settings.steps, _MEASURE_STEPS), self.settings.steps]

    def advance(self, steps: int) -> None:
        """Make `steps` more moves in each episode, and learn after each."""
        self.task.cache_views()
        self.actor.trainer.reset_metrics()
        self._logs = [self._step() for _ in range(steps)]

    def _eyes_at(self, step: int) -> Eyes:
        rearing = self.settings.rearing
        return self.memory.impaired if rearing is not None and rearing.covers(step) else Eyes()

    def _step(self) -> dict[str, float]:
        settings, actor, environments, step = self.settings, self.actor, self.environments, self.steps_done
        if environments.eyes != self._eyes_at(step):
            environments.eyes = self._eyes_at(step)
        if step % self.task.episode == 0:
            environments.reset(seed=int(Stream.EPISODES.generator(self.seed, step).integers(2**63)))
        self.memory.add(environments.rows, environments.offsets, environments.eyes != Eyes())

        rng, before = Stream.MOVES.generator(self.seed, step), actor.look(environments.views)
        explores = rng.random(settings.environments) < self.method.policy(settings, step)
        random_actions = rng.integers(len(self.task.moves), size=settings.environments)
        actions = np.where(explores, random_actions, np.argmax(before[VALUES], 1))
        views, *_ = environments.step(actions)
        rewards = actor.reinforce(before, actions, actor.look(views), settings.discount)
        logs = {"reward": rewards.mean(), "training_error": np.abs(environments.offsets).mean() * self.task.unit}
        if self.method.trains:
            logs["loss"] = actor.train(self.memory.recall(settings.batch_size, rng))
            check_loss(logs["loss"], None, f"at step {step + 1}")
        self.steps_done += 1
        return logs

    @property
    def state(self) -> State:
        """The weights, the memory, and where the episodes stand."""
        episodes = np.stack([self.environments.rows, self.environments.offsets])
        counted = {"steps": np.array(self.steps_done)}
        return {**values_of(self.actor.variables), "memory": self.memory.notes, "episodes": episodes, **counted}

    @state.setter
    def state(self, state: State) -> None:
        self.task.cache_views()
        assign_values(self.actor.variables, state)
        self.steps_done, self.memory.notes = self.steps_in(state), state["memory"]
        self.environments.eyes = self._eyes_at(self.steps_done - 1)
        rows, offsets = state["episodes"]
        self.environments.place(rows, offsets, self.steps_done % self.task.episode)

    @staticmethod
    def steps_in(state: State) -> int:
        """Return the steps that led to a `state`."""
        return int(state["steps"])

    def responses(self, count: int = _TESTED, eyes: Eyes | None = None) -> Responses:
        """Return what it does with `count` test stimuli at most, through healthy eyes or these `eyes`."""
        tested = self.task.test_task
        assert isinstance(tested, ActiveTask)
        return respond(self.actor.look, tested, count, self.settings.environments, eyes or Eyes())

    def measure(self) -> list[Entry]:
        """Return the means since the last stop, and a quick test with healthy eyes."""
        means = {name: float(np.mean([logs[name] for logs in self._logs])) for name in ("reward", "training_error")}
        tested = observe_preference(self.observer, self.task, _MONITORED)
        return [
            Entry("step", self.steps_done),
            Entry("loss", self._logs[-1].get("loss")),
            *(Entry(name, mean) for name, mean in means.items()),
            Entry("final_error", self.responses(_MONITORED).final_error),
            Entry("test_error", tested.mean_error()),
            Entry("test_bias", tested.bias),
        ]

    def untrained_yardstick(self) -> Preference:
        """Return a test of the initial weights, for a network that doesn't reconstruct."""
        network: keras.Model = make_network(self.settings, self.task, self.seed)
        return preference(network, self.task.tested_on(None), limit=_MONITORED)

    def check_learning(self) -> Check:
        """Hold the network against its yardstick. One that is still impaired is tested as it sees."""
        is_impaired = self.method.trains and self._eyes_at(self.steps_done - 1) != Eyes()
        if not is_impaired or self.observer.measure != "error":
            return check_learning(self.observer, self.task, self.steps_done, self.untrained_yardstick)
        rng, size = Stream.HELD_OUT.generator(self.seed), self.settings.environments
        seen, held_out = (
            [self.memory.recall(size, rng, held_out) for _ in range(-(-_TESTED // size))] for held_out in (False, True)
        )
        ours = np.mean([self.actor.look(views)[ERRORS] for views in held_out])
        gain = best_gain(np.array([ours]), np.array([np.square(held_out - np.mean(seen, (0, 1))).mean()]))
        return Check(gain, "constant", choose_remedy(gain, self.steps_done, len(self.task.source.train)))

    def conclude(self) -> Outcome:
        """Return where the agent steers, and the test of its network that any learner gets."""
        task, eyes = self.task, self._eyes_at(self.steps_done - 1)
        healthy = self.responses()
        as_reared = self.responses(eyes=eyes) if eyes.blur or eyes.closed else healthy
        is_raised = self.method.trains or self.method.follows is not None
        steering = Steering(
            final_error=healthy.final_error,
            final_error_as_reared=None if as_reared is healthy else as_reared.final_error,
            error_by_move=healthy.error_by_move().tolist(),
            preferred_offset=task.offsets[as_reared.errors.mean(0).argmin()] * task.unit,
            unit=task.unit_name,
            n_steered=len(healthy.rows),
            trained_on=self.steps_done * self.settings.batch_size if is_raised else 0,
        )
        tested = measure_on_task(self.observer, task, self.method.name, self.steps_done, self.seed, check=False)
        arrays = {"steering": _steering_arrays(healthy, as_reared)}
        return tested.extended(arrays, steering=steering, learning=as_learning(self.check_learning()))


def _impaired_eyes(settings: ActSettings) -> Eyes:
    rearing = settings.rearing
    return Eyes() if rearing is None else Eyes(rearing.squint, rearing.blur, rearing.closed)


def _steering_arrays(healthy: Responses, as_reared: Responses) -> dict[str, np.ndarray]:
    """The examples are the first test stimuli, from the outermost starts in turn, however their episodes go."""
    task, examples = healthy.task, np.arange(min(3, len(healthy.rows)))
    paths = healthy.episodes()[:, examples, -(examples % 2)].T
    views = [
        task.view(task.source.test, np.full(len(path), row), path)
        for row, path in zip(healthy.rows, paths, strict=False)
    ]
    return {
        "offsets": task.offsets * task.unit,
        "moves": task.moves * task.unit,
        "choices": healthy.choices(),
        "errors": healthy.errors.mean(0),
        "errors_as_reared": as_reared.errors.mean(0),
        "episode_offsets": paths * task.unit,
        "episode_views": np.stack(views),
    }
