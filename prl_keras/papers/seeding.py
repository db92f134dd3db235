"""Which runs a figure needs: its first seeds, and further ones only behind the claims that are still open."""

import json
from collections.abc import Mapping, Sequence

import pandas as pd

from prl_keras.analysis.deciding import LOOKS
from prl_keras.papers.claims import Claim
from prl_keras.papers.figure import PaperFigure
from prl_keras.papers.scale import FIRST_SEED
from prl_keras.studies.cells import Cell


def in_series(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Return a figure's `cells` in series, each of which has those that differ only in their seed."""
    series: dict[str, list[Cell]] = {}
    for cell in cells:
        series.setdefault(json.dumps(cell.labels), []).append(cell)
    return list(series.values())


def with_seeds(series: Sequence[Cell], count: int) -> list[Cell]:
    """Return a `series` with further seeds, so that it has `count` at least."""
    first = series[0]
    further = range(FIRST_SEED + len(series), FIRST_SEED + count)
    return [*series, *(Cell(first.labels, first.request.changed(seed=seed)) for seed in further)]


def seeds_wanted(figure: PaperFigure, table: pd.DataFrame, most: int) -> Mapping[int, int]:
    """Return the seeds up to the next look, for each series that is behind an open claim.

    A series is behind a quantity if that loses a seed when the series does. So a figure needn't say what rests on what.

    Args:
        figure: Has the claims.
        table: Its rows so far.
        most: No series gets more seeds than these.
    """
    next_looks = {}
    for claim in _claims_over_seeds(figure, table):
        for part, seeds in claim.open_parts().items():
            looks = [look for look in LOOKS if 0 < seeds < look <= most]
            if looks:
                next_looks[claim.text, part] = (seeds, looks[0])

    wanted: dict[int, int] = {}
    for series in table["series"].unique().tolist() if next_looks else []:
        without_a_seed = table[(table["series"] != series) | (table["seed"] != FIRST_SEED)]
        left = {claim.text: claim.parts for claim in _claims_over_seeds(figure, without_a_seed)}
        for (text, part), (seeds, look) in next_looks.items():
            if len(left[text][part]) < seeds:
                wanted[series] = max(look, wanted.get(series, 0))
    return wanted


def _claims_over_seeds(figure: PaperFigure, table: pd.DataFrame) -> list[Claim]:
    """Further seeds don't change what a figure has counted or measured on its own."""
    return [claim for claim in figure.claims(table) if isinstance(claim, Claim)]
