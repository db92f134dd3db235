"""How well single units of a code follow single factors of the world."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.metrics import mutual_info_score

from prl_keras.core.errors import UserError, check_number

__all__ = ["DCI", "dci", "mig", "mir", "mutual_information", "traversals"]

BINS = 20
_NEGLIGIBLE = 1 / 20
_MOST_CLASSES = 200  # the finest factor of the usual benchmarks, in Cars3D, has 183


def _checked(codes: Any, factors: Any) -> tuple[np.ndarray, np.ndarray]:
    codes, factors = np.asarray(codes, float), np.asarray(factors, float)
    if codes.ndim != 2 or factors.ndim != 2 or len(codes) != len(factors) or factors.shape[1] < 2:
        raise UserError(
            f"Expected codes (N, units) and factors (N, 2 or more). Received: {codes.shape}, {factors.shape}."
        )
    if not (np.isfinite(codes).all() and np.isfinite(factors).all() and np.ptp(factors, axis=0).all()):
        raise UserError("Codes and factors must be finite, and every factor must vary.")
    return codes, factors


def _binned(values: np.ndarray) -> np.ndarray:
    return np.digitize(values, np.linspace(values.min(), values.max(), BINS + 1)[1:-1])


def mutual_information(codes: Any, factors: Any) -> np.ndarray:
    """Measure how much each unit tells of each factor, in 20 bins of equal width.

    A factor with 20 values or fewer is taken as it is.

    Args:
        codes: (N, units).
        factors: (N, 2 or more).

    Returns:
        (units, factors): MI(unit; factor) / H(factor).

    Raises:
        UserError: If the shapes don't fit, a value isn't finite, or a factor doesn't vary.
    """
    codes, factors = _checked(codes, factors)
    units = [_binned(unit) for unit in codes.T]
    columns = []
    for factor in factors.T:
        values, states = np.unique(factor, return_inverse=True)
        states = states if len(values) <= BINS else _binned(factor)
        tables = [np.bincount(unit * BINS + states, minlength=BINS**2).reshape(BINS, BINS) for unit in units]
        # Without its empty rows and columns, a constant unit's table gives exactly zero.
        information = [mutual_info_score(None, None, contingency=t[t.any(1)][:, t.any(0)]) for t in tables]
        columns.append(np.array(information) / stats.entropy(np.bincount(states)))
    return np.column_stack(columns)


def mir(codes: Any, factors: Any) -> float:
    """Compute the mutual information ratio of Whittington et al. (2023).

    Units with under 1/20 of the largest mean absolute activity, or of the largest information, are left out.

    Args:
        codes: (N, units).
        factors: (N, 2 or more).

    Returns:
        1 if each unit tells of one factor alone, and 0 for a code without information.

    Raises:
        UserError: If the shapes don't fit, a value isn't finite, or a factor doesn't vary.

    Example:
        >>> factors = [[0, 0], [0, 1], [1, 0], [1, 1]]
        >>> mir(factors, factors)
        1.0
    """
    codes, factors = _checked(codes, factors)
    information = mutual_information(codes, factors)
    activity = np.abs(codes).mean(0)
    information = information[activity > _NEGLIGIBLE * activity.max()]
    information = information[information.sum(1) > max(1e-12, _NEGLIGIBLE * information.sum(1).max(initial=0))]
    if not len(information):
        return 0.0
    chance = 1 / factors.shape[1]
    return float((np.mean(information.max(1) / information.sum(1)) - chance) / (1 - chance))


def mig(codes: Any, factors: Any, group_size: int = 1) -> float:
    """Compute the mutual information gap of Chen et al. (2018).

    Args:
        codes: (N, units).
        factors: (N, 2 or more).
        group_size: The gap is measured on the means of groups of this many consecutive units.

    Returns:
        1 if each factor is told by one unit alone.

    Raises:
        UserError: If the shapes don't fit, a value isn't finite, or a factor doesn't vary.
    """
    codes, factors = _checked(codes, factors)
    if codes.shape[1] % group_size or codes.shape[1] < 2 * group_size:
        raise UserError(f"MIG needs two or more groups of {group_size} units. Received: {codes.shape[1]} units.")
    information = np.sort(mutual_information(codes.reshape(len(codes), -1, group_size).mean(2), factors), 0)
    return float(np.mean(information[-1] - information[-2]))


@dataclass(frozen=True)
class DCI:
    """The three scores of Eastwood and Williams (2018).

    Attributes:
        disentanglement: 1 if each unit matters to one factor alone.
        completeness: 1 if each factor depends on one unit alone.
        informativeness: The mean over the factors of the accuracy (if discrete) or R² on held-out samples.
    """

    disentanglement: float
    completeness: float
    informativeness: float


def dci(codes: Any, factors: Any, seed: int = 0, stages: int = 100) -> DCI:
    """Score a code by the feature importances of one gradient-boosted model for each factor.

    A discrete factor is classified, as in disentanglement_lib. It has at most 200 values, which occur twice or
    more on average. Any other factor is regressed on. The models are fitted to 80% of the rows.

    Args:
        codes: (N, units).
        factors: (N, 2 or more).
        seed: Fixes the held-out rows and the models.
        stages: A classifier's boosting stages; 100 are disentanglement_lib's. Fewer take larger steps, and
            give nearly the same scores in less time.

    Returns:
        The three scores.

    Raises:
        UserError: If the shapes don't fit, a value isn't finite, or a factor doesn't vary.

    Example:
        >>> factors = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (10, 1))
        >>> round(dci(factors, factors).disentanglement, 2)
        1.0
    """
    codes, factors = _checked(codes, factors)
    check_number("stages", stages, 20, whole=True)
    test, train = np.split(np.random.default_rng(seed).permutation(len(codes)), [len(codes) // 5])
    models, fits = [], []
    for factor in factors.T:
        values, classes = np.unique(factor, return_inverse=True)
        if len(values) <= min(_MOST_CLASSES, len(factor) / 2):
            target = classes
            model = GradientBoostingClassifier(n_estimators=stages, learning_rate=10 / stages, random_state=seed)
        else:
            target = factor
            model = GradientBoostingRegressor(n_estimators=40, learning_rate=0.2, random_state=seed)
        models.append(model.fit(codes[train], target[train]))
        fits.append(model.score(codes[test], target[test]))
    importance = np.column_stack([model.feature_importances_ for model in models])
    return DCI(_concentration(importance), _concentration(importance.T), float(np.mean(fits)))


def _concentration(importance: np.ndarray) -> float:
    """1 - each row's entropy, as a share of the most it could be; rows count by their total."""
    rows = importance[importance.sum(1) > 0]
    if not len(rows) or rows.shape[1] < 2:
        return float(len(rows) > 0)
    return float(np.average(1 - stats.entropy(rows, base=rows.shape[1], axis=1), weights=rows.sum(1)))


def traversals(model: Any, stimuli: Any, steps: int = 7, group_size: int = 1) -> np.ndarray:
    """Decode the first stimulus as one group of units at a time moves through its range.

    Args:
        model: A model with `encode` and `decode`, or a `Prioritized` around one.
        stimuli: Their codes give the range, from the 1st to the 99th percentile.
        steps: The number of points in the range.
        group_size: How many consecutive units move together.

    Returns:
        (groups, steps, *shape).
    """
    model = getattr(model, "model", model)
    codes = np.asarray(model.encode(np.asarray(stimuli, np.float32)))
    groups = codes.shape[1] // group_size
    low, high = np.percentile(codes, [1, 99], axis=0)
    path = np.linspace(low, high, steps)
    moving = np.arange(codes.shape[1]) // group_size == np.arange(groups)[:, None, None]
    decoded = np.asarray(model.decode(np.where(moving, path, codes[0]).reshape(groups * steps, -1).astype(np.float32)))
    return decoded.reshape(groups, steps, *decoded.shape[1:])
