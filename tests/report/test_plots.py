import numpy as np
import pandas as pd

from prl_keras.report import grid_plots, plots
from prl_keras.report.style import panels, styled


def test_a_row_of_shares_covers_the_epochs_since_the_row_before():
    _, axes = panels()
    plots.stacked_shares(axes[0, 0], [1, 2, 10], np.array([[1, 0], [0.5, 0.5], [0.1, 0.9]]), "ab", "level")
    [first_level] = axes[0, 0].collections[0].get_paths()
    inside = [first_level.contains_point(point) for point in ((1, 0.9), (2, 0.4), (3, 0.4), (3, 0.05))]
    assert inside == [True, True, False, True]


@styled()
def test_many_settings_over_several_decades_are_labelled_with_plain_numbers():
    table = pd.DataFrame({"k": np.geomspace(1, 1000, 12), "answer": "more", "value": 1, "mean": 1, "low": 0, "high": 2})
    figure, [[ax]] = panels()
    grid_plots.dose_response(table, ax, axis="k", label="bias", margin=None)
    figure.draw_without_rendering()
    low, high = ax.get_xlim()
    labels = [label.get_text() for label in ax.get_xticklabels() if low <= label.get_position()[0] <= high]
    assert labels == ["1", "10", "100", "1000"]
