"""From a study's runs to its means, its paired comparisons and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prl_keras.analysis.statistics import bounded_interval, compare
from prl_keras.core.errors import UserError
from prl_keras.report.charts import Chart
from prl_keras.report.methods import write_methods
from prl_keras.report.study_charts import study_charts
from prl_keras.report.study_findings import study_finding
from prl_keras.report.study_page import write_study_page
from prl_keras.storage.folders import read_config
from prl_keras.storage.listed_runs import OVERALL, ListedRun, gather, long_table
from prl_keras.storage.study_tables import SettingTables, StudyTables
from prl_keras.studies.concluding import by_setting, conclude
from prl_keras.studies.outcomes import outcomes_of, range_of, widest_difference
from prl_keras.studies.people import Judge
from prl_keras.studies.time_course import time_course


def summarise_study(root: Path, with_figures: bool = True) -> pd.DataFrame:
    """Write a study's tables, its report and its methods from the runs that are there.

    Args:
        root: The study's folder.
        with_figures: Whether to write `figures/` too.

    Returns:
        The table of `results.csv`. Its `attrs["finding"]` has the report's first paragraphs.
    """
    config = read_config(root)
    tables = _stored_tables(root, config)
    results = tables.write(root)
    results.attrs["finding"] = finding = study_finding(tables, config.get("note"))
    write_study_page(root, config, tables, finding, with_figures)
    write_methods(root, tables)
    return results


def figures(folder: str | Path) -> dict[str, Chart]:
    """Return what a study's report draws, to restyle or to combine with plots of your own.

    Args:
        folder: The study's folder.

    Returns:
        Each figure by the name that it has in `figures/`. Its `table` is a DataFrame, and its `plot(ax)` draws that
        and returns the Matplotlib axes.

    Raises:
        UserError: If the folder holds no study.
    """
    root = Path(folder)
    config = read_config(root)
    if config["kind"] != "study":
        raise UserError(f"{root} holds a {config['kind']}. Name the folder of a study.")
    return study_charts(_stored_tables(root, config))


def listed_runs(root: Path, config: Mapping[str, Any]) -> list[ListedRun]:
    """Return how each run stands that the `config` of the study in `root` lists."""
    judge = Judge(root, config)
    return [judge.with_agreement(run) for run in _with_unpaired_failed(gather(config["cells"], root), config["keys"])]


def _stored_tables(root: Path, config: Mapping[str, Any]) -> StudyTables:
    tables, judge = study_tables(listed_runs(root, config), config), Judge(root, config)
    agreements = []
    for setting in tables.telling if config.get("people_by_item") else ():
        runs = [run for run in setting.runs if run.labels["method"] not in setting.not_learned]
        found = judge.item_agreement(runs, tables.conclusion.treatment)
        agreements += [(setting.labels, found)] if found else []
    return replace(tables, agreements=agreements)


def study_tables(runs: Sequence[ListedRun], config: Mapping[str, Any]) -> StudyTables:
    """Return all that the `runs` of a study with this `config` show."""
    keys, conclusion = config["keys"], conclude(runs, config)
    finished = by_setting([run for run in runs if run.is_finished], keys)
    settings = [_summarise_setting(each, keys, conclusion.treatment, conclusion.control) for each in finished]
    return StudyTables(keys, runs, settings, conclusion)


def _with_unpaired_failed(runs: Sequence[ListedRun], keys: Sequence[str]) -> list[ListedRun]:
    """Format 1 let the runs of one setting and seed train on different data. Those can't be compared."""
    unpaired: set[int] = set()
    for setting in by_setting([run for run in runs if run.is_finished], keys):
        fingerprints: dict[int, set[str]] = {}
        for run in setting:
            fingerprints.setdefault(run.seed, set()).add(run.stored.config["data"]["fingerprint"])
        unpaired.update(id(run) for run in setting if len(fingerprints[run.seed]) > 1)
    cause = "The data changed between the runs of this seed. Repeat the command."
    return [replace(run, status="failed", failure=cause) if id(run) in unpaired else run for run in runs]


def _summarise_setting(
    runs: Sequence[ListedRun], keys: Sequence[str], treatment: str, control: str | None
) -> SettingTables:
    measures, tested = long_table(runs), runs[0].result.preferences
    outcomes = outcomes_of(measures, runs)
    means = _means(pd.concat([outcomes, _exposure(measures, runs[0])]), tested is not None and tested.measure == "loss")
    labels = {key: runs[0].labels[key] for key in keys}
    comparisons = _comparisons(outcomes, treatment)
    return SettingTables(labels, runs, measures, means, comparisons, time_course(runs, treatment, control))


def _exposure(measures: pd.DataFrame, example: ListedRun) -> pd.DataFrame:
    """Each level's share of the exposure and its winners beyond that; and overall, those of the expected levels."""
    tested = example.result.preferences
    won, shown = (
        measures[measures["measure"] == name].set_index(["method", "seed", "level"])["value"]
        for name in ("won", "shown")
    )
    shares = pd.DataFrame({"won": won, "shown": shown, "won_beyond_shown": won - shown}).reset_index()
    at_expected = shares[shares["level"].isin(tested.expected if tested else [])]
    sums = at_expected.groupby(["method", "seed"], as_index=False, sort=False).sum(numeric_only=True)
    tables = (shares.drop(columns="won"), sums.assign(level=OVERALL))
    return pd.concat(table.melt(["method", "seed", "level"], var_name="measure") for table in tables)


def _means(measures: pd.DataFrame, is_loss: bool) -> pd.DataFrame:
    rows = []
    for (method, measure, level), values in measures.groupby(["method", "measure", "level"], sort=False)["value"]:
        interval = bounded_interval(values, *range_of(measure, is_loss))
        rows.append((method, measure, level, len(values), values.mean(), *interval))
    return pd.DataFrame(rows, columns=["method", "measure", "level", "seeds", "mean", "low", "high"])


def _comparisons(outcomes: pd.DataFrame, treatment: str) -> pd.DataFrame:
    # `compare` takes a column for each measure. Here a measure is a setting of one column, "value".
    table = compare(outcomes.rename(columns={"measure": "name"}), ["name", "level"], ["value"], treatment)
    table = table.drop(columns="measure").rename(columns={"name": "measure"})
    if len(table):
        widest = table["measure"].map(widest_difference)
        table = table.assign(low=np.maximum(table["low"], -widest), high=np.minimum(table["high"], widest))
    controls = list(outcomes["method"].unique())
    table = table.sort_values("control", key=lambda column: column.map(controls.index), kind="stable")
    return table[["control", *table.columns.drop("control")]].reset_index(drop=True)
