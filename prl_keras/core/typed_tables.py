"""Reading the tables that people type: CSV as spreadsheets and editors save it."""

import csv
import io
import math
import re
from collections.abc import Sequence
from pathlib import Path

from prl_keras.core.errors import UserError

MAX_BYTES = 200_000_000


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def read_rows(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> dict[int, dict[str, str]]:
    """The named columns of each row, by line number.

    The header is the first line that has all `required` names, in any case. That also settles the
    separator, and skips any title above it. Empty rows and repeats of the header are left out.
    """
    text = read_text(path)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        header: list[str] = []
        rows = {}
        try:
            for raw in reader:
                cells = [cell.strip() for cell in raw]
                folded = [cell.casefold() for cell in cells]
                if not header:
                    header = folded if {name.casefold() for name in required} <= set(folded) else []
                elif any(cells) and folded != header:
                    where = f"{path}, line {reader.line_num}"
                    rows[reader.line_num] = _pick(header, cells, [*required, *optional], where)
        except csv.Error as error:
            raise UserError(f"{path}, line {reader.line_num}: {error}.") from error
        if header:
            return rows
    raise UserError(f"{path} needs a header with the columns {', '.join(required)}. It begins: {text[:60].strip()!r}.")


def _pick(header: list[str], cells: list[str], names: list[str], where: str) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise UserError(f"{where} has more cells than the header. Put quotes around a cell that has a comma.")
    for name in names:
        if header.count(name.casefold()) > 1:
            raise UserError(f"{where}: the header has the column {name!r} twice.")
    row = dict(zip(header, cells, strict=False))
    return {name: row.get(name.casefold(), "") for name in names if name.casefold() in header}


def parse_number(text: str, where: str) -> float:
    """A typed number, with a decimal point or comma, and perhaps a percent sign."""
    digits = text.replace("−", "-").removesuffix("%").strip()
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", digits):
        raise UserError(f"{where}: the comma in {text!r} may mark decimals or thousands. Use a point or none.")
    try:
        number = float(digits.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"{where}: expected a number. Received: {text!r}.")
    return number / 100 if text.endswith("%") else number
