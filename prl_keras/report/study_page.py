"""The report of a study. Its headline is PRL minus the paired control."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.analysis.statistics import HOLDS, Estimate, estimate, groups, paired
from prl_keras.core import files
from prl_keras.report import plots
from prl_keras.report.frame import Section, seed_names, settings_section, write_page
from prl_keras.report.run_page import (
    Result,
    audit_section,
    data_scale,
    example_section,
    expected_name,
    reading_sections,
)
from prl_keras.report.style import caption, method_name, panels, styled

_SETTINGS_DRAWN = 12
_SETTINGS_IN_WORDS = 4
_CONTROLS = ("uniform", "full", "yoked", "untrained")


def _difference(found: Estimate) -> str:
    interval = "" if len(found.values) < 2 else f" (95% interval {found.low:+.2f} to {found.high:+.2f})"
    return f"{found.mean:+.2f}{interval}"


def _finding(rows: pd.DataFrame, result: Result) -> str:
    control = next((name for name in _CONTROLS if len(paired(rows, "error_all", "prl", name).values)), None)
    if control is None:
        return "There is no finding yet: it takes a PRL run and a control with the same seed."
    if result["bias"] is None:
        gaps = {level: paired(rows, f"share_at_{level}", "prl", control) for level in result["levels"]}
        level = max(gaps, key=lambda name: gaps[name].mean)
        return (
            f"No level was expected. Against the {control} control, PRL gains most at level {level}: "
            f"{_difference(gaps[level])} of the votes by {result['measure']}. That level was picked after the fact."
        )
    gap, own = (paired(rows, measure, "prl", control) for measure in ("bias", "priority_bias"))
    both = rows[rows.groupby("seed")["method"].transform(lambda methods: {"prl", control} <= set(methods))]
    means = both.groupby("method")["bias"].mean()
    expected, seeds = expected_name(result), len(gap.values)
    if seeds < 2:
        amount = "more" if gap.mean > 0 else "no more"
        lead = f"In this one seed, PRL prefers {expected} {amount} than its {control} control does"
    elif HOLDS in (gap.above(), gap.below()):
        lead = f"PRL prefers {expected} {'more' if gap.mean > 0 else 'less'} than its {control} control does"
    else:
        lead = (
            f"With {seeds} seeds, it is undecided whether PRL prefers {expected} more than its {control} control does"
        )
    return (
        f"{lead}: its bias is {means['prl']:.2f} against {means[control]:.2f}. The difference is {_difference(gap)} "
        f"by {result['measure']}, and {_difference(own)} by the learner's own priority."
    ) + _unexpected_favourite(both, result)


def _unexpected_favourite(rows: pd.DataFrame, result: Result) -> str:
    """The expected levels can gain on the control while the learner likes another one best."""
    ours = rows[rows["method"] == "prl"]
    votes = {level: ours[f"share_at_{level}"].mean() for level in result["levels"]}
    favourite = max(
        votes, key=lambda level: (votes[level] - result["chance_by_level"][level], level in result["expected"])
    )
    if favourite in result["expected"]:
        return ""
    return f" PRL's own favourite was not expected: level {favourite}, with {votes[favourite]:.2f} of the votes."


def _winners_and_exposure(rows: pd.DataFrame, result: Result) -> str:
    """For classes, which have no paired stimuli."""
    ours = rows[rows["method"] == "prl"]
    if ours.empty:
        return ""
    gains = {level: (ours[f"won_at_{level}"] - ours[f"shown_at_{level}"]).mean() for level in result["levels"]}
    levels = result["expected"] or [max(gains, key=gains.__getitem__)]
    won, shown = (ours[[f"{kind}_at_{level}" for level in levels]].sum(axis="columns") for kind in ("won", "shown"))
    return (
        f" In PRL's training, {', '.join(levels)} had {won.mean():.2f} of the winners and {shown.mean():.2f} of the "
        f"exposure, a difference of {_difference(estimate(won - shown))}."
    )


def _figures(rows: pd.DataFrame, result: Result, scale: str) -> dict[str, Figure]:
    figures = {}
    measures = {
        "bias": f"bias by {result['measure']}",
        "priority_bias": "bias by priority",
        "agreement": "agreement with people (ρ)",
    }
    for column, label in measures.items():
        if column in rows and rows[column].notna().any():
            figure, axes = panels(width=4.2, height=2.6)
            plots.by_method(axes[0, 0], rows, column)
            plots.chance_line(axes[0, 0], 0 if column == "agreement" else result["chance"])
            axes[0, 0].set(ylabel=label, ylim=(-1 if column == "agreement" else 0, 1))
            figures[label] = caption(figure, f"{scale} Dots are seeds; the dashed line is chance.")
    profiles = {
        "error_at_": f"mean test {result['measure']}",
        "share_at_": f"share of the votes by {result['measure']}",
        "won_at_": "share of the winners in training",
    }
    for prefix, label in profiles.items():
        # The untrained network's error would flatten every other curve.
        drawn = rows if prefix == "share_at_" else rows[rows["method"] != "untrained"]
        if drawn.empty:
            continue
        figure, axes = panels(width=4.2, height=2.6)
        for method, part in plots.by_level(drawn, result["levels"], prefix).groupby("method", sort=False):
            plots.seed_lines(axes[0, 0], part, "level", "value", method)
        if prefix == "won_at_":
            shown = plots.by_level(drawn, result["levels"], "shown_at_").groupby("level")["value"].mean()
            axes[0, 0].plot(shown.index, shown, "k--", linewidth=0.8, label="exposure")
        plots.level_axis(axes[0, 0], result["levels"], result["expected"])
        plots.from_zero(axes[0, 0], label)
        axes[0, 0].legend(loc="center left", bbox_to_anchor=(1, 0.5))
        figures[label] = caption(figure, f"{scale} Faint lines are seeds.")
    return figures


def histories(root: Path, rows: pd.DataFrame) -> pd.DataFrame:
    """The `history.csv` of each row's run, with its method and seed."""
    found = [
        files.read_table(root / "runs" / row["run"] / "history.csv").assign(method=row["method"], seed=row["seed"])
        for _, row in rows[rows["method"] != "untrained"].iterrows()
    ]
    return pd.concat(found, ignore_index=True) if found else pd.DataFrame()


