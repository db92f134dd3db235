"""A run before it starts: what was asked for, and then what that stands for on the data as it is."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from prl_keras.core import warm
from prl_keras.core.errors import check_choice
from prl_keras.core.origin import is_shipped
from prl_keras.core.own_code import OwnCode
from prl_keras.runs.learner import Learner, Method
from prl_keras.settings.runs import LearnerSettings
from prl_keras.storage.identity import Identity
from prl_keras.storage.run_folder import RunFolder

_TASKS_KEPT = 2


def find_method(learner: type[Learner], name: Any) -> Method:
    """Return the learner's method of this name.

    Raises:
        UserError: If it has none.
    """
    methods = {method.name: method for method in learner.methods}
    check_choice(learner.schema.method_setting, name, methods)
    return methods[name]


@dataclass(frozen=True)
class Request:
    """A run that was asked for. No data has been read for it.

    Attributes:
        learner: The kind of learner.
        method: Its method.
        settings: The checked settings.
    """

    learner: type[Learner]
    method: Method
    settings: LearnerSettings

    @classmethod
    def parse(cls, learner: type[Learner], given: Mapping[str, Any]) -> Self:
        """Return the request for these settings.

        Raises:
            UserError: If one is unknown or wrong.
        """
        settings = learner.schema.parse(given)
        return cls(learner, find_method(learner, getattr(settings, settings.method_setting)), settings)

    def changed(self, **changes: Any) -> Self:
        """Return the same request with some settings changed, but not the method."""
        return type(self)(self.learner, self.method, self.settings.changed(changes))

    def without_ignored(self) -> Self:
        """Return the request with defaults for all that its method ignores, so that studies share their controls."""
        fields = self.learner.schema.model_fields
        defaults = {name: fields[name].default for name in self.method.ignores}
        return type(self)(self.learner, self.method, self.settings.model_copy(update=defaults))

    def load_task(self) -> Any:
        """Read the data, and return the learner's task."""
        return self.learner.load_task(self.settings)

    def start(self, task: Any) -> Learner:
        """Return the untrained learner on its `task`.

        Raises:
            UserError: For anything in the settings that would stop it later.
        """
        learner = self.learner(self.settings, self.method, task)
        learner.reset(self.settings.seed)
        return learner

    def task_key(self, code: OwnCode | None = None) -> Hashable:
        """Return a value that is equal for requests with the same task. `code` is as for `plan`."""
        return self.learner.task_key(self.settings, code)

    def plan(self, data: Mapping[str, Any], code: OwnCode | None = None) -> "Run":
        """Return the run, with the user's code as it is now.

        Args:
            data: The `data_facts` of its task.
            code: One that other runs of the same plan use too, so that each object is hashed once.
        """
        own_code: dict[str, Any] = {}
        if not is_shipped(self.learner):
            own_code["learner_code"] = self.learner
        if self.method.is_registered:
            own_code["method_code"] = self.method
        version = self.learner.algorithm_version(self.settings) + self.method.revisions(self.settings)
        leader = None
        if self.method.follows is not None:
            leader = Request.parse(*self.learner.leader(self.settings, self.method)).plan(data, code)
        identity = Identity.of(self.settings, data, version, code, **own_code)
        described = [identity.settings.get(name) for name in ("task", "learner_code")]
        return Run(self, identity, leader, repr([self.learner.name, self.task_key(code), described, data]))


@dataclass(frozen=True)
class Run:
    """A planned run. It holds all that a worker needs, so nothing has to be registered there.

    Attributes:
        request: What was asked for.
        identity: What its folder must hold.
        leader: The run that it follows, if its method follows another.
        task_key: Is equal for runs with the same task on the same data.
    """

    request: Request
    identity: Identity
    leader: "Run | None"
    task_key: str

    @property
    def name(self) -> str:
        """The name of its folder among the runs of a study, a search or a reproduction."""
        return f"{self.request.method.name}-seed{self.request.settings.seed}-{self.identity.hash}"

    def folder_in(self, root: Path) -> RunFolder:
        """Return its folder among the runs in `root`."""
        return RunFolder(root.resolve() / "runs" / self.name, self.identity, lean=True)

    def load_task(self) -> Any:
        """Return the task in a process that didn't plan the run. A worker reads it once for many runs.

        Raises:
            UserError: If the data or the user's code has changed since.
        """
        self.identity.code.adopt_globals()
        self.identity.code.check_files()
        return warm.reuse("task", self.task_key, self._read_task, most=_TASKS_KEPT)

    def _read_task(self) -> Any:
        task = self.request.load_task()
        self.identity.check_unchanged(task.data_facts()["fingerprint"])
        return task
