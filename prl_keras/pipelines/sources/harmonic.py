"""Synthesised harmonic tones: chords from a table of pitches, and a diet of single tones."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from prl_keras.core.errors import UserError, check_number
from prl_keras.core.typed_tables import column_names, parse_number, read_rows
from prl_keras.pipelines.sources.sound_reading import MAX_WINDOW_SECONDS, RATE
from prl_keras.pipelines.sources.source import Source, Split, frozen

__all__ = ["chords", "tones"]

_MAX_SAMPLES = 2**28
_RAMP_SECONDS, _LOUDNESS = 0.02, 0.1


def chords(
    table: str | Path,
    rate: int = RATE,
    seconds: float = 1.0,
    *,
    harmonics: int = 10,
    roll_off: float = 1.0,
    test_share: float = 0.2,
    split_seed: int = 0,
) -> Source:
    """Synthesise a chord of harmonic tones for each row of a table. All have the same power.

    Args:
        table: A CSV or `.xlsx` file with the columns `name` and either `pitches` (MIDI numbers, where 60 is middle C)
            or `hertz`. Spaces separate a chord's notes.
        rate: Samples a second.
        seconds: A chord's duration.
        harmonics: The partials of each tone. Those above half the rate are left out.
        roll_off: Partial n has the amplitude n to the power of minus this.
        test_share: The share held out. As `test_data`, all chords are tested.
        split_seed: Fixes which.

    Returns:
        The chords, under their names.

    Raises:
        UserError: If the table lacks those columns, has a name twice, or has a note that can't be played.
    """
    path = Path(table).expanduser()
    columns = column_names(path, ["name"], ["pitches", "hertz"])
    if len(columns) != 1:
        raise UserError(f"{path} needs the column name, and one of the columns pitches and hertz.")
    check_number("harmonics", harmonics, 1, 100, whole=True)
    check_number("roll_off", roll_off, 0, 10)
    rows, notes = read_rows(path, ["name", *columns]), {}
    _check_size(len(rows), rate, seconds)
    for line, row in rows.items():
        where = f"{path}, line {line}"
        if not row["name"] or row["name"] in notes:
            raise UserError(f"{where}: each chord needs a name of its own. Received: {row['name']!r}.")
        if re.search(r"\d,\d", row[columns[0]]):
            raise UserError(
                f"{where}: the comma in {row[columns[0]]!r} may part notes or mark decimals. Use spaces and points."
            )
        numbers = np.array([parse_number(text, where) for text in re.split(r"[,;]?\s+|;", row[columns[0]])])
        hertz = numbers if columns == ["hertz"] else 440 * 2 ** ((numbers.clip(-999, 999) - 69) / 12)
        if not ((hertz >= 16) & (hertz < rate / 2)).all():
            raise UserError(f"{where}: notes must lie between 16 and {rate / 2:g} Hz. Received: {row[columns[0]]!r}.")
        notes[row["name"]] = hertz
    if len(notes) < 2:
        raise UserError(f"{path} must list two chords or more.")
    # Phases of their own for each note, so that a chord is the same wherever it stands in the table.
    waves = [_wave(hertz, rate, seconds, harmonics, roll_off) for hertz in notes.values()]
    train, test = Split.whole(frozen(np.stack(waves)), names=np.array(list(notes), object)).divide(
        test_share, split_seed
    )
    return Source(f"chords of {path.stem}", train, test, rate=rate)


def tones(count: int = 2400, rate: int = RATE, seconds: float = 1.0, seed: int = 0) -> Source:
    """Synthesise single harmonic tones from 65 to 1,047 Hz (C2 to C6), whose ten partials roll off at random rates.

    Args:
        count: The tones in all. A sixth of them are held out for test.
        rate: Samples a second.
        seconds: A tone's duration.
        seed: Fixes the tones.

    Returns:
        The tones.

    Raises:
        UserError: If a number is out of range.

    Example:
        >>> tones(count=6, rate=4000, seconds=0.5).shape
        (2000,)
    """
    check_number("count", count, 6, whole=True)
    check_number("seed", seed, 0, whole=True)
    check_number("rate", rate, 4000, 96_000, whole=True)
    _check_size(count, rate, seconds)
    rng = np.random.default_rng(seed)
    each = zip(65.4 * 16 ** rng.random(count), rng.uniform(0.5, 1.5, count), strict=True)
    waves = np.stack([_wave([hertz], rate, seconds, 10, roll_off) for hertz, roll_off in each])
    whole, held_out = Split.whole(frozen(waves)), count // 6
    return Source("harmonic tones", whole.subset(slice(held_out, None)), whole.subset(slice(held_out)), rate=rate)


def _check_size(count: int, rate: int, seconds: float) -> None:
    check_number("rate", rate, 1000, 96_000, whole=True)
    check_number("seconds", seconds, 0.05, MAX_WINDOW_SECONDS)
    if count * rate * seconds > _MAX_SAMPLES:
        raise UserError(
            f"At this rate and duration, at most {int(_MAX_SAMPLES / rate / seconds):,} sounds are synthesised."
        )


def _wave(
    notes: Sequence[float] | np.ndarray, rate: int, seconds: float, harmonics: int, roll_off: float
) -> np.ndarray:
    time, numbers = np.arange(round(rate * seconds)) / rate, np.arange(1, harmonics + 1)
    wave = np.zeros(len(time))
    for hertz in notes:
        audible = numbers[numbers * hertz < rate / 2]
        phases = np.random.default_rng(round(1000 * hertz)).random(len(audible))
        cycles = (np.outer(audible * hertz, time) + phases[:, None]) % 1
        wave += audible ** -float(roll_off) @ np.sin(2 * np.pi * cycles.astype(np.float32))
    wave *= np.clip(np.minimum(time, time[::-1]) / _RAMP_SECONDS, 0, 1)
    return (_LOUDNESS * wave / np.sqrt(np.mean(wave**2))).astype(np.float32)
