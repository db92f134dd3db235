"""The figures and the report of a reproduction."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.analysis.statistics import FAILS, HOLDS, UNDECIDED
from prl_keras.core import files
from prl_keras.report.frame import Section, settings_section, write_page
from prl_keras.report.style import caption, save_figure, styled


@styled()
def write_reproduction(
    root: Path,
    config: Mapping[str, Any],
    drawn: Sequence[tuple[str, str, Callable[..., Figure], pd.DataFrame, str]],
    verdicts: pd.DataFrame,
    waiting: Sequence[str],
) -> None:
    """Each entry of `drawn` is a figure's name, title, drawing function, table and scale."""
    sections = []
    for name, title, draw, table, scale in drawn:
        stem = root / "figures" / name
        pictures = [files.read_arrays(stem.with_suffix(".npz"))] if stem.with_suffix(".npz").exists() else []
        figure = caption(draw(table, *pictures), f"{scale} {' '.join((draw.__doc__ or '').split())}")
        save_figure(figure, stem)
        claims = verdicts[verdicts["figure"] == name].drop(columns="figure")
        sections.append(Section(f"{name}: {title}", "", {title: figure}, claims if len(claims) else None))

    counts = verdicts["verdict"].value_counts().reindex([HOLDS, FAILS, UNDECIDED], fill_value=0)
    finding = [
        f"Of {counts.sum()} claims, {counts[HOLDS]} hold, {counts[FAILS]} don't hold, and {counts[UNDECIDED]} are "
        "undecided at this number of seeds.",
        "A claim holds when its 95% interval over seeds lies on the claimed side, and doesn't when it lies on the "
        "other. All verdicts are under our reading of the papers.",
        *waiting,
    ]
    if config["settings"]["quick"]:
        finding.insert(0, "This is a quick run. It shows that everything works, and nothing about the papers.")
    scale = "Each figure names its data, scale and seeds, and is in figures/ as PDF, PNG and CSV."
    write_page(root / "report.html", "Reproduction", scale, finding, [*sections, settings_section(config)])
