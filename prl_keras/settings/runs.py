"""The settings of one run. The manual's pages on settings and on the bandit explain each of them."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, model_validator

from prl_keras.settings.base import Count, Part, Seed, Settings, Share, Size, Whole
from prl_keras.settings.length import LENGTH_SETTINGS, canonical_length, total_steps

ActiveExperiment = Literal["vergence", "orienting"]
Experiment = Literal["disparity", "symmetry", "itd", "onset", "categories", "conditions", "mixed", ActiveExperiment]
WorldName = Literal["synthetic", "shapes"]
EXPERIMENTS, ACTIVE_EXPERIMENTS, WORLDS = get_args(Experiment), get_args(ActiveExperiment), get_args(WorldName)


class LearnerSettings(Settings):
    """What every kind of learner has: a task, a network, a priority and a seed.

    Attributes:
        method_setting: The setting that names the run's method.
    """

    method_setting: ClassVar[str] = "method"

    experiment: Experiment | None = None
    options: dict[str, Any] = {}
    task: Any = None
    data: Any = "sample"
    source: dict[str, Any] = {}
    test_data: Any = None
    test_source: dict[str, Any] = {}
    n_train: Count | None = None
    n_test: Count | None = None
    manipulation: Part = None
    expected: Any = None
    schedule: list[dict[str, Any]] | None = None
    spectrogram: dict[str, Any] | None = None
    model: Part = None
    latent: Count | None = None
    sparsity: Size | None = None
    priority: Part = None
    seed: Seed = 0


class RunSettings(LearnerSettings):
    """The passive learner's, for PRL or one of its controls."""

    kind: ClassVar[str] = "run"

    method: str = "prl"
    steps: Annotated[Count, Field(le=1_000_000)] | None = None
    epochs: Annotated[Count, Field(le=100_000)] | None = None
    exposure_share: Annotated[Share, Field(lt=1)] | None = None
    onset_time: Annotated[Share, Field(lt=1)] | None = None
    batch_size: Count = 250
    k: Count = 50
    epsilon: Share = 0.04
    selector: Part = None
    learning_rate: Annotated[Size, Field(gt=0)] = 1e-3
    weight_decay: Size = 1e-5
    loss: Any = None
    winners_only: bool = False
    validation: Annotated[Share, Field(gt=0, lt=1)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        tasks = sum(value is not None for value in (self.experiment, self.manipulation, self.task))
        if tasks > 1 or (tasks == 0 and self.test_data is None):
            raise ValueError(
                f"Give exactly one of: an experiment ({', '.join(EXPERIMENTS)}), a manipulation, or a Task."
            )
        if self.selector is not None and (self.k, self.epsilon) != (50, 0.04):
            raise ValueError("k and epsilon set the default selector. With another, set selector.k and the like.")
        if self.steps and self.epochs:
            raise ValueError("steps and epochs both give the length of training. Keep one of the two.")
        return self

    @classmethod
    def length(cls, described: Mapping[str, Any], data: Mapping[str, Any]) -> int:
        """Return the steps of the `described` run on this `data`."""
        return total_steps(described, data["n_train"])

    @classmethod
    def essential(cls, described: Mapping[str, Any], data: Mapping[str, Any]) -> dict[str, Any]:
        """Return what makes two runs on this `data` the same. Their length may be given either way."""
        found = {
            name: value for name, value in super().essential(described, data).items() if name not in LENGTH_SETTINGS
        }
        has_no_length = described["method"] == "untrained" and not any(map(described.get, LENGTH_SETTINGS))
        return found if has_no_length else found | canonical_length(described, data["n_train"])


class ExploreSettings(LearnerSettings):
    """The bandit's, for `prl explore`. The defaults are those of the novelty paper's synthetic world."""

    kind: ClassVar[str] = "bandit run"
    method_setting: ClassVar[str] = "agent"

    world: WorldName | None = None
    arms: list[str] | dict[str, Any] | None = None
    agent: str = "novelty"
    arm: str | int | None = None
    initial: Count = 200
    rounds: Annotated[Whole, Field(le=10_000)] = 10
    pulls: Count = 400
    steps: Count = 300
    batch_size: Count | None = None
    learning_rate: Annotated[Size, Field(gt=0)] | None = None
    inverse_temperature: Size = 5.0
    alternate: Whole = 40
    standardise: bool | None = None
    survey: dict[str, Part] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        arms_with_data = self.arms if isinstance(self.arms, dict) else None
        choices = (self.world, self.experiment, self.manipulation, self.task, arms_with_data)
        if sum(value is not None for value in choices) != 1:
            raise ValueError(
                "Give exactly one of: a world (synthetic, shapes), an experiment, a manipulation, a Task, or a "
                "table of arms from names to data."
            )
        if isinstance(self.arms, list) and self.world is None:
            raise ValueError("A list of arms needs a world. A task's arms are its levels.")
        return self
