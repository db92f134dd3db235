"""How a picture becomes a stimulus: its size, its colour, its background, and whether it is cropped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image, ImageColor, ImageOps

from prl_keras.core.errors import UserError, check_number
from prl_keras.pipelines.sources.picture_decoding import Picture, decode_picture
from prl_keras.pipelines.sources.pixels import luma, share_cropped, share_in_colour, size_within
from prl_keras.pipelines.sources.reading import Reading, check_switch, new_note

__all__ = ["PictureReading"]

MAX_SIDE = 512
MID_GREY = 0.5

#: A grey or (red, green, blue) from 0 to 1, or a colour's name or hex code.
Background = float | Sequence[float] | str


@dataclass(frozen=True)
class PictureReading(Reading):
    """How pictures become stimuli.

    Attributes:
        height: The stimuli's height in pixels.
        width: Their width.
        colour: Three channels; otherwise one, of luma.
        background: Red, green and blue from 0 to 1, behind transparent pixels and in any padding.
        crop: Whether a picture of another aspect is cropped at the centre; otherwise it is padded.
        white: The value of white in files of 16- or 32-bit integers; by default 65535.
        from_arrays: Whether the source's own stimuli came as arrays of this shape, and not from files.

    Example:
        >>> print(PictureReading(9, 28))
        Pictures were read whole, in grey, to 28 pixels wide and 9 high; any transparency or padding is mid-grey.
    """

    kind: ClassVar[str] = "pictures"

    height: int
    width: int
    colour: bool = False
    background: tuple[float, ...] = (MID_GREY,) * 3
    crop: bool = False
    white: int | None = None
    from_arrays: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of one stimulus."""
        return (self.height, self.width, 3 if self.colour else 1)

    def __str__(self) -> str:
        colour, size = "in colour" if self.colour else "in grey", f"{self.width} pixels wide and {self.height} high"
        if self.from_arrays:
            return f"Pictures were given as arrays, {size}, and used {colour}."
        names: dict[tuple[float, ...], str] = {(0,) * 3: "black", (MID_GREY,) * 3: "mid-grey", (1,) * 3: "white"}
        background = names.get(self.background, f"RGB ({', '.join(f'{value:.3g}' for value in self.background)})")
        white = f" White was {self.white} in files of 16 bits or more." if self.white else ""
        if self.crop:
            return f"Pictures were cropped at the centre, {colour}, to {size}; any transparency is {background}.{white}"
        return f"Pictures were read whole, {colour}, to {size}; any transparency or padding is {background}.{white}"

    def decode(self, file: Path) -> tuple[np.ndarray, np.ndarray]:
        """Read a picture file, as `Reading.decode` describes."""
        return self.fit(decode_picture(file, self.white))

    def fit(self, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        """Bring a decoded picture to this reading's shape.

        Args:
            picture: A picture of any size.

        Returns:
            The stimulus as 16-bit integers, and a `NOTE` on it.
        """
        pixels, (height, width, _) = picture.pixels, picture.pixels.shape
        note = new_note(other_aspect=height * self.width != width * self.height, more_frames=picture.more_frames)
        if picture.wide_integers:
            note["brightest"] = (pixels if picture.opacity is None else pixels * picture.opacity).max()
        if picture.opacity is not None and picture.opacity.min() < 1:
            note["transparent"] = True
            behind = np.array(self.background if _is_coloured(self.background) else self.background[:1], np.float32)
            pixels = pixels * picture.opacity + behind * (1 - picture.opacity)
        if self.crop and note["other_aspect"]:
            note["cut"] = share_cropped(pixels, self.width / self.height)
        if pixels.shape[2] == 3 and not self.colour:
            note["mixed"] = share_in_colour(pixels)
            pixels = luma(pixels)

        resized = np.stack([self._resized(plane) for plane in np.moveaxis(pixels, 2, 0)], 2)
        note["uniform"] = np.ptp(resized) < 1 / 65535
        note["padding"] = 1 - resized[..., 0].size / (self.height * self.width)
        return np.rint(self.pad(resized).clip(0, 1) * 65535).astype(np.uint16), note

    def _resized(self, plane: np.ndarray) -> np.ndarray:
        image = Image.fromarray(np.ascontiguousarray(plane))
        if self.crop:
            return np.asarray(ImageOps.fit(image, (self.width, self.height), Image.Resampling.BILINEAR))
        height, width = size_within(image.height, image.width, self.height, self.width)
        return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))

    def pad(self, pixels: np.ndarray) -> np.ndarray:
        """Lay pictures on the centre of the background.

        Args:
            pixels: (..., height, width, channels), no larger than this reading's shape.

        Returns:
            The pictures in this reading's shape.
        """
        *batch, height, width, _ = pixels.shape
        background = np.array(self.background, np.float32)
        padded = np.full((*batch, *self.shape), background if self.colour else luma(background), np.float32)
        top, left = (self.height - height) // 2, (self.width - width) // 2
        padded[..., top : top + height, left : left + width, :] = pixels
        return padded


