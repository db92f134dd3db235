"""The report of a search."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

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


def _finding(result: Mapping[str, Any], trials: int, finalists: pd.DataFrame | None) -> list[str]:
    setting = ", ".join(f"{name} = {cell(value)}" for name, value in result["settings"].items())
    tested = ", ".join(f"{name.replace('_', ' ')} {cell(value)}" for name, value in result["test"].items())
    best = f"By the objective {result['objective']}, the best of {trials} trials has {setting}."
    data = f" ({result['test_data']})" if "test_data" in result else ""
    on_test = f"Trained on all the training data with one seed, its test results{data} are: {tested}."
    if finalists is None:
        return [f"{best} It scores {result['score']:.3g}.", f"{on_test} It was not confirmed on fresh seeds."]
    if not result["learned"]:
        return [
            "The search names no winner, since its best setting hasn't learned to beat the constant model.",
            f"That setting has {setting}. Train for more steps, or on more stimuli.",
        ]
    confirmed = result["confirmation"]
    second_test = (
        f"It scored {result['score']:.3g} in its trial, and {confirmed['score']:.3g} on fresh seeds after "
        f"{confirmed['steps']:,} steps, which is twice as long. That second score chose it."
    )
    by_seed = finalists.filter(regex="^score_seed_").dropna() * (1 if result["direction"] == "max" else -1)
    if not (by_seed.iloc[1:] < by_seed.iloc[0]).all(axis=None):
        second_test += " It is no clear winner: another finalist did as well in at least one of those seeds."
    return [best, second_test, on_test]


def _finalists_section(finalists: pd.DataFrame, trials: pd.DataFrame, dimensions: Sequence[str]) -> Section:
    in_trial = trials.filter(["trial", *dimensions, "score"]).rename(columns={"score": "score in its trial"})
    confirmed = finalists.filter(regex="^(trial|score|score_seed_.*|final_error|bias|error_all|learned|failure)$")
    table = in_trial.merge(confirmed, on="trial", how="right")
    text = "Each was trained on fresh seeds for twice as long, and scored on the validation split as before."
    return Section("The best few, tested again", text, table=table)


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
    length = "steps" if "steps" in done else "epochs"
    scale = (
        f"{result['data']}: {result['n_train']:,} training and {result['n_validation']:,} validation stimuli; "
        f"{len(everything)} trials of up to {int(done[length].max()):,} {length}; "
        f"{seed_names(config['settings']['seeds'])}."
    )
    finalists = files.read_table(folder / "finalists.csv", text=("trial",)) if "confirmation" in result else None
    finding = _finding(result, len(everything), finalists)
    if len(done) < len(everything):
        finding.append(f"{len(everything) - len(done)} of the trials failed; the table gives the causes.")
    sections, shown = (
        [],
        ["trial", *result["dimensions"], "k", length, "score", "final_error", "bias", "error_all", "learned"],
    )
    shown = [column for column in shown if column in trials]
    if finalists is not None:
        sections.append(_finalists_section(finalists, trials, result["dimensions"]))
    if front is not None and result.get("learned", True):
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
