"""A folder of recordings, among them FSDD and AudioMNIST."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from prl_keras.pipelines.sources.listing import Listing
from prl_keras.pipelines.sources.sound_decoding import decode_sound, sound_channels, sound_length
from prl_keras.pipelines.sources.sound_reading import RATE, SoundReading, choose_sound_reading, sound_version
from prl_keras.pipelines.sources.source import Source
from prl_keras.pipelines.sources.versions import list_stimuli

__all__ = ["sounds"]

_FSDD = re.compile(r"(?:recordings/)?(\d)_([^_/]+)_(\d+)\.\w+")
_AUDIOMNIST = re.compile(r"(?:data/)?(\d\d)/(\d)_\1_\d+\.\w+")
_FSDD_SPEAKERS = {"george", "jackson", "lucas", "nicolas", "theo", "yweweler"}


def sounds(
    path: str | Path,
    rate: int = RATE,
    seconds: float | None = None,
    *,
    mono: bool | None = None,
    table: str | Path | None = None,
    column: str = "label",
    group_by: str | None = None,
    pattern: str | None = None,
    matched: bool | None = None,
    test_share: float = 0.2,
    split_seed: int = 0,
) -> Source:
    """Read the recordings in a folder that is flat, by class, or by split and class.

    By default they lose nothing but what lies above half of `rate`. Two data sets are recognised by their
    file names, and labelled by digit: FSDD, whose takes 0 to 4 are its test split, and AudioMNIST, of which
    whole speakers are held out.

    Args:
        path: The folder.
        rate: The sample rate that all recordings are brought to.
        seconds: The duration that they are padded or cut to, at the end; by default that of the longest.
        mono: Whether to mix the channels. By default they are kept if they differ in any recording.
        table: A CSV or `.xlsx` file with the columns `file` and `column`, which gives the classes.
        column: The table's column of classes.
        group_by: Keeps groups whole when splitting: a column of the table or, without a table, a regular
            expression whose first (...) finds the group in a file's path.
        pattern: As for `images`.
        matched: As for `images`.
        test_share: The share held out, unless the folder has its own splits.
        split_seed: Fixes which files are held out.

    Returns:
        The recordings, which are decoded once and then kept on disk.

    Raises:
        UserError: If a recording can't be read or is too long, or a setting, the layout or the table is wrong.
    """
    listing = list_stimuli(
        path, "recording", table=table, column=column, group_by=group_by, pattern=pattern, matched=matched
    )
    name = _recognise(listing) if table is None and not listing.matched else None
    reading = reading_for(listing, rate, seconds, mono)
    whole = listing.decode(reading, np.float32)
    source = listing.source(whole, reading, sound_version(reading, seconds), test_share, split_seed)
    return replace(source, name=name or source.name)


def survey_lengths(listing: Listing) -> np.ndarray:
    """Return a row for each recording of a `listing`: its number of samples, and its sample rate."""
    return listing.survey("lengths", 2, sound_length, decode_sound)


def reading_for(listing: Listing, rate: int, seconds: float | None, mono: bool | None) -> SoundReading:
    """Return how to read a `listing`'s recordings. `rate`, `seconds` and `mono` are as for `sounds`."""
    return choose_sound_reading(
        lambda: survey_lengths(listing),
        lambda: listing.survey("channels", 1, sound_channels, decode_sound),
        rate,
        seconds,
        mono,
    )


def _recognise(listing: Listing) -> str | None:
    """Give the listing the labels and split of a data set that is known, and return its name."""
    fsdd = [match for name in listing.names if (match := _FSDD.fullmatch(name))]
    if len(fsdd) == len(listing.names) and {match[2] for match in fsdd} <= _FSDD_SPEAKERS:
        listing.labels = [match[1] for match in fsdd]
        if listing.groups is None:
            listing.in_test = np.array([int(match[3]) < 5 for match in fsdd])
        return "FSDD"
    audiomnist = [match for name in listing.names if (match := _AUDIOMNIST.fullmatch(name))]
    if len(audiomnist) == len(listing.names):
        listing.labels = [match[2] for match in audiomnist]
        listing.groups = listing.groups or [match[1] for match in audiomnist]
        return "AudioMNIST"
    return None
