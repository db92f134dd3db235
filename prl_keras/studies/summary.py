"""From a study's runs to its means, its paired comparisons and its report."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from prl_keras.analysis.behaviour import agreement
from prl_keras.analysis.statistics import compare, estimate
from prl_keras.report.study_page import write_study_page
from prl_keras.storage.folders import read_config
from prl_keras.storage.listed_runs import OVERALL, ListedRun, gather, long_table
from prl_keras.storage.study_tables import SettingTables, StudyTables

#: Beside a learner's `other` numbers. The rest of a result, such as its number of steps, is no outcome.
_COMPARED = (
    *("bias", "priority_bias", "agreement", "error_expected", "error_other", "error_all"),
    *("probe_accuracy", "probe_accuracy_converged", "mir", "disentangled_share"),
    *("share", "priority_share", "won", "pulled"),
)


def summarise_study(root: Path) -> pd.DataFrame:
    """Write a study's tables and its report from the runs that are there.

    Args:
        root: The study's folder.

    Returns:
        The table of `results.csv`.
    """
    config = read_config(root)
    keys, treatment = config["keys"], config["ranking"][0]
    runs = _with_unpaired_failed(gather(config["cells"], root), keys)
    if config["people"]:
        runs = [_with_agreement(run, config["people"]) for run in runs]
    by_setting: dict[str, list[ListedRun]] = {}
    for run in runs:
        if run.is_finished:
            by_setting.setdefault(_setting(run, keys), []).append(run)
    tables = StudyTables(keys, runs, [summarise_setting(each, keys, treatment) for each in by_setting.values()])
    results = tables.write(root)
    write_study_page(root, config, tables)
    return results


def _setting(run: ListedRun, keys: Sequence[str]) -> str:
    return json.dumps([run.labels[key] for key in keys])


def _with_unpaired_failed(runs: Sequence[ListedRun], keys: Sequence[str]) -> list[ListedRun]:
    """Format 1 let the runs of one setting and seed train on different data. Those can't be compared."""
    fingerprints: dict[tuple[str, int], set[str]] = {}
    for run in runs:
        seen = fingerprints.setdefault((_setting(run, keys), run.seed), set())
        if run.is_finished:
            seen.add(run.stored.config["data"]["fingerprint"])
    cause = "The data changed between the runs of this seed. Repeat the command."
    return [
        replace(run, status="failed", failure=cause) if len(fingerprints[_setting(run, keys), run.seed]) > 1 else run
        for run in runs
    ]


def _with_agreement(run: ListedRun, people: Mapping[str, float]) -> ListedRun:
    if not run.is_finished or run.result.preferences is None:
        return run
    return replace(run, added={"agreement": agreement(run.result.preferences.error_by_level, people)})


def summarise_setting(runs: Sequence[ListedRun], keys: Sequence[str], treatment: str) -> SettingTables:
    """Return the tables of one setting.

    Args:
        runs: Its finished runs.
        keys: The labels that tell a study's settings apart.
        treatment: The method that is compared with each of the others.
    """
    measures = long_table(runs)
    names = [*_COMPARED, *dict.fromkeys(name for run in runs for name in run.result.other)]
    outcomes = measures[measures["measure"].isin(names)].dropna(subset="value")
    outcomes = outcomes.sort_values("measure", key=lambda column: column.map(names.index), kind="stable")
    means = _means(pd.concat([outcomes, _exposure(measures, runs[0])]))
    labels = {key: runs[0].labels[key] for key in keys}
    return SettingTables(labels, runs, measures, means, _comparisons(outcomes, treatment))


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


def _means(measures: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for labels, values in measures.groupby(["method", "measure", "level"], sort=False)["value"]:
        found = estimate(values)
        rows.append((*labels, len(values), found.mean, found.low, found.high))
    return pd.DataFrame(rows, columns=["method", "measure", "level", "seeds", "mean", "low", "high"])


def _comparisons(outcomes: pd.DataFrame, treatment: str) -> pd.DataFrame:
    # `compare` takes a column for each measure. Here a measure is a setting of one column, "value".
    table = compare(outcomes.rename(columns={"measure": "name"}), ["name", "level"], ["value"], treatment)
    table = table.drop(columns="measure").rename(columns={"name": "measure"})
    controls = list(outcomes["method"].unique())
    table = table.sort_values("control", key=lambda column: column.map(controls.index), kind="stable")
    return table[["control", *table.columns.drop("control")]].reset_index(drop=True)
