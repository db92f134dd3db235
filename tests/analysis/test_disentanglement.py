import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import GradientBoostingClassifier

import prl_keras as prl
from prl_keras.analysis import dci, mig, mir, mutual_information, traversals

# Every combination equally often, so that the factors are exactly independent.
FACTORS = np.indices((4, 4)).reshape(2, -1).T.repeat(30, 0).astype(float)


def scores(codes):
    found = dci(codes, FACTORS, stages=20)
    return [mir(codes, FACTORS), mig(codes, FACTORS), found.disentanglement, found.completeness, found.informativeness]


def test_a_perfect_code():
    np.testing.assert_allclose(mutual_information(FACTORS[:, ::-1], FACTORS), [[0, 1], [1, 0]], atol=1e-12)
    assert scores(FACTORS * [-2, 3]) == pytest.approx([1] * 5, abs=0.02)


def test_a_rotated_code_is_informative_but_entangled():
    found = scores(FACTORS @ [[1, 1], [1, -1]])
    assert found[:4] == pytest.approx([0] * 4, abs=0.02) and found[4] > 0.95


def test_duplicated_units_close_the_gap_unless_they_are_grouped():
    codes = FACTORS.repeat(2, 1)
    assert scores(codes)[:3] == pytest.approx([1, 0, 1], abs=0.02)
    assert mig(codes, FACTORS, group_size=2) == pytest.approx(1)


@pytest.mark.parametrize("value", [0.0, 3.0])
def test_a_constant_code_scores_zero_and_classifies_by_chance(value):
    assert scores(np.full((len(FACTORS), 3), value)) == pytest.approx([0, 0, 0, 0, 0.2], abs=0.05)


def test_mir_leaves_out_units_that_are_nearly_silent():
    mixed = FACTORS.sum(1, keepdims=True)
    assert mir(np.hstack([FACTORS, 0.01 * mixed]), FACTORS) == pytest.approx(1)
    assert mir(np.hstack([FACTORS, mixed]), FACTORS) == pytest.approx(2 / 3)


def test_discrete_factors_are_classified_and_continuous_ones_regressed():
    rng = np.random.default_rng(0)
    factors = FACTORS[::2]
    codes = np.hstack([factors + rng.normal(0, 0.6, factors.shape), rng.normal(size=(len(factors), 2))])
    train = np.random.default_rng(0).permutation(len(codes))[len(codes) // 5 :]
    # As disentanglement_lib defines it: scikit-learn's default classifier, and units weighted by their importance.
    models = [GradientBoostingClassifier(random_state=0).fit(codes[train], factor[train]) for factor in factors.T]
    units = np.column_stack([model.feature_importances_ for model in models])
    expected = sum(unit.sum() / units.sum() * (1 - stats.entropy(unit, base=2)) for unit in units)
    assert dci(codes, factors / 10).disentanglement == pytest.approx(expected)
    assert dci(codes, factors, stages=40).disentanglement == pytest.approx(expected, abs=0.03)
    assert dci(codes, factors + rng.normal(0, 1e-3, factors.shape)).disentanglement > expected + 0.2


def test_a_traversal_moves_one_unit_through_its_range():
    model = prl.models.LinearAutoencoder((2,), 2)
    model.set_weights([np.eye(2), np.zeros(2)] * 2)
    np.testing.assert_allclose(traversals(model, FACTORS, 2), [[[0, 0], [3, 0]], [[0, 0], [0, 3]]])
