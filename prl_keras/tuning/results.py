"""From the trials on disk to `trials.csv`, `best.json` and the best run."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras_tuner
import pandas as pd
import tomli_w

from prl_keras.analysis.statistics import pareto_front
from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.report.search_page import write_search_page
from prl_keras.runs import runner
from prl_keras.runs.learners import choose_learner
from prl_keras.runs.planning import Run
from prl_keras.runs.progress import progress_bar
from prl_keras.runs.workers.pool import Pool
from prl_keras.settings.describe import PYTHON, describe
from prl_keras.settings.reading import is_path
from prl_keras.storage.folders import CONFIG, read_config, unused_name
from prl_keras.storage.run_folder import RunFolder
from prl_keras.storage.stored_run import StoredRun
from prl_keras.tuning.confirming import best_first, confirm
from prl_keras.tuning.hypermodel import HyperModel
from prl_keras.tuning.trials import RECORD, scores_in_columns
from prl_keras.tuning.tuners import PROJECT

_MEASURES = ("final_error", "bias", "error_expected", "error_all")


def _tables(root: Path, hypermodel: HyperModel) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Any]]:
    """One row for each trial; one for each epoch of each of its seeds; and each trial's hyperparameters."""
    rows, histories, chosen = [], [], {}
    for file in sorted((root / PROJECT).glob("trial_*/trial.json"), key=lambda file: int(file.parent.name[6:])):
        trial = files.read_json(file)
        name = trial["trial_id"]
        chosen[name] = keras_tuner.HyperParameters.from_config(trial["hyperparameters"])
        record = files.read_json(file.with_name(RECORD)) if file.with_name(RECORD).exists() else {}
        values = describe(hypermodel.space.declare(chosen[name]))
        values = {key: json.dumps(value) if isinstance(value, dict | list) else value for key, value in values.items()}
        row = {"trial": name, **values, **{fact: record.get(fact) for fact in ("k", "steps", "epochs")}}
        if "scores" not in record:
            cause = record.get("failure") or (trial["message"] or "it didn't end").strip().splitlines()[-1]
            rows.append({**row, "status": "failed", "failure": cause.rpartition("UserError: ")[2]})
            continue
        rows.append({**row, "status": "finished", **scores_in_columns(record["scores"])})
        for seed, run in record["runs"].items():
            history = StoredRun(root / PROJECT / "runs" / run).history.wide()
            clock = "epoch" if "epochs" in record else "step"
            history = history[history[clock] <= record[f"{clock}s"]]
            history.columns = history.columns.str.replace("^test_", "validation_", regex=True)
            histories.append(pd.DataFrame({"trial": name, "seed": int(seed), **history}))
    return pd.DataFrame(rows).dropna(axis="columns", how="all"), pd.concat(histories or [pd.DataFrame()]), chosen


