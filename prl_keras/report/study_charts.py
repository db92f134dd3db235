"""What a study draws: the figures of its one setting, or one view of its grid."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from prl_keras.report import grid_plots, plots
from prl_keras.report.charts import Chart
from prl_keras.report.frame import seed_names
from prl_keras.report.people_sections import agreement_charts
from prl_keras.report.run_page import scale_of
from prl_keras.report.study_words import MAIN_MEASURES, percent, setting_name
from prl_keras.report.style import GREY, level_colours, method_name, method_style
from prl_keras.storage.listed_runs import OVERALL, ListedRun
from prl_keras.storage.study_tables import DIFFERENCE, SettingTables, StudyTables

_LEGEND: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
_MOST_COURSES, _MOST_IN_A_FOREST = 16, 200


def study_scale(runs: Sequence[ListedRun]) -> str:
    """Return the data, length and seeds of some `runs` in words, as figures carry them."""
    finished = [run for run in runs if run.is_finished]
    scales = list(
        dict.fromkeys(scale_of(run.result) for run in [run for run in finished if run.result.steps] or finished)
    )
    if len(scales) > 2:
        steps = [run.result.steps for run in finished if run.result.steps] or [0]
        data = ", ".join(dict.fromkeys(run.result.data for run in finished))
        scales = [
            f"{data}; {min(steps):,} to {max(steps):,} steps"
            if min(steps) < max(steps)
            else f"{data}; {steps[0]:,} steps"
        ]
    return f"{' or '.join(scales)}; {seed_names(run.seed for run in finished)}." if finished else ""


def study_charts(tables: StudyTables) -> dict[str, Chart]:
    """Return a study's figures by their names. A setting whose learners haven't learned shows no preference."""
    scale = study_scale(tables.runs)
    if not tables.settings:
        return {}
    if tables.conclusion.varied:
        return {**_overview(tables, scale), **_courses_of_a_grid(tables, scale), **_agreements_of_a_grid(tables, scale)}
    if not tables.telling:
        return {name: chart for name, chart in _by_level(tables.settings[0], scale).items() if name == "error-by-level"}
    setting = tables.telling[0]
    people = agreement_charts(tables.agreements[0][1], scale) if tables.agreements else {}
    return {**_by_method(setting, scale), **_courses(setting, tables, scale), **_by_level(setting, scale), **people}


def _file_name(measure: str) -> str:
    return re.sub(r"\W+|_", "-", measure)


def _rows(setting: SettingTables, measure: str) -> pd.DataFrame:
    return setting.measures[setting.measures["measure"] == measure].dropna(subset="value").reset_index(drop=True)


def _difference_label(tables: StudyTables, measure: str) -> str:
    conclusion = tables.conclusion
    name = {"share": "share of the votes", **MAIN_MEASURES}.get(measure, measure)
    return f"{name}: {method_name(conclusion.treatment)} − {method_name(conclusion.control or '')}"


def _overview(tables: StudyTables, scale: str) -> dict[str, Chart]:
    conclusion, axes = tables.conclusion, tables.conclusion.axes
    margin = None if conclusion.control is None else conclusion.margin
    if margin and tables.settings[0].runs[0].result.steering:
        margin = 0  # it means nothing in the error's own units
    table, label, legend = _means_of_a_grid(tables) if conclusion.control is None else _differences_of_a_grid(tables)
    if table.empty or table["mean"].isna().all():
        return {}
    draw: Any
    settings = table["setting"].nunique()
    if len(axes) == 2:
        draw = partial(grid_plots.grid_map, axes=axes, label=label, is_difference=margin is not None)
        size = tuple(min(9.0, 1.6 + step * table[axis].nunique()) for step, axis in zip((1.2, 0.55), axes, strict=True))
        legend = f"Each cell is the mean over seeds. {legend}"
    else:
        if axes:
            draw, size = partial(grid_plots.dose_response, axis=axes[0], label=label, margin=margin), (5.4, 3.2)
        else:
            draw = partial(grid_plots.forest, label=label, margin=margin)
            size = (6.4, 0.9 + 0.3 * min(settings, _MOST_IN_A_FOREST))
        shading = (
            "" if margin is None else f" Open circles are undecided{', and the shade is the margin' * bool(margin)}."
        )
        legend = f"Dots are seeds, and lines are intervals of their mean. {legend}{shading}"
    return {"overview": Chart(label, table, draw, f"{scale} {legend}", size)}  # type: ignore[arg-type]


def _differences_of_a_grid(tables: StudyTables) -> tuple[pd.DataFrame, str, str]:
    rows, answers = [], tables.conclusion.answers
    for answer in answers:
        name = setting_name(answer.labels, tables.conclusion.varied)
        row = {
            **answer.labels,
            "setting": f"{name}, at level {answer.level}" if answer.level else name,
            "answer": answer.answer,
        }
        found = answer.decision
        row.update(mean=found and found.mean, low=found and found.low, high=found and found.high)
        rows += [{**row, "seed": seed, "value": value} for seed, value in answer.differences.items()] or [row]
    table = pd.DataFrame(rows, columns=[*tables.keys, "setting", "answer", "mean", "low", "high", "seed", "value"])
    table = table.astype(dict.fromkeys(["mean", "low", "high", "value"], float))
    judged = [answer for answer in answers if answer.decision]
    confidence = min((answer.decision.confidence for answer in judged if answer.decision), default=0.95)
    legend = f"Verdicts rest on {percent(confidence)} intervals, which corrects for their number."
    return table, _difference_label(tables, (judged or answers)[0].measure), legend


def _means_of_a_grid(tables: StudyTables) -> tuple[pd.DataFrame, str, str]:
    """Without a control there is no verdict, and the first method's first measure is shown as it is."""
    method, parts = tables.runs[0].labels["method"], []
    measured = {name for setting in tables.telling for name in setting.means["measure"]}
    measure = next(
        (name for name in [*MAIN_MEASURES, *tables.settings[0].runs[0].result.other] if name in measured), ""
    )
    for setting in tables.telling:
        means = setting.means[["method", "measure", "level", "mean", "low", "high"]]
        rows = _rows(setting, measure).merge(means)
        rows = rows[(rows["method"] == method) & (rows["level"] == OVERALL)]
        labels = {**setting.labels, "setting": setting_name(setting.labels, tables.conclusion.varied), "answer": np.nan}
        parts.append(pd.DataFrame({**labels, **rows[["mean", "low", "high", "seed", "value"]]}))
    label = f"{MAIN_MEASURES.get(measure, measure)} of {method_name(method)}"
    return (
        pd.concat(parts) if parts else pd.DataFrame(),
        label,
        "Intervals are 95%, and not corrected for their number.",
    )


