"""The passive learner, which weights each batch by its priority: PRL and its controls."""

from typing import Any

import keras
import numpy as np

from prl_keras import selectors
from prl_keras.analysis.learning import Check, check_learning
from prl_keras.analysis.measurement import Observer
from prl_keras.analysis.preferences import Preference, observe_preference
from prl_keras.core import files, warm
from prl_keras.core.errors import UserError
from prl_keras.pipelines.plan import Plan
from prl_keras.priorities import Priority
from prl_keras.runs.divergence import check_loss
from prl_keras.runs.learner import Learner, Method, State, assign_values, values_of
from prl_keras.runs.make_parts import make_network, make_part, make_priority
from prl_keras.runs.measuring import measure_on_task
from prl_keras.runs.reusing import Dial, InitialValues, bring_up_to_date, copy_values, engine_key, without_epsilon
from prl_keras.selectors import Selector
from prl_keras.settings.describe import describe
from prl_keras.settings.length import LENGTH_SETTINGS, steps_per_epoch, total_steps
from prl_keras.settings.runs import RunSettings
from prl_keras.storage.history import Entry, by_level
from prl_keras.storage.results import Outcome, Weighting
from prl_keras.storage.stored_run import StoredRun
from prl_keras.tasks.task import Task
from prl_keras.training.epoch_loop import EpochLoop
from prl_keras.training.epochs import shares
from prl_keras.training.memory import check_fits, step_bytes
from prl_keras.training.prioritized import Prioritized


def by_priority(settings: RunSettings) -> Selector:
    """Return PRL's selector: the k best samples, unless the settings name another."""
    if settings.selector is None:
        return selectors.TopK(settings.k, settings.epsilon)
    return selectors.as_selector(make_part(Selector, settings.selector))


def at_random(settings: RunSettings) -> Selector:
    """Return a selector that deals PRL's weights to random samples."""
    if settings.selector is None:
        return selectors.Uniform(settings.k)
    return selectors.Shuffled(by_priority(settings))


def every_sample(settings: RunSettings) -> Selector:
    """Return the selector that leaves nothing out."""
    return selectors.Full()


def as_the_batches_say(settings: RunSettings) -> Selector:
    """Return the selector of a yoked run, whose batches carry their weights.

    Raises:
        UserError: Under `winners_only`, which needs a selector that knows its winners.
    """
    if settings.winners_only:
        raise UserError("The yoked control has no winners_only form.")
    return selectors.Full()


def _has_batches_to_skip(settings: RunSettings) -> int:
    return int(settings.selector is not None and by_priority(settings).may_reject_all)


_SELECTION = ("k", "epsilon", "selector", "winners_only")
_TRAINING = (*LENGTH_SETTINGS, "batch_size", "learning_rate", "weight_decay")
PRL = Method("prl", by_priority, is_default=True)
UNIFORM = Method("uniform", at_random, ignores=("epsilon",), is_default=True)
FULL = Method("full", every_sample, ignores=_SELECTION, is_default=True)
YOKED = Method("yoked", as_the_batches_say, follows=PRL, is_default=True, revisions=_has_batches_to_skip)
UNTRAINED = Method("untrained", every_sample, ignores=_SELECTION + _TRAINING, trains=False, is_default=True)


_EARLY_EPOCHS, _LONG_EPOCH = 30, 600
_MEASURE_STEPS, _WEIGHTS_STEPS = 240, 1200  # one and five of the paper's epochs
_ENGINES_KEPT = 6


def _steps_per_epoch(settings: RunSettings, task: Task) -> int:
    return steps_per_epoch(dict(settings), len(task.source.train))


def _total_steps(settings: RunSettings, task: Task) -> int:
    return total_steps(dict(settings), len(task.source.train))


class _Engine:
    """A prepared model with its compiled passes, which one run after another starts afresh."""

    def __init__(self, model: Prioritized, epsilon: Dial) -> None:
        self.model, self._epsilon = model, epsilon
        self.observer, self.loop = Observer(model), EpochLoop(model)
        self.variables = [*model.variables, *model.optimizer.variables]
        self._initial = InitialValues(self.variables)

    def restart(self, network: keras.Model, epsilon: float, learning_rate: float) -> None:
        self._initial.restore()
        copy_values(network.variables, self.model.model.variables)
        self._epsilon.set(epsilon)
        self.model.optimizer.learning_rate = learning_rate


