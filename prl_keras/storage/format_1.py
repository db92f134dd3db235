"""Reading folders of format 1, which are never rewritten for it."""

import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.storage.history import Entry, History

_BY_LEVEL = ("share", "shown", "reward", "value")
_STRATEGIES = ("single", "entangled", "disentangled")
_PASSIVE_COLUMNS = {"epoch", "loss", "test_error", "test_error_expected", "test_bias"}
_BANDIT_COLUMNS = {"round", "samples", "loss"}


def result(stored: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a `result.json` as format 2 has it: a bandit's names its method, and has its survey as a table."""
    if "agent" not in stored:
        return dict(stored)
    survey = {
        name: {strategy: stored[f"novelty_{name}_{strategy}"] for strategy in _STRATEGIES}
        for name in config["settings"]["survey"]
    }
    return {**stored, "method": stored["agent"], "survey": survey}


def config(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config as format 2 has it, with what format 1 took for granted."""
    if stored["kind"] == "study":
        return {**stored, "ranking": ["prl", "uniform", "full", "yoked", "untrained"]}
    if stored["kind"] == "search":
        settings = stored["settings"]
        return {**stored, "settings": {**settings, "checkpoints": 1, "run": {"epochs": 30, **settings["run"]}}}
    return dict(stored)


def history(rows: Iterable[Mapping[str, Any]]) -> History:
    """Return the history of these wide rows, in which a level is a part of a column's name."""

    def entry(column: str, value: Any) -> Entry:
        measure, _, level = column.partition("_")
        return Entry(measure, value, level) if measure in _BY_LEVEL else Entry(column, value)

    found = History()
    for row in rows:
        found.add(entry(column, value) for column, value in row.items())
    return found


def read_history(path: Path) -> History:
    """Return the history in a `history.csv`, which was its only record.

    Raises:
        UserError: If the file is missing, or has lost columns or numbers.
    """
    table = files.read_table(path)
    has_columns = any(needed <= set(table) for needed in (_PASSIVE_COLUMNS, _BANDIT_COLUMNS))
    has_text = len(table.select_dtypes(exclude="number").columns) > 0
    if table.empty or has_text or not has_columns:
        raise UserError(f"{path} is damaged: it has lost columns or numbers. Repeat the run's command.")
    return history(table.to_dict("records"))


def damaged_files(folder: Path, config: Mapping[str, Any]) -> list[str]:
    """Return the files of a finished run or search that are missing or don't open. Format 1 has no checksums."""
    found = _opened(folder / "result.json")
    if not isinstance(found, dict) or "data" not in found:
        return ["result.json"]
    rows: dict[str, int | None]  # the files, and for a table its length where that is known
    if config["kind"] == "search":
        rows = dict.fromkeys(["best.json", "trials.csv", "histories.csv"])
    else:
        rows = dict.fromkeys(["model.keras", "examples.npz", "savedmodel/saved_model.pb"])
        if "n_test" in found:
            rows["stimuli.csv"] = found["n_test"]
        if "mir" in found:
            rows["code.npz"] = None
        if found.get("epochs"):
            rows.update({"history.csv": found["epochs"], "winners.npz": None})
        if "rounds" in config["settings"]:
            rows["history.csv"] = config["settings"]["rounds"] + 1
    damaged = []
    for name, length in {**rows, "report.html": None}.items():
        content = _opened(folder / name)
        if content is None or (length is not None and len(content) != length):
            damaged.append(name)
    return damaged


def _opened(path: Path) -> Any:
    """A table's or JSON file's content, True for another file that is whole, and else None."""
    if not (path.is_file() and path.stat().st_size):
        return None
    try:
        if path.suffix == ".json":
            return files.read_json(path)
        if path.suffix == ".csv":
            return read_history(path) if path.name == "history.csv" else files.read_table(path)
    except UserError:
        return None
    is_cut = path.suffix in (".keras", ".npz") and not zipfile.is_zipfile(path)
    return None if is_cut else True
