"""The report of a search."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from prl_keras.core import files
from prl_keras.report import plots
from prl_keras.report.frame import Section, cell, seed_names, settings_section, write_page
from prl_keras.report.style import GREY, PALETTE, caption, panels, save_figure, styled
from prl_keras.storage.folders import REPORT, read_config
from prl_keras.storage.stored_run import RESULT


def _front_figure(trials: pd.DataFrame, frontier: pd.DataFrame, best: str) -> Figure:
    figure, axes = panels(width=5, height=3.3)
    ax, chosen = axes[0, 0], trials[trials["trial"] == best]
    ax.plot(trials["error_all"], trials["bias"], "o", color=GREY, label="trial (mean of its seeds)")
    ax.step(frontier["error_all"], frontier["bias"], "o-", where="post", color=PALETTE[0], label="front")
    ax.plot(chosen["error_all"], chosen["bias"], "o", markersize=11, fillstyle="none", color="black", label="best")
    for _, row in frontier.iterrows():
        ax.annotate(
            row["trial"], (row["error_all"], row["bias"]), (-3, 6), textcoords="offset points", fontsize=7, ha="right"
        )
    plots.log_axis(ax, "validation error over all levels", "x")
    ax.set(ylabel="validation bias", ylim=(0, 1.08))
    ax.legend()
    return figure


def _effect_figure(trials: pd.DataFrame, name: str, objective: str) -> Figure:
    figure, axes = panels(width=3, height=2.3)
    ax, values = axes[0, 0], np.sort(trials[name].unique())
    few = len(values) <= 8 or not pd.api.types.is_numeric_dtype(trials[name])
    x = trials[name].map({value: index for index, value in enumerate(values)}) if few else trials[name]
    for column in trials.filter(regex="^score_seed_"):
        ax.plot(x, trials[column], ".", color=GREY, alpha=0.6)
    if few:
        ax.plot(trials["score"].groupby(x).mean(), "o-", color=PALETTE[0])
        ax.set_xticks(range(len(values)), [cell(value)[:16] for value in values])
    ax.set(xlabel=name, ylabel=f"score ({objective})")
    return figure


@styled()
def write_search_page(folder: Path, everything: pd.DataFrame, trials: pd.DataFrame, front: pd.DataFrame | None) -> None:
    """Write a finished search's `report.html`, and its front as PNG and PDF.

    Args:
        folder: The search's folder.
        everything: The table of `trials.csv`.
        trials: Its rows that compete: the finished trials of the greatest length.
        front: Those of them that none beats in both bias and error; None if no level is expected.
    """
    config, result = read_config(folder), files.read_json(folder / RESULT)
    done = everything[everything["status"] == "finished"]
    scale = (
        f"{result['data']}: {result['n_train']:,} training and {result['n_validation']:,} validation stimuli; "
        f"{len(everything)} trials of up to {int(done['epochs'].max())} epochs; "
        f"{seed_names(config['settings']['seeds'])}."
    )
    setting = ", ".join(f"{name} = {cell(value)}" for name, value in result["settings"].items())
    tested = ", ".join(f"{name.replace('_', ' ')} {cell(value)}" for name, value in result["test"].items())
    finding = [
        f"By the objective {result['objective']}, the best of {len(everything)} trials has {setting}. "
        f"It scores {result['score']:.3g}.",
        f"Trained on all the training data with one seed, its test results are: {tested}. The best of many scores "
        "flatters, so confirm it with a study on fresh seeds.",
    ]
    if len(done) < len(everything):
        finding.append(f"{len(everything) - len(done)} of the trials failed; the table gives the causes.")
    sections, shown = [], ["trial", *result["dimensions"], "k", "epochs", "score", "bias", "error_all"]
    shown = [column for column in shown if column in trials]
    if front is not None:
        figure = caption(_front_figure(trials, front, result["trial"]), scale)
        save_figure(figure, folder / "front")
        text = "No other trial has both a higher bias and a lower error than one on the front."
        sections.append(Section("Bias against overall error", text, {"trade-off front": figure}, front[shown]))
    varied = [name for name in result["dimensions"] if trials[name].nunique() > 1]
    effects = {name: caption(_effect_figure(trials, name, result["objective"]), scale) for name in varied}
    text = "Dots are seeds, and the line is the mean. Other settings vary too, so these are trends, not causes."
    ranked = everything.sort_values("score", ascending=result["direction"] == "min")
    sections += [
        Section("Each setting's effect", text, effects),
        Section("All trials", table=ranked[[*shown, *ranked.filter(regex="^score_seed_|^failure$")]]),
        Section("The best run", links={"Its report": "best/report.html"}),
        settings_section(config),
    ]
    write_page(folder / REPORT, f"Search on {result['task']}", scale, finding, sections)
