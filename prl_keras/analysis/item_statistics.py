"""How well a model's scores agree with people, stimulus by stimulus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prl_keras.analysis.file_names import FileNames, stem_of
from prl_keras.analysis.people import FEWEST_UNITS, People, summarise_trials
from prl_keras.analysis.trials import read_trials
from prl_keras.core.errors import UserError, listed

__all__ = ["Agreement", "item_agreement"]

_RESAMPLES, _VALUES_AT_ONCE = 1000, 2**22


@dataclass(frozen=True)
class Agreement:
    """How a model's scores go with people's preferences.

    Attributes:
        r: Spearman's correlation over stimuli, or over pairs for choices; the mean of the seeds' if there are several.
            Scores that are all the same get 0.
        low: The lower end of its 95% interval, which resamples items and seeds, and holds for these participants.
        high: The upper end.
        ceiling: The highest `r` that a model can be expected to reach; None without each participant's rows.
        units: The number of stimuli or pairs.
        predicted: For choices, the share of the trials in which the stimulus with the higher score was chosen.
        unmatched: The number of the table's rows under each name that is no stimulus's.
        remarks: How the table was read, in words.
    """

    r: float
    low: float
    high: float
    ceiling: float | None
    units: int
    predicted: float | None = None
    unmatched: Mapping[str, int] = field(default_factory=dict)
    remarks: Sequence[str] = ()


def item_agreement(
    scores: pd.Series | pd.DataFrame,
    behaviour: str | Path,
    columns: Mapping[str, str] | None = None,
    *,
    reversed: bool = False,
    keys: Sequence[Any] | None = None,
    where: Mapping[str, Any] | None = None,
    given: pd.DataFrame | None = None,
    items: Mapping[str, Any] | pd.Series | None = None,
    conditions: Mapping[str, str] | pd.Series | None = None,
) -> Agreement:
    """Correlate a model's scores with people's ratings or choices.

    Args:
        scores: By file, where higher is preferred, so pass minus an error. A table has a column for each seed.
        behaviour: A table, or a folder with one for each participant. Ratings have the columns `file` and `rating`, and
            choices `left`, `right` and `chosen`; either may have `participant`.
        columns: From those names to the table's own.
        reversed: Whether a higher rating, or a choice, means less liked.
        keys: The responses that stand for left and for right, such as ["f", "j"].
        where: From a column to the value that a row must have there to count.
        given: Numbers by file, such as baselines, which are partialled out.
        items: Each file's item, whose versions are resampled together. By default its bare name.
        conditions: Each file's condition. By default its folder.

    Returns:
        The correlation with its interval, and the noise ceiling.

    Raises:
        UserError: If a file has two scores or none, or the table can't be read or names too few of the files.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     pd.DataFrame({"file": list("abcd"), "rating": [1, 2, 4, 3]}).to_csv(f"{folder}/means.csv")
        ...     scores = pd.Series({"a.png": 0.1, "b.png": 0.2, "c.png": 0.3, "d.png": 0.4})
        ...     item_agreement(scores, Path(folder, "means.csv")).r
        0.8
    """
    table = _by_file(scores, "scores")
    names = list(table.index)
    if conditions is None:
        conditions = {name: Path(name.replace("\\", "/")).parent.name for name in names}
    trials = read_trials(behaviour, FileNames(names, dict(conditions)), columns, keys, where)
    people = summarise_trials(trials, names, dict(conditions), reversed)
    by_file = {name: stem_of(name) for name in names} if items is None else dict(items)
    given = None if given is None else _by_file(given, "given")
    if given is not None and not can_partial_out(people, given):
        raise UserError(
            f"Partialling out {given.shape[1]} measures takes responses to {given.shape[1] + FEWEST_UNITS} stimuli or "
            f"pairs, and there are responses to {people.count}."
        )
    found = correlate(people, table, by_file, given)
    return replace(found, unmatched=dict(trials.unmatched), remarks=people.remarks)


def _by_file(values: Any, name: str) -> pd.DataFrame:
    table = pd.DataFrame(values).astype(float).rename(index=str)
    if table.index.has_duplicates:
        raise UserError(
            f"{name} has several rows for {table.index[table.index.duplicated()][0]}. Give each seed a column."
        )
    if table.isna().any(axis=None):
        raise UserError(f"{name} lacks a number for: {listed(table.index[table.isna().any(axis='columns')])}.")
    return table


def can_partial_out(people: People, given: pd.DataFrame) -> bool:
    """Return whether the `people` have enough units. Each column of `given` uses one up."""
    return people.count - given.shape[1] >= FEWEST_UNITS


def of_units(people: People, values: pd.DataFrame) -> np.ndarray:
    """Return some `values` by file for each of the `people`'s units: for a pair, the first's minus the other's."""
    files = {*people.units["file"], *people.units["other"]} - {""}
    if not files <= set(values.index):
        raise UserError(f"These files have responses but no number: {listed(sorted(files - set(values.index)))}.")
    finite = values.clip(-1e300, 1e300)  # a stimulus without energy has the priority -inf
    first = finite.loc[people.units["file"]].to_numpy(float)
    return first - finite.loc[people.units["other"]].to_numpy(float) if people.chose else first


