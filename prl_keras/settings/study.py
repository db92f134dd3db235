"""The settings that a study has beside those of its runs. The manual's page on studies explains each of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from prl_keras.settings.base import Seed, Settings, Share

DEFAULT_MARGIN = 0.1


class Behaviour(Settings):
    """Where people's responses are, and how to read them. The arguments are those of `analysis.item_agreement`."""

    table: str | Path
    columns: dict[str, str] = {}
    reversed: bool = False
    keys: list[str | int] | None = None
    where: dict[str, Any] = {}

    @classmethod
    def of(cls, given: Any) -> Self:
        """Return the setting `behaviour`, which is `given` as a path or as a table."""
        return cls.parse(given if isinstance(given, Mapping) else {"table": given})


class StudySettings(Settings):
    """A study's own settings. `Study` checks the lists and tables among them."""

    kind: ClassVar[str] = "study"

    seeds: Any = None
    first_seed: Seed = 0
    margin: Share = DEFAULT_MARGIN
    methods: Any = None
    grid: Any = {}
    conditions: Any = {}
    robustness: bool = False
    behaviour: Any = None
    title: Any = None
    note: str | None = None
