"""The bandit, which takes its priority as a reward and chooses where its next input comes from."""

import json
from collections.abc import Hashable, Mapping
from typing import Any

import keras
import numpy as np

from prl_keras import exploration
from prl_keras.analysis.disentanglement import mir
from prl_keras.analysis.learning import Check, Yardstick, best_gain, choose_remedy
from prl_keras.analysis.measurement import Observer
from prl_keras.analysis.preferences import Preference, preference
from prl_keras.core import warm
from prl_keras.core.component import call_checked
from prl_keras.core.errors import UserError
from prl_keras.core.own_code import OwnCode
from prl_keras.core.streams import Stream
from prl_keras.exploration import STRATEGIES, Boltzmann, Explorer, FactorWorld, World
from prl_keras.exploration.rewards import Rewarder
from prl_keras.models import CoupledAdam
from prl_keras.models.reader import Reader
from prl_keras.pipelines import sources
from prl_keras.pipelines.schedule import level_index
from prl_keras.priorities import Priority, SimilarityNovelty
from prl_keras.runs.divergence import check_loss
from prl_keras.runs.learner import Learner, Method, State, assign_values, values_of
from prl_keras.runs.make_parts import make_network, make_priority
from prl_keras.runs.make_task import make_task, task_key
from prl_keras.runs.measuring import CodeTest, as_learning, measure_on_task
from prl_keras.runs.reusing import InitialValues, bring_up_to_date, copy_values, engine_key
from prl_keras.selectors import Full
from prl_keras.settings.describe import describe
from prl_keras.settings.runs import ExploreSettings
from prl_keras.storage.history import Entry
from prl_keras.storage.results import Choices, Outcome, Result
from prl_keras.training.memory import check_fits, step_bytes
from prl_keras.training.prioritized import Prioritized

_ENGINES_KEPT = 4
_HELD_OUT = 250
_FOR_TASKS_ONLY = ("n_train", "n_test", "test_data", "test_source", "expected", "schedule", "spectrogram")


def by_reward(settings: ExploreSettings, world: World) -> Boltzmann:
    """Return the agent that favours the arms that have paid most."""
    settings.refuse_unused(("arm",), "it is for the agent fixed")
    return Boltzmann(len(world.arms), settings.inverse_temperature, settings.alternate)


def at_random(settings: ExploreSettings, world: World) -> Boltzmann:
    """Return the agent that ignores its rewards."""
    settings.refuse_unused(("arm",), "it is for the agent fixed")
    return exploration.RandomArm(len(world.arms))


def one_arm(settings: ExploreSettings, world: World) -> Boltzmann:
    """Return the agent that always pulls `settings.arm`.

    Raises:
        UserError: If that is not set, or is none of the world's arms.
    """
    if settings.arm is None:
        raise UserError(f"The agent fixed needs the setting arm: one of {', '.join(world.arms)}.")
    return exploration.FixedArm(len(world.arms), level_index(settings.arm, world.arms))


NOVELTY = Method("novelty", by_reward, ignores=("arm",), is_default=True)
RANDOM = Method("random", at_random, ignores=("arm", "inverse_temperature", "alternate"), is_default=True)
FIXED = Method("fixed", one_arm, ignores=("inverse_temperature", "alternate"))


def standardises(settings: ExploreSettings) -> bool:
    """Return whether rewards are standardised. By default all are, but similarity novelty in the paper's worlds."""
    if settings.standardise is not None:
        return settings.standardise
    given = {} if settings.priority is None else settings.priority
    is_named = isinstance(given, Mapping) and given.get("name", "SimilarityNovelty") == "SimilarityNovelty"
    return settings.world is None or not (is_named or isinstance(given, SimilarityNovelty))


