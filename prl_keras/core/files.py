"""Writing files so that a kill leaves the old one or the new one, and tables that stay text."""

import io
import json
import os
import re
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prl_keras.core.errors import UserError

PARTIAL = ".partial-"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?(e[+-]?\d+)?")


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch path for a file or folder, which takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
        if scratch.is_dir():
            remove(path)
        else:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        remove(scratch)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8, whole or not at all."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def plain(value: Any) -> Any:
    """Return `value` in JSON's own types. A number that isn't finite becomes None."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not np.isfinite(value) else value


def write_json(path: Path, content: Any) -> None:
    """Write `content` to `path` as JSON, whole or not at all."""
    write_text(path, json.dumps(plain(content), indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    """Return the content of a JSON file.

    Raises:
        UserError: If it is missing or damaged.
    """
    try:
        return json.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise _missing(path) from None
    except ValueError as error:
        raise _damaged(path, error) from error


def _missing(path: Path) -> UserError:
    return UserError(f"{path} is missing. Repeat the command that wrote its folder.")


def _damaged(path: Path, cause: object) -> UserError:
    return UserError(f"{path} is damaged: {str(cause).strip().rstrip('.')}.")


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    """Write named `arrays` to the `.npz` file `path`, whole or not at all."""
    with atomic(path) as scratch:
        np.savez(scratch, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Return the arrays of a `.npz` file by name. Pickled objects are never loaded.

    Raises:
        UserError: If it is missing or damaged.
    """
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return dict(arrays)
    except FileNotFoundError:
        raise _missing(path) from None
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise _damaged(path, "it is not a whole .npz file") from error


def _as_text(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _from_text(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell) else cell


def _map_text(table: pd.DataFrame, change: Any) -> pd.DataFrame:
    table = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        table[column] = table[column].map(change)
    return table.rename(columns=change)


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write `table` to `path` as CSV, whole or not at all, with no cell that a spreadsheet would run."""
    with atomic(path) as scratch:
        _map_text(table, _as_text).to_csv(scratch, index=False, encoding="utf-8")


def read_table(path: Path, text: tuple[str, ...] = ()) -> pd.DataFrame:
    """Return a table that `write_table` wrote, even if a spreadsheet has saved it again with its own separators.

    Args:
        path: The CSV file.
        text: Columns that stay text even if they look like numbers.

    Raises:
        UserError: If the file is missing or damaged.
    """
    try:
        content = path.read_text(encoding="utf-8-sig")
        first_separator = re.search(r"[,;\t]", content)  # the name of the first column has none
        separator = first_separator[0] if first_separator else ","
        has_decimal_commas = separator != "," and re.search(r"\d,\d", content.partition("\n")[2]) is not None
        table = pd.read_csv(
            io.StringIO(content),
            sep=separator,
            decimal="," if has_decimal_commas else ".",
            dtype=dict.fromkeys(text, str),
            keep_default_na=False,
            na_values=[""],
        )
    except FileNotFoundError:
        raise _missing(path) from None
    except ValueError as error:
        raise _damaged(path, error) from error
    return _map_text(table.dropna(how="all"), _from_text)
