"""The passive learner, which weights each batch by its priority: PRL and its controls."""

import math
from typing import Any

import keras
import numpy as np

from prl_keras import selectors
from prl_keras.analysis.measurement import Observer
from prl_keras.analysis.preferences import Preference, observe_preference
from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.runs.divergence import check_loss
from prl_keras.runs.learner import Learner, Method, State, assign_values, values_of
from prl_keras.runs.make_parts import make_network, make_part, make_priority
from prl_keras.runs.measuring import measure_on_task
from prl_keras.selectors import Selector
from prl_keras.settings.runs import RunSettings
from prl_keras.storage.history import Entry, by_level
from prl_keras.storage.results import Outcome, Weighting
from prl_keras.storage.stored_run import StoredRun
from prl_keras.tasks.task import Task
from prl_keras.training.epochs import shares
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
    return int(by_priority(settings).may_reject_all)


_SELECTION = ("k", "epsilon", "selector", "winners_only")
_TRAINING = ("epochs", "batch_size", "learning_rate", "weight_decay")
PRL = Method("prl", by_priority, is_default=True)
UNIFORM = Method("uniform", at_random, ignores=("epsilon",), is_default=True)
FULL = Method("full", every_sample, ignores=_SELECTION, is_default=True)
YOKED = Method("yoked", as_the_batches_say, follows=PRL, is_default=True, revisions=_has_batches_to_skip)
UNTRAINED = Method("untrained", every_sample, ignores=_SELECTION + _TRAINING, trains=False, is_default=True)


