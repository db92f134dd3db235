"""The settings of every kind of run, from Python, TOML files and `--set`."""

import copy
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from prl_keras.core.errors import UserError, unknown
from prl_keras.core.typed_tables import read_text
from prl_keras.settings.describe import describe

PaperExperiment = Literal["disparity", "symmetry", "itd", "onset"]
Experiment = Literal[PaperExperiment, "categories", "mixed"]
WorldName = Literal["synthetic", "shapes"]
Method = Literal["prl", "uniform", "full", "yoked", "untrained"]
EXPERIMENTS, WORLDS, METHODS = map(get_args, (Experiment, WorldName, Method))


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value.item() if isinstance(value, np.generic) else value


Count = Annotated[int, BeforeValidator(_number), Field(ge=1, le=10**9)]
Seed = Annotated[int, BeforeValidator(_number), Field(ge=0, lt=2**31)]
Share = Annotated[float, BeforeValidator(_number), Field(ge=0, le=1)]
Size = Annotated[float, BeforeValidator(_number), Field(ge=0, allow_inf_nan=False)]
#: A name, a table with a name and arguments, or (from Python) the object itself.
Part = Annotated[Any, BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value)]


class Settings(BaseModel):
    """Checked settings whose errors fit on one line."""

    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=())
    kind: ClassVar[str]

    @property
    def algorithm_version(self) -> int:
        """Rises whenever these settings would give other results on the same data."""
        return 1

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(nested(values))
        except ValidationError as error:
            raise UserError(" ".join(cls._explain(problem) for problem in error.errors())) from None

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        name = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            return str(unknown("setting", name, cls.model_fields))
        message = problem["msg"].removeprefix("Value error, ")
        if not name:
            return message
        if problem["type"] == "missing":
            return f"The setting {name} is missing."
        return f"{name}: {message.replace('Input should', 'it must')}. Received: {problem['input']!r}."

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A checked copy. Keys may be dotted, as in "priority.energy"."""
        return self.parse(nested(changes, dict(self)))

    def as_json(self) -> dict[str, Any]:
        return describe(dict(self))

    @classmethod
    def essential(cls, described: Mapping[str, Any]) -> dict[str, Any]:
        """Return what makes two runs the same, beside their data: those of `described` that aren't defaults."""
        defaults = {
            name: describe(field.get_default(call_default_factory=True)) for name, field in cls.model_fields.items()
        }
        # Data is known by its fingerprint, so that it may move.
        return {name: value for name, value in described.items() if name != "data" and value != defaults.get(name)}


