"""Figure 7 of the PRL paper: how the code is laid out, and what random codes decode to."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from prl_keras.analysis.measurement import BATCH
from prl_keras.papers.claims import NEGATIVE, Claim, Part, Range, pick
from prl_keras.papers.figure import Evidence, PaperFigure, Pictures
from prl_keras.papers.prl_shared import (
    prl_beside_uniform,
    trained_network,
)
from prl_keras.papers.scale import FIRST_SEED
from prl_keras.report import plots
from prl_keras.report.style import method_name, method_style, panels
from prl_keras.storage.listed_runs import ListedRun

CLUSTERED = 0.5  # "clusters by digit": the share of codes whose ten neighbours vote for their own digit
_EMBEDDED = 1000
_DISPARITIES = ("0", "4")


def tabulate(run: ListedRun) -> Evidence:
    """Return a run's row of scores, and for the first seed its pictures."""
    task, network, observer = trained_network(run)
    method, split = run.labels["method"], task.source.test
    rows = split.spread(_EMBEDDED)
    labels, places = np.asarray(split.labels)[rows], np.arange(len(rows))
    every_variant = observer.at_every_level(task, rows, ["code"])["code"]
    codes = every_variant[places % task.variants, places]  # (stimuli, levels, units)
    codes_at = {name: codes[:, task.levels.index(name)] for name in _DISPARITIES}
    scores = {f"neighbour_accuracy_{name}": neighbour_accuracy(each, labels) for name, each in codes_at.items()}

    # The paper doesn't say how it draws codes. Ours have each unit's mean and spread over all disparities.
    random = np.random.default_rng(run.seed).normal(codes.mean((0, 1)), codes.std((0, 1)), (500, codes.shape[2]))
    decoded = network.decode(random.astype(np.float32)).numpy()
    at_smallest_disparity = task.present(split, rows[:BATCH], task.levels.index("2"), 0)
    scores["eye_difference"] = eye_difference(decoded) / eye_difference(at_smallest_disparity)
    table = pd.DataFrame([{"method": method, "seed": run.seed, **scores}])
    if run.seed != FIRST_SEED:
        return Evidence(table)
    embedded = TSNE(random_state=0, max_iter=500).fit_transform(np.concatenate(list(codes_at.values())))
    return Evidence(table, {f"{method}_decoded": decoded[:24], f"{method}_tsne": embedded, "labels": labels})


def neighbour_accuracy(codes: np.ndarray, labels: np.ndarray) -> float:
    """Return the share of codes whose ten nearest neighbours vote for their own label, over five folds."""
    folds = KFold(5, shuffle=True, random_state=0)
    return float(cross_val_score(KNeighborsClassifier(10), codes, labels, cv=folds).mean())


def eye_difference(stimuli: np.ndarray) -> float:
    """Return the summed difference between the two eyes, as a share of their sum."""
    left, right = np.split(stimuli, 2, axis=-1)
    return float(np.abs(left - right).sum() / np.abs(left + right).sum())


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield each claim."""

    def score(method: str, column: str) -> Part:
        return column.replace("_", " "), pick(table, column, method=method)

    clustered = Range(low=CLUSTERED)
    yield Claim("PRL's codes cluster by digit at zero disparity", [score("prl", "neighbour_accuracy_0")], clustered)
    yield Claim(
        "PRL's codes don't cluster by digit at disparity 4",
        [score("prl", "neighbour_accuracy_4")],
        Range(high=CLUSTERED),
    )
    yield Claim(
        "the uniform model's codes cluster by digit at both",
        [score("uniform", f"neighbour_accuracy_{d}") for d in (0, 4)],
        clustered,
    )
    yield Claim(
        "the eyes of PRL's decoded random codes differ by less than half of what a disparity of 2 gives",
        [score("prl", "eye_difference")],
        Range(high=0.5),
    )
    gap = pick(table, "eye_difference", method="prl") - pick(table, "eye_difference", method="uniform")
    yield Claim("they differ less than the uniform model's", [("PRL - uniform", gap)], NEGATIVE)


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    figure, axes = panels(2, 3, 3.2, 2.7)
    shade = 0.3 + 0.7 * pictures["labels"] / max(1, pictures["labels"].max())
    for column, method in enumerate(("prl", "uniform")):
        ax = axes[0, column]
        embedded = np.split(pictures[f"{method}_tsne"], 2)
        for points, colours, name in zip(embedded, ("Reds", "Blues"), _DISPARITIES, strict=True):
            ax.scatter(*points.T, s=3, c=colormaps[colours](shade), linewidths=0, rasterized=True)
            ax.plot([], [], "o", color=colormaps[colours](0.7), label=f"disparity {name}")
        ax.set(title=f"{method_name(method)}: codes", xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
        decoded = pictures[f"{method}_decoded"]
        plots.picture_grid(axes[1, column], decoded.reshape(4, 6, *decoded.shape[1:]))
        axes[1, column].set_title(f"{method_name(method)}: decoded random codes")
        for place, name in enumerate(_DISPARITIES):
            values = table.loc[table["method"] == method, f"neighbour_accuracy_{name}"]
            style = {**method_style(method), **({"label": None} if place else {})}
            plots.seed_dots(axes[0, 2], place + 0.4 * column - 0.2, values, style, 0.36)
    axes[0, 2].set_xticks([0, 1], _DISPARITIES)
    axes[0, 2].set(xlabel="disparity (pixels)", ylabel="digit read from 10 neighbours", ylim=(0, 1))
    plots.by_method(axes[1, 2], table, "eye_difference")
    axes[1, 2].set_ylabel("decoded eyes' difference\n(1: as at disparity 2)")
    handles = [*axes[0, 0].get_legend_handles_labels()[0], *axes[0, 2].get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside upper center", ncols=4)
    return figure


FIGURE: PaperFigure = PaperFigure(
    name="prl-7",
    title="The latent space",
    caption="The pictures are of the first seed, and shade is the digit. Dots in the bar charts are seeds.",
    cells=prl_beside_uniform,
    tabulate=tabulate,
    claims=claims,
    draw=draw,
    has_pictures=True,
)