def run_best(root: Path, hypermodel: HyperModel, finalists: int, pool: Pool, progress: bool) -> dict[str, Any]:
    """Write the tables, confirm the best few settings, train the winner on all the training data, and test it.

    Args:
        root: The search's folder.
        hypermodel: What was searched.
        finalists: How many settings are confirmed.
        pool: Does the runs.
        progress: Whether to show a progress bar.

    Returns:
        The entries of the search's `result.json`.

    Raises:
        UserError: If every trial failed, or the best run does.
    """
    trials, histories, chosen = _tables(root, hypermodel)
    files.write_table(root / "trials.csv", trials)
    if not (trials["status"] == "finished").any():
        raise UserError(f"All {len(trials)} trials failed. The first: {trials['failure'].iloc[0]}")
    files.write_table(root / "histories.csv", histories)
    ranked = best_first(_competing(trials), hypermodel.objective.direction)
    leading = ranked.drop_duplicates([name for name in hypermodel.space.dimensions if name in ranked]).head(finalists)
    confirmed = confirm(root, hypermodel, {name: chosen[name] for name in leading["trial"]}, pool, progress)
    files.write_table(root / "finalists.csv", confirmed)
    winner = confirmed.iloc[0]
    best = leading[leading["trial"] == winner["trial"]].iloc[0]
    settings = hypermodel.settings(chosen[best["trial"]])
    result = _execute_best(root, _plan_best(hypermodel, chosen[best["trial"]]), pool, progress)

    values = describe(hypermodel.space.declare(chosen[best["trial"]]))
    measures = [name for name in _MEASURES if name in best]
    summary = {
        "trial": best["trial"],
        "settings": {**values, **({"k": dict(settings)["k"]} if "k_share" in values else {})},
        "objective": getattr(hypermodel.criterion, "__name__", hypermodel.criterion),
        "direction": hypermodel.objective.direction,
        "score": best["score"],
        "score_by_seed": {seed: best[f"score_seed_{seed}"] for seed in hypermodel.seeds},
        "validation": {name: best[name] for name in measures},
        "confirmation": {name: winner[name] for name in ("steps", "score", *measures)},
        "test": {name: result[name] for name in _MEASURES if result.get(name) is not None},
        "learned": bool(winner["learned"] >= 0.5 and result.get("learned", True)),
    }
    files.write_json(root / "best.json", summary)
    source = hypermodel.task.source
    facts = {
        "data": source.name,
        "n_train": len(source.train),
        "n_validation": len(source.test),
        "task": hypermodel.task.name if len(hypermodel.task.levels) > 1 else source.name,
        "test_data": result["data"],
    }
    return {**summary, **facts, "dimensions": list(hypermodel.space.dimensions)}


def _competing(trials: pd.DataFrame) -> pd.DataFrame:
    """An early bias may not last, so Hyperband's short trials don't compete with its long ones."""
    finished = trials[trials["status"] == "finished"]
    length = finished["steps" if "steps" in finished else "epochs"]
    return finished[length == length.max()]


def _plan_best(hypermodel: HyperModel, hp: keras_tuner.HyperParameters) -> Run:
    request = hypermodel.request(hypermodel.settings(hp)).changed(validation=None)
    return request.plan(request.load_task().data_facts())


def is_best_run_current(root: Path, hypermodel: HyperModel) -> bool:
    """Return whether `best/` is whole, and was tested on the data as it is now."""
    trial = files.read_json(root / PROJECT / f"trial_{files.read_json(root / 'best.json')['trial']}" / "trial.json")
    run = _plan_best(hypermodel, keras_tuner.HyperParameters.from_config(trial["hyperparameters"]))
    return RunFolder(root / "best", run.identity).is_complete()


def _execute_best(root: Path, run: Run, pool: Pool, progress: bool) -> dict[str, Any]:
    folder = root / "best"
    if (folder / CONFIG).exists() and run.identity.differences(read_config(folder)):
        folder.rename(unused_name(root, "former-best"))  # more trials found a better one, or the test data changed
    with progress_bar("best run", show=progress) as bar:
        pool.submit("best", functools.partial(runner.execute, run, folder.resolve()), bar)
        _, failure = pool.next_outcome()
        bar(1)
    if failure:
        raise UserError(f"The best setting failed when it was run on all the training data: {failure}")
    described = _without_empty(run.identity.settings)
    if choose_learner(described)[0] is not run.request.learner:
        described["learner"] = run.request.learner.name
    if is_path(described["data"]):
        described["data"] = str(Path(described["data"]).expanduser().resolve())
    if f'"{PYTHON}":' not in json.dumps(described):  # a file can't hold a user's functions
        files.write_text(root / "best.toml", tomli_w.dumps(described))
    return StoredRun(folder).result_json()


def _without_empty(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML has no None."""
    filled = {name: value for name, value in table.items() if value not in (None, {})}
    return {name: _without_empty(value) if name == "rearing" else value for name, value in filled.items()}


def draw_search(root: Path) -> None:
    """Write the report of the finished search in `root`.

    Raises:
        UserError: If one of its files is missing or damaged.
    """
    trials = files.read_table(root / "trials.csv", text=("trial",))
    longest = _competing(trials)
    front = pareto_front(longest, lower="error_all", higher="bias") if "bias" in trials else None
    write_search_page(root, trials, longest, front)
