"""How a folder's layout gives its files a split, a class and a group."""

import os
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from prl_keras.core.errors import UserError
from prl_keras.core.typed_tables import read_rows
from prl_keras.pipelines.sources.source import Source, Split, encode_labels

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
}


def _normal(name: str) -> str:
    """macOS stores accents decomposed; they must sort and match as they do elsewhere."""
    return unicodedata.normalize("NFC", name.replace("\\", "/"))


def as_folder(path: str | Path) -> Path:
    folder = Path(path).expanduser()
    if not folder.is_dir():
        raise UserError(f"There is no folder {str(path)!r}.")
    return folder


def find_files(root: Path, extensions: Collection[str]) -> dict[str, Path]:
    """Files by their path below `root`, in order, without hidden files and folders."""
    found, visited = {}, set()

    def refuse(error: OSError) -> None:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}.")

    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        if os.path.realpath(folder) in visited:
            raise UserError(f"{folder} is a link to a folder that is already among the data.")
        visited.add(os.path.realpath(folder))
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__MACOSX"))]
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        for name in names:
            if not name.startswith(".") and PurePosixPath(name).suffix.lower() in extensions:
                found[_normal(prefix + name)] = Path(folder, name)
    # Without the extension, so that a file's format doesn't change its place.
    return dict(sorted(found.items(), key=lambda item: (item[0].rpartition(".")[0], item[0])))


@dataclass
class Listing:
    """A folder's files, with what its layout says about them."""

    root: Path
    names: list[str]
    files: list[Path]
    labels: list[str] | None = None
    groups: list[str] | None = None
    in_test: np.ndarray | None = None

    def source(self, store: Any, test_share: float, split_seed: int, rate: int | None = None) -> Source:
        labels, classes = (None, ()) if self.labels is None else encode_labels(self.labels)
        whole = Split.whole(store, labels, self.groups, np.array(self.names, object))
        if self.in_test is None:
            train, test = whole.divide(test_share, split_seed)
        else:
            train, test = whole.subset(~self.in_test), whole.subset(self.in_test)
            shared = [] if self.groups is None else np.intersect1d(train.groups, test.groups).tolist()  # type: ignore[arg-type]
            if shared:
                raise UserError(f"These groups are in both the train and the test folder: {shared}.")
        return Source(self.root.resolve().name, train, test, classes, rate)


def list_folder(
    path: str | Path, extensions: Collection[str], table: str | Path | None, column: str, group_by: str | None
) -> Listing:
    """Read a folder that is flat, by class, or by split and class; a `table` gives classes in their place."""
    root = as_folder(path)
    found = find_files(root, extensions)
    if not found:
        raise UserError(f"{root} holds no file that ends in {', '.join(sorted(extensions))}.")
    splits = {name: _SPLITS.get(name.partition("/")[0].casefold()) for name in found}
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

    if table is not None:
        rows = _table_rows(root, table, listing.names, [column, *([group_by] if group_by else [])])
        listing.labels = [row[column] for row in rows]
        listing.groups = [row[group_by] for row in rows] if group_by else None
        return listing
    inside = [name.split("/")[present != {None} :] for name in found]
    loose = [name for name, parts in zip(found, inside, strict=True) if len(parts) == 1]
    if loose and len(loose) < len(found):
        raise UserError(
            f"{root} has a folder for each class, but {len(loose)} files lie outside them, such as {loose[0]}. "
            "Move them into a class or out of the data."
        )
    listing.labels = None if loose else [parts[0] for parts in inside]
    listing.groups = _matched_groups(group_by, listing.names) if group_by else None
    return listing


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


def _table_rows(root: Path, table: str | Path, names: list[str], columns: list[str]) -> list[dict[str, str]]:
    path = root / table if (root / table).exists() else Path(table)
    by_file: dict[str, dict[str, str]] = {}
    for line, row in read_rows(path, ["file", *columns]).items():
        name = str(PurePosixPath(_normal(row["file"])))
        values = {column: unicodedata.normalize("NFC", row[column]) for column in columns}
        if not all(row.values()):
            raise UserError(f"{path}, line {line}: a cell is empty.")
        if by_file.setdefault(name, values) != values:
            raise UserError(f"{path}, line {line}: {name} was already listed with other values.")
    unlisted, absent = (
        sorted(set(names) - set(by_file)),
        sorted(n for n in by_file if not (root / n).exists() and n not in names),
    )
    if unlisted or absent:
        raise UserError(f"{path} doesn't match {root}. Files without a row: {unlisted}. Rows without a file: {absent}.")
    return [by_file[name] for name in names]
