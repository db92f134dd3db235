"""Drawing and exporting again from what any kind of folder holds."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from prl_keras.core.errors import UserError
from prl_keras.report.run_page import write_run_page
from prl_keras.storage.checksums import is_unchanged
from prl_keras.storage.folders import REPORT, locked, read_config
from prl_keras.storage.stored_run import MODEL, RESULT, SAVED_MODEL, StoredRun


def redraw(folder: Path) -> Path:
    """Write a folder's report anew; for a study or a reproduction, after gathering its runs.

    Returns:
        The report's path.

    Raises:
        UserError: If the folder is not ours, is unfinished, or has a damaged file.
    """
    kind = read_config(folder)["kind"]
    _DRAWERS.get(kind, _draw_run)(folder)
    return folder / REPORT


def _draw_study(folder: Path) -> None:
    from prl_keras.studies.summary import summarise_study

    with locked(folder, wait=True):
        summarise_study(folder)


def _draw_reproduction(folder: Path) -> None:
    from prl_keras.papers.drawing import draw_reproduction

    with locked(folder, wait=True):
        draw_reproduction(folder)


def _draw_search(folder: Path) -> None:
    from prl_keras.tuning.results import draw_search

    _check_finished(folder)
    draw_search(folder)


def _draw_run(folder: Path) -> None:
    _check_finished(folder)
    write_run_page(StoredRun(folder))


def _check_finished(folder: Path) -> None:
    if not (folder / RESULT).exists():
        kind = read_config(folder)["kind"]
        raise UserError(f"The {kind} in {folder} isn't finished. Repeat its command to resume it.")
    if read_config(folder)["format_version"] > 1 and not is_unchanged(folder, RESULT):
        raise UserError(f"{folder / RESULT} is damaged: it is not as it was written. Repeat the folder's command.")


# Each imports what it needs, since TensorFlow and KerasTuner take seconds to start.
_DRAWERS: dict[str, Callable[[Path], Any]] = {
    "study": _draw_study,
    "reproduction": _draw_reproduction,
    "search": _draw_search,
}


def export_again(folder: Path, out: Path | None = None) -> Path:
    """Write the SavedModel of a run, or of a search's best run, from its `model.keras`.

    Args:
        folder: The run's or the search's folder.
        out: Where to write it; by default `savedmodel/` beside the model.

    Returns:
        Where it was written.

    Raises:
        UserError: If there is no model, it can't be loaded, or `out` holds something else.
    """
    if read_config(folder)["kind"] == "search":
        folder = folder / "best"
    if not (folder / MODEL).exists():
        raise UserError(f"{folder} has no {MODEL}. Name the folder of one finished run.")
    from prl_keras.training.saving import load_model

    out = out or folder / SAVED_MODEL
    load_model(folder / MODEL).export(out)
    return out