def _course_with_band(ax: Axes, rows: pd.DataFrame, label: str, colour: Any, band: float = 0.2) -> None:
    low, high = (rows[end].fillna(rows["mean"]) for end in ("low", "high"))  # equal seeds have no interval
    ax.fill_between(rows["step"], low, high, color=colour, alpha=band, linewidth=0)
    ax.plot(rows["step"], rows["mean"], color=colour, label=label, marker="o" if len(rows) < 4 else None)


def _draw_differences(table: pd.DataFrame, ax: Axes, *, label: str) -> None:
    courses = table.groupby("setting", sort=False) if "setting" in table else [("", table)]
    colours = level_colours(len(courses)) if len(courses) > 1 else ["black"]
    lines = []
    for (name, rows), colour in zip(courses, colours, strict=True):
        _course_with_band(ax, rows, str(name), colour, 0.2 if len(courses) <= 3 else 0.07)
        lines.append(ax.lines[-1])
    ax.axhline(0, color=GREY, linewidth=0.6)
    plots.whole_numbers(ax, "step")
    ax.set_ylabel(label)
    if len(lines) > 1:
        ax.legend(lines, [str(name)[:40] for name, _ in courses], **_LEGEND)


def _draw_courses(table: pd.DataFrame, ax: Axes, *, label: str, top: float | None, chance: float | None) -> None:
    for method, rows in table.groupby("method", sort=False):
        _course_with_band(ax, rows, method_name(str(method)), method_style(str(method))["color"])
    plots.chance_line(ax, chance)
    plots.whole_numbers(ax, "step")
    ax.set(ylabel=label, ylim=(0, top))
    ax.legend(**_LEGEND)


def _course_caption(setting: SettingTables, scale: str) -> str:
    weighting = setting.runs[0].result.weighting
    count = weighting.n_monitored if weighting else "up to 50"
    return f"{scale} Measured on {count} test stimuli. Bands are 95% intervals over seeds."


def _course_measure(setting: SettingTables) -> str:
    return "final_error" if setting.runs[0].result.steering else "bias"


def _courses(setting: SettingTables, tables: StudyTables, scale: str) -> dict[str, Chart]:
    course, tested, charts = setting.time_course, setting.runs[0].result.headline_preferences, {}
    measure = _course_measure(setting)
    by_method, differences = (course[(course["series"] == DIFFERENCE) == wanted] for wanted in (False, True))
    if len(differences):
        draw = partial(_draw_differences, label=_difference_label(tables, measure))
        table = differences.drop(columns="series")
        charts["difference-over-time"] = Chart("the difference over time", table, draw, _course_caption(setting, scale))
    if len(by_method):
        label = MAIN_MEASURES[measure]
        top, chance = (1.02, tested.chance) if tested else (None, None)
        draw = partial(_draw_courses, label=label, top=top, chance=chance)
        table, words = by_method.rename(columns={"series": "method"}), _course_caption(setting, scale)
        charts[f"{_file_name(measure)}-over-time"] = Chart(f"{label} over time", table, draw, words)
    return charts


