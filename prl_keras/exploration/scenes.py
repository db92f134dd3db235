"""Scenes of a floor, a wall and an object, with the six factors of 3D Shapes."""

import colorsys
from typing import Any

import numpy as np

from prl_keras.core.errors import check_choice
from prl_keras.exploration.generators import STRATEGIES

__all__ = ["RenderedScenes"]

_SKY = (0.6, 0.85, 0.98)


class SceneFactors:
    """Factors are indices. The entangled strategy gives all three hues one value; the rest stay free.

    Args:
        size: The pictures' side: 8, 16, 32 or 64.

    Raises:
        UserError: If it is another.
    """

    names: tuple[str, ...] = ("floor hue", "wall hue", "object hue", "scale", "shape", "orientation")
    counts: tuple[int, ...] = (10, 10, 10, 8, 4, 15)

    def __init__(self, size: int) -> None:
        check_choice("size", str(size), ("8", "16", "32", "64"))
        self.shape: tuple[int, ...] = (size, size, 3)
        # A small network, which a CPU can train. The manual gives the published one.
        small = {"categories": 32, "filters": 16, "hidden": 128, "anneal_steps": 3300}
        self.network: dict[str, Any] = {"name": "DiscreteVAE", **small}
        self.priority: dict[str, Any] = {"name": "SimilarityNovelty", "components": "posterior"}
        self.training: dict[str, Any] = {"batch_size": 64, "learning_rate": 2e-3}

    def factors(self, strategy: str, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the indices of `count` scenes' six factors, drawn with `rng` by one `strategy`."""
        check_choice("strategy", strategy, STRATEGIES)
        factors = rng.integers(self.counts, size=(count, 6))
        if strategy == "entangled":
            factors[:, 1:3] = factors[:, :1]
        elif strategy == "single":
            factors[:, 1:] = np.array(self.counts[1:]) // 2
        return factors


class RenderedScenes(SceneFactors):
    """Our own flat-shaded drawings, which need no download. They are not 3D Shapes, and results say so.

    Args:
        size: The pictures' side: 8, 16, 32 or 64.
    """

    def __init__(self, size: int = 16) -> None:
        super().__init__(size)
        self.name, self.fingerprint = f"rendered scenes, {size}×{size}", f"rendered-scenes-1-{size}"
        self.colours = np.array([colorsys.hsv_to_rgb(hue / 10, 1, 1) for hue in range(10)], np.float32)
        # Hue only tints, so the geometry is drawn once for each scale, shape and orientation.
        self.layers = np.stack([_layers(size, *geometry) for geometry in np.ndindex(*self.counts[3:])])

    def render(self, factors: np.ndarray) -> np.ndarray:
        """Return the pictures of the scenes with these `factors`."""
        layers = self.layers[np.ravel_multi_index(factors[:, 3:].T, self.counts[3:])]  # type: ignore[arg-type]
        sky = np.broadcast_to(np.array(_SKY, np.float32), (len(factors), 1, 3))
        return (layers @ np.concatenate([self.colours[factors[:, :3]], sky], 1)).reshape(-1, *self.shape)


def _layers(size: int, scale: int, shape: int, orientation: int) -> np.ndarray:
    """(pixels, 4): how much floor, wall, object and sky each pixel shows, shading included."""
    fine = max(64, 2 * size)
    y, x = (np.indices((fine, fine)) + 0.5) / fine - np.array([0, 0.5])[:, None, None]
    turn = orientation / 7 - 1
    corner = -0.45 * turn  # the room's far corner moves as the camera goes round
    nearness = np.abs(x - corner)
    floor, sky = y > 0.5 + 0.16 * nearness, y < 0.17 - 0.14 * nearness

    radius = 0.15 + 0.1 * scale / 7
    u, v = x / radius, (y - 0.86) / radius + 1  # the object stands on y = 0.86
    dome = np.sqrt(np.clip(1 - u**2, 0, None))
    outline, shade = [
        ((np.abs(u) < 1) & (np.abs(v) < 1), np.where(u < 0.7 * turn, 0.9, 0.6)),  # cube
        ((np.abs(u) < 0.85) & (np.abs(v) < 0.8 + 0.3 * dome), 0.45 + 0.45 * dome),  # cylinder
        (np.hypot(u, v) < 1, 0.9 - 0.3 * np.hypot(u + 0.3 * turn, v + 0.4)),  # sphere
        (np.hypot(u, np.clip(np.abs(v + 0.4) - 0.8, 0, None)) < 0.6, 0.9 - 0.5 * np.abs(u + 0.2 * turn)),  # capsule
    ][shape]
    wall = (~floor & ~sky) * np.where(x < corner, 0.85, 0.7)
    layers = np.stack([floor * ~outline, wall * ~outline, outline * shade, sky * ~outline], -1)
    return layers.reshape(size, fine // size, size, fine // size, 4).mean((1, 3)).reshape(-1, 4).astype(np.float32)
