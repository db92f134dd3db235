"""From the names of figures to a folder of runs, figures and verdicts."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.core import files
from prl_keras.core.errors import UserError, check_choice
from prl_keras.papers.claims import Claim
from prl_keras.papers.figure import Evidence, PaperFigure
from prl_keras.papers.figures import FIGURES, GROUPS
from prl_keras.papers.scale import Scale
from prl_keras.report.frame import seed_names
from prl_keras.report.reproduction_page import DrawnFigure, write_reproduction_page
from prl_keras.report.style import caption, save_figure, styled
from prl_keras.runs.workers.pool import check_jobs, open_pool
from prl_keras.storage.folders import CONFIG, existing_config, locked, new_config, read_config
from prl_keras.storage.listed_runs import ListedRun, gather, raise_failures, wide_table
from prl_keras.studies import cells


def reproduce(
    figures: str | Sequence[str],
    out: str | Path,
    *,
    quick: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **scale: Any,
) -> pd.DataFrame:
    """Do the runs that some figures need, and draw them. Figures in one folder share runs.

    Args:
        figures: Names such as "prl-3" or "novelty-2b"; or "prl", "novelty" or "all".
        out: The folder.
        quick: Tiny runs on the bundled data. They show that everything works, and nothing about the papers.
        jobs: Runs at a time.
        scheduler: The address of a Dask scheduler.
        progress: Show a progress bar.
        **scale: `data`, `audio` and `shapes` name the data; `seeds` (a count) and `epochs` change the size.

    Returns:
        A row for each claim of these figures: its `figure`, the `claim`, the `verdict` and the `evidence`.

    Raises:
        UserError: If a name, the scale or the data is wrong, `out` holds something else, or a run fails.
    """
    root, chosen = Path(out), _named([figures] if isinstance(figures, str) else figures)
    _stored_figures(root, quick)  # a wrong folder is refused before any data is read
    size = Scale.parse({"quick": quick, **scale})
    wanted = {name: figure.cells(size) for name, figure in chosen.items()}
    check_jobs(jobs)
    plan = cells.plan_cells([cell for group in wanted.values() for cell in group], root)
    planned = plan.cells
    entries = (cell.entry() for cell in planned)
    listed = {name: [next(entries) for _ in group] for name, group in wanted.items()}
    with locked(root, wait=True):
        _list_runs(root, listed, quick)
    with open_pool(jobs, scheduler, plan.step_bytes) as pool:
        cells.execute(plan, root, pool, progress)
    with locked(root, wait=True):
        _list_runs(root, listed, quick)  # another command may have asked for these figures at another scale
        verdicts = draw_reproduction(root, chosen)
    raise_failures(wide_table(gather([cell.entry() for cell in planned], root)))
    return verdicts[verdicts["figure"].isin(list(chosen))]


def _named(names: Sequence[str]) -> dict[str, PaperFigure]:
    """The papers' own numbers work too: 3, fig3 and 2B."""
    found = []
    for given in names:
        short = str(given).lower().removeprefix("figure").removeprefix("fig").strip(" -.")
        name = next((full for full in (f"prl-{short}", f"novelty-{short}") if full in FIGURES), short)
        check_choice("figure", name, [*FIGURES, *GROUPS])
        found += GROUPS[name] if name in GROUPS else [FIGURES[name]]
    return {figure.name: figure for figure in found}


def _stored_figures(root: Path, quick: bool) -> dict[str, Any]:
    stored = existing_config(root, "reproduction")
    if stored and stored["settings"]["quick"] != quick:
        raise UserError(f"{root} holds a {'full' if quick else 'quick'} reproduction. Choose another folder.")
    return stored["figures"] if stored else {}


