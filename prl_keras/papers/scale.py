"""How large a reproduction is."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from prl_keras.analysis.deciding import LOOKS
from prl_keras.settings.base import Count, Settings

FIRST_SEED = 20  # our readings of the papers were chosen on lower ones
_PAPERS_EPOCHS = 30


class Scale(Settings):
    """The size of a reproduction, with the arguments of `reproduce`. None leaves a figure its own default."""

    quick: bool = False
    data: Any = None
    audio: Any = None
    photos: Any = None
    shapes: Any = None
    seeds: Annotated[Count, Field(le=1000)] | None = None
    most_seeds: Literal[6, 12, 24] = 24
    epochs: Count | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.is_sequential:
            self.refuse_unused(("most_seeds",), "the number of seeds is fixed")
        return self

    @property
    def is_sequential(self) -> bool:
        """Whether seeds are added until the claims are decided."""
        return self.seeds is None and not self.quick

    def seed_list(self, least: int = LOOKS[0]) -> list[int]:
        """Return the seeds to start with, of runs that take `least` of them at full scale."""
        count = self.seeds or (1 if self.quick else least)
        return list(range(FIRST_SEED, FIRST_SEED + count))

    def stimuli(self, sound: bool = False) -> Any:
        """Return the setting `data` for the digits, or for the recordings if `sound` is set."""
        given, full = (self.audio, "audiomnist") if sound else (self.data, "mnist")
        return given or ("sample" if self.quick else full)

    def passive(self, experiment: str, sound: bool = False) -> dict[str, Any]:
        """Return a study's settings for the PRL paper's `experiment`, on recordings if `sound` is set."""
        settings = {"experiment": experiment, "data": self.stimuli(sound), "seeds": self.seed_list()}
        if self.quick:
            return {**settings, "epochs": self.epochs or 6, "n_train": 2000, "n_test": 100}
        return {**settings, "epochs": self.epochs or _PAPERS_EPOCHS}
