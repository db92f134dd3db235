"""The settings of one run. The manual's reference is made from the sentence under each."""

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
    """`disparity`, `symmetry`, `itd`, `onset`, `categories`, `conditions`, `mixed`, `vergence` or `orienting`."""
    options: dict[str, Any] = {}
    """`pixels`, `draw` and `shift` for disparity; `milliseconds` for itd; `factors` and `samples` for mixed."""
    task: Any = None
    """From Python, a `Task`. It is usually given as the first argument."""
    data: Any = "sample"
    """The stimuli to learn from."""
    source: dict[str, Any] = {}
    """Arguments for reading them, such as `size`."""
    test_data: Any = None
    """Other stimuli to test on. `data` is then the diet."""
    test_source: dict[str, Any] = {}
    """Arguments for reading those."""
    n_train: Count | None = None
    """Train on at most this many stimuli, which are always the same ones. By default, on all."""
    n_test: Count | None = None
    """The same for the test."""
    manipulation: Part = None
    """The part that renders a stimulus at each level."""
    expected: Any = None
    """The level, or the list of levels, that your hypothesis says will be preferred."""
    schedule: list[dict[str, Any]] | None = None
    """Stages of exposure, such as `[{ length = 1, levels = ["a"] }, { length = 2 }]`. By default it is even."""
    spectrogram: dict[str, Any] | None = None
    """`scale` (`mel`, `log`), `bands`, `fft_size`, `hop`, `range_db`; mel: `library`; log: `lowest`, `per_octave`."""
    model: Part = None
    """The network: a part, or from Python a function of `(task, seed)`. By default the task's autoencoder."""
    latent: Count | None = None
    """The size of the code. By default the model's."""
    sparsity: Size | None = None
    """η, the weight of the penalty on hidden activity. By default the model's."""
    priority: Part = None
    """What the learner likes: a part. By default `Compression`, and for a bandit `SimilarityNovelty`."""
    seed: Seed = 0
    """Fixes the initial weights, the order of the stimuli, their levels and every other draw."""


class RunSettings(LearnerSettings):
    """The passive learner's, for PRL or one of its controls."""

    kind: ClassVar[str] = "run"

    method: str = "prl"
    """`prl`, or a control: `uniform`, `full`, `yoked` or `untrained`."""
    steps: Annotated[Count, Field(le=1_000_000)] | None = None
    """The length of training in batches. By default 7,200."""
    epochs: Annotated[Count, Field(le=100_000)] | None = None
    """The length in passes over the data. Of the two, a later one (such as an option) replaces an earlier one."""
    exposure_share: Annotated[Share, Field(lt=1)] | None = None
    """The expected levels' share of what is shown. The other levels keep their proportions."""
    onset_time: Annotated[Share, Field(lt=1)] | None = None
    """The share of training before the expected levels are first shown. It replaces the stages of `onset`."""
    batch_size: Count = 250
    """The samples in a batch."""
    k: Count = 50
    """The winners in a batch, which are trained on."""
    epsilon: Share = 0.04
    """ε, the share of the winners that is drawn at random."""
    selector: Part = None
    """The part that turns scores into weights. By default `TopK(k, epsilon)`."""
    learning_rate: Annotated[Size, Field(gt=0)] = 1e-3
    """Adam's learning rate."""
    weight_decay: Size = 1e-5
    """Adam's weight decay, which is added to the gradient."""
    loss: Any = None
    """A Keras loss, for a model of your own."""
    winners_only: bool = False
    """Give only the winners a training pass. That is faster, and with batch norm another algorithm."""
    validation: Annotated[Share, Field(gt=0, lt=1)] | None = None
    """Test on this share of the training split, and leave the test split unseen."""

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
    """`synthetic` or `shapes`, in place of a task."""
    arms: list[str] | dict[str, Any] | None = None
    """In a world, a list of `single`, `entangled` and `disentangled`. Or a table from names to data."""
    agent: str = "novelty"
    """`novelty` follows the reward, whatever the priority. The controls are `random` and `fixed`."""
    arm: str | int | None = None
    """The one that the agent `fixed` always takes."""
    initial: Count = 200
    """The samples that are first collected from random arms."""
    rounds: Annotated[Whole, Field(le=10_000)] = 10
    """How often it trains and then pulls."""
    pulls: Count = 400
    """The samples that it chooses in a round."""
    steps: Count = 300
    """The steps of training in a round."""
    batch_size: Count | None = None
    """The samples in a batch. By default the world's."""
    learning_rate: Annotated[Size, Field(gt=0)] | None = None
    """Adam's learning rate. By default the world's."""
    inverse_temperature: Size = 5.0
    """The higher it is, the more surely the arm with the best mean reward is chosen."""
    alternate: Whole = 40
    """So many first pulls take the arms in turn. Without them, the bandit locks onto its first arm."""
    standardise: bool | None = None
    """Count rewards in standard deviations. It is on by default, but for similarity novelty in a world."""
    survey: dict[str, Part] = {}
    """From names to priorities. After training, each is averaged over 1,000 samples of each kind of data."""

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
