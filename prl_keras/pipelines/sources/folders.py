"""How a folder's layout gives its files a split, a class and a group."""

import os
import re
import unicodedata
from pathlib import Path, PurePosixPath

import numpy as np

from prl_keras.core.errors import UserError, listed
from prl_keras.core.typed_tables import label_key, read_rows
from prl_keras.pipelines.sources.file_types import Kind, kind_of
from prl_keras.pipelines.sources.listing import Listing

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
}


def _normal(name: str) -> str:
    """Compose the accents that macOS stores decomposed, so that names sort and match as they do elsewhere."""
    return unicodedata.normalize("NFC", name.replace("\\", "/"))


def as_folder(path: str | Path) -> Path:
    """Check that a folder exists.

    Args:
        path: The folder, which may begin with `~`.

    Returns:
        Its path.

    Raises:
        UserError: If there is no such folder.
    """
    folder = Path(path).expanduser()
    if not folder.is_dir():
        raise UserError(f"There is no folder {str(path)!r}.")
    return folder


def find_files(root: Path) -> dict[Kind | None, dict[str, Path]]:
    """Find all files below a folder, but for hidden ones.

    Args:
        root: The folder.

    Returns:
        For "picture", "recording" and None (all others), the files in order, by their path below `root`.

    Raises:
        UserError: If a folder can't be listed, a link leads nowhere or in a circle, or two names are the same.
    """
    found: dict[str, Path] = {}
    visited = set()

    def refuse(error: OSError) -> None:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}.")

    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        if os.path.realpath(folder) in visited:
            raise UserError(f"{folder} is a link to a folder that is already among the data.")
        visited.add(os.path.realpath(folder))
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__MACOSX"))]
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        for name in names:
            if name.startswith("."):
                continue
            file = Path(folder, name)
            if found.setdefault(_normal(prefix + name), file) is not file:
                raise UserError(f"{file} is there twice, under names that differ only in Unicode form. Rename one.")

    by_kind: dict[Kind | None, dict[str, Path]] = {"picture": {}, "recording": {}, None: {}}
    # Without the extension, so that a file's format doesn't change its place.
    for name in sorted(found, key=lambda name: (name.rpartition(".")[0], name)):
        by_kind[kind_of(found[name])][name] = found[name]
    return by_kind


def list_folder(path: str | Path, kind: Kind, table: str | Path | None, column: str, group_by: str | None) -> Listing:
    """List a folder that is flat, by class, or by split and class.

    Args:
        path: The folder.
        kind: Whether its pictures or its recordings are wanted.
        table: A table that gives the classes in place of the folders, or None.
        column: The table's column of classes.
        group_by: The table's column of groups or, without a table, a regular expression that captures them.

    Returns:
        The files, with their splits, classes and groups.

    Raises:
        UserError: If the layout is ambiguous, the table doesn't match the files, or stimuli would be left out.
    """
    if table is None:
        listing = list_files(path, kind, group_by)
        listing.labels = _folder_labels(listing.root, listing.names)
        return listing
    root, table = as_folder(path), find_table(path, table)
    by_kind = find_files(root)
    listing = _by_split(root, _of_kind(root, by_kind, kind))
    rows = _table_rows(table, [column, *([group_by] if group_by else [])])
    stimuli = {*by_kind["picture"], *by_kind["recording"]}
    _check_table_matches(table, root, set(rows), listing.names, stimuli)
    listing.labels = [rows[name][column] for name in listing.names]
    listing.groups = [rows[name][group_by] for name in listing.names] if group_by else None
    return listing


def list_files(path: str | Path, kind: Kind, group_by: str | None = None, whole: bool = False) -> Listing:
    """Do what `list_folder` does without a table, but give no classes. With `whole`, no folder is a split either."""
    root = as_folder(path)
    by_kind = find_files(root)
    found = _of_kind(root, by_kind, kind)
    listing = Listing(root, list(found), list(found.values())) if whole else _by_split(root, found)
    _check_nothing_is_left_out(root, list(by_kind[None]), kind)
    listing.groups = _matched_groups(group_by, listing.names) if group_by else None
    return listing


def find_table(folder: str | Path, table: str | Path) -> Path:
    """Return the path of a `table`, which may be given from inside the data's `folder`."""
    inside = as_folder(folder) / table
    return inside if inside.exists() else Path(table)


