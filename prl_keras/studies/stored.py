"""Drawing and exporting again from what a folder holds."""

from pathlib import Path
from typing import Any

from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.report.pages import write_report
from prl_keras.storage.folders import REPORT, locked, read_config
from prl_keras.storage.run_folder import RESULT, SAVED_MODEL, RunFolder


def redraw(folder: Path) -> Path:
    """Write the report anew, for a study after gathering its runs. Returns the report's path."""
    config = read_config(folder)
    if config["kind"] == "study":
        from prl_keras.studies.study import summarise_study

        with locked(folder, wait=True):
            summarise_study(folder)
    elif config["kind"] == "reproduction":
        from prl_keras.studies.papers import draw

        with locked(folder, wait=True):
            draw(folder)
    elif not (folder / RESULT).exists():
        raise UserError(f"The {config['kind']} in {folder} isn't finished. Repeat its command to resume it.")
    else:
        write_report(folder, config)
    return folder / "report.html"


def export_again(folder: Path, out: Path | None = None) -> Path:
    """Write the SavedModel of a run, or of a search's best run, from its `model.keras`."""
    kind = read_config(folder)["kind"]
    folder = folder / "best" if kind == "search" else folder
    if not (folder / "model.keras").exists():
        raise UserError(f"{folder} has no model.keras. Name the folder of one finished run.")
    from prl_keras.training.saving import load_model

    out = out or folder / "savedmodel"
    load_model(folder / "model.keras").export(out)
    return out


def conclude(folder: RunFolder) -> dict[str, Any]:
    """Return a finished folder's result, after making its report and SavedModel if they are missing or damaged."""
    damaged = folder.damaged()
    if SAVED_MODEL in damaged:
        folder.set_aside([SAVED_MODEL])
        export_again(folder.path)
    if REPORT in damaged or not (folder.path / REPORT).exists():
        write_report(folder.path, read_config(folder.path))
        damaged.add(REPORT)
    if damaged:
        folder.seal()
    return files.read_json(folder.path / RESULT)
