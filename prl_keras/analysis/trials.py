"""Reading people's trials from the tables that experiment software and spreadsheets write."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.analysis.file_names import FileNames
from prl_keras.core.errors import UserError, check_choice, listed
from prl_keras.core.typed_tables import TABLE_SUFFIXES, column_names, parse_number, read_rows

_COLUMNS = ("participant", "file", "rating", "condition", "left", "right", "chosen")
_NO_RESPONSE = {"", "none", "null", "na", "n/a", "nan", "undefined", "[]", "--"}
_SIDES = {"left": 0, "arrowleft": 0, "right": 1, "arrowright": 1}


@dataclass
class Trials:
    """The rows of a behaviour table that name stimuli.

    Attributes:
        table: A row for each: `participant`, `file`, `other` and `value`. For a rating, `other` is empty. For a choice,
            the two files are in order, and the value is 1 if the first was chosen, and else 0.
        unmatched: The number of rows under each name that is no stimulus's.
        fillers: Rows that name nothing.
        unanswered: Rows of a stimulus without a response.
    """

    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    unmatched: Counter[str] = field(default_factory=Counter)
    fillers: int = 0
    unanswered: int = 0


def read_trials(
    behaviour: str | Path, names: FileNames, columns: Mapping[str, str] | None = None, keys: Sequence[Any] | None = None
) -> Trials:
    """Read ratings or two-alternative choices.

    Args:
        behaviour: A table, or a folder with one for each participant.
        names: The stimuli.
        columns: From our name of a column to the table's.
        keys: The responses that stand for left and for right, if the choices aren't files, "left" and "right".

    Raises:
        UserError: If a column is missing, a response can't be read, or no row names a stimulus.
    """
    for name in columns or {}:
        check_choice("key of columns", name, _COLUMNS)
    if keys is not None and (isinstance(keys, str) or len({str(key).casefold() for key in keys}) != 2):
        raise UserError(f'keys lists the responses for left and for right, as in ["f", "j"]. Received: {keys!r}.')
    sides = _SIDES if keys is None else {str(key).casefold(): side for side, key in enumerate(keys)}
    path, trials, found = Path(behaviour).expanduser(), Trials(), []
    for table in _tables(path):
        for where, row in _rows(table, columns or {}, in_folder=path.is_dir()):
            try:
                trial = _choice(row, names, trials, sides) if "chosen" in row else _rating(row, names, trials)
            except UserError as error:
                raise UserError(f"{where}: {str(error).removeprefix(': ')}") from None
            if trial is not None:
                if row.get("participant") == "":
                    raise UserError(f"{where}: the participant is missing.")
                found.append((row.get("participant", ""), *trial))
    if not found:
        examples = f" It names: {listed(trials.unmatched, 5)}." if trials.unmatched else ""
        raise UserError(f"No row of {path} has a response to one of the stimuli.{examples}")
    trials.table = pd.DataFrame(found, columns=["participant", "file", "other", "value"])
    if (trials.table["other"] == "").nunique() > 1:
        raise UserError(f"{path} has tables of ratings and tables of choices. Give one kind.")
    return trials


def _tables(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if not file.name.startswith((".", "~$")))
    tables = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES and file.suffix.lower() != ".txt"]
    if not tables:
        raise UserError(f"{path} holds no table. Save each participant's as CSV or .xlsx.")
    for stem, count in Counter(table.stem for table in tables).items():
        if count > 1:
            raise UserError(f"{path} has {stem} in two formats, which would count its trials twice. Remove one.")
    return tables


def _rows(table: Path, columns: Mapping[str, str], in_folder: bool) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, and its cells under our names of the columns."""
    theirs = {ours: str(columns.get(ours, ours)) for ours in _COLUMNS}
    required = ["file", "rating"]
    if "chosen" in columns or ("rating" not in columns and column_names(table, [theirs["chosen"]], [theirs["chosen"]])):
        required = ["left", "right", "chosen"]
    elif "rating" not in columns and column_names(table, [theirs["file"]], ["rating", "mean"]) == ["mean"]:
        theirs["rating"] = "mean"
    wanted = [*required, "participant", "condition"]
    needed = [theirs[ours] for ours in wanted if ours in required or ours in columns]
    try:
        rows = read_rows(table, needed, [theirs[ours] for ours in wanted if theirs[ours] not in needed])
    except UserError as error:
        if "the columns" not in str(error):
            raise
        raise UserError(
            f'{error} If yours have other names, give them as in columns = {{ file = "stimulus" }}.'
        ) from None
    own_participant = {"participant": table.stem} if in_folder else {}
    for line, row in rows.items():
        yield (
            f"{table}, line {line}",
            own_participant | {ours: row[theirs[ours]] for ours in wanted if theirs[ours] in row},
        )


def _files(cells: Sequence[str], condition: str, names: FileNames, trials: Trials) -> list[str] | None:
    """The stimuli that a row names; or None, after counting why it has none."""
    if any(cell.casefold() in _NO_RESPONSE and names.find(cell) is None for cell in cells):
        trials.fillers += 1
        return None
    files = [names.find(cell, condition) for cell in cells]
    if None in files:
        trials.unmatched[cells[files.index(None)][:80]] += 1
        return None
    return [file for file in files if file]


def _rating(row: Mapping[str, str], names: FileNames, trials: Trials) -> tuple[str, str, float] | None:
    files = _files([row["file"]], row.get("condition", ""), names, trials)
    if files is None:
        return None
    if row["rating"].casefold() in _NO_RESPONSE:
        trials.unanswered += 1
        return None
    return files[0], "", parse_number(row["rating"].strip("[]'\""), "")  # PsychoPy writes keys as ['5']


def _choice(
    row: Mapping[str, str], names: FileNames, trials: Trials, sides: Mapping[str, int]
) -> tuple[str, str, float] | None:
    files = _files([row["left"], row["right"]], "", names, trials)
    if files is None:
        return None
    response = row["chosen"].strip("[]'\"").casefold()
    if files[0] == files[1]:  # a catch trial
        trials.fillers += 1
        return None
    if response in sides:
        chosen: str | None = files[sides[response]]
    elif response in _NO_RESPONSE:
        trials.unanswered += 1
        return None
    else:
        chosen = (
            None
            if response.isdigit() and row["chosen"] not in (row["left"], row["right"])
            else names.find(row["chosen"])
        )
    if chosen not in files:
        raise UserError(
            f"the choice {row['chosen']!r} is neither of the row's files, nor left or right. If it is a key or a "
            'button, list the two as in keys = ["f", "j"] or keys = [0, 1].'
        )
    first, second = sorted(files)
    return first, second, float(chosen == first)
