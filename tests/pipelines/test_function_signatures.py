import numpy as np
import pytest

import prl_keras as prl


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, value, **kwargs: x + value + len(kwargs), 2),
        (lambda x, value, *args, gain=1, **kwargs: x + gain * value + len(args), 2),
        (lambda *args: args[0] + args[1], 2),
        (lambda x, value, seed, **kwargs: x + seed, 7),
        (lambda x, value, draw, **kwargs: x + draw, 7),
        (lambda x, value, seed, /: x + seed, 7),
        (lambda x, value, gain=1, *, seed: x + gain * seed, 7),
    ],
)
def test_a_function_gets_a_seed_only_if_it_asks_for_one(function, expected):
    manipulation = prl.manipulations.Function(function, [1, 2])
    assert manipulation(np.zeros((1, 3)), 1, [7]).numpy().tolist() == [[expected] * 3]
    assert manipulation.noisy == (expected == 7)


@pytest.mark.parametrize("function", [lambda x: x, lambda x, value, *, gain: x, lambda a, b, c, d: a])
def test_a_function_that_cannot_be_called_so_is_refused_at_once(function):
    with pytest.raises(prl.UserError, match=r"f\(stimuli, value\)"):
        prl.manipulations.Function(function, [1, 2])
