import numpy as np

from prl_keras.report import plots
from prl_keras.report.style import panels


def test_a_row_of_shares_covers_the_epochs_since_the_row_before():
    _, axes = panels()
    plots.stacked_shares(axes[0, 0], [1, 2, 10], np.array([[1, 0], [0.5, 0.5], [0.1, 0.9]]), "ab", "level")
    [first_level] = axes[0, 0].collections[0].get_paths()
    inside = [first_level.contains_point(point) for point in ((1, 0.9), (2, 0.4), (3, 0.4), (3, 0.05))]
    assert inside == [True, True, False, True]
