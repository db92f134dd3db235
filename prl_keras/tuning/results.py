"""From the trials on disk to `trials.csv`, `best.json` and the best run."""

import functools
import json
from pathlib import Path
from typing import Any

import keras_tuner
import pandas as pd
import tomli_w

from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.settings.describe import PYTHON, describe
from prl_keras.settings.schemas import RunSettings, is_path
from prl_keras.storage.folders import CONFIG, read_config, unused_name
from prl_keras.storage.identity import Identity
from prl_keras.storage.run_folder import RunFolder
from prl_keras.studies.assemble import make_task
from prl_keras.studies.executors import progress_bar, run_locally
from prl_keras.studies.outcome import data_facts
from prl_keras.studies.run import execute_run
from prl_keras.tuning.hypermodel import RECORD, HyperModel
from prl_keras.tuning.tuners import PROJECT


def ended_trials(root: Path) -> int:
    records = map(files.read_json, (root / PROJECT).glob(f"trial_*/{RECORD}"))
    return sum("scores" in record or "failure" in record for record in records)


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
        row = {"trial": name, **values, "k": record.get("k"), "epochs": record.get("epochs")}
        if "scores" not in record:
            cause = record.get("failure") or (trial["message"] or "it didn't end").strip().splitlines()[-1]
            rows.append({**row, "status": "failed", "failure": cause.rpartition("UserError: ")[2]})
            continue
        scores = pd.DataFrame(record["scores"], dtype=float)
        each = {f"{measure}_seed_{seed}": scores.loc[measure, seed] for measure in scores.index for seed in scores}
        rows.append({**row, "status": "finished", **scores.mean(axis="columns"), **each})
        for seed, run in record["runs"].items():
            history = files.read_table(root / PROJECT / "runs" / run / "history.csv").head(record["epochs"])
            history.columns = history.columns.str.replace("^test_", "validation_", regex=True)
            histories.append(pd.DataFrame({"trial": name, "seed": int(seed), **history}))
    return pd.DataFrame(rows).dropna(axis="columns", how="all"), pd.concat(histories or [pd.DataFrame()]), chosen


def run_best(root: Path, hypermodel: HyperModel, progress: bool) -> dict[str, Any]:
    """Write the tables, train the best setting on all the training data, and test it."""
    trials, histories, chosen = _tables(root, hypermodel)
    files.write_table(root / "trials.csv", trials)
    done = trials[trials["status"] == "finished"]
    if done.empty:
        raise UserError(f"All {len(trials)} trials failed. The first: {trials['failure'].iloc[0]}")
    files.write_table(root / "histories.csv", histories)
    # An early bias may not last, so Hyperband's short trials don't compete with its long ones.
    longest = done[done["epochs"] == done["epochs"].max()]
    best = longest.loc[
        longest["score"].idxmax() if hypermodel.objective.direction == "max" else longest["score"].idxmin()
    ]
    settings = hypermodel.settings(chosen[best["trial"]]).changed({"validation": None})
    result = _run_best(root, settings, progress)

    values = describe(hypermodel.space.declare(chosen[best["trial"]]))
    measures = [name for name in ("bias", "error_expected", "error_all") if name in best]
    summary = {
        "trial": best["trial"],
        "settings": {**values, **({"k": settings.k} if "k_share" in values else {})},
        "objective": getattr(hypermodel.criterion, "__name__", hypermodel.criterion),
        "direction": hypermodel.objective.direction,
        "score": best["score"],
        "score_by_seed": {seed: best[f"score_seed_{seed}"] for seed in hypermodel.seeds},
        "validation": {name: best[name] for name in measures},
        "test": {name: result[name] for name in measures},
    }
    files.write_json(root / "best.json", summary)
    source = hypermodel.task.source
    facts = {
        "data": source.name,
        "n_train": len(source.train),
        "n_validation": len(source.test),
        "task": hypermodel.task.name,
    }
    return {**summary, **facts, "dimensions": list(hypermodel.space.dimensions)}


def is_best_run_current(root: Path, hypermodel: HyperModel) -> bool:
    """Return whether `best/` is whole, and was tested on the data as it is now."""
    _, _, chosen = _tables(root, hypermodel)
    settings = hypermodel.settings(chosen[files.read_json(root / "best.json")["trial"]]).changed({"validation": None})
    return RunFolder(root / "best", Identity.of(settings, data_facts(make_task(settings)))).is_complete()


def _run_best(root: Path, settings: RunSettings, progress: bool) -> dict[str, Any]:
    folder = root / "best"
    identity = Identity.of(settings, data_facts(make_task(settings)))
    if (folder / CONFIG).exists() and identity.differences(read_config(folder)):
        folder.rename(unused_name(root, "former-best"))  # more trials found a better one
    with progress_bar("best run", show=progress) as bar:
        [(_, failure)] = run_locally(
            [functools.partial(execute_run, settings, folder.resolve(), planned=identity)], 1, lambda _, done: bar(done)
        )
    if failure:
        raise UserError(f"The best setting failed when it was run on all the training data: {failure}")
    described = {name: value for name, value in settings.as_json().items() if value not in (None, {})}
    if is_path(described["data"]):
        described["data"] = str(Path(described["data"]).expanduser().resolve())
    if f'"{PYTHON}":' not in json.dumps(described):  # a file can't hold a user's functions
        files.write_text(root / "best.toml", tomli_w.dumps(described))
    return files.read_json(folder / "result.json")
