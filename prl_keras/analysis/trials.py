"""Reading people's trials from the tables that experiment software and spreadsheets write."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.analysis.file_names import FileNames
from prl_keras.core.errors import UserError, check_choice, listed
from prl_keras.core.typed_tables import TABLE_SUFFIXES, column_names, label_key, parse_number, read_rows

_COLUMNS = ("participant", "file", "rating", "condition", "left", "right", "chosen", "trial_type")
_BESIDE = ("participant", "condition", "trial_type")
_NO_RESPONSE = {"", "none", "null", "na", "n/a", "nan", "undefined", "[]", "--"}
_ONE_ANSWER = re.compile(r'\{"[^"]*":([^,:]*)\}')
_SIDES = {"left": 0, "arrowleft": 0, "right": 1, "arrowright": 1}


@dataclass
class Trials:
    """The rows of a behaviour table that name stimuli.

    Attributes:
        table: A row for each: `participant`, `condition`, `file`, `other` and `value`. For a rating, `other` is
            empty. For a choice, the value is 1 if the first was chosen, and else 0.
        unmatched: The number of rows under each name that is no stimulus's.
        fillers: Rows that name nothing.
        unanswered: Rows of a stimulus without a response.
    """

    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    unmatched: Counter[str] = field(default_factory=Counter)
    fillers: int = 0
    unanswered: int = 0


def read_trials(
    behaviour: str | Path,
    names: FileNames,
    columns: Mapping[str, str] | None = None,
    keys: Sequence[Any] | None = None,
    where: Mapping[str, Any] | None = None,
) -> Trials:
    """Read ratings or two-alternative choices.

    Args:
        behaviour: A table, or a folder with one for each participant.
        names: The stimuli.
        columns: From our name of a column to the table's.
        keys: The responses that stand for left and for right, if the choices aren't files, "left" and "right".
        where: From a column to the value that a row must have there. Other rows are fillers.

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
        for line, row in _rows(table, columns or {}, where or {}, trials):
            try:
                trial = _choice(row, names, trials, sides) if "chosen" in row else _rating(row, names, trials)
                if trial is not None and row.get("participant") == "" and not path.is_dir():
                    raise UserError("the participant is missing.")
            except UserError as error:
                raise UserError(f"{table}, line {line}: {str(error).removeprefix(': ')}") from None
            if trial is not None:
                found.append((table.stem, *(row.get(name, "") for name in _BESIDE), *trial))
    if not found:
        examples = f" It names: {listed(trials.unmatched, 5)}." if trials.unmatched else ""
        raise UserError(f"No row of {path} has a response to one of the stimuli.{examples}")
    trials.table = _checked(pd.DataFrame(found, columns=["table", *_BESIDE, "file", "other", "value"]), path)
    return trials


def _checked(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    if (table["other"] == "").nunique() > 1:
        raise UserError(f"{path} has tables of ratings and tables of choices. Give one kind.")
    if table["trial_type"].nunique() > 1:
        kinds = table["trial_type"].unique()
        raise UserError(
            f"{path} has responses to the stimuli from several kinds of trial: {listed(kinds)}. Pick one, as in "
            f'where = {{ trial_type = "{kinds[0]}" }}.'
        )
    if path.is_dir():
        # An ID that is left at the program's default is the same in every file.
        tells_apart = (table["participant"] != "") & (table["participant"].nunique() > 1)
        table["participant"] = table["participant"].where(tells_apart, table["table"])
    return table.drop(columns=["table", "trial_type"])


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


def _rows(
    table: Path, columns: Mapping[str, str], where: Mapping[str, Any], trials: Trials
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line, and its cells under our names of the columns."""
    theirs = {ours: str(columns.get(ours, ours)) for ours in _COLUMNS}
    required = ["file", "rating"]
    if "chosen" in columns or ("rating" not in columns and column_names(table, [theirs["chosen"]], [theirs["chosen"]])):
        required = ["left", "right", "chosen"]
    elif "rating" not in columns and column_names(table, [theirs["file"]], ["rating", "mean"]) == ["mean"]:
        theirs["rating"] = "mean"
    wanted = [*required, *_BESIDE]
    needed = [theirs[ours] for ours in wanted if ours in required or ours in columns] + list(where)
    try:
        rows = read_rows(table, needed, [theirs[ours] for ours in wanted if theirs[ours] not in needed])
    except UserError as error:
        if columns or "the columns" not in str(error):
            raise
        raise UserError(
            f'{error} If yours have other names, give them as in columns = {{ file = "stimulus" }}.'
        ) from None
    wanted_values = {column: label_key(str(value)) for column, value in where.items()}
    for line, row in rows.items():
        if all(label_key(row[column]) == value for column, value in wanted_values.items()):
            yield line, {ours: row[theirs[ours]] for ours in wanted if theirs[ours] in row}
        else:
            trials.fillers += 1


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


def _bare(response: str) -> str:
    """PsychoPy writes a key as ['5'], and jsPsych the answer to one question as {"Q0":5}."""
    one_answer = _ONE_ANSWER.fullmatch(response)
    return (one_answer[1] if one_answer else response).strip("[]'\" ")


def _rating(row: Mapping[str, str], names: FileNames, trials: Trials) -> tuple[str, str, float] | None:
    files = _files([row["file"]], row.get("condition", ""), names, trials)
    if files is None:
        return None
    if row["rating"].casefold() in _NO_RESPONSE:
        trials.unanswered += 1
        return None
    return files[0], "", parse_number(_bare(row["rating"]), "")


def _choice(
    row: Mapping[str, str], names: FileNames, trials: Trials, sides: Mapping[str, int]
) -> tuple[str, str, float] | None:
    side_by_side = names.find_all(row["left"]) if row["left"] == row["right"] else []  # one column shows both
    files = side_by_side if len(side_by_side) == 2 else _files([row["left"], row["right"]], "", names, trials)
    if files is None:
        return None
    response = _bare(row["chosen"]).casefold()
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