def _over_time(root: Path, rows: pd.DataFrame, result: Result, scale: str) -> dict[str, Figure]:
    history = histories(root, rows)
    if history.empty or result["bias"] is None:
        return {}
    figure, axes = panels(width=4.2, height=2.6)
    for method, part in history.groupby("method", sort=False):
        plots.seed_lines(axes[0, 0], part, "epoch", "test_bias", method)
    plots.chance_line(axes[0, 0], result["chance"])
    plots.whole_numbers(axes[0, 0], "epoch")
    axes[0, 0].set(ylabel=f"bias on {result['n_monitored']} stimuli", ylim=(0, 1.02))
    axes[0, 0].legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return {"bias over time": caption(figure, f"{scale} Faint lines are seeds.")}


def _means(rows: pd.DataFrame) -> pd.DataFrame:
    names = {
        "bias": "bias",
        "priority_bias": "bias by priority",
        "agreement": "agreement with people",
        "error_all": "error, all levels",
        "probe_accuracy_converged": "converged probe",
    }
    present = {column: name for column, name in names.items() if column in rows and rows[column].notna().any()}
    return pd.DataFrame(
        {
            "method": method_name(method),
            **{name: str(estimate(part[column].dropna())) for column, name in present.items()},
        }
        for method, part in rows.groupby("method", sort=False)
    )


@styled()
def write_study_page(root: Path, config: Mapping[str, Any]) -> None:
    keys = config["keys"]
    table = files.read_table(root / "results.csv", text=tuple(keys))
    done = table[table["status"] == "finished"]
    finding, sections, scales, audited = [], [], [], []
    for index, (labels, rows) in enumerate(groups(done, keys) if len(done) else []):
        if index == _SETTINGS_DRAWN:
            sections.append(Section("The other settings", "They are in the tables below."))
            break
        run = (
            root / "runs" / rows.sort_values("method", key=lambda method: method != "prl", kind="stable")["run"].iloc[0]
        )
        result = files.read_json(run / "result.json")
        name = ", ".join(f"{key} = {value}" for key, value in labels.items())
        step = ", winners-only step" * result["winners_only"]
        scales.append(f"{data_scale(result)}; {result['epochs']} epochs{step}; {seed_names(rows['seed'])}.")
        words = _finding(rows, result) + ("" if result["paired"] else _winners_and_exposure(rows, result))
        if index < _SETTINGS_IN_WORDS:
            finding.append(f"{name}: {words}" if name else words)
        figures = {**_figures(rows, result, scales[-1]), **_over_time(root, rows, result, scales[-1])}
        text = f"{words * bool(name)} The table gives means over seeds, with 95% intervals."
        sections.append(Section(name or "PRL beside its controls", text, figures, _means(rows)))
        reading = reading_sections(files.read_json(run / "config.json"))
        if (reading, result["audit"]) not in audited:
            audited.append((reading, result["audit"]))
            heading = f"Stimuli, and the reconstructions of one {method_name(result['method'])} run"
            sections += [example_section(run, result, scales[-1], heading), *reading, audit_section(result)]

    counts = table["status"].value_counts()
    if len(done) < len(table):
        finding.append(
            f"Incomplete: of {len(table)} runs, {counts.get('failed', 0)} failed "
            f"and {counts.get('pending', 0)} are pending."
        )
    if counts.get("failed"):
        sections.insert(
            0,
            Section(
                "Runs that failed", table=table.loc[table["status"] == "failed", [*keys, "method", "seed", "failure"]]
            ),
        )
    comparisons = files.read_table(root / "comparisons.csv", text=tuple(keys))
    text = "PRL minus each control, with the seed as the unit. Intervals are 95%, and not corrected for their number."
    sections.append(Section("All paired differences", text, table=comparisons.head(2000), folded=True))
    links = {
        ", ".join(f"{key} = {row[key]}" for key in [*keys, "method", "seed"]): f"runs/{row['run']}/report.html"
        for _, row in done.iterrows()
    }
    sections += [Section("Each run's report", links=links, folded=True), settings_section(config)]
    title = config["title"] or f"Study of {', '.join(done['task'].unique()) if len(done) else 'nothing yet'}"
    write_page(root / "report.html", title, " ".join(dict.fromkeys(scales)), finding, sections)
