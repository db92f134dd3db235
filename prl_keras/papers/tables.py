"""The tables in a reproduction's `figures/`. They hold all that verdicts need, so the runs' weights may be gone."""

import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.papers.figure import Evidence, PaperFigure
from prl_keras.papers.scale import FIRST_SEED
from prl_keras.report.frame import seed_names
from prl_keras.storage.folders import unused_name
from prl_keras.storage.listed_runs import ListedRun, gather
from prl_keras.storage.stored_run import RESULT

#: The columns that tie a row to its run. A `series` is the runs of a figure that differ only in their seed.
KEY = ["series", "run"]
RUNS = "runs.csv"
Entry = Mapping[str, Any]


def read_evidence(folder: Path, name: str) -> Evidence:
    """Return what a `folder` of tables has of the figure with this `name`, which may be nothing."""
    table, pictures = folder / f"{name}.csv", folder / f"{name}.npz"
    return Evidence(
        files.read_table(table, text=("level",)) if table.exists() else pd.DataFrame(columns=KEY),
        files.read_arrays(pictures) if pictures.exists() else {},
    )


def _read_runs(folder: Path) -> pd.DataFrame:
    columns = ["run", "data", "length", "n_train", "n_test"]
    return files.read_table(folder / RUNS) if (folder / RUNS).exists() else pd.DataFrame(columns=columns)


def keys_in(table: pd.DataFrame) -> set[tuple[int, str]]:
    """Return the series and the name of each run that a `table` has rows of. One of format 1 names none."""
    return set(table[KEY].itertuples(index=False, name=None)) if set(KEY) <= set(table) else set()


def key_of(entry: Entry) -> tuple[int, str]:
    """Return the series and the name of the run that a config lists as `entry`."""
    return entry["series"], entry["run"]


def seed_of(run: str) -> int:
    """Return the seed in the name of a `run`."""
    return int(run.rsplit("-", 2)[1].removeprefix("seed"))


