"""From a picture file to its pixels, upright and with their opacity."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from prl_keras.core.errors import UserError
from prl_keras.pipelines.sources.file_types import check_decodable, picture_formats

MAX_FILE_PIXELS = 64_000_000
_ORIENTATION = ExifTags.Base.Orientation
_QUARTER_TURNS = (5, 6, 7, 8)


@dataclass(frozen=True, eq=False)
class Picture:
    """A picture at its own size.

    Attributes:
        pixels: (height, width, 1 or 3) in [0, 1].
        opacity: (height, width, 1) in [0, 1], or None if the file has no transparency.
        wide_integers: Whether the file has integers of 16 bits or more, whose white may be in doubt.
        more_frames: Whether the file has further frames or pages.
    """

    pixels: np.ndarray
    opacity: np.ndarray | None = None
    wide_integers: bool = False
    more_frames: bool = False

    @property
    def has_colour(self) -> bool:
        """Whether any pixel that can be seen is not grey."""
        coloured = self.pixels[..., 1:] != self.pixels[..., :1]
        return bool(coloured.any() if self.opacity is None else (coloured & (self.opacity > 0)).any())


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    check_decodable(file)
    too_large = f"it has more than the limit of {MAX_FILE_PIXELS // 10**6} megapixels"
    # Given a path, Pillow maps a raw TIFF into memory, and then garbles one that needs turning.
    with warnings.catch_warnings(), file.open("rb") as stream:
        warnings.simplefilter("ignore")  # about metadata, and a size that is refused just below
        try:
            image = Image.open(stream, formats=picture_formats())
        except UnidentifiedImageError:
            raise UserError("it is damaged, or in a format that can't be read") from None
        except Image.DecompressionBombError:
            raise UserError(too_large) from None
        with image:
            if image.width * image.height > MAX_FILE_PIXELS:
                raise UserError(too_large)
            yield image


def survey_picture(file: Path, look_for_colour: bool) -> tuple[int, int, bool]:
    """Find a picture's size and whether it has colour, decoding as little as possible.

    Args:
        file: The picture.
        look_for_colour: False saves the search, if the answer no longer matters.

    Returns:
        Its height and width once it is upright, and whether colour was found.

    Raises:
        UserError: With a reason that can follow the file's name.
    """
    with _opened(file) as image:
        may_have_colour = image.mode == "P" or Image.getmodebase(image.mode) != "L"
        if look_for_colour and may_have_colour:
            picture = _decoded(file, image, white=None)
            return picture.pixels.shape[0], picture.pixels.shape[1], picture.has_colour
        is_turned = image.getexif().get(_ORIENTATION) in _QUARTER_TURNS
        width, height = ImageOps.exif_transpose(image).size if is_turned else image.size
        return height, width, False


def decode_picture(file: Path, white: int | None) -> Picture:
    """Decode the first frame of a file, and turn it upright.

    Args:
        file: The picture.
        white: The value of white if the file has integers of 16 bits or more; by default 65535.

    Returns:
        The picture.

    Raises:
        UserError: With a reason that can follow the file's name.
    """
    with _opened(file) as image:
        return _decoded(file, image, white)


def _decoded(file: Path, image: Image.Image, white: int | None) -> Picture:
    # The further frames of other formats are previews, layers or depth maps.
    more_frames = image.format in ("GIF", "PNG", "TIFF", "WEBP", "AVIF") and getattr(image, "is_animated", False)
    upright = ImageOps.exif_transpose(image)
    opacity = None
    if image.format == "PNG" and image.mode != "P" and "transparency" in image.info:
        opacity = _opacity_by_key(file, image.getexif().get(_ORIENTATION, 1))
    elif upright.has_transparency_data:
        upright = upright.convert("RGBA")
        opacity = _scaled(upright.getchannel("A"), 255)

    if upright.mode.startswith(("I", "F")):
        white = 1 if upright.mode == "F" else white or 65535
        pixels = _scaled(upright, white)
        if not (pixels.min() >= 0 and pixels.max() <= 1):
            raise UserError(f"its pixels don't all lie between 0 and white, which is {white}")
    else:
        pixels = _scaled(upright if upright.mode in ("L", "RGB") else upright.convert("RGB"), 255)
    return Picture(pixels, opacity, upright.mode.startswith("I"), more_frames)


def _scaled(image: Image.Image, white: int) -> np.ndarray:
    return np.atleast_3d(np.asarray(image, np.float32) / np.float32(white))


def _opacity_by_key(file: Path, orientation: int) -> np.ndarray:
    """Find the opacity of a PNG in which one colour stands for transparent."""
    import tensorflow as tf

    # Pillow matches that colour only at 8 bits a value, and a PNG may have 1, 2, 4 or 16.
    alpha = tf.io.decode_png(file.read_bytes(), channels=4, dtype=tf.uint16).numpy()[..., 3]
    mask = Image.fromarray((alpha > 0).astype(np.uint8))
    mask.getexif()[_ORIENTATION] = orientation
    return _scaled(ImageOps.exif_transpose(mask), 1)
