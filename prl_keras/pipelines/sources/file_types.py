"""Which files are pictures or recordings, whether or not they can be decoded."""

import functools
from pathlib import Path
from typing import Literal

import soundfile
from PIL import Image

from prl_keras.core.errors import UserError

Kind = Literal["picture", "recording"]


def _extensions(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


# EPS is a program that Pillow hands to Ghostscript, and IPTC can wrap one. The rest it can only identify.
_FORMATS_LEFT_OUT = {"EPS", "IPTC", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}
# Formats whose first bytes leave no doubt, so that a file needs no extension to be known as one.
_UNMISTAKABLE_FORMATS = ["PNG", "JPEG", "GIF", "TIFF", "WEBP", "BMP", "PPM"]
_UNREADABLE_PICTURES = _extensions(
    "heic heif hif jxl jxr wdp svg svgz eps epsf ps ai cdr wmf emf xcf kra ora pict pct exr hdr dpx pam dcm dicom "
    "dng cr2 cr3 crw nef nrw arw orf rw2 raf pef srw"
)
_RECORDINGS = _extensions(
    "wav wave bwf w64 rf64 flac ogg oga opus mp3 mp2 aif aiff aifc au snd caf sph nist voc sf ircam paf pvf avr sds "
    "sd2 svx 8svx wve xi"
)
_UNREADABLE_RECORDINGS = _extensions("m4a m4b aac alac wma amr ac3 dts ape wv mka weba spx shn ra gsm pcm mid midi dsf")
_NEVER_STIMULI = _extensions("txt md csv tsv xlsx json xml yaml yml toml html log py m r mat npy npz h5 db ini bak")

#: What reading of version 1 took; it passed over every other file.
VERSION_1_EXTENSIONS = _extensions("bmp jpeg jpg png tif tiff webp flac mp3 ogg wav")


@functools.cache
def picture_formats() -> list[str]:
    """List the formats that Pillow may open.

    Returns:
        Pillow's names for those that it decodes itself, without running anything.
    """
    Image.init()
    return [name for name in Image.ID if name not in _FORMATS_LEFT_OUT]


@functools.cache
def _kinds_by_extension() -> dict[str, Kind]:
    readable = [extension for extension, name in Image.registered_extensions().items() if name in picture_formats()]
    kinds: dict[str, Kind] = dict.fromkeys([*readable, *_UNREADABLE_PICTURES, ".mpo", ".avif"], "picture")
    kinds.update(dict.fromkeys(_RECORDINGS | _UNREADABLE_RECORDINGS, "recording"))
    return kinds


def is_stimulus_extension(extension: str) -> bool:
    """Return whether an `extension` in lower case, such as ".png", is that of a picture or a recording."""
    return extension in _kinds_by_extension()


def kind_of(file: Path) -> Kind | None:
    """Tell what a file holds, by its extension or, if that says nothing, by its first bytes.

    Args:
        file: Any file.

    Returns:
        "picture", "recording", or None for anything else.

    Raises:
        UserError: If it is a link that leads nowhere, and so may stand for stimuli or a whole class.
    """
    extension = file.suffix.lower()
    if extension in _kinds_by_extension():
        return _kinds_by_extension()[extension]
    if extension in _NEVER_STIMULI or extension.endswith("~"):
        return None
    if not file.exists():
        raise UserError(f"{file} is a link that leads nowhere. Mend or remove it.")
    return _kind_by_content(file) if file.is_file() else None


def _kind_by_content(file: Path) -> Kind | None:
    try:
        with Image.open(file, formats=_UNMISTAKABLE_FORMATS):
            return "picture"
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        return "picture"
    except (OSError, ValueError):
        pass
    try:
        soundfile.info(file)
    except (soundfile.SoundFileError, TypeError):  # a .raw file has no header, and soundfile asks for its rate
        return None
    return "recording"


def check_decodable(file: Path) -> None:
    """Refuse a file that no decoder need try.

    Args:
        file: A picture or a recording.

    Raises:
        UserError: With a reason that can follow the file's name.
    """
    if not file.exists():
        raise UserError("it is a link that leads nowhere" if file.is_symlink() else "there is no such file")
    if not file.stat().st_size:
        raise UserError("the file is empty")
    extension = file.suffix.lower()
    # A plugin for Pillow may have added a format, such as HEIC.
    has_plugin = Image.registered_extensions().get(extension) in picture_formats()
    if extension in _UNREADABLE_PICTURES and not has_plugin:
        raise UserError(f"{extension} files can't be read; convert it to PNG")
    if extension in _UNREADABLE_RECORDINGS:
        raise UserError(f"{extension} files can't be read; convert it to WAV")
