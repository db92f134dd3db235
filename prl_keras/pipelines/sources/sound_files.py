"""A folder of recordings, among them FSDD and AudioMNIST."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from prl_keras.core.errors import UserError, check_number
from prl_keras.pipelines.sources.disk import decode_files
from prl_keras.pipelines.sources.folders import Listing, list_folder
from prl_keras.pipelines.sources.source import Source

__all__ = ["sounds"]

EXTENSIONS = (".flac", ".mp3", ".ogg", ".wav")
RATE = 12_000
MAX_FILE_SECONDS = 600
MAX_WINDOW_SECONDS = 30
_FSDD = re.compile(r"(?:recordings/)?(\d)_([^_/]+)_(\d+)\.\w+")
_AUDIOMNIST = re.compile(r"(?:data/)?(\d\d)/(\d)_\1_\d+\.\w+")
_FSDD_SPEAKERS = {"george", "jackson", "lucas", "nicolas", "theo", "yweweler"}


def sounds(
    path: str | Path,
    rate: int = RATE,
    seconds: float = 1.0,
    *,
    table: str | Path | None = None,
    column: str = "label",
    group_by: str | None = None,
    test_share: float = 0.2,
    split_seed: int = 0,
) -> Source:
    """Recordings in a folder, mixed to mono, resampled to `rate`, and padded or cut at the end to `seconds`.

    Layouts and the other arguments are those of `images`. Two data sets are recognised by their file
    names, and labelled by digit: FSDD, whose takes 0 to 4 are its test split, and AudioMNIST, of which
    whole speakers are held out.
    """
    samples = window(rate, seconds)
    listing = list_folder(path, EXTENSIONS, table, column, group_by)
    name = _recognise(listing) if table is None else None
    store = decode_files(
        listing.root, listing.files, lambda file: read_sound(file, rate, samples), rate, (samples,), np.float32
    )
    source = listing.source(store, test_share, split_seed, rate)
    return replace(source, name=name or source.name)


def window(rate: int, seconds: float) -> int:
    check_number("rate", rate, 1000, 96_000, whole=True)
    check_number("seconds", seconds, 0.01, MAX_WINDOW_SECONDS)
    return round(rate * seconds)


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


def read_sound(file: Path, rate: int, samples: int) -> np.ndarray:
    with soundfile.SoundFile(file) as sound:
        _check_whole(sound)
        if sound.frames > MAX_FILE_SECONDS * sound.samplerate:
            raise UserError(f"it is longer than the limit of {MAX_FILE_SECONDS} s")
        wave, found = sound.read(dtype="float32", always_2d=True).mean(1), sound.samplerate
        # Without one of these headers an MP3's length is a guess, at which the decoder stops.
        if sound.format == "MP3" and not re.search(b"Xing|Info|VBRI", file.read_bytes()):
            if sound.frames <= len(wave) < samples * found / rate:
                raise UserError("the MP3 doesn't state its length, so its end may be lost; convert it to WAV")
        elif len(wave) < sound.frames:
            raise UserError("it is truncated")
    if not len(wave) or not np.isfinite(wave).all():
        raise UserError("it holds no samples, or some that aren't numbers")
    return fit_wave(wave, found, rate, samples)


def _check_whole(sound: soundfile.SoundFile) -> None:
    # libsndfile reads what is left of a cut file without complaint, and tells only its log.
    short = re.search(r"^data\s*: (\d+) \(should be (\d+)\)", sound.extra_info, re.MULTILINE)
    streamed = short and int(short[1]) >= 2**31 - 2**16  # a length that the writer never filled in
    cut_ogg = sound.format == "OGG" and re.search(r"end-of-stream|ended unexpectedly", sound.extra_info, re.I)
    if (short and not streamed and int(short[1]) > int(short[2])) or cut_ogg:
        raise UserError("it is truncated")


def fit_wave(wave: np.ndarray, found: int, rate: int, samples: int) -> np.ndarray:
    if found != rate:
        import librosa

        # Half a second beyond the window is more than the resampling filter reaches.
        wave = librosa.resample(wave[: int(found * (samples / rate + 0.5))], orig_sr=found, target_sr=rate)
    return np.pad(wave[:samples], (0, max(0, samples - len(wave))))
