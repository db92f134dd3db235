"""A paper's claims, and the verdict on each by the rule that studies use."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from prl_keras.analysis.deciding import Decision, decide
from prl_keras.core.verdicts import FAILS, HOLDS, MEASURED, MORE, UNDECIDED

#: The name of a quantity, and its value for each seed. A seed that lacks one of its runs is NaN.
Part = tuple[str, pd.Series]


class Range(NamedTuple):
    """Where a mean is claimed to lie: above `low` and below `high`."""

    low: float = -math.inf
    high: float = math.inf


POSITIVE, NEGATIVE = Range(low=0), Range(high=0)


def within(margin: float) -> Range:
    """Return the range of ±`margin` around zero."""
    return Range(-margin, margin)


class Verdict(NamedTuple):
    """What came of a claim.

    Attributes:
        claim: The claim in words.
        verdict: "holds", "doesn't hold" or "undecided"; or "measured" where nothing was claimed.
        evidence: The numbers.
        seeds: The most seeds that any of those rests on.
        seeds_needed: If it is undecided, about how many would decide it, if that can be told.
    """

    claim: str
    verdict: str
    evidence: str
    seeds: int
    seeds_needed: int | None = None

    def judge(self, sequential: bool) -> "Verdict":
        """Return itself, whether `sequential` or not, for what a figure has counted or measured on its own."""
        return self


def measured(text: str, evidence: str, seeds: int) -> Verdict:
    """Return the `evidence` from so many `seeds` on the question in `text`, about which nothing was claimed."""
    return Verdict(text, MEASURED, evidence, seeds)


class Claim:
    """That some quantities lie in a range. It holds if each does, and doesn't if any lies outside.

    Args:
        text: The claim in words.
        parts: The quantities.
        claimed: The range.
        note: Goes before the evidence.

    Example:
        >>> Claim("it helps", [("gain", pd.Series([1.0, 1.1, 1.2] * 4))]).judge(sequential=True)[1:4]
        ('holds', 'gain: 1.1 [0.977, 1.22]', 6)
    """

    def __init__(self, text: str, parts: Iterable[Part], claimed: Range = POSITIVE, note: str = "") -> None:
        self.text, self.claimed, self.note = text, claimed, note
        self.parts = {name: values.dropna().sort_index() for name, values in parts}

    def judge(self, sequential: bool) -> Verdict:
        """Return the verdict, from looks at 6, 12 and 24 seeds if `sequential`, and else from one at all of them."""
        judged = {name: _judge_part(values, self.claimed, sequential) for name, values in self.parts.items()}
        verdict = _combined(verdict for verdict, _ in judged.values())
        seeds = max(found.seeds for _, found in judged.values())
        evidence = [f"{name}: {_in_words(found, seeds)}" for name, (_, found) in judged.items()]
        needed = [found.seeds_needed or math.inf for of_part, found in judged.values() if of_part == UNDECIDED]
        can_be_told = verdict == UNDECIDED and math.isfinite(max(needed))
        words = "; ".join(filter(None, [self.note, *evidence]))
        return Verdict(self.text, verdict, words, seeds, int(max(needed)) if can_be_told else None)

    def open_parts(self) -> dict[str, int]:
        """Return the quantities that keep it undecided under the sequential rule, each with its number of seeds."""
        verdicts = {name: _judge_part(values, self.claimed, True)[0] for name, values in self.parts.items()}
        if _combined(verdicts.values()) != UNDECIDED:
            return {}
        return {name: len(self.parts[name]) for name, verdict in verdicts.items() if verdict == UNDECIDED}


def _combined(verdicts: Iterable[str]) -> str:
    found = set(verdicts)
    if FAILS in found:
        return FAILS
    return HOLDS if found == {HOLDS} else UNDECIDED


def _judge_part(values: pd.Series, claimed: Range, sequential: bool) -> tuple[str, Decision]:
    """Each end of the range is a test of its own. The decision is that of the end that settles the verdict."""
    if values.empty:
        return UNDECIDED, Decision(UNDECIDED, 0, math.nan, math.nan, math.nan, math.nan, 0, 0)
    ends = []
    for bound, inward in ((claimed.low, 1), (claimed.high, -1)):
        if math.isfinite(bound):
            found = decide(inward * (values - bound), margin=0, sequential=sequential)
            low, high = (bound + inward * end for end in (found.low, found.high)[::inward])
            verdict = {MORE: HOLDS, UNDECIDED: UNDECIDED}.get(found.answer, FAILS)
            ends.append((verdict, replace(found, mean=bound + inward * found.mean, low=low, high=high)))
    verdict = _combined(verdict for verdict, _ in ends)
    settling = [found for of_end, found in ends if of_end == verdict]
    return verdict, max(settling, key=lambda found: (found.seeds, found.seeds_needed or math.inf))


def _in_words(found: Decision, most_seeds: int) -> str:
    if not found.seeds:
        return "not measured"
    if found.seeds == 1:
        return f"{found.mean:.3g} (one seed)"
    interval = f" [{found.low:.3g}, {found.high:.3g}]" if found.low < found.high else " in every seed"
    return f"{found.mean:.3g}{interval}" + (f" ({found.seeds} seeds)" if found.seeds < most_seeds else "")


def pick(table: pd.DataFrame, column: str, **where: Any) -> pd.Series:
    """Return a column of the rows that match `where`, by seed, so that arithmetic on two picks is paired."""
    for key, value in where.items():
        table = table[table[key] == value]
    values = table.set_index("seed")[column].astype(float)
    assert values.index.is_unique and len(values), f"not one row for each seed where {where}"
    return values
