"""Test stimuli that are read as a diet is, so that a learner that grew up on the diet can be shown them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from prl_keras.core.component import call_checked
from prl_keras.core.errors import UserError
from prl_keras.pipelines.sources.folders import list_files
from prl_keras.pipelines.sources.image_files import check_white, survey_pictures
from prl_keras.pipelines.sources.joining import all_stimuli
from prl_keras.pipelines.sources.listing import Listing
from prl_keras.pipelines.sources.lookup import is_folder_of_files, load
from prl_keras.pipelines.sources.picture_reading import Background, PictureReading, choose_picture_reading
from prl_keras.pipelines.sources.sound_files import survey_lengths
from prl_keras.pipelines.sources.sound_reading import SoundReading
from prl_keras.pipelines.sources.source import Source
from prl_keras.pipelines.sources.versions import list_stimuli

__all__ = ["like"]


def like(diet: Source, data: str | Path | Source, labelled: bool = True, **options: Any) -> Source:
    """Read some stimuli to a diet's size, channels and duration, all of them for testing.

    Args:
        diet: What the learner grows up on.
        data: As for `load`. Only a folder of files, or what is synthesised, can be brought to the diet's shape.
        labelled: False takes all files of a folder, whatever its layout, and gives them no classes.
        **options: For a folder, `table`, `column`, `pattern` and `matched`, and for pictures `background`, `crop`
            and `white`, as for `images`. For other data, those of its own function.

    Returns:
        A source whose two splits are one and the same. Its `changes` say what reading did.

    Raises:
        UserError: If the stimuli can't be read, or are of another kind or shape than the diet.
    """
    reading = diet.reading
    if is_folder_of_files(data) and isinstance(reading, PictureReading | SoundReading):
        return call_checked(folder_like, options, path=data, reading=reading, labelled=labelled)
    defaults: dict[str, Any] = {}
    if isinstance(reading, SoundReading):
        defaults = {"rate": reading.rate, "seconds": reading.seconds, "mono": reading.channels == 1}
    elif isinstance(reading, PictureReading):
        side = reading.height if reading.height == reading.width else (reading.height, reading.width)
        defaults = {"size": side, "colour": reading.colour}
    source = load(data, bool(diet.rate), defaults=defaults, **options)
    if (source.shape, source.rate) != (diet.shape, diet.rate):
        raise UserError(
            f"The diet, {diet.name}, has stimuli of shape {diet.shape}, and {source.name} has {source.shape}"
            f"{f' at {source.rate} samples a second' if source.rate else ''}. Only files are read to fit a diet."
        )
    whole = all_stimuli(source)
    return replace(source, train=whole, test=whole)


def folder_like(
    path: str | Path,
    reading: PictureReading | SoundReading,
    labelled: bool,
    table: str | Path | None = None,
    column: str = "label",
    pattern: str | None = None,
    matched: bool | None = None,
    background: Background | None = None,
    crop: bool | None = None,
    white: int | None = None,
) -> Source:
    """Return what `like` does for a folder."""
    kind = "picture" if isinstance(reading, PictureReading) else "recording"
    if labelled:
        listing = list_stimuli(path, kind, table=table, column=column, pattern=pattern, matched=matched)  # type: ignore[arg-type]
    elif (table, pattern, matched) != (None, None, None):
        raise UserError(
            'table, pattern and matched give levels, so they need experiment = "conditions" or "categories".'
        )
    else:
        listing = list_files(path, kind, whole=True)  # type: ignore[arg-type]

    if isinstance(reading, SoundReading):
        if (background, crop, white) != (None, None, None):
            raise UserError("background, crop and white are settings of pictures, and the diet is of recordings.")
        reading = replace(reading, from_arrays=False)
        decoded = listing.decode(reading, np.float32)
        changes = _changes_to_sounds(listing, reading)
    else:
        background = reading.background if background is None else background
        size, crop = (reading.height, reading.width), reading.crop if crop is None else crop
        reading = choose_picture_reading(
            lambda: survey_pictures(listing, white), size, reading.colour, background, crop, white
        )
        decoded = listing.decode(reading, np.uint16)
        check_white(listing, np.asarray(decoded.notes), white)
        changes = _changes_to_pictures(listing, reading, np.asarray(decoded.notes))
    whole, classes = listing.labelled(decoded)
    rate = reading.rate if isinstance(reading, SoundReading) else None
    return Source(
        listing.root.resolve().name, whole, whole, classes, rate, reading, matched=listing.matched, changes=changes
    )


def _changes_to_pictures(listing: Listing, reading: PictureReading, notes: np.ndarray) -> tuple[str, ...]:
    heights, widths, has_colour = survey_pictures(listing, reading.white).T
    changes = []
    if ((heights != reading.height) | (widths != reading.width)).any():
        changes.append(f"resized from up to {widths.max()}×{heights.max()} pixels to {reading.width}×{reading.height}")
    if has_colour.any() and not reading.colour:
        changes.append("turned grey")
    if reading.colour and not has_colour.any():
        changes.append("given three equal channels of colour")
    if notes["padding"].any():
        changes.append(f"padded by up to {notes['padding'].max():.0%}")
    return tuple(changes)


def _changes_to_sounds(listing: Listing, reading: SoundReading) -> tuple[str, ...]:
    samples, rates = survey_lengths(listing).T
    seconds, changes = samples / rates, []
    if (rates != reading.rate).any():
        changes.append(f"resampled from up to {rates.max():,} Hz to {reading.rate:,} Hz")
    if seconds.max() > 1.001 * reading.seconds:
        changes.append(f"cut from up to {seconds.max():.3g} s to {reading.seconds:.3g} s")
    if seconds.min() < 0.999 * reading.seconds:
        changes.append(f"padded with silence from as little as {seconds.min():.3g} s to {reading.seconds:.3g} s")
    return tuple(changes)