class PassiveLearner(Learner):
    """Trains a `Prioritized` model on a task, and is measured after each epoch.

    A method's policy is a function from the settings to a selector.
    """

    name = "passive"
    schema = RunSettings
    methods = (PRL, UNIFORM, FULL, YOKED, UNTRAINED)
    settings: RunSettings
    task: Task
    model: Prioritized

    @classmethod
    def algorithm_version(cls, settings: RunSettings) -> int:
        """Return 2 for a Keras loss with its own way to reduce or to ignore a class, which is followed; else 1."""
        reduction = getattr(settings.loss, "reduction", "sum_over_batch_size")
        ignored_class = getattr(settings.loss, "ignore_class", None)
        return 1 + (reduction != "sum_over_batch_size" or ignored_class is not None)

    def reset(self, seed: int) -> None:
        """Make the compiled and built model of this seed."""
        settings, task = self.settings, self.task
        self.seed = seed
        self.model = Prioritized(
            make_network(settings, task, seed),
            make_priority(settings.priority, {"name": "Compression"}, task.energy),
            self.method.policy(settings),
            winners_only=settings.winners_only and "winners_only" not in self.method.ignores,
        )
        self.model.selector.check(settings.batch_size)
        if self.stops:
            task.schedule.boundaries(self.stops[-1])
        self.model.compile(task.optimizer(settings.learning_rate, settings.weight_decay), loss=settings.loss)
        self.model.check_savable()
        self.model.prepare(task.first_batch())
        self.observer = Observer(self.model)
        self._tallies: list[np.ndarray] = []  # for each epoch, who was shown and who won
        self._logs: dict[str, float] = {}
        self._yoke: np.ndarray | None = None
        self._batches: Any = None
        self._untrained: Preference | None = None

    def follow(self, leader: StoredRun) -> None:
        """Train on as many samples of each level, in each batch, as `leader` did."""
        self._yoke = leader.arrays("winners")["tally"]

    @property
    def steps_per_epoch(self) -> int:
        """The batches that the training stimuli fill."""
        return math.ceil(len(self.task.source.train) / self.settings.batch_size)

    @property
    def stops(self) -> range:
        """The end of each epoch."""
        epochs = self.settings.epochs if self.method.trains else 0
        return range(self.steps_per_epoch, epochs * self.steps_per_epoch + 1, self.steps_per_epoch)

    def advance(self, steps: int) -> None:
        """Train for the whole epochs that `steps` make up."""
        self._test_untrained()
        if self._batches is None:
            self._batches = self.task.train(self.settings.batch_size, self.seed, yoke=self._yoke)
        watch = keras.callbacks.LambdaCallback(on_train_batch_end=self._check_step)
        for _ in range(steps // self.steps_per_epoch):
            done = len(self._tallies)
            span = {"initial_epoch": done, "epochs": done + 1, "total_epochs": self.settings.epochs}
            logs = self.model.fit(self._batches, callbacks=[watch], verbose=0, **span).history
            self._logs = {name: values[0] for name, values in logs.items() if not name.startswith("share_")}
            self._tallies.append(np.asarray(self.model.tally))

    def _check_step(self, step: int, logs: dict[str, Any]) -> None:
        check_loss(float(logs["loss"]), self.model.selector, f"at step {step + 1} of epoch {len(self._tallies) + 1}")

    @property
    def _variables(self) -> list[keras.Variable]:
        return [*self.model.variables, *self.model.optimizer.variables]

    @property
    def state(self) -> State:
        """The weights of the network, the parts and the optimizer, and who has won so far."""
        return {**values_of(self._variables), "tallies": np.array(self._tallies)}

    @state.setter
    def state(self, state: State) -> None:
        self._test_untrained()
        assign_values(self._variables, state)
        self._tallies = list(state["tallies"])

    def _quick_test(self) -> Preference:
        """On few enough test stimuli to cost little beside an epoch."""
        task = self.task
        at_each_level = int(np.clip(len(task.source.train) // 120, 50, 500))
        count = at_each_level * len(task.levels) // task.design.levels_per_stimulus
        return observe_preference(self.observer, task, count)

    def _test_untrained(self) -> Preference:
        """It is put off until the weights are about to change, since checking a study's settings needs none."""
        if self._untrained is None:
            self._untrained = self._quick_test()
        return self._untrained

    def _shares(self, tally: np.ndarray) -> tuple[dict[str, float], dict[str, float]]:
        won, shown = (dict(zip(self.task.levels, values.tolist(), strict=True)) for values in shares(tally))
        return won, shown

    def measure(self) -> list[Entry]:
        """Return the last epoch's loss and winners, and a quick test."""
        won, shown = self._shares(self._tallies[-1])
        tested = self._quick_test()
        return [
            Entry("epoch", len(self._tallies)),
            *(Entry(name, value) for name, value in self._logs.items()),
            *by_level("share", won),
            *by_level("shown", shown),
            Entry("test_error", tested.mean_error()),
            Entry("test_error_expected", tested.mean_error(expected=True)),
            Entry("test_bias", tested.bias),
        ]

    def store_weights(self, run: StoredRun) -> None:
        """Keep the network after the first epoch and after every fifth."""
        epoch = len(self._tallies)
        if epoch == 1 or epoch % 5 == 0:
            with files.atomic(run.weights_file(epoch)) as scratch:
                self.model.model.save_weights(scratch)

    def conclude(self) -> Outcome:
        """Return the test on all stimuli, and who won in training."""
        untrained, winners, arrays = self._test_untrained(), {}, {}
        if self._tallies:
            tallies = np.array(self._tallies)
            winners["won_by_level"], winners["shown_by_level"] = self._shares(tallies)
            arrays["winners"] = {"tally": tallies}
        weighting = Weighting(
            winners_only=self.model.winners_only,
            effective_epsilon=getattr(self.model.selector, "effective_epsilon", None),
            untrained_bias=untrained.bias,
            n_monitored=len(untrained.rows),
            epochs=len(self._tallies),
            **winners,
        )
        steps = int(self.model.steps_done.numpy())
        tested = measure_on_task(self.observer, self.task, self.method.name, steps, self.seed)
        return tested.extended(arrays, weighting=weighting)