def _courses_of_a_grid(tables: StudyTables, scale: str) -> dict[str, Chart]:
    parts = []
    for setting in tables.telling:
        rows = setting.time_course[setting.time_course["series"] == DIFFERENCE].drop(columns="series")
        if len(rows):
            name = setting_name(setting.labels, tables.conclusion.varied)
            parts.append(pd.DataFrame({**setting.labels, "setting": name, **rows}))
    if not 0 < len(parts) <= _MOST_COURSES:
        return {}
    draw = partial(_draw_differences, label=_difference_label(tables, _course_measure(tables.telling[0])))
    words = _course_caption(tables.telling[0], scale)
    return {"difference-over-time": Chart("the difference over time", pd.concat(parts), draw, words, (6.8, 3.2))}


def _agreements_of_a_grid(tables: StudyTables, scale: str) -> dict[str, Chart]:
    """The first method's agreement by error, in each setting."""
    if not tables.agreements:
        return {}
    rows = []
    for labels, found in tables.agreements:
        first = found.table.iloc[0]
        estimate = {"mean": first["r"], "low": first["low"], "high": first["high"], "value": np.nan, "answer": np.nan}
        rows.append({"setting": setting_name(labels, tables.conclusion.varied), **estimate})
    label = f"agreement of {method_name(first['predictor'])} with people (ρ)"
    words = f"{scale} Lines are 95% intervals over items and seeds, and are not corrected for their number."
    size = (6.4, 0.9 + 0.3 * min(len(rows), _MOST_IN_A_FOREST))
    return {
        "agreement-by-setting": Chart(
            label, pd.DataFrame(rows), partial(grid_plots.forest, label=label, margin=0), words, size
        )
    }


def _draw_methods(table: pd.DataFrame, ax: Axes, *, label: str, lowest: float | None, chance: float | None) -> None:
    plots.by_method(ax, table, "value")
    plots.chance_line(ax, chance)
    ax.set(ylabel=label, ylim=None if lowest is None else (lowest, 1))


def _by_method(setting: SettingTables, scale: str) -> dict[str, Chart]:
    """A bar for each method, for each measure that a headline may be about."""
    result, charts = setting.runs[0].result, {}
    tested = result.preferences
    # measure: (label, lower limit, chance)
    drawn: dict[str, tuple[str, float | None, float | None]] = {}
    if result.steering:
        drawn["final_error"] = (f"final error ({result.steering.unit})", None, None)
    if tested:
        drawn["bias"] = (f"bias by {tested.measure}", 0, tested.chance)
        drawn["priority_bias"] = ("bias by priority", 0, tested.chance)
        drawn["agreement"] = ("agreement with people (ρ)", -1, 0)
    drawn["mir"] = ("MIR", 0, None)
    drawn.update({name: (name, None, None) for name in result.other if not result.choices})
    for measure, (label, lowest, chance) in drawn.items():
        rows = _rows(setting, measure).drop(columns="level")
        if len(rows):
            legend = "Dots are seeds." if chance is None else "Dots are seeds; the dashed line is chance."
            draw = partial(_draw_methods, label=label, lowest=lowest, chance=chance)
            charts[f"{_file_name(measure)}-by-method"] = Chart(label, rows, draw, f"{scale} {legend}")
    return charts


def _draw_levels(table: pd.DataFrame, ax: Axes, *, label: str, expected: Sequence[str], kind: str) -> None:
    levels = list(table["level"].unique())
    for method, part in table.assign(place=table["level"].map(levels.index)).groupby("method", sort=False):
        plots.seed_lines(ax, part, "place", "value", str(method))
    if "exposure" in table:
        ax.plot(
            table.groupby("level", sort=False)["exposure"].mean().to_numpy(), "k--", linewidth=0.8, label="exposure"
        )
    plots.level_axis(ax, levels, expected, kind)
    plots.from_zero(ax, label)
    ax.legend(**_LEGEND)


def _by_level(setting: SettingTables, scale: str) -> dict[str, Chart]:
    """A line over the levels or arms for each method."""
    tested, charts = setting.runs[0].result.preferences, {}
    kind, expected = (tested.measure, tested.expected) if tested else ("error", [])
    labels = {
        "error": f"mean test {kind}",
        "share": f"share of the votes by {kind}",
        "won": "share of the winners in training",
        "pulled": "share of the pulls",
    }
    trained = {run.labels["method"] for run in setting.runs if run.result.is_trained}
    for measure, label in labels.items():
        rows = _rows(setting, measure)
        if measure == "error":  # an untrained network's would flatten every other curve
            rows = rows[rows["method"].isin(trained)]
        if measure == "won":
            rows = rows.merge(_rows(setting, "shown").drop(columns="measure").rename(columns={"value": "exposure"}))
        if rows["level"].nunique() > 1:  # a diet has no levels, and nor may the test stimuli
            draw = partial(_draw_levels, label=label, expected=expected, kind="level" if tested else "arm")
            charts[f"{measure}-by-level"] = Chart(label, rows, draw, f"{scale} Faint lines are seeds.")
    return charts
