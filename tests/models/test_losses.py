"""A weighted batch costs what Keras charges for its winners alone, for every stock loss and option."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import losses

import prl_keras as prl
from prl_keras.models.losses import CompiledLoss

RNG = np.random.default_rng(0)
N = 6
WINNERS = np.array([1, 0, 1, 1, 0, 1], np.float32)
REDUCTIONS = ["sum_over_batch_size", "sum", "mean_with_sample_weight", None]


def chances(*shape):
    return RNG.uniform(0.1, 0.9, (N, *shape)).astype(np.float32)


def classes(*shape):
    return RNG.integers(3, size=(N, *shape))


def one_hot(*shape):
    return np.eye(3, dtype=np.float32)[classes(*shape)]


ELEMENTWISE = [
    losses.MeanSquaredError,
    losses.MeanAbsoluteError,
    losses.MeanAbsolutePercentageError,
    losses.MeanSquaredLogarithmicError,
    losses.Huber,
    losses.LogCosh,
    losses.Hinge,
    losses.SquaredHinge,
    losses.Poisson,
    losses.KLDivergence,
    losses.BinaryCrossentropy,
    losses.BinaryFocalCrossentropy,
]
# The loss, its options, the targets, the shape of a sample's output, and that of its sample weights.
CASES = [
    *[(kind, {}, chances(*shape), shape, ()) for kind in ELEMENTWISE for shape in [(), (3,)]],
    (losses.MeanSquaredError, {}, chances(), (1,), (1,)),
    (losses.MeanSquaredError, {}, chances(1), (), ()),
    (losses.MeanSquaredError, {}, chances(4, 2), (4, 2), (4,)),
    (losses.MeanSquaredError, {}, chances(4, 2), (4, 2), (1,)),
    (losses.BinaryCrossentropy, {"from_logits": True, "label_smoothing": 0.2}, chances(3), (3,), ()),
    (losses.CosineSimilarity, {"axis": 1}, chances(4, 3), (4, 3), (3,)),
    (losses.CategoricalHinge, {}, one_hot(), (3,), ()),
    (losses.CategoricalCrossentropy, {"label_smoothing": 0.1}, one_hot(4), (4, 3), (4,)),
    (losses.CategoricalFocalCrossentropy, {"gamma": 1.0}, one_hot(), (3,), ()),
    (losses.CategoricalGeneralizedCrossEntropy, {}, classes(), (3,), ()),
    (losses.SparseCategoricalCrossentropy, {"from_logits": True}, classes(1), (3,), ()),
    (losses.SparseCategoricalCrossentropy, {"ignore_class": 1}, np.arange(N) % 3, (3,), ()),
    (losses.SparseCategoricalCrossentropy, {"ignore_class": -1}, classes(4) - 1, (4, 3), (4,)),
    (losses.SparseCategoricalCrossentropy, {"ignore_class": -1}, classes(4) - 1, (4, 3), (1,)),
    (losses.Dice, {}, chances(4, 2), (4, 2), ()),
    (losses.Dice, {"axis": (1, 2)}, chances(4, 2), (4, 2), ()),
    (losses.Dice, {"axis": (0, 1)}, chances(4, 2), (4, 2), None),
    (losses.Tversky, {"alpha": 0.2, "beta": 0.7}, chances(4, 2), (4, 2), ()),
    (losses.CTC, {}, 1 + classes(2) % 2, (5, 3), ()),
]


def value_and_gradient(function, output):
    output = tf.constant(output)
    with tf.GradientTape() as tape:
        tape.watch(output)
        minimised, logged = function(output)
    return float(logged), tape.gradient(minimised, output).numpy()


def assert_equals_keras_on_the_winners(loss, target, output, weight, mask=None):
    won = WINNERS > 0

    def masked(values, rows):
        return values if mask is None else keras.layers.Masking(0.0)(values * mask[rows][..., None])

    def in_keras(values):
        value = loss(target[won], masked(values[won], won), None if weight is None else weight[won])
        return tf.reduce_sum(value), tf.reduce_mean(value)

    def ours(values):
        (term,) = CompiledLoss(loss).terms(target, masked(values, slice(None)), weight)
        assert term.each.shape == (N,)
        return term.batch_value(tf.constant(0.3 * WINNERS), lambda rows: rows)

    (expected, expected_gradient), (value, gradient) = (value_and_gradient(f, output) for f in (in_keras, ours))
    assert value == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0].__name__}{case[1]}{case[3]}")
def test_a_batch_costs_what_keras_charges_for_its_winners(case):
    kind, options, target, shape, weight_shape = case
    for reduction in REDUCTIONS:
        for weight in [None] if weight_shape is None else [None, chances(*weight_shape)]:
            assert_equals_keras_on_the_winners(kind(reduction=reduction, **options), target, chances(*shape), weight)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_masked_steps_of_unequal_number_count_as_in_keras(reduction):
    mask = (np.arange(4) < np.array([1, 4, 2, 0, 3, 4])[:, None]).astype(np.float32)
    loss = losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=2, reduction=reduction)
    for weight in (None, chances(4), chances(1)):
        assert_equals_keras_on_the_winners(loss, classes(4), chances(4, 3), weight, mask)


@pytest.mark.parametrize("loss", [losses.MeanSquaredError(), losses.Huber(reduction="sum"), losses.Dice()])
def test_a_samples_own_loss_is_that_of_a_batch_of_one(loss):
    target, output = chances(4, 2), tf.constant(chances(4, 2))
    (term,) = CompiledLoss(loss).terms(target, output)
    np.testing.assert_allclose(term.each, [loss(target[i : i + 1], output[i : i + 1]) for i in range(N)], rtol=1e-5)


class Whole(losses.Loss):
    def __call__(self, y_true, y_pred, sample_weight=None):
        return tf.reduce_max(y_pred)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda target, output: tf.reduce_mean(output), "one number for the whole batch"),
        (losses.CosineSimilarity(axis=0), "mixes its samples"),
        (Whole(), "overrides __call__"),
        (["mse", "mae"], "One output takes one loss"),
        ("msse", "no such loss"),
    ],
)
def test_a_loss_that_cannot_be_told_for_each_sample_is_refused(loss, message):
    with pytest.raises(prl.UserError, match=message):
        CompiledLoss(loss).terms(chances(3), tf.constant(chances(3)))
