"""What a search varies."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from prl_keras.core.errors import UserError, check_number, unknown
from prl_keras.settings.agent import ActSettings
from prl_keras.settings.describe import describe
from prl_keras.settings.runs import RunSettings

# The paper's values come first, which makes them the first trial of a grid.
DEFAULT_SPACE: dict[str, Any] = {
    "k_share": [0.2, 0.1, 0.3, 0.5],
    "epsilon": [0.04, 0.0, 0.1, 0.2, 0.5],
    "batch_size": [250, 100, 500],
    "latent": [6, 4, 10, 16],
}
AGENT_SPACE: dict[str, Any] = {
    "discount": [0.3, 0.0, 0.6],
    "policy_learning_rate": [1e-3, 3e-4, 3e-3],
    "latent": [6, 4, 10, 16],
}
TrialSettings = RunSettings | ActSettings
_COUNTS = ("batch_size", "latent", "environments", "memory", "exploration_steps")
_RANGE = {"min", "max", "step", "log"}
# Trials must be scored on the same data, for the same time.
_NOT_SEARCHED = (
    "seed",
    "steps",
    "epochs",
    "validation",
    "data",
    "source",
    "test_data",
    "test_source",
    "task",
    "experiment",
    "n_test",
    "n_train",
)


def _is_range(values: Any) -> bool:
    return isinstance(values, Mapping) and bool(set(values) & _RANGE)


def _is_whole(values: Mapping[str, Any]) -> bool:
    return all(isinstance(values.get(key, 1), int) for key in ("min", "max", "step"))


def _dimensions(space: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    found = {}
    for name, values in space.items():
        if isinstance(values, Mapping) and not _is_range(values):
            found.update(_dimensions(values, f"{prefix}{name}."))
        else:
            found[prefix + name] = values if isinstance(values, Mapping | list | tuple) else [values]
    return found


class Space:
    """The default dimensions, less those that `fixed` settles, with those of `given` laid over them.

    A dimension is a list of values, or a range: `{"min": ..., "max": ..., "step": ..., "log": True}`. k is
    searched as `k_share` of the batch, so that no trial has more winners than samples.

    Args:
        base: The settings that all trials share.
        fixed: Those of them that the user gave.
        given: The user's dimensions.
        ignored: The settings that have no effect on the method.

    Raises:
        UserError: If a dimension is unknown, fixed, empty or out of range, or there is nothing to search.
    """

    def __init__(
        self, base: TrialSettings, fixed: Mapping[str, Any], given: Mapping[str, Any], ignored: Sequence[str]
    ) -> None:
        self.base, given = base, _dimensions(given)
        parts = {name.partition(".")[0] for name in given}
        settled = {*fixed, *({"k", "epsilon"} & set(ignored))}
        if "k" in settled:
            settled.add("k_share")
        if getattr(base, "selector", None) is not None or "selector" in parts:
            settled |= {"k_share", "epsilon"}
        if base.model is not None or {"model", "model.name", "model.latent"} & set(given) or base.experiment == "mixed":
            settled.add("latent")  # another model's sizes are its own
        usual = DEFAULT_SPACE if isinstance(base, RunSettings) else AGENT_SPACE
        defaults = {name: values for name, values in usual.items() if name not in settled}
        if isinstance(base, RunSettings) and "k" in fixed and "batch_size" in defaults:
            defaults["batch_size"] = [size for size in defaults["batch_size"] if size >= base.k] or [base.k]
        self.dimensions = {**defaults, **given}
        if not self.dimensions:
            raise UserError("Every setting is fixed, so there is nothing to search. Add some to the space.")
        for name, values in given.items():
            self._check(name, values, settled - {"latent"} if name != "k_share" or "k" in fixed else set())

    def _check(self, name: str, values: Any, settled: set[str]) -> None:
        if name in settled:
            raise UserError(f"{name} is both fixed and in the space. Keep one of the two.")
        if name == "k":
            raise UserError("Search k_share, the share of the batch, in place of k.")
        if name.partition(".")[0] in _NOT_SEARCHED:
            raise UserError(f"{name} can't be searched, since trials would no longer be comparable.")
        if _is_range(values):
            for key in set(values) - _RANGE:
                raise unknown(f"key of the range {name}", key, _RANGE)
            check_number(f"{name}.min", values.get("min"), 1e-30 if values.get("log") else -1e30)
            check_number(f"{name}.max", values.get("max"), values["min"])
            if "." in name and _is_whole(values) and "step" not in values:
                raise UserError(f"Is {name} a whole number? If so add step = 1; if not write its bounds as 0.0 or 1.0.")
        elif not values:
            raise UserError(f"The space gives no values for {name}.")
        for value in [values["min"], values["max"]] if _is_range(values) else values:
            if name == "k_share":
                check_number("k_share", value, 1e-9, 1)
            self.settings({name: value})

    def declare(self, hp: Any) -> dict[str, Any]:
        """Register the dimensions with KerasTuner, and return this trial's values."""
        chosen = {}
        for name, values in self.dimensions.items():
            if _is_range(values):
                declare = hp.Int if _is_whole(values) and ("step" in values or name in _COUNTS) else hp.Float
                sampling = "log" if values.get("log") else "linear"
                chosen[name] = declare(name, values["min"], values["max"], step=values.get("step"), sampling=sampling)
            elif all(type(value) in (int, float) for value in values):
                kind = int if all(type(value) is int for value in values) else float
                chosen[name] = kind(hp.Choice(name, sorted({kind(value) for value in values}), default=kind(values[0])))
            else:
                by_label = {value if isinstance(value, str) else json.dumps(describe(value)): value for value in values}
                chosen[name] = by_label[hp.Choice(name, list(by_label))]
        return chosen

    def settings(self, chosen: Mapping[str, Any]) -> TrialSettings:
        """Return the settings of the trial with these values."""
        changes = dict(chosen)
        if "k_share" in changes:
            changes["k"] = max(1, round(changes.pop("k_share") * changes.get("batch_size", self.base.batch_size)))
        return self.base.changed(changes)