def rank_correlations(people: People, scores: pd.DataFrame) -> np.ndarray:
    """Return Spearman's correlation of each column of `scores`, by file, with what the `people` prefer."""
    columns = np.column_stack([people.units["value"], of_units(people, scores)])
    return _correlations(_Ranks(columns), np.ones((1, len(columns))), 0)[0].round(12)


def correlate(
    people: People, scores: pd.DataFrame, items: Mapping[str, Any], given: pd.DataFrame | None = None
) -> Agreement:
    """Do what `item_agreement` does with `scores`, `items` and `given`, for `people` whose table has been read."""
    units, of_scores = people.units, of_units(people, scores)
    covariates = np.zeros((len(units), 0)) if given is None else of_units(people, given)
    ranks = _Ranks(np.column_stack([units["value"], covariates, of_scores]))
    r = _correlations(ranks, np.ones((1, len(units))), covariates.shape[1]).mean()

    named = [items[name] for name in (*units["file"], *units["other" if people.chose else "file"])]
    first, second = pd.factorize(pd.Series(named))[0].reshape(2, -1)
    count, seeds, rng = max(first.max(), second.max()) + 1, scores.shape[1], np.random.default_rng(0)
    resampled, at_once = [], max(1, _VALUES_AT_ONCE // ranks.size)
    for start in range(0, _RESAMPLES, at_once):
        size = min(at_once, _RESAMPLES - start)
        drawn = rng.multinomial(count, np.full(count, 1 / count), size)
        weights = drawn[:, first] * np.where(first == second, 1, drawn[:, second])
        seed_weights = rng.multinomial(seeds, np.full(seeds, 1 / seeds), size) / seeds
        resampled.append((_correlations(ranks, weights, covariates.shape[1]) * seed_weights).sum(1))
    low, high = np.quantile(np.concatenate(resampled), [0.025, 0.975]).round(12)

    predicted = None
    if people.chose:
        shares = units["value"].to_numpy()[:, None]
        hits = 0.5 + np.sign(of_scores) * (shares - 0.5)
        predicted = float(np.average(hits.mean(1), weights=units["trials"]))
    return Agreement(round(float(r), 12), float(low), float(high), people.ceiling, people.count, predicted)


class _Ranks:
    """The ranks of some columns when each row counts a given number of times, without sorting for each resample."""

    def __init__(self, columns: np.ndarray) -> None:
        self.size = columns.size
        self._columns = []
        for values in columns.T:
            _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
            self._columns.append((np.argsort(groups), sizes.cumsum() - sizes, groups))

    def under(self, weights: np.ndarray) -> np.ndarray:
        """Return the mid-ranks, (resamples, columns, rows), for `weights` of shape (resamples, rows)."""
        ranks = []
        for order, starts, groups in self._columns:
            tied = np.add.reduceat(weights[:, order], starts, axis=1)
            ranks.append((tied.cumsum(1) - tied / 2)[:, groups])
        return np.stack(ranks, 1)


def _correlations(ranks: _Ranks, weights: np.ndarray, covariates: int) -> np.ndarray:
    """(resamples, scores): the first column with each of the last, given so many `covariates` between them."""
    shares = (weights / np.maximum(weights.sum(1, keepdims=True), 1))[:, None]
    values = ranks.under(weights)
    values = (values - (values * shares).sum(2, keepdims=True)) * np.sqrt(shares)
    moments = values @ values.swapaxes(1, 2)
    before = np.diagonal(moments, axis1=1, axis2=2)
    if covariates:
        given = slice(1, 1 + covariates)
        inverse = np.linalg.pinv(moments[:, given, given], rcond=1e-10, hermitian=True)
        moments = moments - moments[:, :, given] @ inverse @ moments[:, given]
    variances = np.diagonal(moments, axis1=1, axis2=2)
    variances = np.where(variances > 1e-9 * before + 1e-12, variances, np.inf)  # nothing is left to correlate
    scores = slice(1 + covariates, None)
    return (moments[:, 0, scores] / np.sqrt(variances[:, :1] * variances[:, scores])).clip(-1, 1)
