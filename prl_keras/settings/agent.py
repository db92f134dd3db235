"""The settings of an agent's run."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from prl_keras.settings.base import Count, Number, Settings, Share, Size, Whole
from prl_keras.settings.runs import ACTIVE_EXPERIMENTS, LearnerSettings


class Rearing(Settings):
    """What is wrong with the eyes for a part of training."""

    squint: Number | None = None
    """The eyes are held at this offset, in the task's unit, whatever the agent does."""
    blur: Size = 0.0
    """The second eye is blurred by a Gaussian with this standard deviation in pixels."""
    closed: bool = False
    """The second eye sees nothing."""
    start: Whole = 0
    """The steps that pass before this begins."""
    stop: Count | None = None
    """The steps that pass before it ends. By default it lasts."""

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
    """`active`, or a control: `random`, `untrained`, `frozen-active`, `frozen-prl` or `frozen-uniform`."""
    steps: Annotated[Count, Field(le=1_000_000)] = 2000
    """The length of training. A step is one move in each episode, and one batch for the network."""
    environments: Annotated[Count, Field(le=10_000)] = 50
    """The episodes that run side by side."""
    sees: Literal["code", "stimulus"] = "code"
    """What the policy gets: the network's `code`, or the `stimulus`, averaged over bands of four rows."""
    discount: Annotated[Share, Field(lt=1)] = 0.3
    """γ, the weight of later rewards."""
    exploration: Share = 0.1
    """The share of random moves in the end."""
    exploration_steps: Count = 500
    """The steps in which that share falls from 1."""
    policy_learning_rate: Annotated[Size, Field(gt=0)] = 1e-3
    """Adam's learning rate for the policy."""
    memory: Annotated[Count, Field(le=1_000_000)] = 5000
    """The network trains on so many of the latest views."""
    batch_size: Count = 50
    """The views that it trains on in a step."""
    learning_rate: Annotated[Size, Field(gt=0)] = 1e-3
    """Adam's learning rate for the network."""
    weight_decay: Size = 1e-5
    """Adam's weight decay for the network."""
    rearing: Rearing | None = None
    """A table of what is wrong with the eyes."""
    validation: Annotated[Share, Field(gt=0, lt=1)] | None = None
    """Test on this share of the training split, and leave the test split unseen."""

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
