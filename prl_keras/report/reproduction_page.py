"""The report of a reproduction."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.core.verdicts import FAILS, HOLDS, UNDECIDED
from prl_keras.report.frame import Section, settings_section, write_page
from prl_keras.storage.folders import REPORT


class DrawnFigure(NamedTuple):
    """A paper's figure: its `name` and `title`, its `drawing`, and a table of its `claims` with their verdicts."""

    name: str
    title: str
    drawing: Figure
    claims: pd.DataFrame


def _shown(claims: pd.DataFrame) -> pd.DataFrame | None:
    needed = claims["seeds_needed"].astype("string").fillna("")
    table = claims.drop(columns="seeds_needed")
    if needed.ne("").any():
        table["seeds needed"] = needed
    return table if len(table) else None


def write_reproduction_page(
    root: Path, config: Mapping[str, Any], drawn: Sequence[DrawnFigure], waiting: Sequence[str]
) -> None:
    """Write a reproduction's `report.html`.

    Args:
        root: Its folder.
        config: What is in its `config.json`.
        drawn: The figures whose runs are all there.
        waiting: A sentence about each of the others.
    """
    sections = [
        Section(f"{name}: {title}", "", {title: drawing}, _shown(claims)) for name, title, drawing, claims in drawn
    ]
    counts = Counter(verdict for figure in drawn for verdict in figure.claims["verdict"])
    holding, failing, undecided = counts[HOLDS], counts[FAILS], counts[UNDECIDED]
    finding = [
        f"Of {holding + failing + undecided} claims, {holding} hold, {failing} don't hold, and {undecided} are "
        "undecided at this number of seeds.",
        "A claim holds when its interval over seeds lies on the claimed side, and doesn't when it lies on the other. "
        "Where seeds are added, it is the 98% interval of the first look that decides, at 6, 12 or 24 seeds; with a "
        "fixed number it is the 95% interval. All verdicts are under our reading of the papers.",
        *waiting,
    ]
    if config["settings"]["quick"]:
        finding.insert(0, "This is a quick run. It shows that everything works, and nothing about the papers.")
    scale = "Each figure names its data, scale and seeds, and is in figures/ as PDF, PNG and CSV."
    write_page(root / REPORT, "Reproduction", scale, finding, [*sections, settings_section(config)])
