"""The oblique effect: does compression make a learner prefer a photograph's own vertical and horizontal?

People see cardinal orientations better than oblique ones. Patches of scikit-image's photographs are
turned by 0°, 45°, 90° and 135°; the first and third keep the scene's edges on the axes.

    python pipelines/oblique.py runs/oblique [key=value ...]
"""

import sys

import numpy as np
from skimage import color, data

import prl_keras as prl
from prl_keras.settings.reading import parse_assignments

# Upright scenes, all of them shipped with scikit-image.
PHOTOGRAPHS = ("astronaut", "camera", "chelsea", "coffee", "rocket")
SIDE, TILE = 20, 60


def patches(per_tile=60):
    """Patches that have some contrast. Each lies in one tile, and a tile is wholly for training or for test."""
    rng, found, tiles = np.random.default_rng(0), [], []
    for name in PHOTOGRAPHS:
        picture = getattr(data, name)()
        picture = color.rgb2gray(picture) if picture.ndim == 3 else picture / 255
        for row, column in np.ndindex(picture.shape[0] // TILE, picture.shape[1] // TILE):
            for offset in rng.choice((TILE - SIDE + 1) ** 2, per_tile, replace=False):
                top, left = np.array([row, column]) * TILE + divmod(offset, TILE - SIDE + 1)
                patch = picture[top : top + SIDE, left : left + SIDE]
                if patch.std() > 0.05:
                    found.append(patch)
                    tiles.append(f"{name} {row} {column}")
    return prl.sources.arrays(np.array(found), groups=tiles, name="patches of five photographs").limited(8000, 1500)


if __name__ == "__main__":
    prl.configure(threads=1)
    turns, small = prl.manipulations.Rotate([0, 45, 90, 135]), {"filters": 8, "hidden": 128}
    task = prl.Task(patches(), turns, expected=[0, 90], architecture=small, name="oblique effect")
    print(prl.analysis.audit(task))
    settings = {"epochs": 60, "methods": ["prl", "uniform", "untrained"], "seeds": [20, 21, 22, 23, 24]}
    study = prl.Study(task, **{**settings, **parse_assignments(sys.argv[2:])})
    print(study.run(sys.argv[1]).groupby("method")[["bias", "priority_bias"]].mean())
