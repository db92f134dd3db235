"""Drawing and exporting again from what a folder holds."""

from pathlib import Path

from prl_keras.core.errors import UserError
from prl_keras.report.pages import write_report
from prl_keras.studies.folder import RESULT, locked, read_config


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
    from prl_keras.training.prioritized import load_model

    out = out or folder / "savedmodel"
    load_model(folder / "model.keras").export(out)
    return out
