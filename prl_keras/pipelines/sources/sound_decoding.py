"""From a sound file to its samples, all of them or an error."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from prl_keras.core.errors import UserError
from prl_keras.pipelines.sources.file_types import check_decodable

MAX_FILE_SECONDS = 600
# The size of the samples, or of a W64 or RF64 file as a whole, as each format's log names it.
_WRONG_SIZE = re.compile(r"^\s*(?:data|SSND|Data Size|BODY|riff|Riff size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)


@contextmanager
def _opened(file: Path) -> Iterator[soundfile.SoundFile]:
    check_decodable(file)
    with soundfile.SoundFile(file) as sound:
        _check_whole(sound)
        if sound.frames > MAX_FILE_SECONDS * sound.samplerate:
            raise UserError(f"it is longer than the limit of {MAX_FILE_SECONDS} s")
        yield sound


def _check_whole(sound: soundfile.SoundFile) -> None:
    # libsndfile reads what is left of a cut file without complaint, and tells only its log.
    for stated, found in _WRONG_SIZE.findall(sound.extra_info):
        is_streamed = int(stated) >= 2**31 - 2**25  # a length that the writer never filled in
        if int(stated) > int(found) and not is_streamed:
            raise UserError("it is truncated")
    if sound.format == "OGG" and re.search(r"end-of-stream|ended unexpectedly", sound.extra_info, re.IGNORECASE):
        raise UserError("it is truncated")
    if sound.format == "NIST":
        with Path(sound.name).open("rb") as file:
            count = re.search(rb"sample_count -i (\d+)", file.read(1024))
        if count and int(count[1]) > sound.frames:
            raise UserError("it is truncated")


def sound_length(file: Path) -> tuple[int, int]:
    """Read a recording's length from its header.

    Args:
        file: The recording.

    Returns:
        Its number of samples in each channel, and its sample rate.

    Raises:
        UserError: With a reason that can follow the file's name.
    """
    with _opened(file) as sound:
        return sound.frames, sound.samplerate


def sound_channels(file: Path) -> int:
    """Count a recording's channels.

    Args:
        file: The recording.

    Returns:
        Their number, or 1 if they are all the same.

    Raises:
        UserError: With a reason that can follow the file's name.
    """
    with _opened(file) as sound:
        return 1 if sound.channels == 1 else distinct_channels(sound.read(sound.frames, "float32"))


def distinct_channels(waves: np.ndarray) -> int:
    """Count the channels that waves need.

    Args:
        waves: (..., channels).

    Returns:
        Their number, or 1 if they are all the same.
    """
    return waves.shape[-1] if (waves != waves[..., :1]).any() else 1


def decode_sound(file: Path, seconds: float = 0) -> tuple[np.ndarray, int]:
    """Decode a recording.

    Args:
        file: The recording.
        seconds: How much of it must be there, if the file doesn't state its length.

    Returns:
        The whole wave as (samples, channels), and its sample rate.

    Raises:
        UserError: With a reason that can follow the file's name.
    """
    with _opened(file) as sound:
        wave, rate = sound.read(sound.frames, "float32", always_2d=True), sound.samplerate
        # Without one of these headers an MP3's length is a guess, at which the decoder stops.
        if sound.format == "MP3" and not re.search(b"Xing|Info|VBRI", file.read_bytes()):
            if sound.frames <= len(wave) <= round(seconds * rate):
                raise UserError("the MP3 doesn't state its length, so its end may be lost; convert it to WAV")
        elif len(wave) < sound.frames:
            raise UserError("it is truncated")
    if not len(wave) or not np.isfinite(wave).all():
        raise UserError("it holds no samples, or some that aren't numbers")
    return wave, rate
