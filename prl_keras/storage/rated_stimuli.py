"""What a study keeps of people's responses and of the stimuli, so that its report needs neither table nor data."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from prl_keras.analysis.people import People
from prl_keras.core import files


def rated_name(data: Mapping[str, Any]) -> str:
    """Return what stands for the test stimuli, as a model gets them, of a run with these `data` facts."""
    facts = json.dumps([data.get(name) for name in ("fingerprint", "names", "spectrogram")], sort_keys=True)
    return hashlib.sha256(facts.encode()).hexdigest()[:16]


def rated_file(root: Path, data: Mapping[str, Any]) -> Path:
    """Return the file, in the study's folder `root`, for the test stimuli of a run with these `data` facts."""
    return root / "people" / f"{rated_name(data)}.npz"


@dataclass(frozen=True, eq=False)
class RatedStimuli:
    """One set of test stimuli, with what people make of it. No participant's own responses are kept.

    Attributes:
        people: Their mean responses.
        stimuli: By file, each one's `item` and `level`.
        baselines: By file, its measures that need no learning.
        pictures: Each one as the model gets it, in bytes.
    """

    people: People
    stimuli: pd.DataFrame
    baselines: pd.DataFrame
    pictures: np.ndarray

    def write(self, path: Path) -> None:
        """Store it all in the `.npz` file `path`."""
        tables = {"units": self.people.units, "stimuli": self.stimuli, "baselines": self.baselines}
        facts = {name: table.to_dict("tight") for name, table in tables.items()}
        facts.update(ceiling=self.people.ceiling, remarks=self.people.remarks)
        files.write_arrays(path, {"facts": json.dumps(facts).encode(), "pictures": self.pictures})

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return what `write` stored at `path`."""
        arrays = files.read_arrays(path)
        facts = json.loads(arrays["facts"].item())
        units, stimuli, baselines = (
            pd.DataFrame.from_dict(facts[name], "tight") for name in ("units", "stimuli", "baselines")
        )
        return cls(People(units, facts["ceiling"], facts["remarks"]), stimuli, baselines, arrays["pictures"])


@dataclass(frozen=True, eq=False)
class ItemAgreement:
    """How one setting's learners agree with people.

    Attributes:
        rated: The stimuli and the responses.
        table: A row for each `predictor`: a method `by` error or priority, or a baseline. It has `r` from `low` to
            `high`, the same `beyond` the baselines, and for choices the share that is `predicted`.
        scatter: For each of people's units, their `value` and the treatment's mean `score`, which is minus its error.
        scores: That score by file.
    """

    rated: RatedStimuli
    table: pd.DataFrame
    scatter: pd.DataFrame
    scores: pd.Series
