"""The tuned kernels against Keras's own layers, and those against PyTorch's conventions in NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

import prl_keras as prl
from prl_keras.models import cpu_kernels
from prl_keras.models.product_groups import product_groups


def network(shape, kernels, seed=0):
    return prl.models.ConvAutoencoder(shape, latent=3, filters=2, hidden=5, sparsity=0.5, seed=seed, kernels=kernels)


def step(model, x, training=True):
    with tf.GradientTape() as tape:
        tape.watch(x)
        record = model.record(x, None, 0, training)
        loss = tf.reduce_sum(record.loss * tf.cast(tf.range(x.shape[0]) % 2, tf.float32))
    return [record.loss, record.code, record.reconstruction, *tape.gradient(loss, [x, *model.trainable_weights])]


@settings(max_examples=8)
@example(28, 28, 2, 6, True)
@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 3), st.integers(5, 8), st.booleans())
def test_tuned_equals_stock_in_values_gradients_and_statistics(height, width, channels, count, training):
    x = tf.constant(np.random.default_rng(0).random((count, height, width, channels), np.float32))
    tuned, stock = network(x.shape[1:], "tuned"), network(x.shape[1:], "stock")
    moved = [w + 0.1 * np.cos(np.arange(w.size)).reshape(w.shape) for w in stock.get_weights()]
    tuned.set_weights(moved)
    stock.set_weights(moved)
    ours, theirs = ([*step(model, x, training), *model.get_weights()] for model in (tuned, stock))
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5 + 1e-3 * np.abs(b).max())


@pytest.mark.parametrize(
    ("pad", "large", "channels"),
    [((1, 1), (14, 14), 8), ((0, 0), (7, 7), 8), ((0, 1), (12, 1), 8), ((1, 0), (9, 10), 2), ((1, 1), (36, 33), 8)],
)
def test_each_form_of_the_convolution_and_its_transpose_equal_tensorflows(pad, large, channels):
    small = tuple((n + 2 * p - 3) // 2 + 1 for n, p in zip(large, pad, strict=True))
    groups, rng = product_groups(pad, small, large, channels), np.random.default_rng(0)
    shapes = [(3, *large, channels), (3, *small, 4), (3, 3, channels, 4)]
    x, y, kernel = (tf.constant(rng.normal(size=shape), tf.float32) for shape in shapes)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, y, kernel])
        plain = tf.nn.conv2d(x, kernel, 2, [(0, 0), *((p, p) for p in pad), (0, 0)])
        down = cpu_kernels.batch_first(cpu_kernels.convolve(cpu_kernels.batch_last(x), kernel, groups), y.shape[1:])
        up = cpu_kernels.convolve_transposed(cpu_kernels.batch_last(y), kernel, groups)
        up = cpu_kernels.batch_first(up, x.shape[1:])
    to_x, to_kernel = tape.gradient(plain, [x, kernel], y)
    ours = [down, *tape.gradient(down, [x, kernel], y), up, *tape.gradient(up, [y, kernel], x)]
    for a, b in zip(ours, [plain, to_x, to_kernel, to_x, plain, to_kernel], strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5 * np.abs(b).max())


def test_three_by_three_outputs_take_49_multiplications_in_place_of_81():
    counts = [sum(len(group.taps) for group in product_groups((0, 0), (3, 3), (7, 7), n)) for n in (32, 1)]
    assert counts == [49, 81]


def test_auto_is_tuned_under_xla_on_a_cpu_and_stock_on_a_gpu(monkeypatch):
    model, x = network((9, 9, 1), "auto"), tf.random.stateless_uniform((4, 9, 9, 1), (0, 0))

    def convolutions(jit):
        graph = tf.function(lambda: model(x), jit_compile=jit, autograph=False).get_concrete_function().graph
        return sum(op.type == "Conv2D" for op in graph.get_operations())

    assert (convolutions(True), convolutions(False)) == (0, 3)
    compiled = tf.function(lambda: step(model, x), jit_compile=True, autograph=False)()
    for a, b in zip(compiled, step(model, x), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-5)
    monkeypatch.setattr(cpu_kernels.tf.config, "get_visible_devices", lambda kind: ["a GPU"])
    assert convolutions(True) == 3


def test_weights_saved_on_one_path_load_on_the_other(tmp_path):
    tuned, stock, x = network((12, 12, 1), "tuned", 1), network((12, 12, 1), "stock", 2), np.ones((2, 12, 12, 1), "f")
    tuned.save_weights(tmp_path / "a.weights.h5")
    stock.load_weights(tmp_path / "a.weights.h5")
    np.testing.assert_allclose(stock(x), tuned(x), atol=1e-6)


def test_padding_is_pytorchs():
    model, rng = network((28, 28, 2), "stock"), np.random.default_rng(0)
    first, last = model.down[0], model.up[-1]
    first.norm, x, y = None, rng.random((28, 28, 2), np.float32), rng.random((14, 14, 2), np.float32)
    down, up = np.zeros((14, 14, 2)), np.zeros((30, 30, 2))
    for i, j, a, b in np.ndindex(14, 14, 3, 3):
        down[i, j] += np.pad(x, ((1, 1), (1, 1), (0, 0)))[2 * i + a, 2 * j + b] @ first.get_weights()[0][a, b]
        up[2 * i + a, 2 * j + b] += last.get_weights()[0][a, b] @ y[i, j]
    np.testing.assert_allclose(first(x[None])[0], down + first.get_weights()[1], atol=1e-5)
    np.testing.assert_allclose(last(y[None])[0], up[1:29, 1:29] + last.get_weights()[1], atol=1e-5)


@pytest.mark.parametrize(("name", "width", "latent"), [("disparity", 576, 6), ("symmetry", 288, 5), ("onset", 864, 10)])
def test_the_papers_sizes_and_initial_weights(name, width, latent):
    model = getattr(prl.tasks, name)().autoencoder()
    assert (model.to_hidden.kernel.shape[0], model.latent) == (width, latent)
    assert np.abs(model.to_hidden.kernel.numpy()).max() == pytest.approx(width**-0.5, rel=0.01)
    assert (model.down[0].norm.momentum, model.down[0].norm.epsilon) == (0.9, 1e-5)


def test_sparsity_is_the_mean_of_all_hidden_activations():
    model, x = network((12, 12, 1), "stock"), tf.random.stateless_uniform((3, 12, 12, 1), (0, 0))
    hidden, y = [], x
    for layer in model.down:
        hidden.append(y := layer(y))
    hidden.append(y := keras.ops.relu(model.to_hidden(tf.reshape(y, (3, -1)))))
    hidden.append(y := keras.ops.relu(model.from_code(model.to_code(y))))
    hidden.append(y := tf.reshape(keras.ops.relu(model.to_maps(y)), (3, *model.bottom)))
    for layer in model.up[:2]:
        hidden.append(y := layer(y))
    activity = np.concatenate([np.reshape(h, (3, -1)) for h in hidden], 1).mean(1)
    error = np.square(tf.sigmoid(model.up[2](y)) - x).mean((1, 2, 3))
    np.testing.assert_allclose(model.record(x, None, 0, False).loss, error + 0.5 * activity, rtol=1e-5)
