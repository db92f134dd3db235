"""The report of one passive run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.core import files
from prl_keras.report import plots
from prl_keras.report.frame import Section, settings_section, write_page
from prl_keras.report.style import caption, method_name, method_style, panels, styled

Result = Mapping[str, Any]


def data_scale(result: Result) -> str:
    return f"{result['data']}: {result['n_train']:,} training and {result['n_test']:,} test stimuli"


def expected_name(result: Result) -> str:
    return f"level{'s' * (len(result['expected']) > 1)} {', '.join(result['expected'])}"


def preference_finding(result: Result) -> list[str]:
    """One run's preference in words."""
    measure = result["measure"]
    if result["bias"] is None:
        shares, chance = result["share_by_level"], result["chance_by_level"]
        favourite = max(shares, key=lambda level: shares[level] - chance[level])
        headline = (
            f"No level was expected. By {measure}, level {favourite} is preferred most: it gets "
            f"{shares[favourite]:.0%} of the votes, where chance is {chance[favourite]:.0%}."
        )
    else:
        low, high = result["interval"]
        claim = f"For {result['bias']:.1%} of the test stimuli, the {measure} is lowest at {expected_name(result)}"
        if not result["paired"]:
            claim = f"Of the fifth of the test stimuli with the lowest {measure}, "
            claim += f"{result['bias']:.1%} are of {expected_name(result)}"
        headline = f"{claim} (95% interval over stimuli {low:.1%} to {high:.1%}; chance {result['chance']:.0%})."
    caution = (
        "One run is not a finding: some levels are easier for any learner, and seeds differ. Compare it with "
        "its paired controls over several seeds, as a study does."
    )
    if result.get("untrained_bias") is not None:
        before = f"{result['untrained_bias']:.0%} (on {result['n_monitored']} of the stimuli)"
        caution = f"Before training, the bias was {before}. {caution}"
    return [headline, caution]


def audit_section(result: Result) -> Section:
    findings = result["audit"]["findings"]
    text = "Measured on the stimuli alone." + ("" if findings else " The audit found nothing notable.")
    return Section(
        "What else differs between the levels", text, points=findings, table=pd.DataFrame(result["audit"]["levels"])
    )


def reading_sections(config: Mapping[str, Any]) -> list[Section]:
    """How a run's stimuli were read. Folders of format 1 don't say."""
    reading = config["data"].get("reading")
    return [Section("How the stimuli were read", reading["sentence"])] if reading else []


def example_section(folder: Path, result: Result, scale: str, heading: str = "Stimuli and reconstructions") -> Section:
    examples = files.read_arrays(folder / "examples.npz")
    figure = caption(plots.example_figure(examples, result["levels"], result["sound"]), scale)
    text = (
        "One row for each level."
        + " The two channels are red and cyan, so the picture is grey where they agree."
        * (examples["stimuli"].shape[-1] == 2)
    )
    return Section(heading, text, {heading: figure})


def level_section(result: Result, method: str, scale: str) -> Section:
    levels, measure = result["levels"], result["measure"]
    table = pd.DataFrame(
        {
            "level": levels,
            f"mean {measure}": [result["error_by_level"][level] for level in levels],
            f"votes by {measure}": [result["share_by_level"][level] for level in levels],
            "votes by priority": [result["priority_share_by_level"][level] for level in levels],
            "chance": [result["chance_by_level"][level] for level in levels],
        }
    )
    figure, axes = panels(width=4.4, height=2.8)
    axes[0, 0].plot(table[f"mean {measure}"], **method_style(method), clip_on=False)
    plots.from_zero(axes[0, 0], f"mean test {measure}")
    plots.level_axis(axes[0, 0], levels, result["expected"])
    text = ""
    if result.get("probe_accuracy") is not None:
        converged = result["probe_accuracy_converged"]
        text = f"From the code, the paper's ten-epoch probe reads {result['probe_accuracy']:.1%} of the labels"
        text += "." if converged is None else f", and a converged one {converged:.1%}."
    return Section(f"{measure.capitalize()} by level", text, {f"{measure} by level": caption(figure, scale)}, table)


def _training_section(history: pd.DataFrame, result: Result, scale: str) -> Section:
    winners, axes = panels(width=4.4, height=2.8)
    shares = history[[f"share_{level}" for level in result["levels"]]].to_numpy()
    plots.stacked_shares(axes[0, 0], history["epoch"], shares, result["levels"], "level")
    plots.whole_numbers(axes[0, 0], "epoch")
    axes[0, 0].set_ylabel("share of the winners")
    curves, axes = panels(width=4.4, height=2.8)
    columns = {"loss": "training loss", "test_error": "test, all levels", "test_error_expected": "test, expected level"}
    for (column, label), dashes in zip(columns.items(), (":", "--", "-"), strict=True):
        if history[column].notna().any():
            style = {**method_style(result["method"]), "label": label, "marker": "." if len(history) < 4 else None}
            axes[0, 0].plot(history["epoch"], history[column], linestyle=dashes, **style)
    plots.whole_numbers(axes[0, 0], "epoch")
    plots.from_zero(axes[0, 0], f"loss or {result['measure']}")
    axes[0, 0].legend()
    text = f"The test curves are measured on {result['n_monitored']} of the test stimuli."
    return Section(
        "Who won over time", text, {"winners": caption(winners, scale), "learning curves": caption(curves, scale)}
    )


@styled()
def write_run_page(folder: Path, config: Mapping[str, Any]) -> None:
    result = files.read_json(folder / "result.json")
    step = ", winners-only step" * result["winners_only"]
    scale = f"{data_scale(result)}; {result['epochs']} epochs{step}; seed {config['settings']['seed']}."
    sections = [level_section(result, result["method"], scale), example_section(folder, result, scale)]
    if result["epochs"]:
        sections.append(_training_section(files.read_table(folder / "history.csv"), result, scale))
    sections += [*reading_sections(config), audit_section(result), settings_section(config)]
    title = f"{result['task']}: {method_name(result['method'])}"
    write_page(folder / "report.html", title, scale, preference_finding(result), sections)
