"""The settings of a search."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from prl_keras.core.errors import UserError, unknown
from prl_keras.settings.base import Count, Seed, Settings
from prl_keras.settings.runs import LearnerSettings
from prl_keras.settings.study import StudySettings


class SearchSettings(Settings):
    """A search. `run` holds the settings that all its trials share."""

    kind: ClassVar[str] = "search"

    run: dict[str, Any] = {}
    space: dict[str, Any] = {}
    """From a setting to the values to try, which are a list or a range."""
    objective: Any = "balanced"
    """What makes a trial good. For an agent the default is `final_error`."""
    tuner: Literal["random", "grid", "bayesian", "hyperband"] = "random"
    """`random`, `grid`, `bayesian` or `hyperband`. For Hyperband, the length is that of the longest trial."""
    trials: Count = 20
    """At most so many; repeat the command with more to go on. Hyperband's default is its whole schedule."""
    seeds: list[Seed] = [0, 1]
    """Each trial trains once for each, since one seed can lock onto the wrong level."""
    seed: Seed = 0
    """Fixes the tuner's draws."""
    checkpoints: Annotated[Count, Field(le=100)] = 4
    """The most moments at which a trial is scored."""
    finalists: Count = 3
    """So many of the best settings are tested again."""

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
        if name in StudySettings.model_fields:
            raise UserError(f"{name} is a setting of a study, which a search doesn't take. Leave it out.")
        raise unknown("setting", name, {*own, *schema.model_fields})
    run = {name: value for name, value in given.items() if name not in own}
    return SearchSettings.parse({**{name: given[name] for name in own & set(given)}, "run": run})
