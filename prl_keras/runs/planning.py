"""A run before it starts: what was asked for, and then what that stands for on the data as it is."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from prl_keras.core.errors import check_choice
from prl_keras.core.origin import is_shipped
from prl_keras.runs.learner import Learner, Method
from prl_keras.settings.runs import LearnerSettings
from prl_keras.storage.identity import Identity
from prl_keras.storage.run_folder import RunFolder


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

    def plan(self, data: Mapping[str, Any]) -> "Run":
        """Return the run on the data with these facts, and with the user's code as it is now."""
        own_code: dict[str, Any] = {}
        if not is_shipped(self.learner):
            own_code["learner_code"] = self.learner
        if self.method.is_registered:
            own_code["method_code"] = self.method
        version = self.learner.algorithm_version(self.settings) + self.method.revisions(self.settings)
        leader = None
        if self.method.follows is not None:
            settings = self.settings.changed({self.settings.method_setting: self.method.follows.name})
            leader = Request.parse(self.learner, dict(settings)).plan(data)
        return Run(self, Identity.of(self.settings, data, version, **own_code), leader)


@dataclass(frozen=True)
class Run:
    """A planned run. It holds all that a worker needs, so nothing has to be registered there.

    Attributes:
        request: What was asked for.
        identity: What its folder must hold.
        leader: The run that it follows, if its method follows another.
    """

    request: Request
    identity: Identity
    leader: "Run | None"

    @property
    def name(self) -> str:
        """The name of its folder among the runs of a study, a search or a reproduction."""
        return f"{self.request.method.name}-seed{self.request.settings.seed}-{self.identity.hash}"

    def folder_in(self, root: Path) -> RunFolder:
        """Return its folder among the runs in `root`."""
        return RunFolder(root.resolve() / "runs" / self.name, self.identity)

    def load_task(self) -> Any:
        """Return the task in a process that didn't plan the run.

        Raises:
            UserError: If the data or the user's code has changed since.
        """
        self.identity.code.adopt_globals()
        task = self.request.load_task()
        self.identity.check_unchanged(task.data_facts()["fingerprint"])
        return task
