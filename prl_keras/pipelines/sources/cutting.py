"""A diet of many stimuli, cut from a few photographs or long recordings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from prl_keras.core.errors import UserError, check_number
from prl_keras.pipelines.sources.folders import list_files
from prl_keras.pipelines.sources.image_files import check_white, survey_pictures
from prl_keras.pipelines.sources.listing import Listing
from prl_keras.pipelines.sources.picture_decoding import decode_picture
from prl_keras.pipelines.sources.picture_reading import MID_GREY, Background, PictureReading, choose_picture_reading
from prl_keras.pipelines.sources.sound_decoding import decode_sound
from prl_keras.pipelines.sources.sound_files import reading_for
from prl_keras.pipelines.sources.sound_reading import RATE, SoundReading
from prl_keras.pipelines.sources.source import Source

__all__ = ["excerpts", "patches"]

MAX_PIECES = 1_000_000
#: Gives so many pieces of a file, each as it is stored and with its note, from a random generator.
Cut = Callable[[Path, int, np.random.Generator], list[tuple[np.ndarray, np.ndarray]]]


def patches(
    path: str | Path,
    count: int = 10_000,
    size: int | Sequence[int] = 28,
    colour: bool | None = None,
    *,
    zoom: float = 4,
    background: Background = MID_GREY,
    white: int | None = None,
    test_share: float = 0.2,
    split_seed: int = 0,
) -> Source:
    """Cut patches from random places in some photographs. Whole photographs are held out for test.

    Args:
        path: A folder of two photographs or more.
        count: The patches in all, of which each photograph gives an equal share.
        size: A patch's side, or (height, width).
        colour: As for `images`.
        zoom: A patch shows a region from its own size up to so many times that, so that it has things at all scales.
        background: As for `images`.
        white: As for `images`.
        test_share: The share of the photographs that is held out.
        split_seed: Fixes which, and the places of the patches.

    Returns:
        The patches, each named after its photograph. They are cut once, and then kept on disk.

    Raises:
        UserError: If a photograph can't be read or is smaller than a patch, or a setting is wrong.
    """
    check_number("zoom", zoom, 1, 1000)
    listing = list_files(path, "picture")
    sides = size if isinstance(size, list | tuple) else (size, size)
    reading = choose_picture_reading(lambda: survey_pictures(listing, white), sides, colour, background, False, white)  # type: ignore[arg-type]
    filling = replace(reading, crop=True)  # a region's aspect is only right to the nearest pixel

    def cut(file: Path, pieces: int, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        picture = decode_picture(file, white)
        height, width, _ = picture.pixels.shape
        largest = min(zoom, height / reading.height, width / reading.width)
        if largest < 1:
            raise UserError(f"it is {width}×{height} pixels, which is smaller than a patch")
        found = []
        for scale in largest ** rng.random(pieces):
            tall, wide = int(scale * reading.height), int(scale * reading.width)
            top, left = rng.integers(height - tall + 1), rng.integers(width - wide + 1)
            region = np.s_[top : top + tall, left : left + wide]
            opacity = None if picture.opacity is None else picture.opacity[region]
            patch, note = filling.fit(replace(picture, pixels=picture.pixels[region], opacity=opacity))
            note["cut"] = 0
            found.append((patch, note))
        return found

    source = _cut(listing, reading, np.uint16, cut, count, ("patches", zoom), test_share, split_seed)
    check_white(listing, np.concatenate([np.asarray(split.notes) for split in source.splits]), white)
    return source


def excerpts(
    path: str | Path,
    count: int = 5000,
    seconds: float = 1.0,
    rate: int = RATE,
    *,
    mono: bool | None = None,
    test_share: float = 0.2,
    split_seed: int = 0,
) -> Source:
    """Cut excerpts from random places in some long recordings. Whole recordings are held out for test.

    Args:
        path: A folder of two recordings or more.
        count: The excerpts in all, of which each recording gives an equal share.
        seconds: An excerpt's duration.
        rate: As for `sounds`.
        mono: As for `sounds`.
        test_share: The share of the recordings that is held out.
        split_seed: Fixes which, and the places of the excerpts.

    Returns:
        The excerpts, each named after its recording. They are cut once, and then kept on disk.

    Raises:
        UserError: If a recording can't be read or is shorter than an excerpt, or a setting is wrong.
    """
    listing = list_files(path, "recording")
    reading = reading_for(listing, rate, seconds, mono)

    def cut(file: Path, pieces: int, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        wave, own_rate = decode_sound(file)
        length = round(reading.seconds * own_rate)
        if len(wave) < length:
            raise UserError(f"it lasts {len(wave) / own_rate:.3g} s, which is shorter than an excerpt")
        starts = rng.integers(len(wave) - length + 1, size=pieces)
        return [reading.fit(wave[start : start + length], own_rate) for start in starts]

    return _cut(listing, reading, np.float32, cut, count, ("excerpts",), test_share, split_seed)


def _cut(
    listing: Listing,
    reading: PictureReading | SoundReading,
    dtype: type,
    cut: Cut,
    count: int,
    how: tuple[str | float, ...],
    test_share: float,
    seed: int,
) -> Source:
    """The source of `count` pieces. `how` has their noun, and all else that `cut` depends on beside the reading."""
    if len(listing.files) < 2:
        raise UserError(f"{listing.root} has one file, and it takes two or more to hold whole files out for test.")
    check_number(f"the number of {how[0]}", count, len(listing.files), MAX_PIECES, whole=True)
    check_number("split_seed", seed, 0, whole=True)
    shares = [len(share) for share in np.array_split(np.arange(count), len(listing.files))]
    plan = {file: (share, place) for place, (file, share) in enumerate(zip(listing.files, shares, strict=True))}

    def pieces_of(file: Path) -> list[tuple[np.ndarray, np.ndarray]]:
        share, place = plan[file]
        return cut(file, share, np.random.default_rng([seed, place]))

    whole = listing.decode_pieces(reading, dtype, pieces_of, shares, (*how, count, seed))
    train, test = whole.divide(test_share, seed)
    rate = reading.rate if isinstance(reading, SoundReading) else None
    return Source(f"{how[0]} of {listing.root.resolve().name}", train, test, rate=rate, reading=reading)