def nested(flat: Mapping[str, Any], base: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """`base` with `flat` laid over it; a dotted key goes into a table."""
    result = dict(base or {})
    for key, value in sorted(flat.items(), key=lambda item: "." in item[0]):
        head, dot, rest = key.partition(".")
        if dot:
            inner = result.get(head) or {}
            inner = {"name": inner} if isinstance(inner, str) else inner
            if not isinstance(inner, Mapping):
                raise UserError(f"Cannot set {key}, since {head} is not a table.")
            value = nested({rest: value}, inner)
        result[head] = copy.copy(value) if isinstance(value, dict) else value
    return result


def flattened(table: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys for inner tables. A table with a name is a whole part, and stays as it is."""
    flat = {}
    for key, value in table.items():
        if isinstance(value, Mapping) and value and "name" not in value:
            flat.update({f"{key}.{inner}": item for inner, item in flattened(value).items()})
        else:
            flat[key] = value
    return flat


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`key=value` pairs. A value is read as TOML if it can be, and else as text.

    >>> parse_assignments(["k=25", "priority.energy=sobel", "expected=[0, 90]"])
    {'k': 25, 'priority.energy': 'sobel', 'expected': [0, 90]}
    """
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise UserError(f"--set takes key=value. Received: {assignment!r}.")
        try:
            values[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key] = {"True": True, "False": False}.get(text, text)
    return values


def is_path(data: Any) -> bool:
    from prl_keras.pipelines.sources.lookup import is_name

    return isinstance(data, str) and not is_name(data)


def read_toml(path: Path) -> dict[str, Any]:
    """A settings file, in which paths are relative to the file."""
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        hint = " Text needs straight quotes, and a Windows path single ones: data = 'C:\\data'."
        raise UserError(f"{path} is not valid TOML: {error}.{hint}") from None

    def anchored(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {inner: anchored("data" if key == "arms" else inner, item) for inner, item in value.items()}
        if isinstance(value, list):
            return [anchored(key, item) for item in value]
        is_beside = key == "table" and isinstance(value, str) and (path.parent / value).is_file()  # or in the data
        if is_beside or (key in ("data", "behaviour") and is_path(value)):
            return str(path.parent.resolve() / Path(value).expanduser())
        return value

    return anchored("", values)


def starting_point(subject: Any, also: Iterable[str] = ()) -> dict[str, Any]:
    """The settings that a first argument stands for: a name, a TOML file, a dict or a `Task`."""
    if subject is None or isinstance(subject, Mapping | Settings):
        return dict(subject or {})
    if not isinstance(subject, str | Path):
        return {"task": subject}
    if subject in EXPERIMENTS:
        return {"experiment": subject}
    if Path(subject).is_file() or Path(subject).suffix:
        return read_toml(Path(subject))
    raise unknown("experiment", str(subject), [*EXPERIMENTS, *also])


class LearnerSettings(Settings):
    """What passive and active runs share: the task and the learner. The manual explains each setting."""

    experiment: Experiment | None = None
    options: dict[str, Any] = {}
    task: Any = None
    data: Any = "sample"
    source: dict[str, Any] = {}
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
    """One passive run: PRL or one of its controls."""

    kind: ClassVar[str] = "run"

    method: Method = "prl"
    epochs: Annotated[Count, Field(le=100_000)] = 30
    batch_size: Count = 250
    k: Count = 50
    epsilon: Share = 0.04
    selector: Part = None
    learning_rate: Annotated[Size, Field(gt=0)] = 1e-3
    weight_decay: Size = 1e-5
    loss: Any = None
    winners_only: bool = False
    validation: Annotated[Share, Field(gt=0, lt=1)] | None = None

    @property
    def algorithm_version(self) -> int:
        """2 for a yoked run that may have batches to skip, since the run that it follows had no winner in them."""
        if self.method != "yoked" or self.selector is None:
            return 1
        from prl_keras import selectors
        from prl_keras.core.component import build_part

        is_table = isinstance(self.selector, Mapping)
        selector = build_part(selectors.Selector, self.selector) if is_table else selectors.as_selector(self.selector)
        return 1 + selector.may_reject_all

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(value is not None for value in (self.experiment, self.manipulation, self.task)) != 1:
            raise ValueError(
                f"Give exactly one of: an experiment ({', '.join(EXPERIMENTS)}), a manipulation, or a Task."
            )
        if self.selector is not None and (self.k, self.epsilon) != (50, 0.04):
            raise ValueError("k and epsilon set the default selector. With another, set selector.k and the like.")
        if self.winners_only and self.method == "yoked":
            raise ValueError("The yoked control has no winners_only form.")
        return self

    def canonical(self) -> "RunSettings":
        """Without the settings that this method ignores, so that studies share their controls."""
        ignored = {"uniform": ["epsilon"], "full": ["k", "epsilon", "selector", "winners_only"]}
        ignored["untrained"] = [*ignored["full"], "epochs", "batch_size", "learning_rate", "weight_decay"]
        fields = type(self).model_fields
        return self.model_copy(update={name: fields[name].default for name in ignored.get(self.method, [])})


class ExploreSettings(LearnerSettings):
    """One active run. The defaults are those of the novelty paper's synthetic world."""

    kind: ClassVar[str] = "bandit run"

    world: WorldName | None = None
    arms: list[str] | dict[str, Any] | None = None
    agent: Literal["novelty", "random", "fixed"] = "novelty"
    arm: str | int | None = None
    initial: Count = 200
    rounds: Annotated[int, BeforeValidator(_number), Field(ge=0, le=10_000)] = 10
    pulls: Count = 400
    steps: Count = 300
    batch_size: Count | None = None
    learning_rate: Annotated[Size, Field(gt=0)] | None = None
    inverse_temperature: Size = 5.0
    alternate: Annotated[int, BeforeValidator(_number), Field(ge=0)] = 40
    standardise: bool | None = None
    survey: dict[str, Part] = {}

    @property
    def standardised(self) -> bool:
        """By default all rewards are, but for the paper's own: similarity novelty in one of its worlds."""
        if self.standardise is not None:
            return self.standardise
        from prl_keras.priorities import SimilarityNovelty

        spec = {} if self.priority is None else self.priority
        is_named = isinstance(spec, Mapping) and spec.get("name", "SimilarityNovelty") == "SimilarityNovelty"
        return self.world is None or not (is_named or isinstance(spec, SimilarityNovelty))

    @property
    def algorithm_version(self) -> int:
        has_discrete_factors = self.world == "shapes"  # which DCI classifies
        return 1 + self.standardised + has_discrete_factors

    @model_validator(mode="after")
    def _check(self) -> Self:
        of_sources = self.arms if isinstance(self.arms, dict) else None
        if (
            sum(value is not None for value in (self.world, self.experiment, self.manipulation, self.task, of_sources))
            != 1
        ):
            raise ValueError(
                "Give exactly one of: a world (synthetic, shapes), an experiment, a manipulation, a Task, or a "
                "table of arms from names to data."
            )
        if isinstance(self.arms, list) and self.world is None:
            raise ValueError("A list of arms needs a world. A task's arms are its levels.")
        if (self.agent == "fixed") != (self.arm is not None):
            raise ValueError("Set arm if the agent is fixed, and only then.")
        return self


class SearchSettings(Settings):
    """A search. `run` holds the settings that all its trials share."""

    kind: ClassVar[str] = "search"

    run: dict[str, Any] = {}
    space: dict[str, Any] = {}
    objective: Any = "balanced"
    tuner: Literal["random", "grid", "bayesian", "hyperband"] = "random"
    trials: Count = 20
    seeds: list[Seed] = [0, 1]
    seed: Seed = 0

    @classmethod
    def essential(cls, described: Mapping[str, Any]) -> dict[str, Any]:
        shared = {name: value for name, value in described["run"].items() if name != "data"}
        # More trials continue a search.
        return {**super().essential({k: v for k, v in described.items() if k != "trials"}), "run": shared}


def search_settings(subject: Any, changes: Mapping[str, Any]) -> SearchSettings:
    """Users give a search's own settings and those of its runs side by side."""
    values, own = nested(changes, starting_point(subject)), set(SearchSettings.model_fields) - {"run"}
    for name in set(values) - own - set(RunSettings.model_fields):
        raise unknown("setting", name, {*own, *RunSettings.model_fields})
    return SearchSettings.parse({**{name: values.pop(name) for name in own & set(values)}, "run": values})


def run_settings(subject: Any, changes: Mapping[str, Any]) -> RunSettings:
    return RunSettings.parse(nested(changes, starting_point(subject)))


def explore_settings(subject: Any, changes: Mapping[str, Any]) -> ExploreSettings:
    start = (
        {"world": subject} if isinstance(subject, str) and subject in WORLDS else starting_point(subject, also=WORLDS)
    )
    return ExploreSettings.parse(nested(changes, start))
