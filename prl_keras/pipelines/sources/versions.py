"""Telling which files are versions of one item, and of which condition each is."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np

from prl_keras.core.errors import UserError, listed
from prl_keras.core.typed_tables import column_names
from prl_keras.pipelines.sources.file_types import Kind
from prl_keras.pipelines.sources.folders import below_split, find_table, list_files, list_folder, rows_of_files
from prl_keras.pipelines.sources.labels import unify_spellings
from prl_keras.pipelines.sources.listing import Listing
from prl_keras.pipelines.sources.reading import check_switch


def list_stimuli(
    path: str | Path,
    kind: Kind,
    *,
    table: str | Path | None = None,
    column: str = "label",
    group_by: str | None = None,
    pattern: str | None = None,
    matched: bool | None = None,
) -> Listing:
    """List a folder of classes, or of items that each come in several conditions. The arguments are those of `images`.

    Raises:
        UserError: If the layout, the pattern or the table doesn't suit the files, or an item lacks a version.
    """
    check_switch("matched", matched)
    if pattern is not None and (table is not None or matched is False):
        raise UserError("pattern finds each file's item and level, so it can't go with a table or with matched=false.")
    if not matched and pattern is None:
        listing = list_folder(path, kind, table, column, group_by)
        is_in_doubt = matched is None and table is None and group_by is None and _folders_hold_the_same_names(listing)
        listing.matched = None if is_in_doubt else False
        return listing

    if pattern is not None:
        listing = list_files(path, kind, group_by)
        items, listing.labels = _from_pattern(listing, pattern)
    elif table is not None:
        table = find_table(path, table)
        if column == "label":
            present = column_names(table, ["file", "item"], ["level", "condition"])
            column = present[0] if present else column
        listing = list_folder(path, kind, table, column, group_by)
        items = [row["item"] for row in rows_of_files(table, ["item"], listing.names)]
    else:
        listing = list_folder(path, kind, None, column, group_by)
        if listing.labels is None:
            raise UserError(
                f"{listing.root} has no folder for each condition. Say how its names give them, as in "
                'source.pattern = "{item}_{level}", or give source.table, with the columns file, item and level.'
            )
        items = _names_within_folders(listing)
    listing.items, listing.matched = unify_spellings(items).tolist(), True
    _check_versions(listing)
    return listing


def _without_extension(name: str) -> str:
    return name.removesuffix(PurePosixPath(name).suffix)


def _names_within_folders(listing: Listing) -> list[str]:
    return [_without_extension(name.partition("/")[2]) for name in below_split(listing.names)]


def _folders_hold_the_same_names(listing: Listing) -> bool:
    by_class = defaultdict(set)
    for label, name in zip(listing.labels or (), _names_within_folders(listing), strict=False):
        by_class[label].add(name.casefold())
    if len(by_class) < 2:
        return False
    return len(set.intersection(*by_class.values())) >= 0.9 * max(map(len, by_class.values()))  # a few may be missing


def _from_pattern(listing: Listing, pattern: str) -> tuple[list[str], list[str]]:
    if not isinstance(pattern, str) or pattern.count("{item}") != 1 or pattern.count("{level}") != 1:
        raise UserError(
            f'pattern must hold {{item}} and {{level}} once each, as in "{{item}}_{{level}}". Received: {pattern!r}.'
        )
    # Where a name has the separator twice, the item takes the longer part.
    item, level = ("(?P<item>.+)", "(?P<level>[^/]+?)")
    expression = re.escape(pattern).replace(re.escape("{item}"), item).replace(re.escape("{level}"), level)
    compiled = re.compile(f"(?P<folder>.*/)??{expression}", re.IGNORECASE)
    names = below_split(listing.names)
    matches = [compiled.fullmatch(_without_extension(name)) or compiled.fullmatch(name) for name in names]
    strangers = [name for name, match in zip(listing.names, matches, strict=True) if match is None]
    if strangers:
        raise UserError(f"These files in {listing.root} don't fit the pattern {pattern!r}: {listed(strangers)}.")
    found = [match for match in matches if match]
    return [_item(match) for match in found], [match["level"] for match in found]


def _item(match: re.Match[str]) -> str:
    """A folder is a part of an item's name, unless it repeats the condition."""
    *folders, name = f"{match['folder'] or ''}{match['item']}".split("/")
    return "/".join([*(folder for folder in folders if folder.casefold() != match["level"].casefold()), name])


def _check_versions(listing: Listing) -> None:
    assert listing.items is not None and listing.labels is not None
    levels = unify_spellings(listing.labels).tolist()
    files = defaultdict(list)
    for item, level, name in zip(listing.items, levels, listing.names, strict=True):
        files[item, level].append(name)
    twice = [" and ".join(names) for names in files.values() if len(names) > 1]
    if twice:
        raise UserError(f"These files in {listing.root} are the same item in the same condition: {listed(twice)}.")
    conditions, items = np.unique(levels).tolist(), list(dict.fromkeys(listing.items))
    if len(conditions) < 2:
        raise UserError(f"{listing.root} has one condition, {conditions[0]}, and a comparison takes two.")
    if len(files) < len(items) * len(conditions):
        missing = []
        for item in items:
            missing += [f"{item} in {level}" for level in conditions if (item, level) not in files]
            if len(missing) > 10_000:  # a pattern that makes every file a condition of its own
                break
        raise UserError(
            f"Each item needs a version in each condition ({listed(conditions)}), and {listing.root} lacks: "
            f"{listed(missing, most=20)}. Add them, or move those items' other files out."
        )
