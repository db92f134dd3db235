"""Reading folders of format 1, which are never rewritten for it."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from prl_keras.core import files
from prl_keras.core.errors import UserError


def damaged_files(folder: Path, config: Mapping[str, Any]) -> list[str]:
    """Return the files of a finished run or search that are missing or don't open. Format 1 has no checksums."""
    result = _opened(folder / "result.json")
    if not isinstance(result, dict) or "data" not in result:
        return ["result.json"]
    rows: dict[str, int | None]  # the files, and for a table its length where that is known
    if config["kind"] == "search":
        rows = dict.fromkeys(["best.json", "trials.csv", "histories.csv"])
    else:
        rows = dict.fromkeys(["model.keras", "examples.npz", "savedmodel/saved_model.pb"])
        if "n_test" in result:
            rows["stimuli.csv"] = result["n_test"]
        if "mir" in result:
            rows["code.npz"] = None
        if result.get("epochs"):
            rows.update({"history.csv": result["epochs"], "winners.npz": None})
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
            return files.read_table(path)
    except UserError:
        return None
    return zipfile.is_zipfile(path) or None if path.suffix in (".keras", ".npz") else True
