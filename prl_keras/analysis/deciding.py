"""From each seed's paired difference to an answer, with few false findings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from prl_keras.analysis.statistics import has_spread
from prl_keras.core.errors import UserError, check_number
from prl_keras.core.verdicts import LESS, MORE, NO_DIFFERENCE, UNDECIDED

__all__ = ["Decision", "decide"]

#: The numbers of seeds after which the rule looks. Three looks at 2% announce a false finding in about 5% of studies.
LOOKS = (6, 12, 24)
_RISK_OF_A_LOOK, _RISK_OF_ONE_TEST = 0.02, 0.05
_POWER, _MOST_SEEDS = 0.8, 10_000


@dataclass(frozen=True)
class Decision:
    """What some paired differences show.

    Attributes:
        answer: "more", "less", "no difference" (beyond the margin) or "undecided".
        seeds: How many of the differences it rests on, from the first.
        mean: Their mean.
        low: The lower end of its interval. It is NaN for one seed, and for equal differences that decide nothing.
        high: The upper end, likewise.
        confidence: The interval's level, after any correction.
        higher: The seeds whose difference is above zero.
        lower: Those whose difference is below.
        seeds_needed: If it is undecided, about how many seeds would decide it; None if that can't be told.
    """

    answer: str
    seeds: int
    mean: float
    low: float
    high: float
    confidence: float
    higher: int
    lower: int
    seeds_needed: int | None = None

    @property
    def decided(self) -> bool:
        """Whether the answer is anything but "undecided"."""
        return self.answer != UNDECIDED

    def share_interval(self, count: int) -> tuple[float, float]:
        """Return the exact 95% interval of the share that `count` of the seeds are, such as those that are `higher`."""
        low, high = stats.binomtest(count, self.seeds).proportion_ci()
        return float(low), float(high)


def decide(differences: Any, *, margin: float = 0.1, comparisons: int = 1, sequential: bool = True) -> Decision:
    """Look at a paired difference after 6, 12 and 24 seeds, and stop at the first look that decides it.

    A look decides if Student's 98% interval excludes zero or lies within the margin. Equal differences give an
    interval of no width, so an exact sign test judges them. Differences that are all zero are "no difference".

    Args:
        differences: The treatment minus its control, one for each seed, in the order of the seeds.
        margin: Differences smaller than this count as none.
        comparisons: How many were made in all. The risk of a false finding is shared among them (Bonferroni).
        sequential: False is for a number of seeds that was fixed beforehand: one look at all of them, at 95%.

    Returns:
        The first look that decides, or else the last one that there are seeds for.

    Raises:
        UserError: If there are no differences, or one is no finite number.

    Example:
        >>> found = decide([0.4, 0.5, 0.3, 0.6, 0.5, 0.4, -9.0])
        >>> found.answer, found.seeds, round(found.low, 2)
        ('more', 6, 0.31)
        >>> decide([0.25] * 6).decided, decide([0.25] * 12).decided
        (False, True)
    """
    values = np.asarray(differences, float)
    if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
        raise UserError("differences must be a list of finite numbers, one for each seed.")
    check_number("margin", margin, 0)
    check_number("comparisons", comparisons, 1, whole=True)
    if not sequential:
        risk = _RISK_OF_ONE_TEST / comparisons
        return _look(values, margin, risk, _fewest_seeds(risk), _RISK_OF_A_LOOK / comparisons)
    risk = _RISK_OF_A_LOOK / comparisons
    for seeds in [seeds for seeds in LOOKS if seeds <= len(values)] or [len(values)]:
        found = _look(values[:seeds], margin, risk, max(LOOKS[0], _fewest_seeds(risk)), risk)
        if found.decided:
            break
    return found


def _fewest_seeds(risk: float) -> int:
    """Two learners that each end in one of two states part the same way in all of n seeds in 2 / 4ⁿ of studies."""
    return int(np.ceil(np.log(2 / risk) / np.log(4)))


def _look(values: np.ndarray, margin: float, risk: float, fewest_seeds: int, risk_of_sign_test: float) -> Decision:
    seeds, mean = len(values), float(values.mean())
    is_zero = np.abs(values) < 1e-12
    higher, lower = int((values[~is_zero] > 0).sum()), int((values[~is_zero] < 0).sum())
    low = high = np.nan
    needed: int | None
    if has_spread(values):
        reach = special.stdtrit(seeds - 1, 1 - risk / 2) * values.std(ddof=1) / seeds**0.5
        low, high = mean - reach, mean + reach
        needed = _seeds_needed(values, margin, risk)
    elif seeds == 1:
        needed = None
    else:
        needed = fewest_seeds if is_zero.all() else int(np.ceil(np.log2(2 / risk_of_sign_test)))
        if seeds >= max(needed, fewest_seeds):
            low = high = 0.0 if is_zero.all() else mean

    answer = _answer(low, high, margin) if seeds >= fewest_seeds else UNDECIDED
    needed = max(needed, fewest_seeds, seeds + 1) if needed and answer == UNDECIDED else None
    return Decision(answer, seeds, mean, float(low), float(high), 1 - risk, higher, lower, needed)


def _answer(low: float, high: float, margin: float) -> str:
    if low > 0:
        return MORE
    if high < 0:
        return LESS
    return NO_DIFFERENCE if -margin <= low and high <= margin else UNDECIDED


def _seeds_needed(values: np.ndarray, margin: float, risk: float) -> int | None:
    """The fewest seeds that would decide four times in five, if the mean and the spread are what they seem to be."""
    room, spread = max(abs(values.mean()), margin - abs(values.mean()), 1e-30), values.std(ddof=1)
    # The normal quantiles give a lower bound at once, and Student's are needed only just above it.
    least = ((special.ndtri(1 - risk / 2) + special.ndtri(_POWER)) * spread / room) ** 2
    if least > _MOST_SEEDS:
        return None
    seeds = max(2, int(least))
    while (special.stdtrit(seeds - 1, 1 - risk / 2) + special.stdtrit(seeds - 1, _POWER)) * spread > room * seeds**0.5:
        seeds += 1
    return seeds
