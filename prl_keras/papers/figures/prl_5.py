"""Figure 5 of the PRL paper: how energy and error make up the priority."""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import tensorflow as tf
from matplotlib.figure import Figure

from prl_keras.analysis.measurement import BATCH, Observer
from prl_keras.papers.claims import Claim
from prl_keras.papers.figure import Evidence, PaperFigure, Pictures
from prl_keras.papers.prl_shared import (
    EXPERIMENTS,
    prl_beside_uniform,
    trained_network,
)
from prl_keras.report import plots
from prl_keras.report.style import GREY, method_name, panels
from prl_keras.selectors import TopK
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.tasks.task import Task

_EARLY_EPOCHS = (10, 1)  # at which PRL is looked at too


def tabulate(run: ListedRun) -> Evidence:
    """Return the mean energy, error, priority and wins in test batches, by disparity and by digit."""
    assert run.result.weighting is not None
    task, network, observer = trained_network(run)
    method, last, tables = run.labels["method"], run.result.weighting.epochs, []
    early = [epoch for epoch in _EARLY_EPOCHS if epoch < last and method != "uniform"]
    for epoch in [last, *early]:  # the last first, since those are the weights that the network has
        if epoch != last:
            network.load_weights(run.stored.weights_file(epoch))
        samples = scored_samples(task, observer, run.seed)
        for by in ("disparity", "digit"):
            means = samples.groupby(by).mean(numeric_only=True).rename_axis("value").reset_index()
            tables.append(means.assign(by=by, epoch=epoch, method=method, seed=run.seed))
    columns = ["method", "seed", "epoch", "by", "value", "energy", "error", "priority", "win_rate"]
    return Evidence(pd.concat(tables)[columns])


def scored_samples(task: Task, observer: Observer, seed: int) -> pd.DataFrame:
    """Return a row for each test stimulus, shown at a random disparity in batches from which the paper's k win."""
    split, rng = task.source.test, np.random.default_rng(seed)
    rows = rng.permutation(len(split))
    levels = rng.integers(len(task.levels), size=len(rows))
    variants = rng.integers(task.variants, size=len(rows))
    batches = np.array_split(np.arange(len(rows)), range(BATCH, len(rows), BATCH))
    shown = (task.present(split, rows[batch], levels[batch], variants[batch]) for batch in batches)
    found = observer.show(task, split, rows, levels, variants)
    select = functools.partial(TopK(), seed=seed, batch_size=BATCH)
    wins = [select(found["priority"][batch], step=step) for step, batch in enumerate(batches)]
    return pd.DataFrame(
        {
            "disparity": np.array(task.levels)[levels],
            "digit": np.array(task.source.classes)[np.asarray(split.labels)[rows]],
            "energy": np.concatenate([task.energy(tf.constant(stimuli)) for stimuli in shown]),
            "error": found["error"],
            "priority": np.where(np.isfinite(found["priority"]), found["priority"], np.nan),
            "win_rate": np.concatenate(wins),
        }
    )


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield each claim."""

    def wide(column: str, by: str, method: str, epoch: int) -> pd.DataFrame:
        rows = table[(table["by"] == by) & (table["method"] == method) & (table["epoch"] == epoch)]
        return rows.pivot(index="seed", columns="value", values=column).rename(columns=str)

    last = table["epoch"].max()
    spread = {by: wide("energy", by, "prl", last).std(axis="columns") for by in ("digit", "disparity")}
    yield Claim(
        "energy varies more with the digit than with disparity",
        [("difference of SDs", spread["digit"] - spread["disparity"])],
    )
    leads = []
    for epoch in sorted(table.loc[table["method"] == "prl", "epoch"].unique()):
        priority = wide("priority", "disparity", "prl", epoch)
        leads.append((f"lead at epoch {epoch}", priority["0"] - priority.drop(columns="0").max(axis="columns")))
    yield Claim("PRL's priority peaks at zero disparity from the first epoch", leads)
    wins = wide("win_rate", "digit", "uniform", last)
    if {"1", "7"} < set(wins):
        rest = wins.drop(columns=["1", "7"]).mean(axis="columns")
        yield Claim(
            "the uniform model would favour the digits 1 and 7 over the mean of the rest",
            [(f"{d} - the rest", wins[d] - rest) for d in "17"],
        )


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    figure, axes = panels(2, 4, 2.6, 2.2)
    measures = {"energy": "energy", "error": "error", "priority": "priority", "win_rate": "share that win"}
    dashes = dict(zip(sorted(table["epoch"].unique(), reverse=True), ("-", "--", ":"), strict=False))
    for row, (by, rows) in zip(axes, table.groupby("by", sort=False), strict=True):
        values = sorted(rows["value"].unique())
        rows = rows.assign(place=rows["value"].map(values.index))
        for ax, (column, label) in zip(row, measures.items(), strict=True):
            for (method, epoch), part in rows.groupby(["method", "epoch"]):
                style = {"linestyle": dashes[epoch], "label": f"{method_name(method)}, epoch {epoch}"}
                if column != "energy":
                    plots.seed_lines(ax, part, "place", column, method, **style)
                elif method == "uniform":  # the same for every model
                    plots.seed_lines(ax, part, "place", column, method, color=GREY)
            ax.set_xticks(range(len(values)), values)
            ax.set_xlabel(EXPERIMENTS[by].axis if by in EXPERIMENTS else by)
            plots.from_zero(ax, label)
        plots.chance_line(row[3], 0.2)
    figure.legend(*axes[0, 3].get_legend_handles_labels(), loc="outside upper center", ncols=5, handlelength=4)
    return figure


FIGURE: PaperFigure = PaperFigure(
    name="prl-5",
    title="The parts of the priority",
    caption=(
        "Test batches of random disparities; faint lines are seeds. The uniform model never acts on its priority."
    ),
    cells=prl_beside_uniform,
    tabulate=tabulate,
    claims=claims,
    draw=draw,
)
