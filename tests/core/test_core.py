import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import python
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import prl_keras as prl
from prl_keras.core import files, randomness
from prl_keras.core.component import build_part
from prl_keras.core.tensors import sparse_product, standardise


def test_importing_the_package_and_its_command_line_starts_nothing():
    code = """
import os, sys
before = dict(os.environ)
import prl_keras, prl_keras.cli
assert not {"tensorflow", "keras", "pandas", "matplotlib"} & set(sys.modules)
assert dict(os.environ) == before
"""
    python(code)


def test_draws_have_their_distributions_and_independent_streams():
    seeds = randomness.sample_seeds(3, 7, 4000)
    uniform, other = (randomness.uniform(seeds, purpose, (2,)).numpy() for purpose in "ab")
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 0.01
    assert stats.kstest(randomness.normal(seeds, "a").numpy(), "norm").pvalue > 0.01
    next_step = randomness.uniform(randomness.sample_seeds(3, 8, 4000), "a").numpy()
    correlations = np.corrcoef([*uniform.T, *other.T, next_step, np.roll(next_step, 1)]) - np.eye(6)
    assert np.abs(correlations).max() < 0.06


def test_draws_are_the_same_under_xla_and_in_any_part_of_a_batch():
    def draw(first):
        return randomness.uniform(randomness.sample_seeds(1, 2, 5, first), "a", (3,))

    np.testing.assert_array_equal(draw(0), tf.function(draw, jit_compile=True, autograph=False)(0))
    np.testing.assert_array_equal(draw(0)[2:], draw(2)[:3])


@given(st.lists(st.integers(-50, 50), min_size=1, max_size=20), st.sampled_from([1e-30, 1.0, 1e30]))
def test_standardise_equals_numpy_at_any_scale(values, scale):
    values = np.array(values, float)
    twin = (values - values.mean()) / (values.std() or 1)
    np.testing.assert_allclose(standardise(tf.constant(values * scale, tf.float32)), twin, atol=1e-4)


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    files.write_text(tmp_path / "a", "old")
    with pytest.raises(KeyboardInterrupt), files.atomic(tmp_path / "a") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a", "old")]


def test_text_is_no_formula_in_a_table_and_comes_back_whole(tmp_path):
    names = ["=1+1", "@x", "-2", "-2+3", "'=a", "NA", "猫", "a,b"]
    files.write_table(tmp_path / "t.csv", pd.DataFrame({"=name": names, "value": -1.5}))
    lines = (tmp_path / "t.csv").read_text(encoding="utf-8").splitlines()
    assert lines[:5] == ["'=name,value", "'=1+1,-1.5", "'@x,-1.5", "-2,-1.5", "'-2+3,-1.5"]
    assert list(files.read_table(tmp_path / "t.csv")["=name"]) == names


def test_a_users_class_never_takes_a_shipped_name():
    class Compression(prl.priorities.Priority):
        pass

    class Mine(prl.priorities.Compression):
        pass

    assert type(build_part(prl.priorities.Priority, "Compression")) is prl.priorities.Compression
    with pytest.raises(prl.UserError, match="Unknown priority 'Mine'"):
        build_part(prl.priorities.Priority, "Mine")


@pytest.mark.parametrize("matrix", [np.eye(3), [[0, 0, 0], [2, 0, -1]], np.zeros((2, 3)), np.eye(3)[::-1]])
def test_a_sparse_product_equals_the_dense_one_in_values_and_gradients(matrix):
    matrix, x = np.array(matrix, np.float32), tf.reshape(tf.range(12.0), (3, 4))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        fast, plain = sparse_product(matrix, x), tf.matmul(matrix, x)
    np.testing.assert_allclose(fast, plain)
    np.testing.assert_allclose(tf.convert_to_tensor(tape.gradient(fast, x, plain)), tape.gradient(plain, x, plain))
