"""How large a reproduction is."""

from typing import Annotated, Any

from pydantic import Field

from prl_keras.settings.base import Count, Settings

FIRST_SEED = 20  # our readings of the papers were chosen on lower ones


class Scale(Settings):
    """The size of a reproduction, with the arguments of `reproduce`. None leaves a figure its own default."""

    quick: bool = False
    data: Any = None
    audio: Any = None
    shapes: Any = None
    seeds: Annotated[Count, Field(le=1000)] | None = None
    epochs: Count | None = None

    def seed_list(self, default: int) -> list[int]:
        """Return the seeds of a figure that has `default` of them at full scale."""
        count = self.seeds or (1 if self.quick else default)
        return list(range(FIRST_SEED, FIRST_SEED + count))

    def passive(self, experiment: str, epochs: int, seeds: int = 3, sound: bool = False) -> dict[str, Any]:
        """Return a study's settings for one of the PRL paper's experiments.

        Args:
            experiment: Its name.
            epochs: Its length at full scale.
            seeds: Its number of seeds at full scale.
            sound: Whether it needs recordings, and not digits.
        """
        given, full = (self.audio, "audiomnist") if sound else (self.data, "mnist")
        data = given or ("sample" if self.quick else full)
        settings = {"experiment": experiment, "data": data, "seeds": self.seed_list(seeds)}
        if self.quick:
            return {**settings, "epochs": self.epochs or 6, "n_train": 2000, "n_test": 100}
        return {**settings, "epochs": self.epochs or epochs}
