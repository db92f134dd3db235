"""Reading the tables that people type: CSV as spreadsheets and editors save it, and Excel workbooks."""

import csv
import io
import itertools
import math
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path

from prl_keras.core.errors import UserError, listed

MAX_BYTES = 200_000_000
_WORKBOOKS, _SEPARATORS, _LINES_ABOVE_A_HEADER = (".xlsx", ".xlsm"), ",;\t|", 1000
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xls", ".ods", ".numbers", *_WORKBOOKS)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

#: A row's line number, and its cells.
Record = tuple[int, list[str]]
Rows = dict[int, dict[str, str]]


def read_text(path: Path) -> str:
    """Read a UTF-8 file.

    Args:
        path: The file.

    Returns:
        Its text, without a byte order mark.

    Raises:
        UserError: If it is missing, too large or not UTF-8.
    """
    try:
        _check_size(path, path.stat().st_size)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")


def read_rows(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Rows:
    """Read the named columns of a CSV or `.xlsx` file.

    The header is the first line that has all `required` names, in any case. That also settles the
    separator or the sheet, and skips any title above it. Repeats of the header, and rows that are empty
    in the named columns, are left out.

    Args:
        path: The file.
        required: Columns that the table must have.
        optional: Columns that are read if the table has them.

    Returns:
        For each row's line number, its text in each named column.

    Raises:
        UserError: If there is no such header, or if a quote or a comma leaves a row ambiguous.
    """
    if path.suffix.lower() in _WORKBOOKS:
        return _read_workbook(path, required, optional)
    text = _read_csv_text(path)
    lines = io.StringIO(text).readlines()
    for separator in _SEPARATORS:
        header = _find_header(_csv_records(path, lines, separator, check_quotes=False), required)
        if header is not None:
            records = _csv_records(path, lines, separator, check_quotes=True)
            return _rows_below(path, header, records, [*required, *optional], separator)
    raise UserError(
        f"{path} needs a header with the columns {', '.join(required)}{_lacking(path, required)}. "
        f"It begins: {text[:60].strip()!r}."
    )


def _lacking(path: Path, required: Sequence[str]) -> str:
    missing = [name for name in required if not column_names(path, [name], [name])]
    return f", and lacks {', '.join(missing)}" if 0 < len(missing) < len(required) else ""


def column_names(path: Path, required: Sequence[str], possible: Sequence[str]) -> list[str]:
    """Return those of the `possible` columns that a table has beside the `required` ones; none if it lacks those."""
    headers: Iterable[Record | None]
    if path.suffix.lower() in _WORKBOOKS:
        headers = [_find_header(records, required) for records in _visible_sheets(path).values()]
    else:
        lines = io.StringIO(_read_csv_text(path)).readlines()
        headers = (_find_header(_csv_records(path, lines, mark, check_quotes=False), required) for mark in _SEPARATORS)
    found = ([name for name in possible if _folded(name) in header[1]] for header in headers if header)
    return next(filter(None, found), [])


def _read_csv_text(path: Path) -> str:
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise UserError(f"Cannot read {path}, since it is a {path.suffix} file. Save it as .xlsx or as CSV.")
    return read_text(path)


def _csv_records(path: Path, lines: list[str], separator: str, check_quotes: bool) -> Iterator[Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            spanned = lines[start : reader.line_num]
            if check_quotes and len(spanned) > 1 and _swallows_rows(spanned, cells, separator):
                raise UserError(
                    f"{path}, line {start + 1}: a quote isn't closed on this line, so the rows below it would be "
                    "read as part of one cell. Close or remove the quote."
                )
            yield start + 1, [cell.strip() for cell in cells]
            start = reader.line_num
    except csv.Error as error:
        raise UserError(f"{path}, line {start + 1}: {error}. Is there a quote that isn't closed?") from error


def _swallows_rows(lines: list[str], cells: list[str], separator: str) -> bool:
    """Tell a stray quote from a cell that really has several lines."""
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    # A second stray quote closes the first. The cell then holds the end of one row and the start of another.
    for column, cell in enumerate(cells):
        first_line, *later_lines = cell.split("\n")
        ends_a_row = first_line.count(separator) >= len(cells) - 1 - column
        starts_a_row = any(line.count(separator) >= column for line in later_lines)
        if len(cells) > 1 and ends_a_row and starts_a_row:
            return True
    return False


def _read_workbook(path: Path, required: Sequence[str], optional: Sequence[str]) -> Rows:
    sheets = _visible_sheets(path)
    headers = {name: header for name, records in sheets.items() if (header := _find_header(records, required))}
    if len(headers) != 1:
        raise UserError(
            f"{path} needs exactly one sheet with the columns {', '.join(required)}{_lacking(path, required)}. "
            f"Of its sheets ({listed(sheets)}), {len(headers)} have them."
        )
    name, header = headers.popitem()
    return _rows_below(path, header, sheets[name], [*required, *optional], separator=None)


def _visible_sheets(path: Path) -> dict[str, list[Record]]:
    import openpyxl

    def text(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.15g}"  # the digits that a spreadsheet shows
        return "" if value is None else str(value).strip()

    sheets = {}
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which don't touch the values
            _check_size(path, sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs state too few rows
                    sheets[sheet.title] = list(enumerate(([text(cell) for cell in row] for row in sheet.values), 1))
    except UserError:
        raise
    except Exception as error:  # a damaged workbook raises anything
        raise UserError(f"Cannot read {path} as an Excel workbook: {error}.") from error
    return sheets


def _find_header(records: Iterable[Record], required: Sequence[str]) -> Record | None:
    wanted = {_folded(name) for name in required}
    for line, cells in itertools.islice(records, _LINES_ABOVE_A_HEADER):
        names = [_folded(cell) for cell in cells]
        if wanted <= set(names):
            return line, names
    return None


def _rows_below(
    path: Path, header: Record, records: Iterable[Record], wanted: list[str], separator: str | None
) -> Rows:
    header_line, names = header
    for name in wanted:
        if names.count(_folded(name)) > 1:
            raise UserError(f"{path}, line {header_line}: the header has the column {name!r} twice.")
    columns = {name: names.index(_folded(name)) for name in wanted if _folded(name) in names}
    rows = {}
    for line, cells in records:
        row = {name: cells[column] if column < len(cells) else "" for name, column in columns.items()}
        repeats_header = all(_folded(cell) == _folded(name) for name, cell in row.items())
        if line <= header_line or repeats_header or not any(row.values()):
            continue
        is_too_long = separator is not None and any(cells[len(names) :])
        if is_too_long or (separator == "," and _is_split_at_a_comma(names, cells, max(columns.values()))):
            raise UserError(
                f"{path}, line {line} has more cells than the header has names. Write decimals with a point, "
                "put quotes around a cell that has a comma, and name every column."
            )
        rows[line] = row
    return rows


def _is_split_at_a_comma(names: list[str], cells: list[str], last_used: int) -> bool:
    """Find `0,4,5` under `level,preference,`, where a column without a name takes up the surplus."""
    following = last_used + 1
    if following >= len(cells) or not cells[following]:
        return False
    is_unnamed = not names[following]
    if not cells[following][0].isdigit():
        return is_unnamed and not _NUMBER.fullmatch(cells[last_used])  # text after a number is only a remark
    last_named = max(column for column, name in enumerate(names) if name)
    return is_unnamed or len(cells) > len(names) or any(cells[last_named + 1 :])


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())


def label_key(label: str) -> str | Decimal:
    """Give what two spellings of one label have in common.

    Args:
        label: A class, a group or a level, as someone typed it.

    Returns:
        A value that is equal for labels that differ only in case, in Unicode form, in the spaces around
        them, or in how a number is written.

    Example:
        >>> label_key("Cat") == label_key("cat"), label_key("45") == label_key("45.0")
        (True, True)
        >>> label_key("45") == label_key("4_5")
        False
    """
    digits = label.strip().replace("−", "-")
    if _NUMBER.fullmatch(digits) and not _THOUSANDS_OR_DECIMALS.fullmatch(digits):
        return Decimal(digits.replace(",", "."))
    return _folded(label.strip())


def parse_number(text: str, where: str) -> float:
    """Read a typed number, which has a decimal point or comma and perhaps a percent sign.

    Args:
        text: The cell.
        where: Its file and line, for the error.

    Returns:
        The number. A percentage becomes a share.

    Raises:
        UserError: If the text is no finite number, or could be either of two.

    Example:
        >>> parse_number("12,5%", "line 2")
        0.125
    """
    digits = text.replace("−", "-").removesuffix("%").strip()
    if _THOUSANDS_OR_DECIMALS.fullmatch(digits):
        raise UserError(f"{where}: the comma in {text!r} may mark decimals or thousands. Use a point or none.")
    number = float(digits.replace(",", ".")) if _NUMBER.fullmatch(digits) else math.nan
    if not math.isfinite(number):
        raise UserError(f"{where}: expected a number. Received: {text!r}.")
    return number / 100 if text.endswith("%") else number
