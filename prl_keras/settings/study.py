"""The settings that a study has beside those of its runs. The manual's page on studies explains each of them."""

from typing import Any, ClassVar

from prl_keras.settings.base import Seed, Settings, Share

DEFAULT_MARGIN = 0.1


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
