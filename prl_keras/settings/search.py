"""The settings of a search. The manual's page on tuning explains each of them."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from prl_keras.core.errors import unknown
from prl_keras.settings.base import Count, Seed, Settings
from prl_keras.settings.runs import LearnerSettings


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
    checkpoints: Annotated[Count, Field(le=100)] = 4
    finalists: Count = 3

    @classmethod
    def essential(cls, described: Mapping[str, Any], data: Mapping[str, Any]) -> dict[str, Any]:
        """Return what makes two searches the same. The number of trials doesn't, since more go on with a search."""
        own = {name: value for name, value in described.items() if name != "trials"}
        shared = {name: value for name, value in described["run"].items() if name != "data"}
        return {**super().essential(own, data), "run": shared}


def search_settings(given: Mapping[str, Any], schema: type[LearnerSettings]) -> SearchSettings:
    """Return a search's settings from a table that has its own and those of its runs side by side.

    Args:
        given: The table.
        schema: The class of its runs' settings.

    Raises:
        UserError: If a setting is unknown, or one of the search's own is wrong.
    """
    own = set(SearchSettings.model_fields) - {"run"}
    for name in set(given) - own - {"learner", *schema.model_fields}:
        raise unknown("setting", name, {*own, *schema.model_fields})
    run = {name: value for name, value in given.items() if name not in own}
    return SearchSettings.parse({**{name: given[name] for name in own & set(given)}, "run": run})
