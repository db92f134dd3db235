"""What a figure is made of."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from prl_keras.papers.claims import Claim, Verdict
from prl_keras.papers.scale import Scale
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.studies.cells import Cell

Pictures = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that a figure shows: its `table`, and in `pictures` whatever is no table."""

    table: pd.DataFrame
    pictures: Pictures = field(default_factory=dict)


@dataclass(frozen=True)
class PaperFigure:
    """One figure. Its file defines it as `FIGURE`, and `figures/__init__.py` lists it.

    Attributes:
        name: What `prl reproduce` and its files call it.
        title: What it shows.
        caption: How to read it. The data, scale and seeds are put before this.
        cells: The runs that it starts with, at a scale.
        tabulate: From one finished run to its part of the evidence, with its `seed` in each row.
        claims: From the table alone. Its series may have different numbers of seeds.
        draw: From the table and the pictures to the figure.
        has_pictures: Whether the runs of the first seed give pictures too.
    """

    name: str
    title: str
    caption: str
    cells: Callable[[Scale], list[Cell]]
    tabulate: Callable[[ListedRun], Evidence]
    claims: Callable[[pd.DataFrame], Iterable[Claim | Verdict]]
    draw: Callable[[pd.DataFrame, Pictures], Figure]
    has_pictures: bool = False


def labelled(cells: Iterable[Cell], **labels: Any) -> list[Cell]:
    """Return the cells with further labels."""
    return [Cell({**labels, **cell.labels}, cell.request) for cell in cells]
