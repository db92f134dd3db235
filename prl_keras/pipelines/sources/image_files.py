"""A folder of pictures."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from prl_keras.core.errors import UserError, check_number
from prl_keras.pipelines.sources.disk import decode_files
from prl_keras.pipelines.sources.folders import list_folder
from prl_keras.pipelines.sources.source import Source

__all__ = ["images"]

EXTENSIONS = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MAX_FILE_PIXELS = 64_000_000
MAX_SIDE = 512
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def images(
    path: str | Path,
    size: int | Sequence[int] = 28,
    colour: bool = False,
    *,
    white: int | None = None,
    table: str | Path | None = None,
    column: str = "label",
    group_by: str | None = None,
    test_share: float = 0.2,
    split_seed: int = 0,
) -> Source:
    """Pictures in a folder that is flat, by class, or by split and class.

    Each is turned upright, laid on black if it is transparent, cropped at the centre to the aspect of
    `size` (so that no angle changes) and resized.

    Args:
        path: The folder.
        size: A side, or (height, width); at most 512.
        colour: Three channels; otherwise one, of luma.
        white: The value of white in files of 16- or 32-bit integers; 4095 for a 12-bit camera. It is needed
            only if they leave the upper three quarters of the 16-bit range unused.
        table: A CSV file with the columns `file` and `column`, which gives the classes.
        column: The table's column of classes.
        group_by: Keeps groups whole when splitting: a column of the table or, without a table, a regular
            expression whose first (...) finds the group in a file's path.
        test_share: The share held out, unless the folder has its own splits.
        split_seed: Fixes which files are held out.
    """
    shape = image_shape(size, colour)
    if white is not None:
        check_number("white", white, 1, whole=True)
    listing = list_folder(path, EXTENSIONS, table, column, group_by)
    store = decode_files(listing.root, listing.files, lambda file: _read(file, shape, white), white, shape, np.uint16)
    source = listing.source(store, test_share, split_seed)
    is_dark = all(chunk.max() <= 0.25 for split in (source.train, source.test) for chunk in split.chunks())
    if white is None and is_dark and any(map(_has_wide_integers, listing.files)):
        raise UserError(
            f"The pictures in {listing.root} use little of their 16-bit range, so white is ambiguous. Pass "
            "white=4095 for 12 bits, white=255 for 8, or white=65535 if they are that dark."
        )
    return source


def _has_wide_integers(file: Path) -> bool:
    with Image.open(file) as image:
        return image.mode.startswith("I")


def image_shape(size: int | Sequence[int], colour: bool) -> tuple[int, int, int]:
    sides: list[Any] = list(size) if isinstance(size, list | tuple) else [size, size]
    if len(sides) != 2 or not isinstance(colour, bool):
        raise UserError(f"size is a side or (height, width), and colour true or false. Received: {size}, {colour!r}.")
    for side in sides:
        check_number("size", side, 1, MAX_SIDE, whole=True)
    return (sides[0], sides[1], 3 if colour else 1)


def _read(file: Path, shape: tuple[int, int, int], white: int | None) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about metadata, and a size that is refused just below
        # Given a path, Pillow maps a raw TIFF into memory, and then garbles one that needs turning.
        with file.open("rb") as stream, Image.open(stream, formats=["PNG", "JPEG", "BMP", "TIFF", "WEBP"]) as image:
            if image.width * image.height > MAX_FILE_PIXELS:
                raise UserError(f"it has more than the limit of {MAX_FILE_PIXELS // 10**6} megapixels")
            return fit_pixels(_pixels(ImageOps.exif_transpose(image), white or 65535), shape)


def _pixels(image: Image.Image, white: int) -> np.ndarray:
    """(height, width, 1 or 3) in [0, 1]."""
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image, np.float32)[..., None] / np.float32(1 if image.mode == "F" else white)
        if not (pixels.min() >= 0 and pixels.max() <= 1):
            raise UserError(f"its pixels are neither floats in [0, 1] nor integers from 0 to white={white}")
        return pixels
    if image.has_transparency_data:
        rgba = np.asarray(image.convert("RGBA"), np.float32) / np.float32(255)
        return rgba[..., :3] * rgba[..., 3:]
    return np.atleast_3d(np.asarray(image if image.mode == "L" else image.convert("RGB"), np.float32) / np.float32(255))


def fit_pixels(pixels: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    """(h, w, 1 or 3) in [0, 1] -> `shape`, as 16-bit integers."""
    if pixels.shape[2] == 3 and shape[2] == 1:
        # Written so that a grey picture stored as RGB keeps its exact values.
        green = pixels[..., 1:2]
        pixels = green + ((pixels - green) @ _LUMA)[..., None]
    planes: list[Any] = [
        ImageOps.fit(Image.fromarray(np.ascontiguousarray(plane)), shape[1::-1], Image.Resampling.BILINEAR)
        for plane in np.moveaxis(pixels, 2, 0)
    ]
    return np.rint(np.broadcast_to(np.stack(planes, 2), shape).clip(0, 1) * 65535).astype(np.uint16)