def rows_of_files(table: Path, columns: list[str], names: list[str]) -> list[dict[str, str]]:
    """Return some `columns` of a `table` that `list_folder` has checked, for the files with these `names`."""
    rows = _table_rows(table, columns)
    return [rows[name] for name in names]


def below_split(names: list[str]) -> list[str]:
    """Return the `names` of a listing without their folder for a split, if they have one."""
    has_splits = _split_of(names[0]) is not None
    return [name.partition("/")[2] for name in names] if has_splits else names


def _split_of(name: str) -> str | None:
    return _SPLITS.get(name.partition("/")[0].casefold())


def _of_kind(root: Path, by_kind: dict[Kind | None, dict[str, Path]], kind: Kind) -> dict[str, Path]:
    if not by_kind[kind]:
        others = [name for files in by_kind.values() for name in files]
        raise UserError(f"{root} holds no {kind} that can be read. It holds: {listed(others) or 'nothing'}.")
    return by_kind[kind]


def _by_split(root: Path, found: dict[str, Path]) -> Listing:
    splits = {name: _split_of(name) for name in found}
    present = set(splits.values())
    if present != {None}:
        if None in present or "train" not in present:
            stray = next((name for name, split in splits.items() if split is None), "no train folder")
            raise UserError(f"{root} has folders for splits, so it needs train/ and every file in a split: {stray}.")
        if {"test", "validation"} <= present:  # searches cut their own validation data from train/
            found = {name: file for name, file in found.items() if splits[name] != "validation"}
    listing = Listing(root, list(found), list(found.values()))
    if present - {None, "train"}:
        listing.in_test = np.array([splits[name] != "train" for name in found])
    return listing


def _check_nothing_is_left_out(root: Path, others: list[str], kind: Kind) -> None:
    """Refuse drawings and clips within the classes. Beside the classes, they are taken for documents."""
    containers = (".pdf", ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".3gp", ".raw")
    doubtful = [name for name in others if "/" in name and name.lower().endswith(containers)]
    if doubtful:
        raise UserError(
            f"These files in {root} may be {kind}s, but can't be read: {listed(doubtful)}. "
            f"Convert them to {'PNG' if kind == 'picture' else 'WAV'}, or move them out of its sub-folders."
        )


def _folder_labels(root: Path, names: list[str]) -> list[str] | None:
    inside_split = [name.split("/") for name in below_split(names)]
    loose = [name for name, parts in zip(names, inside_split, strict=True) if len(parts) == 1]
    if loose and len(loose) < len(names):
        raise UserError(
            f"{root} has a folder for each class, but {len(loose)} files lie outside them, such as {loose[0]}. "
            "Move them into a class or out of the data."
        )
    return None if loose else [parts[0] for parts in inside_split]


def _matched_groups(pattern: str, names: list[str]) -> list[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UserError(f"group_by is not a regular expression: {error}. Received: {pattern!r}.") from error
    groups = []
    for name in names:
        match = compiled.search(name)
        if not match or not compiled.groups:
            raise UserError(f"group_by must capture each file's group in (...), but {pattern!r} doesn't for {name}.")
        groups.append(match[1])
    return groups


def _table_rows(table: Path, columns: list[str]) -> dict[str, dict[str, str]]:
    by_file: dict[str, dict[str, str]] = {}
    for line, row in read_rows(table, ["file", *columns]).items():
        if not all(row.values()):
            raise UserError(f"{table}, line {line}: a cell is empty.")
        name = str(PurePosixPath(_normal(row["file"])))
        values = {column: unicodedata.normalize("NFC", row[column]) for column in columns}
        earlier = by_file.setdefault(name, values)
        if earlier != values and any(label_key(earlier[column]) != label_key(values[column]) for column in columns):
            raise UserError(f"{table}, line {line}: {name} was already listed with other values.")
    return by_file


def _check_table_matches(table: Path, root: Path, rows: set[str], used: list[str], stimuli: set[str]) -> None:
    """A row may name a stimulus that isn't used, such as one of `val/`, but nothing else."""
    strangers = sorted(rows - stimuli)
    problems = {
        "Files without a row": sorted(set(used) - rows),
        "Rows without a file": [name for name in strangers if not (root / name).exists()],
        "Rows whose file is hidden, outside the folder, or no picture or recording that can be read": [
            name for name in strangers if (root / name).exists()
        ],
    }
    sentences = [f"{problem}: {listed(names)}." for problem, names in problems.items() if names]
    if sentences:
        raise UserError(f"{table} doesn't match {root}. {' '.join(sentences)}")
