"""A folder of pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from prl_keras.core.errors import UserError
from prl_keras.pipelines.sources.listing import Listing
from prl_keras.pipelines.sources.picture_decoding import decode_picture, survey_picture
from prl_keras.pipelines.sources.picture_reading import MID_GREY, Background, choose_picture_reading, picture_version
from prl_keras.pipelines.sources.source import Source
from prl_keras.pipelines.sources.versions import list_stimuli

__all__ = ["images"]


def images(
    path: str | Path,
    size: int | Sequence[int] = 28,
    colour: bool | None = None,
    *,
    background: Background = MID_GREY,
    crop: bool = False,
    white: int | None = None,
    table: str | Path | None = None,
    column: str = "label",
    group_by: str | None = None,
    pattern: str | None = None,
    matched: bool | None = None,
    test_share: float = 0.2,
    split_seed: int = 0,
) -> Source:
    """Read the pictures in a folder that is flat, by class, or by split and class.

    Each is turned upright and resized. By default it loses nothing but resolution: it keeps its colour and
    its aspect, and is padded with the background where the folder has other aspects too.

    Args:
        path: The folder.
        size: The longer side, or (height, width); at most 512.
        colour: Three channels, or one of luma. By default there are three if any picture has colour.
        background: What lies behind transparent pixels and in any padding: a grey from 0 to 1, three such
            values for red, green and blue, or a colour such as "white" or "#336699".
        crop: Crop each picture at its centre in place of padding it. One `size` then means a square.
        white: The value of white in files of 16- or 32-bit integers; 4095 for a 12-bit camera. It is needed
            only if they leave the upper three quarters of the 16-bit range unused.
        table: A CSV or `.xlsx` file with the columns `file` and `column`, which gives the classes.
        column: The table's column of classes.
        group_by: Keeps groups whole when splitting: a column of the table or, without a table, a regular
            expression whose first (...) finds the group in a file's path.
        pattern: Finds each file's item and condition in its name, as "{item}_{level}" does.
        matched: True if the classes are conditions, and each item has a version in each: files of the same name in
            their folders, or of the same `item` in the table. False if equal names mean nothing.
        test_share: The share held out, unless the folder has its own splits.
        split_seed: Fixes which files are held out.

    Returns:
        The pictures, which are decoded once and then kept on disk.

    Raises:
        UserError: If a picture can't be read, or a setting, the layout or the table is wrong.

    Example:
        >>> import tempfile
        >>> from PIL import Image
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for name in ("red", "green"):
        ...         Image.new("RGB", (200, 100), name).save(f"{folder}/{name}.png")
        ...     images(folder, size=32).shape
        (16, 32, 3)
    """
    listing = list_stimuli(
        path, "picture", table=table, column=column, group_by=group_by, pattern=pattern, matched=matched
    )
    reading = choose_picture_reading(lambda: survey_pictures(listing, white), size, colour, background, crop, white)
    whole = listing.decode(reading, np.uint16)
    notes = np.asarray(whole.notes)
    check_white(listing, notes, white)
    return listing.source(whole, reading, picture_version(reading, notes, size, colour), test_share, split_seed)


def check_white(listing: Listing, notes: np.ndarray, white: int | None) -> None:
    """Raise a `UserError` if a `listing`'s `notes` tell of 16-bit pictures so dark that `white` must be given."""
    if white is None and 0 < notes["brightest"].max() <= 0.25:
        raise UserError(
            f"The pictures in {listing.root} use little of their 16-bit range, so white is ambiguous. Pass "
            "white=4095 for 12 bits, white=255 for 8, or white=65535 if they are that dark."
        )


def survey_pictures(listing: Listing, white: int | None) -> np.ndarray:
    """Return a row for each picture of a `listing`: its height, its width, and whether it is the first with colour."""
    found_colour = False

    def look(file: Path) -> tuple[int, int, bool]:
        nonlocal found_colour  # one picture with colour settles it, so the rest needn't be decoded for that
        height, width, has_colour = survey_picture(file, look_for_colour=not found_colour)
        found_colour |= has_colour
        return height, width, has_colour

    return listing.survey("sizes and colour", 3, look, lambda file: decode_picture(file, white))
