"""What a figure is made of, and how verdicts combine."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pandas as pd
from pydantic import Field

from prl_keras.analysis.statistics import FAILS, HOLDS, UNDECIDED, Estimate
from prl_keras.settings.schemas import Count, Settings
from prl_keras.studies.cells import Cell

FIRST_SEED = 20  # our readings of the papers were chosen on lower ones
MEASURED = "measured"


class Scale(Settings):
    """How large a reproduction is. None leaves a figure its own default."""

    quick: bool = False
    data: Any = None
    audio: Any = None
    shapes: Any = None
    seeds: Annotated[Count, Field(le=1000)] | None = None
    epochs: Count | None = None

    def seed_list(self, default: int) -> list[int]:
        return list(range(FIRST_SEED, FIRST_SEED + (self.seeds or (1 if self.quick else default))))

    def passive(self, experiment: str, epochs: int, seeds: int = 3) -> dict[str, Any]:
        """A study's settings for one of the PRL paper's experiments."""
        sound = experiment == "itd"
        data = (self.audio if sound else self.data) or ("sample" if self.quick else "audiomnist" if sound else "mnist")
        settings = {"experiment": experiment, "data": data, "seeds": self.seed_list(seeds)}
        if self.quick:
            return {**settings, "epochs": self.epochs or 6, "n_train": 2000, "n_test": 100}
        return {**settings, "epochs": self.epochs or epochs}


class Claim(NamedTuple):
    claim: str
    verdict: str
    evidence: str


def claim(text: str, parts: Iterable[tuple[str, Estimate]], judge: Callable[[Estimate], str] = Estimate.above) -> Claim:
    """It holds if it holds for every part, and doesn't if it fails for any."""
    parts = list(parts)
    verdicts = {judge(found) for _, found in parts}
    verdict = FAILS if FAILS in verdicts else HOLDS if verdicts == {HOLDS} else UNDECIDED
    return Claim(text, verdict, "; ".join(f"{name}: {found}" for name, found in parts))


def within(margin: float) -> Callable[[Estimate], str]:
    return lambda found: found.within(margin)


def pick(table: pd.DataFrame, column: str, **where: Any) -> pd.Series:
    """One value for each seed, so that arithmetic on two picks is paired."""
    for key, value in where.items():
        table = table[table[key] == value]
    values = table.set_index("seed")[column].astype(float)
    assert values.index.is_unique and len(values), f"not one row for each seed where {where}"
    return values


@dataclass(frozen=True)
class Recipe:
    """One figure.

    Attributes:
        title: What it shows.
        cells: The runs that it needs.
        tabulate: From the folder and those runs' results to the table behind the figure.
        claims: The verdicts, from that table alone.
        plot: Draws that table. Its docstring ends the caption.
    """

    title: str
    cells: Callable[[Scale], list[Cell]]
    tabulate: Callable[[Path, pd.DataFrame], pd.DataFrame]
    claims: Callable[[pd.DataFrame], Iterator[Claim]]
    plot: Callable[..., Any]


def columns(*names: str, prefixes: tuple[str, ...] = ()) -> Callable[[Path, pd.DataFrame], pd.DataFrame]:
    """A table that is some columns of the results."""
    return lambda root, results: results[[c for c in results if c in names or c.startswith(prefixes)]]


def labelled(cells: Iterable[Cell], **labels: Any) -> list[Cell]:
    return [Cell({**labels, **cell.labels}, cell.settings) for cell in cells]
