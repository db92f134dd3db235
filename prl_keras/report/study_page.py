"""The report of a study. Its headline is the treatment minus its paired control."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.report.charts import save_charts
from prl_keras.report.frame import Section, settings_section, write_page
from prl_keras.report.people_sections import agreement_table, extremes
from prl_keras.report.study_charts import study_charts, study_scale
from prl_keras.report.study_words import MAIN_MEASURES, percent, setting_name
from prl_keras.report.style import method_name, styled
from prl_keras.report.task_sections import audit_sections, example_section
from prl_keras.storage.answers import Conclusion
from prl_keras.storage.folders import REPORT
from prl_keras.storage.listed_runs import OVERALL, ListedRun
from prl_keras.storage.study_tables import StudyTables

_STIMULUS_SETS_SHOWN = 3
_ROWS_SHOWN = 2000
_OF_PEOPLE = ("agreement-by-item", "people-against-model", "agreement-by-setting")


@styled()
def write_study_page(
    root: Path, config: Mapping[str, Any], tables: StudyTables, finding: Sequence[str], with_figures: bool
) -> None:
    """Write a study's `report.html`.

    Args:
        root: The study's folder.
        config: What is in its `config.json`.
        tables: What it has found so far.
        finding: That in words.
        with_figures: Whether to write the page's figures into `figures/` too.
    """
    conclusion, charts = tables.conclusion, study_charts(tables)
    figures = {name: chart.figure() for name, chart in charts.items()}
    drawn = {charts[name].title: figure for name, figure in figures.items()}
    of_people = {charts[name].title: drawn.pop(charts[name].title) for name in _OF_PEOPLE if name in charts}
    means = "Means over seeds, with 95% intervals that are not corrected for their number."
    if conclusion.varied:
        main = [
            Section("The whole grid", figures=drawn, table=_answers(conclusion)),
            Section("Each method's means", means, table=_means(tables), folded=True),
        ]
    elif tables.telling:
        main = [Section(f"{method_name(conclusion.treatment)} beside its controls", means, drawn, _means(tables))]
    else:
        main = [Section("Errors", figures=drawn)] if drawn else []

    finished = [run for run in tables.runs if run.is_finished]
    folders = pd.DataFrame([{**run.labels, "seed": run.seed, "folder": f"runs/{run.name}"} for run in finished])
    own_pages = "prl report FOLDER draws a run's own report, and prl export FOLDER writes its SavedModel."
    sections = [
        *_failures(tables.runs),
        *main,
        *_people(tables, of_people),
        *_stimuli(tables),
        *_comparisons(tables),
        Section("Each run's folder", own_pages, table=folders, folded=True),
        settings_section(config),
    ]
    write_page(root / REPORT, config["title"] or _title(finished), study_scale(tables.runs), finding, sections)
    if with_figures:
        save_charts(root / "figures", charts, figures)


def _title(finished: Sequence[ListedRun]) -> str:
    subjects = [
        run.result.level_preferences.task if run.result.level_preferences else run.result.data for run in finished
    ]
    return f"Study of {', '.join(dict.fromkeys(subjects)) or 'nothing yet'}"


def _failures(runs: Sequence[ListedRun]) -> list[Section]:
    rows = [{**run.labels, "seed": run.seed, "failure": run.failure} for run in runs if run.failure]
    return [Section("Runs that failed", table=pd.DataFrame(rows))] if rows else []


def _people(tables: StudyTables, figures: Mapping[str, Figure]) -> list[Section]:
    if not tables.agreements:
        return []
    varied, (labels, first) = tables.conclusion.varied, tables.agreements[0]
    parts = [
        pd.DataFrame({**({"setting": setting_name(labels, varied)} if varied else {}), **agreement_table(found)})
        for labels, found in tables.agreements
    ]
    text = (
        "Spearman's correlation, with 95% intervals that resample items and seeds and hold for these participants. A "
        "learner likes what has a low error, or a high priority. The baselines need no learning."
    )
    tested = tables.telling[0].runs[0].result.preferences
    figure, names = extremes(first, bool(tested and tested.sound), study_scale(tables.runs))
    heading = "The best and the worst liked" + (f" ({setting_name(labels, varied)})" if varied else "")
    return [
        Section("Agreement with people", text, figures, pd.concat(parts).head(_ROWS_SHOWN), first.rated.people.remarks),
        Section(heading, figures={heading: figure}, table=names),
    ]


def _stimuli(tables: StudyTables) -> list[Section]:
    """Examples and the audit, once for each of the first few sets of stimuli."""
    sections: list[Section] = []
    seen = []
    for setting in tables.settings:
        example = min(setting.runs, key=lambda run: run.labels["method"] != tables.conclusion.treatment)
        tested = example.result.preferences
        stimuli = (example.stored.config["data"].get("reading"), tested and tested.audit)
        if tested is None or stimuli in seen:
            continue
        seen.append(stimuli)
        if len(seen) > _STIMULUS_SETS_SHOWN:
            return [*sections, Section("Other stimuli", "Further settings have stimuli of their own: see prl audit.")]
        where = f" ({setting_name(setting.labels, tables.conclusion.varied)})" if tables.conclusion.varied else ""
        heading = f"Stimuli, and the reconstructions of one {method_name(example.result.method)} run{where}"
        sections.append(example_section(example.stored, tested, study_scale([example]), heading))
        sections += audit_sections(example.stored, tested)
    return sections


def _comparisons(tables: StudyTables) -> list[Section]:
    text = (
        f"The treatment, {method_name(tables.conclusion.treatment)}, minus each control, with the seed as the unit. "
        "These describe the runs and are no findings: their 95% intervals are not corrected for their number."
    )
    table = tables.wide_comparisons(tables.telling).head(_ROWS_SHOWN)
    return [Section("All paired differences", text, table=table, folded=True)] if len(table) else []


def _answers(conclusion: Conclusion) -> pd.DataFrame | None:
    rows = []
    for answer in conclusion.answers:
        row: dict[str, Any] = {"setting": setting_name(answer.labels, conclusion.varied), "answer": answer.answer}
        found = answer.decision
        if found is not None:
            row["level"] = answer.level or None
            row[method_name(conclusion.treatment)] = f"{answer.treatment_mean:.2f}"
            row[method_name(conclusion.control or "")] = f"{answer.control_mean:.2f}"
            row["difference"] = f"{found.mean:+.2f}"
            if found.low < found.high:
                row[f"{percent(found.confidence)} interval"] = f"{found.low:+.2f} to {found.high:+.2f}"
            low, high = found.share_interval(found.higher)
            row["seeds above zero"] = f"{found.higher} of {found.seeds} ({low:.0%}–{high:.0%})"
            row["seeds needed"] = found.seeds_needed and str(found.seeds_needed)
            row["settled"] = {True: "yes", False: "no", None: None}[answer.settled]
        rows.append(row)
    return pd.DataFrame(rows).dropna(axis="columns", how="all") if rows else None


def _means(tables: StudyTables) -> pd.DataFrame:
    """A row for each method of each setting, and a column for each of the main measures."""
    rows: list[dict[str, Any]] = []
    for setting in tables.telling:
        names = {**MAIN_MEASURES, **{name: name for name in setting.runs[0].result.other}}
        shown = setting.means[(setting.means["level"] == OVERALL) & setting.means["measure"].isin(names)]
        where = {"setting": setting_name(setting.labels, tables.conclusion.varied)} if tables.conclusion.varied else {}
        by_method: dict[str, dict[str, Any]] = {}
        for row in shown.itertuples():
            interval = " (one seed)" if row.seeds == 1 else " (every seed)"
            if row.low < row.high:
                interval = f" [{row.low:.3g}, {row.high:.3g}]"
            cells = by_method.setdefault(row.method, {**where, "method": method_name(row.method), "seeds": row.seeds})
            cells[names[row.measure]] = f"{row.mean:.3g}{interval}"
        rows += by_method.values()
    return pd.DataFrame(rows[:_ROWS_SHOWN])