class Tables:
    """Keeps the tables of a reproduction in step with its runs.

    Args:
        root: The reproduction's folder.
        earlier: A folder of tables from another reproduction, whose rows stand in for runs that aren't here.
    """

    def __init__(self, root: Path, earlier: Path | None = None) -> None:
        self.root, self.folder = root, root / "figures"
        self._sources = [self.folder] if earlier is None else [self.folder, earlier]
        self._tabulated: set[tuple[str, int, str]] = set()

    def known(self, figure: PaperFigure) -> set[tuple[int, str]]:
        """Return the series and the name of each run of which there are rows in a `figure`."""
        return set().union(*(keys_in(evidence.table) for evidence in self._stored(figure)))

    def _stored(self, figure: PaperFigure) -> list[Evidence]:
        """The earlier tables first. Pictures are of the first seed, whose runs must be done again if they are lost."""
        usable = []
        for source in reversed(self._sources):
            evidence = read_evidence(source, figure.name)
            if keys_in(evidence.table):
                lacks_pictures = figure.has_pictures and not evidence.pictures
                usable.append(Evidence(evidence.table.query(f"seed != {FIRST_SEED}")) if lacks_pictures else evidence)
        return usable

    def check_earlier(self, figure: PaperFigure, entries: Sequence[Entry]) -> None:
        """Refuse earlier tables of a `figure` if one of their series shares no run with its `entries`.

        Raises:
            UserError: Since hours of runs would start that the user meant to save.
        """
        for source in self._sources[1:]:
            theirs = keys_in(read_evidence(source, figure.name).table)
            matching = {series for series, _ in theirs & set(map(key_of, entries))}
            other = [run for series, run in sorted(theirs) if series not in matching]
            if other:
                raise UserError(
                    f"The table of {figure.name} in {source} has runs of other data, another length or another "
                    f"algorithm version: {scale_in_words(source, other)} Ask for the same, or leave tables out."
                )

    def update(self, figure: PaperFigure, entries: Sequence[Entry]) -> Evidence:
        """Write the rows that there are of a `figure`'s listed `entries`, and no others, and return them.

        A run that is here counts for more than any stored rows, which somebody may have edited.
        """
        stored, listed = self._stored(figure), set(map(key_of, entries))
        rows = {key: part for evidence in stored for key, part in evidence.table.groupby(KEY)}
        pictures: dict[str, Any] = {}
        sizes = []
        for evidence in stored:
            if keys_in(evidence.table) & listed:
                pictures.update(evidence.pictures)
        for entry, run in zip(entries, gather(entries, self.root), strict=True):
            key = key_of(entry)
            if run.is_finished and (key not in rows or (figure.name, *key) not in self._tabulated):
                self._tabulated.add((figure.name, *key))
                fresh = _tabulate(figure, run, has_rows=key in rows)
                if fresh is not None:
                    rows[key] = fresh.table.assign(series=entry["series"], run=run.name)
                    pictures.update(fresh.pictures)
                    sizes.append(_size_of(run))
        if self._would_lose_rows(figure.name, listed, is_whole=listed <= rows.keys()):
            self._set_aside(figure.name)
        self._write(figure.name, [rows[key_of(entry)] for entry in entries if key_of(entry) in rows], pictures, sizes)
        return read_evidence(self.folder, figure.name)

    def _would_lose_rows(self, name: str, listed: set[tuple[int, str]], is_whole: bool) -> bool:
        """Rows that are about to be dropped may be all that is left of their runs. Those of format 1 name none."""
        table = read_evidence(self.folder, name).table
        if len(table) and not keys_in(table):
            return not is_whole
        return not all((self.root / "runs" / run / RESULT).exists() for _, run in keys_in(table) - listed)

    def _set_aside(self, name: str) -> None:
        aside = unused_name(self.folder, "replaced")
        aside.mkdir()
        for file in [*self.folder.glob(RUNS), *self.folder.glob(f"{name}.*")]:
            shutil.copyfile(file, aside / file.name)

    def _write(self, name: str, rows: list[pd.DataFrame], pictures: dict[str, Any], sizes: list[dict]) -> None:
        known = [pd.DataFrame(sizes), *map(_read_runs, self._sources)]
        if rows:
            runs = pd.concat([part for part in known if len(part)] or known).drop_duplicates("run").sort_values("run")
            files.write_table(self.folder / RUNS, runs.convert_dtypes())
            if pictures:
                files.write_arrays(self.folder / f"{name}.npz", pictures)
            table = pd.concat(rows)
            files.write_table(self.folder / f"{name}.csv", table[[*table.columns.drop(KEY), *KEY]])
        else:
            files.remove(self.folder / f"{name}.csv")
            files.remove(self.folder / f"{name}.npz")


def _tabulate(figure: PaperFigure, run: ListedRun, has_rows: bool) -> Evidence | None:
    """Some figures read a run's weights, which may have been deleted, and its data, which may have moved."""
    try:
        return figure.tabulate(run)
    except FileNotFoundError:
        return None  # without rows, the run is done again
    except UserError:
        if has_rows:
            return None
        raise


def _size_of(run: ListedRun) -> dict[str, Any]:
    result, tested = run.result, run.result.preferences
    in_epochs = result.weighting and run.stored.config["settings"].get("epochs")
    return {
        "run": run.name,
        "data": re.sub(r" with \d+ factors", "", result.data),
        "length": f"{in_epochs} epochs" if in_epochs else f"{result.steps:,} steps",
        "n_train": tested and tested.n_train,
        "n_test": tested and tested.n_test,
    }


def scale_in_words(folder: Path, names: Iterable[str]) -> str:
    """Return the data, scale and seeds of the runs with these `names`, from a `folder` of tables."""
    runs = pd.DataFrame({"run": list(dict.fromkeys(names))}).merge(_read_runs(folder))
    parts = []
    for data, group in runs.groupby("data", sort=False):
        sizes = group[["n_train", "n_test"]].max()
        counts = " ({:,.0f} training and {:,.0f} test stimuli)".format(*sizes) if sizes.notna().all() else ""
        seeds = seed_names(group["run"].map(seed_of))
        parts.append(f"{data}{counts}, {' or '.join(group['length'].unique())}, {seeds}")
    return f"{'; '.join(parts)}."
