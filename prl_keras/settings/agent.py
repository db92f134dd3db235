"""The settings of an agent's run."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from prl_keras.settings.base import Count, Number, Settings, Share, Size, Whole
from prl_keras.settings.runs import ACTIVE_EXPERIMENTS, LearnerSettings


class Rearing(Settings):
    """What is wrong with the eyes for a part of training. The first three are as for `exploration.Eyes`."""

    squint: Number | None = None
    blur: Size = 0.0
    closed: bool = False
    start: Whole = 0
    stop: Count | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.squint is None and not self.blur and not self.closed:
            raise ValueError("A rearing needs a squint, a blur or closed = true.")
        if self.blur and self.closed:
            raise ValueError("A closed eye can't be blurred too.")
        if self.stop is not None and self.stop <= self.start:
            raise ValueError("A rearing's stop must come after its start.")
        return self

    def covers(self, step: int) -> bool:
        """Return whether it holds in the step that follows `step` others."""
        return self.start <= step and (self.stop is None or step < self.stop)


class ActSettings(LearnerSettings):
    """The agent's, for `prl act`."""

    kind: ClassVar[str] = "agent run"
    method_setting: ClassVar[str] = "agent"

    agent: str = "active"
    steps: Annotated[Count, Field(le=1_000_000)] = 2000
    environments: Annotated[Count, Field(le=10_000)] = 50
    sees: Literal["code", "stimulus"] = "code"
    discount: Annotated[Share, Field(lt=1)] = 0.3
    exploration: Share = 0.1
    exploration_steps: Count = 500
    policy_learning_rate: Annotated[Size, Field(gt=0)] = 1e-3
    memory: Annotated[Count, Field(le=1_000_000)] = 5000
    batch_size: Count = 50
    learning_rate: Annotated[Size, Field(gt=0)] = 1e-3
    weight_decay: Size = 1e-5
    rearing: Rearing | None = None
    validation: Annotated[Share, Field(gt=0, lt=1)] | None = None

    @field_validator("rearing", mode="before")
    @classmethod
    def _parse_rearing(cls, given: Any) -> Any:
        """An empty table is a normal rearing, which a grid can then name."""
        if not isinstance(given, Mapping):
            return given
        return Rearing.parse(given) if given else None

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_one_task = (self.experiment in ACTIVE_EXPERIMENTS) != (self.task is not None)
        if not is_one_task or self.manipulation is not None or (self.task is not None and self.experiment):
            raise ValueError("An agent needs one task in which it can move: vergence, orienting, or a prl.ActiveTask.")
        if self.rearing is not None and self.rearing.start >= self.steps:
            raise ValueError(f"The rearing would start at step {self.rearing.start}, after the end of training.")
        return self

    @classmethod
    def length(cls, described: Mapping[str, Any], data: Mapping[str, Any]) -> int:
        """Return the steps of the `described` run."""
        return described["steps"]
