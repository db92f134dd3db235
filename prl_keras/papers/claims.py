"""A paper's claims, and how the verdicts on their parts combine."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import pandas as pd

from prl_keras.analysis.statistics import Estimate
from prl_keras.core.verdicts import FAILS, HOLDS, UNDECIDED

MEASURED = "measured"  # in place of a verdict, where we report a number and nothing was claimed
#: Gives the verdict on one estimate.
Judge = Callable[[Estimate], str]


class Claim(NamedTuple):
    """A `claim` in words, the `verdict` on it, and the `evidence` in numbers."""

    claim: str
    verdict: str
    evidence: str


def claim(text: str, parts: Iterable[tuple[str, Estimate]], judge: Judge = Estimate.above) -> Claim:
    """Return a claim with its verdict. It holds if it holds for every part, and doesn't if it fails for any.

    Args:
        text: The claim in words.
        parts: The name and the estimate of each quantity that it is about.
        judge: By default, that the quantity is above zero.

    Example:
        >>> from prl_keras.analysis import estimate
        >>> claim("it helps", [("gain", estimate([1.0, 1.1, 1.2]))]).verdict
        'holds'
    """
    parts = list(parts)
    verdicts = {judge(found) for _, found in parts}
    if FAILS in verdicts:
        verdict = FAILS
    elif verdicts == {HOLDS}:
        verdict = HOLDS
    else:
        verdict = UNDECIDED
    return Claim(text, verdict, "; ".join(f"{name}: {found}" for name, found in parts))


def above(bound: float) -> Judge:
    """Return the judge of "the mean is above `bound`"."""
    return lambda found: found.above(bound)


def below(bound: float) -> Judge:
    """Return the judge of "the mean is below `bound`"."""
    return lambda found: found.below(bound)


def within(margin: float) -> Judge:
    """Return the judge of "the mean is within ±`margin` of zero"."""
    return lambda found: found.within(margin)


def pick(table: pd.DataFrame, column: str, **where: Any) -> pd.Series:
    """Return a column of the rows that match `where`, by seed, so that arithmetic on two picks is paired."""
    for key, value in where.items():
        table = table[table[key] == value]
    values = table.set_index("seed")[column].astype(float)
    assert values.index.is_unique and len(values), f"not one row for each seed where {where}"
    return values
