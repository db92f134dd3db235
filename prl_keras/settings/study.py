"""The settings that a study has beside those of its runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from prl_keras.settings.base import Seed, Settings, Share

DEFAULT_MARGIN = 0.1


class Behaviour(Settings):
    """Where people's responses are, and how to read them. The arguments are those of `analysis.item_agreement`."""

    table: str | Path
    """The file, or a folder with one for each participant."""
    columns: dict[str, str] = {}
    """From our names of the columns, such as `file` and `rating`, to yours."""
    reversed: bool = False
    """A higher rating means less liked."""
    keys: list[str | int] | None = None
    """For choices, the two responses that stand for left and right."""
    where: dict[str, Any] = {}
    """Only rows with these values in these columns count."""

    @classmethod
    def of(cls, given: Any) -> Self:
        """Return the setting `behaviour`, which is `given` as a path or as a table."""
        return cls.parse(given if isinstance(given, Mapping) else {"table": given})


class StudySettings(Settings):
    """A study's own settings. `Study` checks the lists and tables among them."""

    kind: ClassVar[str] = "study"

    seeds: Any = None
    """A list, or `"auto"` for as many as the answer needs: the default where a level is expected, else 0 to 4."""
    first_seed: Seed = 0
    """Where the seeds start, unless you list them."""
    margin: Share = DEFAULT_MARGIN
    """A difference in bias, MIR or agreement below this counts as none."""
    methods: Any = None
    """By default PRL with its four controls; `novelty` and `random`; or `active`, `random` and `untrained`."""
    grid: Any = {}
    """From a setting to its values. Every combination is run."""
    conditions: Any = {}
    """From a name to settings, which can't be among the grid's."""
    robustness: bool = False
    """For a passive learner, add the standard variations of k, ε, the size of the code, the length and the energy."""
    behaviour: Any = None
    """People's ratings or choices: a path, or a table of details."""
    title: Any = None
    """The report's heading."""
    note: str | None = None
    """A remark below its finding."""
