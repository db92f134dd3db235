"""From people's trials to one number for each stimulus or pair, and how reliable those numbers are."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from prl_keras.analysis.trials import Trials
from prl_keras.core.errors import UserError, listed

FEWEST_UNITS, _FEWEST_PARTICIPANTS, _SPLITS = 4, 4, 100
_UNIT = ["file", "other"]


@dataclass(frozen=True, eq=False)
class People:
    """What people prefer.

    Attributes:
        units: A row for each rated `file`, or for each pair of it with an `other`. Its `value` is the mean rating or
            the share of the choices that `file` got, in so many `trials`.
        ceiling: The highest correlation with those values that a model can be expected to reach; None if unknown.
        remarks: How the table was read, in words.
    """

    units: pd.DataFrame
    ceiling: float | None
    remarks: list[str]

    @property
    def count(self) -> int:
        """The number of stimuli, or of pairs. `units` may have a pair in both orders."""
        return len({frozenset(unit) for unit in zip(self.units["file"], self.units["other"], strict=True)})

    @property
    def chose(self) -> bool:
        """Whether they chose between pairs, and didn't rate."""
        return bool((self.units["other"] != "").any())


def summarise_trials(
    trials: Trials, tested: Collection[str], conditions: Mapping[str, str], is_reversed: bool = False
) -> People:
    """Return what people prefer.

    Args:
        trials: Their trials.
        tested: The stimuli that the model has a score for. Trials of others only help to standardise.
        conditions: The condition of each stimulus that has one.
        is_reversed: Whether a higher rating, or a choice, means less liked.

    Raises:
        UserError: If too few stimuli have a response, or all have the same.
    """
    table, remarks = trials.table, _reading_remarks(trials)
    chose, participants = (table["other"] != "").any(), table["participant"].nunique()
    if is_reversed:
        table = table.assign(value=1 - table["value"] if chose else -table["value"])
    if not chose and participants > 1:
        table, remark = _standardised(table, conditions)
        remarks.append(remark)
    elif not chose and table.duplicated("file").any():
        remarks.append("No participants are told apart, so each stimulus's ratings were averaged as they are.")
    is_tested = table["file"].isin(tested) & (table["other"].isin(tested) | (not chose))
    if not is_tested.all():
        remarks.append(
            f"{(~is_tested).sum():,} trials are of stimuli that the learner wasn't tested on, and are left out. With a "
            "diet and test_data, it is tested on all."
        )
    table = table[is_tested]
    if chose and len(table):
        table, on_the_order = _oriented(table, conditions)
        remarks += on_the_order
    # A participant who saw a stimulus twice still counts once.
    each_participant = table.groupby([*_UNIT, "participant"], as_index=False)["value"].mean()
    values = (table if chose else each_participant).groupby(_UNIT)["value"].mean()
    units = pd.DataFrame({"value": values.round(12), "trials": table.groupby(_UNIT).size()}).reset_index()
    people = People(units, None, remarks)
    if people.count < FEWEST_UNITS or units["value"].nunique() < 2:
        raise UserError(
            f"Agreement takes responses to {FEWEST_UNITS} or more of the test stimuli or their pairs, and not all the "
            f"same. There are responses to {people.count}."
        )
    return replace(people, ceiling=noise_ceiling(each_participant))


def _oriented(choices: pd.DataFrame, conditions: Mapping[str, str]) -> tuple[pd.DataFrame, list[str]]:
    """Which file of a pair comes first changes the correlation, so their names mustn't decide it."""
    turned = choices.assign(file=choices["other"], other=choices["file"], value=1 - choices["value"])
    both_ways = pd.concat([choices, turned], ignore_index=True)
    first, second = (both_ways[side].map(conditions) for side in _UNIT)
    if first.nunique() != 2 or (first == second).any():
        return both_ways, []
    remark = (
        f"Every pair sets {first.min()} against {first.max()}, so ρ tells in which pairs the choice leans further "
        "to one of them. Whether the learner favours the same one shows in the share of choices that it predicts."
    )
    return both_ways[first < second], [remark]


def _reading_remarks(trials: Trials) -> list[str]:
    participants = trials.table["participant"].nunique()
    remarks = [
        f"{len(trials.table):,} responses were read"
        + (f", of {participants:,} participants." if participants > 1 else ".")
    ]
    if trials.unmatched:
        remarks.append(
            f"{trials.unmatched.total():,} rows name no stimulus, and are left out: {listed(trials.unmatched)}."
        )
    if trials.fillers or trials.unanswered:
        remarks.append(
            f"{trials.fillers:,} rows that name nothing or aren't among the chosen trials are left out, and so are "
            f"{trials.unanswered:,} without a response."
        )
    return remarks


def _standardised(table: pd.DataFrame, conditions: Mapping[str, str]) -> tuple[pd.DataFrame, str]:
    """People use a scale differently, and may see different items."""
    seen = table["file"].map(conditions)
    if seen.nunique() < 2 and table.groupby("file")["condition"].nunique().max() == 1:
        seen = table["condition"]
    # A practice trial, or a pilot who saw everything, doesn't make a design one within participants.
    main_share = seen.groupby(table["participant"]).value_counts(normalize=True).groupby(level=0).max()
    if seen.nunique() > 1 and (main_share >= 0.9).mean() > 0.5:
        return (
            table,
            "Participants saw one condition each, so ratings were not standardised: that would erase the difference.",
        )
    own = table.groupby("participant")["value"]
    if own.size().max() < 3:
        return table, "No participant gave three ratings, so they were not standardised."
    varies = own.transform("nunique") > 1
    remark = "Ratings were standardised within each participant."
    if not varies.all():
        remark += (
            f" These always gave the same rating, and are left out: {listed(table['participant'][~varies].unique())}."
        )
    return table.assign(value=(table["value"] - own.transform("mean")) / own.transform("std"))[varies], remark


def noise_ceiling(responses: pd.DataFrame, seed: int = 0) -> float | None:
    """Return the square root of the split-half reliability, after the Spearman-Brown correction to the whole sample.

    Each stimulus's own participants are halved, so that the halves are even also where each saw only some stimuli.

    Args:
        responses: A `value` for each `participant` of each `file` and `other`.
        seed: Fixes the random halves.

    Returns:
        None with fewer than four participants, or if most stimuli have only one.
    """
    participants, units = pd.factorize(responses["participant"])[0], responses.groupby(_UNIT).ngroup().to_numpy()
    sizes, values = np.bincount(units), responses["value"].to_numpy()
    can_be_halved = sizes > 1
    if participants.max() + 1 < _FEWEST_PARTICIPANTS or can_be_halved.sum() < max(FEWEST_UNITS, len(sizes) / 2):
        return None
    rng, correlations = np.random.default_rng(seed), []
    place_in_unit = np.arange(len(units)) - np.repeat(sizes.cumsum() - sizes, sizes)
    sorted_units = np.repeat(np.arange(len(sizes)), sizes)
    halves = 2 * sorted_units + (place_in_unit < sizes[sorted_units] // 2)
    counts = np.bincount(halves, minlength=2 * len(sizes)).reshape(-1, 2)[can_be_halved]
    for _ in range(_SPLITS):
        order = np.argsort(units + rng.random(participants.max() + 1)[participants] / 2)
        means = np.bincount(halves, values[order], 2 * len(sizes)).reshape(-1, 2)[can_be_halved] / counts
        correlations.append(stats.pearsonr(*means.T).statistic if np.ptp(means, axis=0).all() else 0.0)
    half = max(0.0, float(np.mean(correlations)))
    return (2 * half / (1 + half)) ** 0.5