def choose_picture_reading(
    survey: Callable[[], np.ndarray],
    size: int | Sequence[int],
    colour: bool | None,
    background: Background,
    crop: bool,
    white: int | None = None,
) -> PictureReading:
    """Settle what the settings leave open, so that no picture loses anything but resolution.

    Args:
        survey: Gives a row for each picture: its height, its width, and whether it has colour.
        size: The longer side, or (height, width).
        colour: Whether to keep three channels; None keeps them if any picture has colour.
        background: What lies behind transparent pixels and in any padding.
        crop: Whether to crop in place of padding. One `size` then means a square.
        white: The value of white in files of 16- or 32-bit integers.

    Returns:
        The reading.

    Raises:
        UserError: If a setting is invalid.
    """
    sides: list[Any] = list(size) if isinstance(size, list | tuple) else [size, size]
    if len(sides) != 2:
        raise UserError(f"size is the longer side, or (height, width). Received: size={size!r}.")
    for side in sides:
        check_number("size", side, 1, MAX_SIDE, whole=True)
    check_switch("colour", colour)
    check_switch("crop", crop)
    if white is not None:
        check_number("white", white, 1, whole=True)
    rgb = _as_rgb(background)

    height, width = int(sides[0]), int(sides[1])
    keeps_aspect = not crop and not isinstance(size, list | tuple)
    if keeps_aspect or colour is None:
        pictures = np.unique(survey(), axis=0).tolist()
        if keeps_aspect:
            heights, widths = zip(*(size_within(tall, wide, height, width) for tall, wide, _ in pictures), strict=True)
            height, width = max(heights), max(widths)
        if colour is None:
            colour = _is_coloured(rgb) or any(has_colour for _, _, has_colour in pictures)
    return PictureReading(height, width, bool(colour), rgb, bool(crop), white and int(white))


def picture_version(reading: PictureReading, notes: np.ndarray, size: int | Sequence[int], colour: bool | None) -> int:
    """Find the `Source.version` of pictures.

    Args:
        reading: How they were read.
        notes: What that did to each.
        size: The setting, as it was given.
        colour: Whether version 1 would have kept colour under the same settings.

    Returns:
        1 if cropping them to `size` and laying them on black gives the same stimuli; else 2.
    """
    has_asked_shape = isinstance(size, list | tuple) or reading.height == reading.width
    crops_alike = reading.crop or not notes["other_aspect"].any()
    is_same = has_asked_shape and crops_alike and reading.colour == bool(colour) and not notes["transparent"].any()
    return 1 if is_same else 2


def _as_rgb(background: Background) -> tuple[float, ...]:
    values: list[Any] = list(background) if isinstance(background, list | tuple) else [background] * 3
    try:
        if isinstance(background, str):
            values = [value / 255 for value in ImageColor.getrgb(background)]
        red, green, blue = values
        for value in values:
            check_number("background", value, 0, 1)
    except ValueError:
        raise UserError(
            "background is a grey from 0 to 1, three such values for red, green and blue, or a colour such as "
            f"'white' or '#336699'. Received: background={background!r}."
        ) from None
    return (float(red), float(green), float(blue))


def _is_coloured(rgb: tuple[float, ...]) -> bool:
    return len(set(rgb)) > 1
