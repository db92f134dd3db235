"""Figures that look inside finished runs. What isn't a table goes to `figures/NAME.npz`."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.manifold import TSNE
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from prl_keras.analysis.measurement import BATCH, Observer
from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.tasks.task import Task
from prl_keras.selectors import TopK
from prl_keras.settings.schemas import RunSettings
from prl_keras.storage.folders import read_config
from prl_keras.studies.assemble import make_task
from prl_keras.training.saving import load_model

_EMBEDDED = 1000


def stimuli(root: Path, results: pd.DataFrame) -> pd.DataFrame:
    pictures, rows = {}, []
    for _, run in results.iterrows():
        folder = root / "runs" / run["run"]
        pictures[run["experiment"]] = files.read_arrays(folder / "examples.npz")["stimuli"]
        rows += [
            {"experiment": run["experiment"], **level}
            for level in files.read_json(folder / "result.json")["audit"]["levels"]
        ]
    files.write_arrays(root / "figures" / "prl-2.npz", pictures)
    return pd.DataFrame(rows)


def _models(root: Path, results: pd.DataFrame) -> Iterator[tuple[Any, Path, Task, Any, Observer]]:
    """Each run's row and folder, with its task and its weights. They share one model, which compiles once."""
    folders = [root / "runs" / name for name in results["run"]]
    config = read_config(folders[0])
    task = make_task(RunSettings.parse(config["settings"]))
    if task.source.fingerprint != config["data"]["fingerprint"] or task.source.test.labels is None:
        raise UserError(f"This figure needs labelled data, unchanged since the runs: {config['settings']['data']}.")
    model = load_model(folders[0] / "model.keras")
    observer = Observer(model)
    for (_, run), folder in zip(results.iterrows(), folders, strict=True):
        model.model.set_weights(load_model(folder / "model.keras", compile=False).model.get_weights())
        yield run, folder, task, model.model, observer


def priority_parts(root: Path, results: pd.DataFrame) -> pd.DataFrame:
    """Energy, error, priority and wins in test batches of random disparities, by disparity and by digit."""
    tables = []
    for run, folder, task, network, observer in _models(root, results):
        split, rng = task.source.test, np.random.default_rng(run["seed"])
        rows = rng.permutation(len(split))
        levels, variants = (rng.integers(count, size=len(rows)) for count in (len(task.levels), task.variants))
        batches = np.array_split(np.arange(len(rows)), range(BATCH, len(rows), BATCH))
        shown = (task.present(split, rows[part], levels[part], variants[part]) for part in batches)
        facts = {
            "disparity": np.array(task.levels)[levels],
            "digit": np.array(task.source.classes)[np.asarray(split.labels)[rows]],
            "energy": np.concatenate([task.energy(tf.constant(x)) for x in shown]),
        }
        last = int(run["epochs"])
        # The last epoch first, since those are the weights that the model has.
        for epoch in dict.fromkeys([last, *(early for early in (10, 1) if early < last and run["method"] == "prl")]):
            if epoch != last:
                network.load_weights(folder / "weights" / f"epoch-{epoch:03}.weights.h5")
            found = observer.show(task, split, rows, levels, variants)
            select = functools.partial(TopK(), seed=run["seed"], batch_size=BATCH)
            wins = np.concatenate([select(found["priority"][part], step=step) for step, part in enumerate(batches)])
            priority = np.where(np.isfinite(found["priority"]), found["priority"], np.nan)
            samples = pd.DataFrame({**facts, "error": found["error"], "priority": priority, "win_rate": wins})
            for by in ("disparity", "digit"):
                means = samples.groupby(by).mean(numeric_only=True).rename_axis("value").reset_index()
                tables.append(means.assign(by=by, epoch=epoch, method=run["method"], seed=run["seed"]))
    return pd.concat(tables)[["method", "seed", "epoch", "by", "value", "energy", "error", "priority", "win_rate"]]


def _eye_difference(x: np.ndarray) -> float:
    left, right = np.split(x, 2, axis=-1)
    return float(np.abs(left - right).sum() / np.abs(left + right).sum())


def latent_space(root: Path, results: pd.DataFrame) -> pd.DataFrame:
    """How well codes cluster by digit, and what random codes decode to. The pictures are of the first seed."""
    table, pictures = [], {}
    for run, _, task, network, observer in _models(root, results):
        split = task.source.test
        rows = split.spread(_EMBEDDED)
        codes, labels = observer.at_every_level(task, rows, ["code"])["code"], np.asarray(split.labels)[rows]
        codes = codes[np.arange(len(rows)) % task.variants, np.arange(len(rows))]  # (stimuli, levels, D)
        at = {name: codes[:, task.levels.index(name)] for name in ("0", "4")}
        folds = KFold(5, shuffle=True, random_state=0)
        scores = {
            f"neighbour_accuracy_{name}": cross_val_score(KNeighborsClassifier(10), z, labels, cv=folds).mean()
            for name, z in at.items()
        }
        # The paper doesn't say how it draws codes. Ours have each unit's mean and spread over all disparities.
        random = np.random.default_rng(run["seed"]).normal(codes.mean((0, 1)), codes.std((0, 1)), (500, codes.shape[2]))
        decoded = network.decode(random.astype(np.float32)).numpy()
        smallest = _eye_difference(task.present(split, rows[:BATCH], task.levels.index("2"), 0))
        table.append(
            {
                "method": run["method"],
                "seed": run["seed"],
                **scores,
                "eye_difference": _eye_difference(decoded) / smallest,
            }
        )
        if f"{run['method']}_decoded" not in pictures:
            embedded = TSNE(random_state=0, max_iter=500).fit_transform(np.concatenate(list(at.values())))
            pictures.update(
                {f"{run['method']}_decoded": decoded[:24], f"{run['method']}_tsne": embedded, "labels": labels}
            )
    files.write_arrays(root / "figures" / "prl-7.npz", pictures)
    return pd.DataFrame(table)
