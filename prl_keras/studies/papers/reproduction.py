"""From the names of figures to a folder of runs, figures and verdicts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.analysis.statistics import groups
from prl_keras.core import files
from prl_keras.core.errors import UserError, check_choice
from prl_keras.report.frame import seed_names
from prl_keras.report.reproduction_page import write_reproduction
from prl_keras.storage.folders import CONFIG, existing_config, locked, new_config, read_config
from prl_keras.studies import cells
from prl_keras.studies.papers import bridge, novelty_paper, priorities, prl_paper
from prl_keras.studies.papers.recipe import Claim, Scale

FIGURES = {**prl_paper.RECIPES, **priorities.RECIPES, **novelty_paper.RECIPES, **bridge.RECIPES}
_GROUPS = {"all": list(FIGURES), "prl": list(prl_paper.RECIPES), "novelty": list(novelty_paper.RECIPES)}


def _expand(names: Sequence[str]) -> list[str]:
    """The papers' own numbers work too: 3, fig3 and 2B."""
    found = []
    for name in names:
        name = str(name).lower().removeprefix("figure").removeprefix("fig").strip(" -.")
        name = next((paper + name for paper in ("prl-", "novelty-") if paper + name in FIGURES), name)
        check_choice("figure", name, [*FIGURES, *_GROUPS])
        found += _GROUPS.get(name, [name])
    return list(dict.fromkeys(found))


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
    """Do the runs that some figures need, draw them, and return the verdicts. Figures in one folder share runs.

    Args:
        figures: Names such as "prl-3" or "novelty-2b"; or "prl", "novelty" or "all".
        out: The folder.
        quick: Tiny runs on the bundled data. They show that everything works, and nothing about the papers.
        jobs: Runs at a time.
        scheduler: The address of a Dask scheduler.
        progress: Show a progress bar.
        **scale: `data`, `audio` and `shapes` name the data; `seeds` (a count) and `epochs` change the size.
    """
    root, names = Path(out), _expand([figures] if isinstance(figures, str) else figures)
    _stored_figures(root, quick)  # a wrong folder is refused before any data is read
    size = Scale.parse({"quick": quick, **scale})
    wanted = {name: FIGURES[name].cells(size) for name in names}
    identified = cells.identify([cell for group in wanted.values() for cell in group], root)
    entries = (cell.entry() for cell in identified)
    listed = {name: [next(entries) for _ in group] for name, group in wanted.items()}
    with locked(root, wait=True):
        _list_runs(root, listed, quick)
    cells.execute(identified, root, jobs, scheduler, progress)
    with locked(root, wait=True):
        _list_runs(root, listed, quick)  # another command may have asked for these figures at another scale
        verdicts = draw(root, names)
    cells.raise_failures(cells.gather([cell.entry() for cell in identified], root))
    return verdicts[verdicts["figure"].isin(names)]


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
            files.remove(_table_file(root, name))
    files.write_json(root / CONFIG, new_config("reproduction", settings={"quick": quick}, figures=known | listed))


def _table_file(root: Path, name: str) -> Path:
    return root / "figures" / f"{name}.csv"


def _describe(results: pd.DataFrame, quick: bool) -> str:
    """The data, scale and seeds of some runs."""
    results = results.assign(data=results["data"].str.replace(r" with \d+ factors", "", regex=True))
    parts = []
    for labels, rows in groups(results, ["data"]):
        lengths = [f"{int(epochs)} epochs" for epochs in rows.get("epochs", pd.Series()).dropna().unique()]
        lengths = lengths or [f"{int(steps):,} steps" for steps in rows["steps"].unique()]
        sizes = rows.reindex(columns=["n_train", "n_test"]).max()
        counts = (
            f" ({int(sizes['n_train']):,} training and {int(sizes['n_test']):,} test stimuli)"
            if sizes.notna().all()
            else ""
        )
        parts.append(f"{labels['data']}{counts}, {' or '.join(lengths)}, {seed_names(rows['seed'])}")
    return "QUICK RUN, too small to test the paper. " * quick + "; ".join(parts) + "."


def draw(root: Path, fresh: Sequence[str] | None = None) -> pd.DataFrame:
    """Draw each figure whose runs are all there. Tables that exist are kept, but for those of `fresh` (or all)."""
    config = read_config(root)
    drawn, verdicts, waiting = [], [], []
    for name in (name for name in FIGURES if name in config["figures"]):
        recipe, results, path = FIGURES[name], cells.gather(config["figures"][name], root), _table_file(root, name)
        if (results["status"] != "finished").any():
            waiting.append(f"{name} lacks {results.loc[results['status'] != 'finished', 'run'].nunique()} of its runs.")
            for stale in path.parent.glob(f"{name}.*"):
                files.remove(stale)
            continue
        if fresh is None or name in fresh or not path.exists():
            files.write_table(path, recipe.tabulate(root, results))
        table = files.read_table(path, text=("level",))
        verdicts += [(name, *found) for found in recipe.claims(table)]
        drawn.append((name, recipe.title, recipe.plot, table, _describe(results, config["settings"]["quick"])))
    found = pd.DataFrame(verdicts, columns=["figure", *Claim._fields])
    files.write_table(root / "verdicts.csv", found)
    write_reproduction(root, config, drawn, found, waiting)
    return found
