"""The contract of a learner, which is all that the runner, studies and searches know of one."""

import abc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import keras
import numpy as np

from prl_keras.core.own_code import OwnCode
from prl_keras.runs.make_task import make_task, task_key
from prl_keras.settings.runs import LearnerSettings
from prl_keras.storage.history import Entry
from prl_keras.storage.results import Outcome
from prl_keras.storage.stored_run import StoredRun

#: All that a learner needs to go on exactly where it stopped, as named arrays.
State = dict[str, np.ndarray]


@dataclass(frozen=True)
class Method:
    """One way for a learner to act on its priority: the treatment, or a control.

    Attributes:
        name: What settings and tables call it.
        policy: Makes what acts, from the run's settings: such as a passive learner's selector.
        ignores: The settings that have no effect on it. Runs of a study that differ only in these are one run.
        follows: The method whose finished run it needs, with the same settings otherwise.
        trains: False for a control whose network is tested as it starts.
        is_default: Whether a study runs it when it names no methods.
        revisions: How often its results have changed, for the given settings. It adds to the algorithm version.
        is_registered: Set by `register_method`. The code of such a method is a part of its runs' identity.
    """

    name: str
    policy: Callable[..., Any]
    ignores: tuple[str, ...] = ()
    follows: "Method | None" = None
    trains: bool = True
    is_default: bool = False
    revisions: Callable[[Any], int] = lambda settings: 0
    is_registered: bool = False


class Learner(abc.ABC):
    """Something that learns from a task in steps, and can be measured, stopped and resumed.

    The runner calls `reset`, and sets `state` if it resumes. Then, up to each of `stops`, it calls `advance` and
    `measure`, and from time to time stores `state`. At the end it calls `conclude`.

    Args:
        settings: The run's settings.
        method: The one that they name.
        task: What `load_task` gave for them.

    Attributes:
        name: What a study's setting `learner` calls this kind.
        schema: The class of its settings.
        methods: Its methods. Studies compare the first with each of the others.
        model: After `reset`, the Keras model to save and export; or None if there is none.
        steps_done: The steps that it has trained for.
        step_bytes: After `reset`, about how much memory a step needs. It limits the default number of workers.
    """

    name: ClassVar[str]
    schema: ClassVar[type[LearnerSettings]]
    methods: ClassVar[Sequence[Method]]
    model: Any = None
    steps_done: int = 0
    step_bytes: int = 0

    def __init__(self, settings: Any, method: Method, task: Any) -> None:
        self.settings, self.method, self.task = settings, method, task

    @classmethod
    def load_task(cls, settings: Any) -> Any:
        """Return what the learner is shown: by default a `Task`. Anything else needs a method `data_facts`.

        Raises:
            UserError: If the settings or the data give none.
        """
        return make_task(settings)

    @classmethod
    def task_key(cls, settings: Any, code: OwnCode | None = None) -> Any:
        """Return a value that is equal for `settings` that give the same task. `code` hashes a user's objects."""
        return task_key(settings, code)

    @classmethod
    def algorithm_version(cls, settings: Any) -> int:
        """Return a number that rises whenever these settings come to give other results on the same data."""
        return 1

    @classmethod
    def leader(cls, settings: Any, method: Method) -> tuple[type["Learner"], dict[str, Any]]:
        """Return the kind and the settings of the run that a `method` follows. By default only the method differs."""
        assert method.follows is not None
        return cls, {**dict(settings), settings.method_setting: method.follows.name}

    @classmethod  # noqa: B027  (it may be left as it is)
    def check(cls, settings: Any, method: Method, task: Any) -> None:
        """Refuse numbers that don't suit each other, without making a model. A study asks this of every setting.

        Raises:
            UserError: With the remedy.
        """

    @abc.abstractmethod
    def reset(self, seed: int) -> None:
        """Become the untrained learner of this seed.

        Raises:
            UserError: For anything in the settings that would stop it later.
        """

    def follow(self, leader: StoredRun) -> None:
        """Take what is needed from the finished run of the method that this one follows."""
        raise NotImplementedError(f"{type(self).__name__} has no method that follows another.")

    @property
    @abc.abstractmethod
    def stops(self) -> Sequence[int]:
        """The numbers of steps after which the learner is measured. The last is the length of its training."""

    @property
    def depends_on_length(self) -> bool:
        """Whether its first steps would differ in a longer run, so that a finished one can't be trained further."""
        return True

    @abc.abstractmethod
    def advance(self, steps: int) -> None:
        """Train for `steps` more, which lead to the next of `stops`.

        Raises:
            UserError: If training diverges.
        """

    @property
    @abc.abstractmethod
    def state(self) -> State:
        """All that has changed since `reset`. Assigning it puts the learner where it then stood."""

    @state.setter
    @abc.abstractmethod
    def state(self, state: State) -> None: ...

    @abc.abstractmethod
    def measure(self) -> list[Entry]:
        """Return a row of the history. Measuring must not change what the learner goes on to do."""

    def store_weights(self, run: StoredRun) -> None:  # noqa: B027  (most learners keep none)
        """Keep the weights of this moment in the run's folder, if they are worth it."""

    @abc.abstractmethod
    def conclude(self) -> Outcome:
        """Test the trained learner, and return all that is to be stored."""


def values_of(variables: Sequence[keras.Variable]) -> State:
    """Return the values of some variables, as a part of a learner's state."""
    return {f"variable_{index}": variable.numpy() for index, variable in enumerate(variables)}


def assign_values(variables: Sequence[keras.Variable], state: Mapping[str, np.ndarray]) -> None:
    """Give the variables the values that `values_of` put into `state`."""
    for index, variable in enumerate(variables):
        variable.assign(state[f"variable_{index}"])