class BanditLearner(Learner):
    """Learns and explores in rounds, and learns once more at the end. Its task is a `World`.

    A method's policy is a function from the settings and the world to an agent.
    """

    name = "bandit"
    schema = ExploreSettings
    methods = (NOVELTY, RANDOM, FIXED)
    #: The settings that ask for this learner, since no other can use them.
    OWN_TASKS = frozenset({"world", "arms"})
    settings: ExploreSettings
    task: World

    @classmethod
    def load_task(cls, settings: ExploreSettings) -> World:
        """Return the world that the settings describe."""
        if isinstance(settings.arms, dict):
            settings.refuse_unused((*_FOR_TASKS_ONLY, "data", "options"), "the arms name their own data")
            arms = {name: sources.load(data, **settings.source) for name, data in settings.arms.items()}
            return exploration.SourceWorld(arms)
        if settings.world is None:
            return exploration.TaskWorld(make_task(settings))
        settings.refuse_unused((*_FOR_TASKS_ONLY, "source"), "it is for tasks, not for worlds")
        generator: exploration.Generator
        if settings.world == "synthetic":
            settings.refuse_unused(("data",), "the synthetic world makes its own")
            generator = call_checked(exploration.MLPGenerator, settings.options, seed=settings.seed)
        elif settings.data == "sample":
            generator = call_checked(exploration.RenderedScenes, settings.options)
        else:
            generator = call_checked(exploration.Shapes3D, settings.options, data=settings.data)
        return FactorWorld(generator) if settings.arms is None else FactorWorld(generator, settings.arms)

    @classmethod
    def task_key(cls, settings: ExploreSettings, code: OwnCode | None = None) -> Hashable:
        """Return a value that is equal for settings that give the same world."""
        seed = settings.seed if settings.world == "synthetic" else None  # that world is drawn anew for each seed
        arms = settings.arms if isinstance(settings.arms, dict) else {}
        objects = tuple(id(data) for data in arms.values() if not isinstance(data, str))
        return task_key(settings, code), settings.world, json.dumps(describe(settings.arms)), objects, seed

    @classmethod
    def algorithm_version(cls, settings: ExploreSettings) -> int:
        """Return 1, and one more each for standardised rewards and for the discrete factors that DCI classifies."""
        return 1 + standardises(settings) + (settings.world == "shapes")

    def reset(self, seed: int) -> None:
        """Put this seed's initial weights into a compiled explorer, with a new agent and an empty buffer."""
        settings, world = self.settings, self.task
        self.seed = seed
        self.batch_size = settings.batch_size or world.training["batch_size"]
        self._agent, self._network = self.method.policy(settings, world), make_network(settings, world, seed)
        step = (describe(world.priority), world.training["weight_decay"], standardises(settings))
        key = engine_key(settings, self._network, world, step)
        self.explorer, self._observer, initial = warm.reuse("bandit engine", key, self._make_engine, most=_ENGINES_KEPT)
        initial.restore()
        engine = self.explorer.model
        copy_values(self._network.variables, engine.model.variables)
        engine.optimizer.learning_rate = self._learning_rate
        self.explorer.restart(world, self._agent, settings.initial + settings.rounds * settings.pulls, seed)
        check_fits(engine, self.batch_size)
        self.step_bytes = step_bytes(engine, self.batch_size)
        if settings.survey and world.generator is None:
            raise UserError("survey compares a world's sampling strategies, so it needs the world synthetic or shapes.")
        for given in settings.survey.values():
            self._make_reward(given)(self.explorer.model.reader(world.sample(0, 2, np.random.default_rng(0))))
        self._code_test = (
            None if world.generator is None else CodeTest(self.explorer.model.reader, world.generator, seed)
        )
        self._last_round: list[Entry] = []

    @property
    def _learning_rate(self) -> float:
        return self.settings.learning_rate or self.task.training["learning_rate"]

    def _make_optimizer(self) -> CoupledAdam:
        return CoupledAdam(self._learning_rate, self.task.training["weight_decay"])

    def _make_engine(self) -> tuple[Explorer, Observer, InitialValues]:
        parts = (self._network, self._make_reward(self.settings.priority), self._agent, self._make_optimizer())
        explorer = Explorer(self.task, *parts, capacity=0, standardise=standardises(self.settings))
        explorer.model.check_savable()
        return explorer, Observer(explorer.model), InitialValues(explorer.variables)

    @property
    def model(self) -> Prioritized:  # type: ignore[override]
        """The model so far, with this run's settings in its config. A later run may change it."""
        engine = self.explorer.model
        twin = Prioritized(self._network, engine.priority, Full(), seed=self.seed)
        twin.compile(self._make_optimizer())
        bring_up_to_date(twin, engine)
        return twin

    def _make_reward(self, given: Any) -> Priority:
        return make_priority(given, self.task.priority, self.task.energy)

    @property
    def steps_done(self) -> int:  # type: ignore[override]
        """Those of the rounds so far."""
        return int(self.explorer.model.steps_done.numpy())

    @property
    def stops(self) -> range:
        """The end of each round."""
        steps = self.settings.steps
        return range(steps, (self.settings.rounds + 1) * steps + 1, steps)

    def advance(self, steps: int) -> None:
        """Do the whole rounds that `steps` make up: learn, and in all but the last, explore."""
        explorer, settings = self.explorer, self.settings
        if not explorer.pulled:
            explorer.initialise(settings.initial)
        for _ in range(steps // settings.steps):
            number, samples = len(explorer.pulled), len(explorer.buffer)
            loss = explorer.learn(settings.steps, self.batch_size)
            check_loss(loss, explorer.model.selector, f"in round {number}")
            self._last_round = [Entry("round", number), Entry("samples", samples), Entry("loss", loss)]
            if number <= settings.rounds:
                self._last_round += self._pull_entries(explorer.explore(settings.pulls))
            else:
                explorer.rewarder.calibrate(explorer.experience())  # the saved priority must suit the saved network

    def _pull_entries(self, rewards: np.ndarray) -> list[Entry]:
        entries = []
        for index, arm in enumerate(self.task.arms):
            pulled = self.explorer.pulled[-1] == index
            entries += [
                Entry("share", pulled.mean(), arm),
                Entry("reward", rewards[pulled].mean() if pulled.any() else None, arm),
                Entry("value", self.explorer.agent.values[index], arm),
            ]
        return entries

    @property
    def state(self) -> State:
        """The weights, the agent's values, and the arms that were pulled, from which the buffer can be rebuilt."""
        agent = self.explorer.agent
        pulled = np.array(self.explorer.pulled[1:])
        return {**values_of(self.explorer.variables), "values": agent.values, "counts": agent.counts, "pulled": pulled}

    @state.setter
    def state(self, state: State) -> None:
        explorer = self.explorer
        assign_values(explorer.variables, state)
        explorer.agent.values, explorer.agent.counts = state["values"].copy(), state["counts"].copy()
        explorer.pulled.clear()
        explorer.initialise(self.settings.initial)
        for arms in state["pulled"]:
            explorer.replay(arms)

    def measure(self) -> list[Entry]:
        """Return the last round's loss and pulls, and the code's MIR where the factors are known."""
        scores = [] if self._code_test is None else [Entry("mir", mir(*self._code_test.codes_and_factors()))]
        overall = [entry for entry in self._last_round if entry.level is None]
        return [*overall, *scores, *(entry for entry in self._last_round if entry.level is not None)]

    def conclude(self) -> Outcome:
        """Return what the agent chose, and a test on the task or of the code."""
        world, method, steps = self.task, self.method.name, self.steps_done
        choices = self._choices(steps)
        if world.task is not None:
            tested = measure_on_task(self._observer, world.task, method, steps, self.seed, self._test_untrained)
            return tested.extended(choices=choices, data=world.name)
        assert self._code_test is not None
        rng = np.random.default_rng(0)
        examples = {"stimuli": [world.sample(arm, 8, rng) for arm in range(len(world.arms))]}
        scores, code_arrays = self._code_test.scores()
        surveyed = {
            f"novelty_{name}_{strategy}": mean
            for name, means in choices.survey.items()
            for strategy, mean in means.items()
        }
        learning = as_learning(self._check_in_world(steps))
        result = Result(method, world.name, steps, choices=choices, code=scores, other=surveyed, learning=learning)
        return Outcome(result, {"examples": examples, "code": code_arrays})

    def _untrained_network(self) -> keras.Model:
        return make_network(self.settings, self.task, self.seed)

    def _test_untrained(self) -> Preference:
        assert self.task.task is not None
        return preference(self._untrained_network(), self.task.task.tested_on(None), limit=_HELD_OUT)

    def _check_in_world(self, steps: int) -> Check:
        """A world has no test split, so fresh samples of each arm that it pulled are held out."""
        world, explorer = self.task, self.explorer
        rng = Stream.HELD_OUT.generator(self.seed)
        samples = [world.sample(arm, _HELD_OUT, rng) for arm in np.unique(np.concatenate(explorer.pulled)).tolist()]
        records = [explorer.model.reader(x) for x in samples]
        yardstick: Yardstick
        if records[0].has("error"):
            yardstick, mean = "constant", explorer.experience().mean(0)
            ours, theirs = [record.error for record in records], [np.square(x - mean) for x in samples]
        else:
            yardstick, untrained = "untrained", Reader(self._untrained_network())
            ours, theirs = [record.loss for record in records], [untrained(x).loss for x in samples]
        gain = best_gain(*(np.array([np.mean(each) for each in errors]) for errors in (ours, theirs)))
        return Check(gain, yardstick, choose_remedy(gain, steps, len(explorer.buffer)))

    def _choices(self, steps: int) -> Choices:
        explorer, world = self.explorer, self.task
        pulls = int(explorer.agent.counts.sum())
        counts = explorer.agent.counts if pulls else np.bincount(explorer.pulled[0], minlength=len(world.arms))
        shares = counts / counts.sum()
        known: dict[str, Any] = {}
        is_disentangled = np.array(world.strategies) == "disentangled"
        if world.generator is not None or is_disentangled.any():
            known["disentangled_share"] = shares[is_disentangled].sum()
        if self.settings.survey:
            known["survey"] = {name: self._survey(given) for name, given in self.settings.survey.items()}
        return Choices(
            agent=self.method.name,
            reward=type(explorer.model.priority).__name__,
            standardised=explorer.standardise,
            share_by_arm=dict(zip(world.arms, shares, strict=True)),
            pulls=pulls,
            trained_on=steps * self.batch_size,
            **known,
        )

    def _survey(self, given: Any) -> dict[str, float]:
        """The mean reward over a sequence of 1,000 samples of each strategy, each time with fresh novelty weights."""
        priority, generator = self._make_reward(given), self.task.generator
        assert generator is not None
        rewarder = Rewarder(self.explorer.model.reader, priority)
        rewarder.calibrate(self.explorer.experience())
        fresh, means = priority.get_weights(), {}
        for index, strategy in enumerate(STRATEGIES):
            priority.set_weights(fresh)
            factors = generator.factors(strategy, 1000, Stream.SURVEY.generator(self.seed, index))
            rewards = []
            for seed, block in enumerate(np.split(factors, 20)):
                offer = rewarder.offer(generator.render(block), seed)
                for turns in np.array_split(range(len(block)), 2):
                    rewards += offer.pull(turns.tolist()).tolist()
            means[strategy] = float(np.mean(rewards))
        return means
