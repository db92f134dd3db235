"""A synthesised visual diet, which has the edges, the occlusions and the range of scales of natural scenes."""

import numpy as np

from prl_keras.core.errors import UserError, check_number
from prl_keras.pipelines.sources.picture_reading import MAX_SIDE
from prl_keras.pipelines.sources.reading import check_switch
from prl_keras.pipelines.sources.source import Source, Split, frozen

__all__ = ["dead_leaves"]

_LEAVES, _SMALLEST, _LARGEST = 60, 0.08, 0.7  # radii are shares of a picture's side
_MAX_VALUES, _PIXELS_AT_ONCE = 2**29, 2**18


def dead_leaves(count: int = 6000, size: int = 28, colour: bool = False, seed: int = 0) -> Source:
    """Synthesise pictures of discs that fall on one another, with radii that follow a power law.

    Args:
        count: The pictures in all. A sixth of them are held out for test.
        size: Their side.
        colour: Whether the discs have colours, and not only greys.
        seed: Fixes the pictures.

    Returns:
        The pictures.

    Raises:
        UserError: If a number is out of range.

    Example:
        >>> dead_leaves(count=12, size=16).shape
        (16, 16, 1)
    """
    check_number("size", size, 1, MAX_SIDE, whole=True)
    check_number("count", count, 6, whole=True)
    check_number("seed", seed, 0, whole=True)
    check_switch("colour", colour)
    channels = 3 if colour else 1
    if count * size * size * channels > _MAX_VALUES:
        raise UserError(f"At this size, count can be {_MAX_VALUES // (size * size * channels):,} at most.")
    rng, at_once = np.random.default_rng(seed), max(1, _PIXELS_AT_ONCE // size**2)
    blocks = [_pictures(min(at_once, count - start), size, channels, rng) for start in range(0, count, at_once)]
    whole, held_out = Split.whole(frozen(np.concatenate(blocks))), count // 6
    return Source("dead leaves", whole.subset(slice(held_out, None)), whole.subset(slice(held_out)))


def _pictures(count: int, size: int, channels: int, rng: np.random.Generator) -> np.ndarray:
    places = (np.arange(size, dtype=np.float32) + 0.5) / size
    pictures = np.broadcast_to(rng.random((count, 1, 1, channels), np.float32), (count, size, size, channels)).copy()
    for _ in range(_LEAVES):
        row, column, chance = rng.random((3, count, 1, 1), np.float32)
        radius = (_SMALLEST**-2 + chance * (_LARGEST**-2 - _SMALLEST**-2)) ** -0.5  # a density that falls as r⁻³
        distance = np.sqrt(np.square(places[:, None] - row) + np.square(places - column))
        cover = np.clip((radius - distance) * size + 0.5, 0, 1)[..., None]  # an edge is soft over one pixel
        pictures += cover * (rng.random((count, 1, 1, channels), np.float32) - pictures)
    return np.rint(255 * pictures).astype(np.uint8)
