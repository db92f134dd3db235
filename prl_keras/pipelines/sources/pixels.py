"""Arithmetic on pixels: grey, sizes, and what cropping and turning grey lose."""

import numpy as np

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def luma(pixels: np.ndarray) -> np.ndarray:
    """Turn colour into grey.

    Args:
        pixels: (..., 3).

    Returns:
        (..., 1). A grey picture that is stored as RGB keeps its exact values.
    """
    green = pixels[..., 1:2]
    return green + ((pixels - green) @ _LUMA)[..., None]


def size_within(height: int, width: int, most_height: int, most_width: int) -> tuple[int, int]:
    """Find the largest size of a picture's aspect that fits a frame, to the nearest pixel.

    Args:
        height: The picture's height.
        width: Its width.
        most_height: The frame's height.
        most_width: Its width.

    Returns:
        The height and the width.

    Example:
        >>> size_within(64, 192, 28, 28)
        (9, 28)
    """
    full_width = (max(1, round(height * most_width / width)), most_width)
    full_height = (most_height, max(1, round(width * most_height / height)))
    # After rounding both may fit, and the one that fills the longer side is then the larger.
    first, second = (full_width, full_height) if width >= height else (full_height, full_width)
    return first if first[0] <= most_height and first[1] <= most_width else second


def share_cropped(pixels: np.ndarray, aspect: float) -> float:
    """Measure what cropping at the centre loses.

    Content is the squared distance from the median, so that an empty margin counts for nothing.

    Args:
        pixels: (height, width, channels).
        aspect: The crop's width divided by its height.

    Returns:
        The share of the content that lies outside the crop.
    """
    height, width, _ = pixels.shape
    content = np.square(pixels - np.median(_thinned(pixels), (0, 1))).sum(2)
    top, left = int(max(0, height - width / aspect) / 2), int(max(0, width - height * aspect) / 2)
    kept = content[top : height - top, left : width - left]
    return float(1 - kept.sum() / content.sum()) if content.any() else 0.0


def share_in_colour(pixels: np.ndarray) -> float:
    """Measure what turning grey loses.

    Args:
        pixels: (height, width, 3).

    Returns:
        The colour's share of all that sets the picture apart from an even grey.
    """
    sample = _thinned(pixels)
    grey = luma(sample)
    colour = np.square(sample - grey).mean()
    return float(colour / (colour + grey.var())) if colour else 0.0


def _thinned(pixels: np.ndarray) -> np.ndarray:
    step = max(1, min(pixels.shape[:2]) // 256)
    return pixels[::step, ::step]
