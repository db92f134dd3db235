"""From a reproduction's tables to its figures, its verdicts and its report."""

import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.core import files
from prl_keras.papers.claims import Verdict
from prl_keras.papers.figure import Evidence, PaperFigure
from prl_keras.papers.figures import FIGURES
from prl_keras.papers.tables import Entry, Tables, key_of, keys_in, read_evidence, scale_in_words
from prl_keras.report.reproduction_page import DrawnFigure, write_reproduction_page
from prl_keras.report.style import caption, save_figure, styled
from prl_keras.storage.folders import read_config


def draw_reproduction(root: Path, fresh: Collection[str] | None = None, tables: Tables | None = None) -> pd.DataFrame:
    """Draw each figure of a folder whose first seeds are all there, and write the verdicts and the report.

    Args:
        root: The folder.
        fresh: The figures whose rows are made anew from the runs that are there; by default all. Others keep theirs.
        tables: The folder's, if some rows have just been made.

    Returns:
        The verdicts.
    """
    config, tables = read_config(root), tables or Tables(root)
    drawn, waiting = [], []
    for name in (name for name in FIGURES if name in config["figures"]):
        entries, evidence = _with_series(config["figures"][name]), read_evidence(tables.folder, name)
        if fresh is None or name in fresh or keys_in(evidence.table) != set(map(key_of, entries)):
            evidence = tables.update(FIGURES[name], entries)
        present = keys_in(evidence.table)
        lacking = [entry for entry in entries if key_of(entry) not in present]
        if lacking:
            waiting.append(f"{name} lacks {len({entry['run'] for entry in lacking})} of its runs.")
        if any(not entry.get("is_further") for entry in lacking):
            files.remove(tables.folder / f"{name}.png")
            files.remove(tables.folder / f"{name}.pdf")
            continue
        warning = "QUICK RUN, too small to test the paper. " if config["settings"]["quick"] else ""
        scale = warning + scale_in_words(tables.folder, evidence.table["run"])
        is_sequential = name in config.get("sequential", [])
        drawn.append(draw_figure(FIGURES[name], evidence, scale, tables.folder / name, is_sequential))
    rows = [(figure.name, *verdict) for figure in drawn for verdict in figure.claims.itertuples(index=False)]
    verdicts = pd.DataFrame(rows, columns=["figure", *Verdict._fields]).astype({"seeds_needed": "Int64"})
    files.write_table(root / "verdicts.csv", verdicts)
    write_reproduction_page(root, config, drawn, waiting)
    return verdicts


def _with_series(entries: Sequence[Entry]) -> list[Mapping[str, Any]]:
    """Format 1 didn't number them."""
    numbers: dict[str, int] = {}
    return [{"series": numbers.setdefault(json.dumps(entry["labels"]), len(numbers)), **entry} for entry in entries]


def judge_figure(figure: PaperFigure, table: pd.DataFrame, is_sequential: bool) -> pd.DataFrame:
    """Return the verdict on each of a `figure`'s claims, from its `table`, by looks if it `is_sequential`."""
    verdicts = [claim.judge(is_sequential) for claim in figure.claims(table)]
    return pd.DataFrame(verdicts, columns=Verdict._fields).astype({"seeds_needed": "Int64"})


@styled()
def draw_figure(figure: PaperFigure, evidence: Evidence, scale: str, stem: Path, is_sequential: bool) -> DrawnFigure:
    """Draw a figure, save it as PNG and PDF, and judge its claims.

    Args:
        figure: The figure.
        evidence: What it shows.
        scale: Its data, scale and seeds in words.
        stem: The path of its files, without a suffix.
        is_sequential: Whether its seeds were added look by look, and not fixed beforehand.
    """
    drawing = caption(figure.draw(evidence.table, evidence.pictures), f"{scale} {figure.caption}")
    save_figure(drawing, stem)
    return DrawnFigure(figure.name, figure.title, drawing, judge_figure(figure, evidence.table, is_sequential))
