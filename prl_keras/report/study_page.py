"""The report of a study. Its headline is the treatment minus its paired control."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.report import plots
from prl_keras.report.frame import Section, seed_names, settings_section, write_page
from prl_keras.report.run_page import scale_of
from prl_keras.report.study_findings import MAIN_MEASURES, finding
from prl_keras.report.style import caption, method_name, panels, styled
from prl_keras.report.task_sections import audit_sections, example_section
from prl_keras.storage.folders import REPORT
from prl_keras.storage.listed_runs import OVERALL, ListedRun, overall_histories
from prl_keras.storage.study_tables import SettingTables, StudyTables

_SETTINGS_DRAWN = 12
_SETTINGS_IN_WORDS = 4
_COMPARISONS_SHOWN = 2000
_LEGEND: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}


@styled()
def write_study_page(root: Path, config: Mapping[str, Any], tables: StudyTables) -> None:
    """Write a study's `report.html`.

    Args:
        root: The study's folder.
        config: What is in its `config.json`.
        tables: What it has found so far.
    """
    ranking = config["ranking"]
    headlines, sections, scales, audited = [], [], [], []
    for setting in tables.settings[:_SETTINGS_DRAWN]:
        example = min(setting.runs, key=lambda run: run.labels["method"] != ranking[0])
        scale = f"{scale_of(example.result)}; {seed_names(run.seed for run in setting.runs)}."
        name, words = _in_words(setting.labels), finding(setting, ranking)
        scales.append(scale)
        headlines.append(f"{name}: {words}" if name else words)
        text = f"{words if name else ''} The table gives means over seeds, with 95% intervals."
        figures = {**_by_method(setting, scale), **_by_level(setting, scale), **_over_time(setting, scale)}
        sections.append(
            Section(name or f"{method_name(ranking[0])} beside its controls", text, figures, _means(setting))
        )
        tested = example.result.preferences
        stimuli = (example.stored.config["data"].get("reading"), tested and tested.audit)
        if tested is not None and stimuli not in audited:
            audited.append(stimuli)
            heading = f"Stimuli, and the reconstructions of one {method_name(example.result.method)} run"
            sections += [
                example_section(example.stored, tested, scale, heading),
                *audit_sections(example.stored, tested),
            ]
    if len(tables.settings) > _SETTINGS_DRAWN:
        sections.append(Section("The other settings", "They are in the tables below."))

    finished = [run for run in tables.runs if run.is_finished]
    text = (
        f"The treatment, {method_name(ranking[0])}, minus each control, with the seed as the unit. Intervals are 95%, "
        "and not corrected for their number."
    )
    folders = pd.DataFrame([{**run.labels, "seed": run.seed, "folder": f"runs/{run.name}"} for run in finished])
    own_pages = "prl report FOLDER draws a run's own report, and prl export FOLDER writes its SavedModel."
    sections = [
        *_failures(tables.runs),
        *sections,
        Section("All paired differences", text, table=tables.wide_comparisons().head(_COMPARISONS_SHOWN), folded=True),
        Section("Each run's folder", own_pages, table=folders, folded=True),
        settings_section(config),
    ]
    headlines = [*headlines[:_SETTINGS_IN_WORDS], *_incomplete(tables.runs)]
    write_page(root / REPORT, config["title"] or _title(finished), " ".join(dict.fromkeys(scales)), headlines, sections)


def _in_words(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in labels.items())


def _title(finished: Sequence[ListedRun]) -> str:
    subjects = [run.result.preferences.task if run.result.preferences else run.result.data for run in finished]
    return f"Study of {', '.join(dict.fromkeys(subjects)) or 'nothing yet'}"


def _incomplete(runs: Sequence[ListedRun]) -> list[str]:
    counts = Counter(run.status for run in runs)
    if counts["finished"] == len(runs):
        return []
    return [f"Incomplete: of {len(runs)} runs, {counts['failed']} failed and {counts['pending']} are pending."]


def _failures(runs: Sequence[ListedRun]) -> list[Section]:
    rows = [{**run.labels, "seed": run.seed, "failure": run.failure} for run in runs if run.failure]
    return [Section("Runs that failed", table=pd.DataFrame(rows))] if rows else []


def _rows(setting: SettingTables, measure: str) -> pd.DataFrame:
    return setting.measures[setting.measures["measure"] == measure].dropna(subset="value")


def _by_method(setting: SettingTables, scale: str) -> dict[str, Figure]:
    """A bar for each method, for each measure that a headline may be about."""
    result, figures = setting.runs[0].result, {}
    tested = result.preferences
    # measure: (label, lower limit, chance)
    drawn: dict[str, tuple[str, float | None, float | None]] = {}
    if tested:
        drawn["bias"] = (f"bias by {tested.measure}", 0, tested.chance)
        drawn["priority_bias"] = ("bias by priority", 0, tested.chance)
        drawn["agreement"] = ("agreement with people (ρ)", -1, 0)
    drawn["mir"] = ("MIR", 0, None)
    drawn.update({name: (name, None, None) for name in result.other if not result.choices})
    for measure, (label, lowest, chance) in drawn.items():
        rows = _rows(setting, measure)
        if len(rows):
            figure, axes = panels(width=4.2, height=2.6)
            plots.by_method(axes[0, 0], rows, "value")
            plots.chance_line(axes[0, 0], chance)
            axes[0, 0].set(ylabel=label, ylim=None if lowest is None else (lowest, 1))
            legend = "Dots are seeds." if chance is None else "Dots are seeds; the dashed line is chance."
            figures[label] = caption(figure, f"{scale} {legend}")
    return figures


def _by_level(setting: SettingTables, scale: str) -> dict[str, Figure]:
    """A line over the levels or arms for each method."""
    tested, figures = setting.runs[0].result.preferences, {}
    kind, expected = (tested.measure, tested.expected) if tested else ("error", [])
    labels = {
        "error": f"mean test {kind}",
        "share": f"share of the votes by {kind}",
        "won": "share of the winners in training",
        "pulled": "share of the pulls",
    }
    trained = {run.labels["method"] for run in setting.runs if run.result.steps}
    for measure, label in labels.items():
        rows = _rows(setting, measure)
        if measure == "error":  # an untrained network's would flatten every other curve
            rows = rows[rows["method"].isin(trained)]
        if rows.empty:
            continue
        levels = list(rows["level"].unique())
        figure, axes = panels(width=4.2, height=2.6)
        for method, part in rows.assign(place=rows["level"].map(levels.index)).groupby("method", sort=False):
            plots.seed_lines(axes[0, 0], part, "place", "value", method)
        if measure == "won":
            shown = setting.means.query("measure == 'shown'").drop_duplicates("level").set_index("level")["mean"]
            axes[0, 0].plot(shown[levels].to_numpy(), "k--", linewidth=0.8, label="exposure")
        plots.level_axis(axes[0, 0], levels, expected, "level" if tested else "arm")
        plots.from_zero(axes[0, 0], label)
        axes[0, 0].legend(**_LEGEND)
        figures[label] = caption(figure, f"{scale} Faint lines are seeds.")
    return figures


def _over_time(setting: SettingTables, scale: str) -> dict[str, Figure]:
    result = setting.runs[0].result
    if not (result.weighting and result.preferences and result.preferences.expected):
        return {}
    history = overall_histories(setting.runs)
    if history.empty:
        return {}
    figure, axes = panels(width=4.2, height=2.6)
    for method, part in history.groupby("method", sort=False):
        plots.seed_lines(axes[0, 0], part, "epoch", "test_bias", method)
    plots.chance_line(axes[0, 0], result.preferences.chance)
    plots.whole_numbers(axes[0, 0], "epoch")
    axes[0, 0].set(ylabel=f"bias on {result.weighting.n_monitored} stimuli", ylim=(0, 1.02))
    axes[0, 0].legend(**_LEGEND)
    return {"bias over time": caption(figure, f"{scale} Faint lines are seeds.")}


def _means(setting: SettingTables) -> pd.DataFrame:
    """A row for each method, and a column for each of the main measures."""
    names = {**MAIN_MEASURES, **{name: name for name in setting.runs[0].result.other}}
    shown = setting.means[(setting.means["level"] == OVERALL) & setting.means["measure"].isin(names)]
    rows: dict[str, dict[str, str]] = {}
    for row in shown.itertuples():
        interval = f"[{row.low:.3g}, {row.high:.3g}]" if row.seeds > 1 else "(one seed)"
        cells = rows.setdefault(row.method, {"method": method_name(row.method)})
        cells[names[row.measure]] = f"{row.mean:.3g} {interval}"
    return pd.DataFrame(rows.values())