class PassiveLearner(Learner):
    """Trains a `Prioritized` model on a task, and is measured at the ends of epochs.

    A method's policy is a function from the settings to a selector.
    """

    name = "passive"
    schema = RunSettings
    methods = (PRL, UNIFORM, FULL, YOKED, UNTRAINED)
    settings: RunSettings
    task: Task

    @classmethod
    def algorithm_version(cls, settings: RunSettings) -> int:
        """Return 2 for a Keras loss with its own way to reduce or to ignore a class, which is followed; else 1."""
        reduction = getattr(settings.loss, "reduction", "sum_over_batch_size")
        ignored_class = getattr(settings.loss, "ignore_class", None)
        return 1 + (reduction != "sum_over_batch_size" or ignored_class is not None)

    @classmethod
    def check(cls, settings: RunSettings, method: Method, task: Task) -> None:
        """Refuse more winners than a batch has samples, and too few steps for the task's schedule."""
        method.policy(settings).check(settings.batch_size)
        if method.trains:
            task.schedule.boundaries(_total_steps(settings, task))

    def reset(self, seed: int) -> None:
        """Put this seed's initial weights, with the run's ε and learning rate, into a compiled model."""
        settings, task = self.settings, self.task
        self.check(settings, self.method, task)
        self.seed, self.steps_per_epoch = seed, _steps_per_epoch(settings, task)
        self.total_steps = _total_steps(settings, task) if self.method.trains else 0
        self._network, self._selector = make_network(settings, task, seed), self.method.policy(settings)
        self._winners_only = settings.winners_only and "winners_only" not in self.method.ignores
        structure, epsilon = without_epsilon(self._selector)
        step = (describe(structure), self._winners_only, self.method.follows is None, settings.batch_size)
        inputs = (task.design, task.spectrogram, task.source.shape, task.source.rate, self.steps_per_epoch)
        has_labels = task.source.train.labels is not None
        key = engine_key(settings, self._network, task, step, inputs, has_labels, settings.loss, settings.weight_decay)
        self._engine = warm.reuse("passive engine", key, self._make_engine, most=_ENGINES_KEPT)
        self._engine.restart(self._network, epsilon, settings.learning_rate)
        self.observer, self.step_bytes = self._engine.observer, step_bytes(self._engine.model, self._largest_batch)
        self._twin: Prioritized | None = None
        self._tallies: list[np.ndarray] = []  # for each epoch, who was shown and who won
        self._logs: dict[str, float] = {}
        self.steps_done = self._last_steps = 0  # the second are those of the last `advance`
        self._yoke: np.ndarray | None = None
        self._is_started = False
        self._untrained: Preference | None = None

    @property
    def _largest_batch(self) -> int:
        return min(self.settings.batch_size, len(self.task.source.train))

    def _compiled(self, priority: Priority, selector: Selector) -> Prioritized:
        settings = self.settings
        model = Prioritized(self._network, priority, selector, winners_only=self._winners_only)
        model.compile(self.task.optimizer(settings.learning_rate, settings.weight_decay), loss=settings.loss)
        return model

    def _make_engine(self) -> "_Engine":
        priority = make_priority(self.settings.priority, {"name": "Compression"}, self.task.energy)
        self._compiled(priority, self._selector).check_savable()
        epsilon = Dial()
        model = self._compiled(priority, without_epsilon(self._selector, epsilon)[0])
        model.prepare(self.task.first_batch())
        check_fits(model, self._largest_batch)
        return _Engine(model, epsilon)

    @property
    def model(self) -> Prioritized:  # type: ignore[override]
        """The model so far, with this run's settings in its config. A later run may change it."""
        engine = self._engine.model
        self._twin = self._twin or self._compiled(engine.priority, self._selector)
        bring_up_to_date(self._twin, engine)
        return self._twin

    def follow(self, leader: StoredRun) -> None:
        """Train on as many samples of each level, in each batch, as `leader` did."""
        tally = leader.arrays("winners")["tally"]
        # Steps beyond the end of training are never taken, and mustn't look like batches without a winner.
        tally[~tally.any((2, 3))] = tally[0, 0]
        self._yoke = tally

    @property
    def depends_on_length(self) -> bool:
        """The stages of a schedule are shares of the whole training."""
        return self.task.schedule.changes and self.method.trains

    def _is_due(self, epoch: int, early_epochs: int, later_steps: int) -> bool:
        """Early on, every so many epochs. Later, whenever the steps pass a multiple, so tiny epochs cost nothing."""
        if epoch <= _EARLY_EPOCHS:
            return epoch % early_epochs == 0
        steps = epoch * self.steps_per_epoch
        return steps // later_steps > (steps - self.steps_per_epoch) // later_steps

    @property
    def stops(self) -> list[int]:
        """The ends of the first 30 epochs, then of one every 240 steps; the last step; in long epochs, every 240th."""
        ends = range(self.steps_per_epoch, self.total_steps, self.steps_per_epoch)
        due = [end for epoch, end in enumerate(ends, 1) if self._is_due(epoch, 1, _MEASURE_STEPS)]
        inside = range(_MEASURE_STEPS, self.total_steps, _MEASURE_STEPS) if self.steps_per_epoch > _LONG_EPOCH else ()
        return sorted({*due, *inside, self.total_steps} - {0})

    def advance(self, steps: int) -> None:
        """Train for `steps` more, which may start and end inside an epoch."""
        self.test_untrained()
        model, loop, task = self._engine.model, self._engine.loop, self.task
        if not self._is_started:
            plan = Plan(task.presenter, task.schedule, self.settings.batch_size, self.seed, False, self._yoke)
            loop.start(plan, self.total_steps / self.steps_per_epoch)
            self._is_started = True
        model.reset_metrics()
        self._last_steps, end = steps, self.steps_done + steps
        while self.steps_done < end:
            logs = self._train_within_epoch(end - self.steps_done)
        model.epochs_done.assign(self.steps_done // self.steps_per_epoch)
        self._logs = {name: float(value) for name, value in logs.items()}

    def _train_within_epoch(self, most_steps: int) -> dict[str, Any]:
        loop = self._engine.loop
        epoch, first = divmod(self.steps_done, self.steps_per_epoch)
        last = min(first + most_steps, self.steps_per_epoch)
        for step, logs in enumerate(loop.steps(epoch, first, last), first + 1):
            check_loss(float(logs["loss"]), self._selector, f"at step {step} of epoch {epoch + 1}")
        tally = loop.tally()
        if first == 0:
            self._tallies.append(np.zeros_like(tally))
        self._tallies[-1][first:last] = tally[first:last]
        self.steps_done += last - first
        return logs

    @property
    def state(self) -> State:
        """The weights of the network, the parts and the optimizer, and who has won so far."""
        return {**values_of(self._engine.variables), "tallies": np.array(self._tallies)}

    @state.setter
    def state(self, state: State) -> None:
        self.test_untrained()
        assign_values(self._engine.variables, state)
        self._tallies = list(state["tallies"])
        self.steps_done = self.steps_in(state)

    @staticmethod
    def steps_in(state: State) -> int:
        """Return the steps that led to a `state`: those that showed any sample."""
        return int(state["tallies"][..., 0].any(axis=-1).sum())

    def _quick_test(self, task: Task) -> Preference:
        """On few enough test stimuli to cost little beside an epoch."""
        at_each_level = int(np.clip(len(task.source.train) // 120, 50, 500))
        count = at_each_level * len(task.test_task.levels) // task.test_task.design.levels_per_stimulus
        return observe_preference(self.observer, task, count)

    def test_untrained(self) -> Preference:
        """Return a quick test of the initial weights. It is put off until they are about to change."""
        if self._untrained is None:
            self._untrained = self._yardstick = self._quick_test(self.task)
            if self.task.test_task is not self.task and self.observer.measure != "error":
                self._yardstick = self._quick_test(self.task.tested_on(None))
        return self._untrained

    def untrained_yardstick(self) -> Preference:
        """Return such a test on stimuli of the kind that it trains on, for a model that doesn't reconstruct."""
        self.test_untrained()
        return self._yardstick

    def check_learning(self) -> Check:
        """Hold the network as it is now against its yardstick."""
        return check_learning(self.observer, self.task, self.steps_done, self.untrained_yardstick)

    def _shares(self, tally: np.ndarray) -> tuple[dict[str, float], dict[str, float]]:
        won, shown = (dict(zip(self.task.levels, values.tolist(), strict=True)) for values in shares(tally))
        return won, shown

    def measure(self) -> list[Entry]:
        """Return the loss and the winners since the last stop, and a quick test."""
        epochs, within_epoch = divmod(self.steps_done, self.steps_per_epoch)
        first_epoch, first_step = divmod(self.steps_done - self._last_steps, self.steps_per_epoch)
        won, shown = self._shares(np.concatenate(self._tallies[first_epoch:])[first_step:])
        tested = self._quick_test(self.task)
        return [
            Entry("epoch", self.steps_done / self.steps_per_epoch if within_epoch else epochs),
            *(Entry(name, value) for name, value in self._logs.items()),
            *by_level("share", won),
            *by_level("shown", shown),
            Entry("test_error", tested.mean_error()),
            Entry("test_error_expected", tested.mean_error(expected=True)),
            Entry("test_bias", tested.bias),
        ]

    def store_weights(self, run: StoredRun) -> None:
        """Keep the network after the first epoch and every fifth up to the 30th, and then every 1,200 steps."""
        epoch = len(self._tallies)
        is_whole = self.steps_done % self.steps_per_epoch == 0
        if is_whole and (epoch == 1 or self._is_due(epoch, 5, _WEIGHTS_STEPS)):
            with files.atomic(run.weights_file(epoch)) as scratch:
                self._engine.model.model.save_weights(scratch)

    def conclude(self) -> Outcome:
        """Return the test on all stimuli, and who won in training."""
        untrained, winners, arrays = self.test_untrained(), {}, {}
        if self._tallies:
            tallies = np.array(self._tallies)
            winners["won_by_level"], winners["shown_by_level"] = self._shares(tallies)
            arrays["winners"] = {"tally": tallies}
        weighting = Weighting(
            winners_only=self._winners_only,
            effective_epsilon=getattr(self._selector, "effective_epsilon", None),
            untrained_bias=untrained.bias,
            n_monitored=len(untrained.rows),
            epochs=len(self._tallies),
            **winners,
        )
        tested = measure_on_task(
            self.observer, self.task, self.method.name, self.steps_done, self.seed, self.untrained_yardstick
        )
        return tested.extended(arrays, weighting=weighting)