def _list_runs(root: Path, listed: dict[str, Any], quick: bool) -> None:
    """Note the runs of some figures beside those of the folder's others. A table of other runs is dropped."""
    known = _stored_figures(root, quick)
    for name, entries in listed.items():
        if known.get(name) != entries:
            files.remove(root / "figures" / f"{name}.csv")
    files.write_json(root / CONFIG, new_config("reproduction", settings={"quick": quick}, figures=known | listed))


def draw_reproduction(root: Path, fresh: Collection[str] | None = None) -> pd.DataFrame:
    """Draw each figure of a folder whose runs are all there, and write the verdicts and the report.

    Args:
        root: The folder.
        fresh: The figures whose tables are made anew from their runs; by default all. Others keep theirs.

    Returns:
        The verdicts.
    """
    config = read_config(root)
    drawn, waiting = [], []
    for figure in (figure for figure in FIGURES.values() if figure.name in config["figures"]):
        runs = gather(config["figures"][figure.name], root)
        lacking = {run.name for run in runs if not run.is_finished}
        if lacking:
            waiting.append(f"{figure.name} lacks {len(lacking)} of its runs.")
            for stale in (root / "figures").glob(f"{figure.name}.*"):
                files.remove(stale)
            continue
        stem = root / "figures" / figure.name
        if fresh is None or figure.name in fresh or not stem.with_suffix(".csv").exists():
            _write_evidence(figure.tabulate(runs), stem)
        drawn.append(draw_figure(figure, _read_evidence(stem), _scale_of(runs, config["settings"]["quick"]), stem))
    rows = [(figure.name, *claim) for figure in drawn for claim in figure.claims.itertuples(index=False)]
    verdicts = pd.DataFrame(rows, columns=["figure", *Claim._fields])
    files.write_table(root / "verdicts.csv", verdicts)
    write_reproduction_page(root, config, drawn, waiting)
    return verdicts


@styled()
def draw_figure(figure: PaperFigure, evidence: Evidence, scale: str, stem: Path) -> DrawnFigure:
    """Draw a figure, save it as PNG and PDF, and judge its claims.

    Args:
        figure: The figure.
        evidence: What it shows.
        scale: Its data, scale and seeds in words.
        stem: The path of its files, without a suffix.
    """
    drawing = caption(figure.draw(evidence.table, evidence.pictures), f"{scale} {figure.caption}")
    save_figure(drawing, stem)
    claims = pd.DataFrame(list(figure.claims(evidence.table)), columns=Claim._fields)
    return DrawnFigure(figure.name, figure.title, drawing, claims)


def _write_evidence(evidence: Evidence, stem: Path) -> None:
    if evidence.pictures:
        files.write_arrays(stem.with_suffix(".npz"), dict(evidence.pictures))
    files.write_table(stem.with_suffix(".csv"), evidence.table)


def _read_evidence(stem: Path) -> Evidence:
    pictures = files.read_arrays(stem.with_suffix(".npz")) if stem.with_suffix(".npz").exists() else {}
    return Evidence(files.read_table(stem.with_suffix(".csv"), text=("level",)), pictures)


def _scale_of(runs: Sequence[ListedRun], quick: bool) -> str:
    """The data, scale and seeds of some runs."""
    by_data: dict[str, list[ListedRun]] = {}
    for run in runs:
        by_data.setdefault(re.sub(r" with \d+ factors", "", run.result.data), []).append(run)
    parts = []
    for data, group in by_data.items():
        results = [run.result for run in group]
        lengths = [f"{result.weighting.epochs} epochs" for result in results if result.weighting]
        lengths = lengths or [f"{result.steps:,} steps" for result in results]
        sizes = [(result.preferences.n_train, result.preferences.n_test) for result in results if result.preferences]
        counts = " ({:,} training and {:,} test stimuli)".format(*max(sizes)) if sizes else ""
        parts.append(f"{data}{counts}, {' or '.join(dict.fromkeys(lengths))}, {seed_names(run.seed for run in group)}")
    warning = "QUICK RUN, too small to test the paper. " if quick else ""
    return f"{warning}{'; '.join(parts)}."
