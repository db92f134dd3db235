"""From the names of figures to a folder of runs, figures and verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.core import files
from prl_keras.core.errors import UserError, check_choice
from prl_keras.papers.drawing import draw_reproduction
from prl_keras.papers.figure import PaperFigure
from prl_keras.papers.figures import FIGURES, GROUPS
from prl_keras.papers.scale import FIRST_SEED, Scale
from prl_keras.papers.seeding import in_series, seeds_wanted, with_seeds
from prl_keras.papers.tables import RUNS, Tables, key_of, keys_in, read_evidence, seed_of
from prl_keras.runs.workers.pool import Pool, check_jobs, open_pool
from prl_keras.storage.folders import CONFIG, existing_config, locked, new_config
from prl_keras.storage.listed_runs import gather, raise_failures, wide_table
from prl_keras.studies import cells


def reproduce(
    figures: str | Sequence[str],
    out: str | Path,
    *,
    quick: bool = False,
    tables: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **scale: Any,
) -> pd.DataFrame:
    """Do the runs that some figures need, and draw them. Figures in one folder share runs.

    Each claim is judged on six seeds. The runs behind one that is still open get twelve, and then 24.

    Args:
        figures: Names such as "prl-3" or "novelty-2b"; or "prl", "novelty", "active" or "all".
        out: The folder.
        quick: Tiny runs on the bundled data. They show that everything works, and nothing about the papers.
        tables: The `figures/` of an earlier reproduction, or a copy. A run that has rows there isn't done again.
        jobs: Runs at a time.
        scheduler: The address of a Dask scheduler.
        progress: Show a progress bar.
        **scale: `data`, `audio`, `photos` and `shapes` name the data. `most_seeds` (6, 12 or 24) is where the adding
            stops, `seeds` is a fixed count in its place, and `epochs` changes the length.

    Returns:
        A row for each claim of these figures: its `figure`, the `claim`, the `verdict`, the `evidence`, its `seeds`,
        and for an open one the `seeds_needed`.

    Raises:
        UserError: If a name, the scale or the data is wrong, `out` holds something else, or a run fails.
    """
    root, chosen = Path(out), _named([figures] if isinstance(figures, str) else figures)
    _stored_config(root, quick)  # a wrong folder is refused before any data is read
    if tables is not None and not (Path(tables) / RUNS).is_file():
        raise UserError(f"{tables} has no {RUNS}. Name the figures/ folder of a reproduction, or a copy of it.")
    check_jobs(jobs)
    size, earlier = Scale.parse({"quick": quick, **scale}), None if tables is None else Path(tables)
    reproduction = _Reproduction(chosen, size, Tables(root, earlier))
    with open_pool(jobs, scheduler, reproduction.step_bytes) as pool:
        reproduction.do_missing(pool, progress)
        while size.is_sequential and reproduction.add_seeds():
            reproduction.do_missing(pool, progress)
    verdicts = reproduction.draw()
    raise_failures(wide_table(gather(reproduction.missing_entries(), root)))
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


def _stored_config(root: Path, quick: bool) -> Mapping[str, Any]:
    stored = existing_config(root, "reproduction")
    if stored and stored["settings"]["quick"] != quick:
        raise UserError(f"{root} holds a {'full' if quick else 'quick'} reproduction. Choose another folder.")
    return stored or {}


class _Reproduction:
    """Takes the `chosen` figures through their runs at one `scale`, and keeps their `tables` up to date."""

    def __init__(self, chosen: Mapping[str, PaperFigure], scale: Scale, tables: Tables) -> None:
        self.chosen, self.scale, self.tables = chosen, scale, tables
        self._first = {name: in_series(figure.cells(scale)) for name, figure in chosen.items()}
        self._seeds = {name: [len(series) for series in self._first[name]] for name in chosen}
        self._plan(check=True)
        self.step_bytes = self._planned.step_bytes
        for name, figure in chosen.items():
            tables.check_earlier(figure, self._entries[name])
        if scale.is_sequential:
            self._take_up_stored_seeds()

    def _plan(self, check: bool = False) -> None:
        listed = [
            (name, number, cell)
            for name in self.chosen
            for number, (series, count) in enumerate(zip(self._first[name], self._seeds[name], strict=True))
            for cell in with_seeds(series, count)
        ]
        self._planned = cells.plan_cells([cell for *_, cell in listed], self.tables.root, check)
        self._entries: dict[str, list[dict[str, Any]]] = {name: [] for name in self.chosen}
        for (name, number, _), cell in zip(listed, self._planned.cells, strict=True):
            is_further = cell.entry()["seed"] >= FIRST_SEED + len(self._first[name][number])
            self._entries[name].append({**cell.entry(), "series": number, "is_further": is_further})

    def _take_up_stored_seeds(self) -> None:
        """Rows that aren't listed are dropped, so list each series up to the last seed that has some."""
        known = {name: self.tables.known(figure) for name, figure in self.chosen.items()}
        self._plan_up_to(known)
        # Only now can rows of other settings be told apart, by their runs' names.
        self._plan_up_to({name: known[name] & set(map(key_of, self._entries[name])) for name in known})

    def _plan_up_to(self, keys: Mapping[str, set[tuple[int, str]]]) -> None:
        before = self._seeds
        self._seeds = {name: [len(series) for series in self._first[name]] for name in self.chosen}
        for name, counts in self._seeds.items():
            for number, run in keys[name]:
                if number < len(counts):
                    counts[number] = max(counts[number], seed_of(run) - FIRST_SEED + 1)
        if self._seeds != before:
            self._plan()

    def missing_entries(self) -> list[dict[str, Any]]:
        """Return the listed runs of which a figure has no rows."""
        known = {name: self.tables.known(figure) for name, figure in self.chosen.items()}
        return [entry for name in self.chosen for entry in self._entries[name] if key_of(entry) not in known[name]]

    def do_missing(self, pool: Pool, progress: bool) -> None:
        """Do those runs in a `pool`, with a `progress` bar or not, and note the rows of each soon after it ends."""
        self._note_rows()
        missing = {entry["run"] for entry in self.missing_entries()}
        plan = replace(self._planned, cells=[cell for cell in self._planned.cells if cell.run.name in missing])
        cells.execute(plan, self.tables.root, pool, progress, cells.Interim(self._note_rows, at_start=False))
        self._note_rows()

    def add_seeds(self) -> bool:
        """List the runs up to the next look of each open claim, and return whether there are any."""
        before = sum(map(sum, self._seeds.values()))
        for name, figure in self.chosen.items():
            table = read_evidence(self.tables.folder, name).table
            if keys_in(table) == set(map(key_of, self._entries[name])):  # after a failure, seeds would be a selection
                for number, count in seeds_wanted(figure, table, self.scale.most_seeds).items():
                    self._seeds[name][number] = max(self._seeds[name][number], count)
        has_more = sum(map(sum, self._seeds.values())) > before
        if has_more:
            self._plan()
        return has_more

    def _list_runs(self) -> None:
        """Note these figures' runs beside those of the folder's others. Another command may have changed them."""
        root, quick = self.tables.root, self.scale.quick
        stored = _stored_config(root, quick)
        others = set(stored.get("sequential", [])) - set(self.chosen)
        sequential = sorted(others | set(self.chosen) if self.scale.is_sequential else others)
        figures = {**stored.get("figures", {}), **self._entries}
        config = new_config("reproduction", settings={"quick": quick}, figures=figures, sequential=sequential)
        files.write_json(root / CONFIG, config)

    def _note_rows(self) -> None:
        with locked(self.tables.root, wait=True):
            self._list_runs()
            for name, figure in self.chosen.items():
                self.tables.update(figure, self._entries[name])

    def draw(self) -> pd.DataFrame:
        """Draw the folder's figures, and return all their verdicts."""
        with locked(self.tables.root, wait=True):
            self._list_runs()
            return draw_reproduction(self.tables.root, self.chosen, self.tables)
