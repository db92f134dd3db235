"""The sections of a page that show how a learner did on a task. Each takes the `scale` that its figures carry."""

import pandas as pd

from prl_keras.report import plots
from prl_keras.report.frame import Section
from prl_keras.report.style import caption, method_style, panels
from prl_keras.storage.results import Preferences, Result, Weighting
from prl_keras.storage.stored_run import StoredRun


def expected_name(tested: Preferences) -> str:
    """Return the expected levels in words, such as "levels 0, 90"."""
    noun = "levels" if len(tested.expected) > 1 else "level"
    return f"{noun} {', '.join(tested.expected)}"


def preference_finding(tested: Preferences) -> str:
    """Return one run's preference in words."""
    if not tested.has_levels:
        return (
            f"The test stimuli have no levels, and so no bias. Their mean {tested.measure} is {tested.error_all:.3g}."
        )
    if tested.bias is None or tested.interval is None:
        shares, chance = tested.share_by_level, tested.chance_by_level
        favourite = max(shares, key=lambda level: shares[level] - chance[level])
        return (
            f"No level was expected. By {tested.measure}, level {favourite} is preferred most: it gets "
            f"{shares[favourite]:.0%} of the votes, where chance is {chance[favourite]:.0%}."
        )
    if tested.paired:
        claim = f"For {tested.bias:.1%} of the test stimuli, the {tested.measure} is lowest at {expected_name(tested)}"
    elif tested.by_ranks:
        claim = (
            f"Of one test stimulus drawn from each class, that of {expected_name(tested)} has the lowest "
            f"{tested.measure} in {tested.bias:.1%} of the draws"
        )
    else:
        claim = (
            f"Of the fifth of the test stimuli with the lowest {tested.measure}, {tested.bias:.1%} are of "
            f"{expected_name(tested)}"
        )
    low, high = tested.interval
    return f"{claim} (95% interval over stimuli {low:.1%} to {high:.1%}; chance {tested.chance:.0%})."


def audit_sections(run: StoredRun, tested: Preferences) -> list[Section]:
    """Return the sections on how the stimuli were read, which format 1 doesn't say, and on what else differs."""
    reading = run.config["data"].get("reading")
    sentence, of_test = reading and reading["sentence"], run.config["data"].get("test_reading")
    if of_test and of_test["sentence"] != sentence:
        sentence = f"The diet: {sentence} The test stimuli: {of_test['sentence']}"
    sections = [Section("How the stimuli were read", sentence)] if reading else []
    findings = tested.audit.findings
    text = "Measured on the stimuli alone." + ("" if findings else " The audit found nothing notable.")
    table = pd.DataFrame(tested.audit.levels)
    return [*sections, Section("What else differs between the levels", text, points=findings, table=table)]


def example_section(
    run: StoredRun, tested: Preferences, scale: str, heading: str = "Stimuli and reconstructions"
) -> Section:
    """Return the section that shows some stimuli at each level, beside their reconstructions."""
    examples = run.arrays("examples")
    figure = caption(plots.example_figure(examples, tested.levels, tested.sound), scale)
    text = "One row for each level."
    if examples["stimuli"].shape[-1] == 2:
        text += " The two channels are red and cyan, so the picture is grey where they agree."
    return Section(heading, text, {heading: figure})


def level_section(result: Result, tested: Preferences, scale: str) -> Section:
    """Return the section with the error at each level, the votes of a run that has learned, and the probes."""
    measure = tested.measure
    columns = {
        f"mean {measure}": tested.error_by_level,
        f"votes by {measure}": tested.share_by_level,
        "votes by priority": tested.priority_share_by_level,
        "chance": tested.chance_by_level,
    }
    table = pd.DataFrame(columns, index=tested.levels).reset_index(names="level")
    if result.failed_to_learn:
        table = table[["level", f"mean {measure}"]]
    figure, axes = panels(width=4.4, height=2.8)
    axes[0, 0].plot(table[f"mean {measure}"], **method_style(result.method), clip_on=False)
    plots.from_zero(axes[0, 0], f"mean test {measure}")
    plots.level_axis(axes[0, 0], tested.levels, tested.expected)
    text = ""
    if tested.probe_accuracy is not None:
        converged = tested.probe_accuracy_converged
        text = f"From the code, the paper's ten-epoch probe reads {tested.probe_accuracy:.1%} of the labels"
        text += "." if converged is None else f", and a converged one {converged:.1%}."
    return Section(f"{measure.capitalize()} by level", text, {f"{measure} by level": caption(figure, scale)}, table)


def training_section(run: StoredRun, tested: Preferences, weighting: Weighting, scale: str) -> Section:
    """Return the section with a passive learner's winners and learning curves."""
    history, shares = run.history.overall(), run.history.by_level("share")
    winners, axes = panels(width=4.4, height=2.8)
    plots.stacked_shares(axes[0, 0], history["epoch"], shares.to_numpy(), list(shares), "level")
    plots.whole_numbers(axes[0, 0], "epoch")
    axes[0, 0].set_ylabel("share of the winners")

    curves, axes = panels(width=4.4, height=2.8)
    labels = {"loss": "training loss", "test_error": "test, all levels", "test_error_expected": "test, expected level"}
    style = method_style(run.result.method) | {"marker": "." if len(history) < 4 else None}
    for (measure, label), dashes in zip(labels.items(), (":", "--", "-"), strict=True):
        if history[measure].notna().any():
            axes[0, 0].plot(history["epoch"], history[measure], linestyle=dashes, **style | {"label": label})
    plots.whole_numbers(axes[0, 0], "epoch")
    plots.from_zero(axes[0, 0], f"loss or {tested.measure}")
    axes[0, 0].legend()
    text = f"The test curves are measured on {weighting.n_monitored} of the test stimuli."
    if shares.shape[1] < 2:  # a diet has no levels
        return Section("Training", text, {"learning curves": caption(curves, scale)})
    figures = {"winners": caption(winners, scale), "learning curves": caption(curves, scale)}
    return Section("Who won over time", text, figures)
