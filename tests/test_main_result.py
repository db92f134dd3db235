"""The effect that the package is about, at the smallest scale that shows it."""

import os

import pytest

import prl_keras as prl


@pytest.mark.slow
def test_prl_ends_with_a_higher_bias_than_its_uniform_control():
    seed = int(os.environ.get("PRL_TEST_SEED", 0))
    task = prl.tasks.disparity(prl.sources.sample_digits().limited(2000, 200))
    biases = []
    for selector in (prl.selectors.TopK(20), prl.selectors.Uniform(20)):
        model = prl.Prioritized(prl.models.LinearAutoencoder(task.shape, seed=seed), selector=selector)
        model.compile(task.optimizer(3e-3))
        model.fit(task.train(100, seed), epochs=20, verbose=0)
        biases.append(prl.analysis.preference(model, task).bias)
    assert biases[0] > biases[1] + 0.1  # it is 0.2 to 0.35 higher in each of seeds 0 to 3
