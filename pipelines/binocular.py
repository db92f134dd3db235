"""Does the agent verge by comparing its two eyes?

In the task `vergence` one eye alone shows the offset, since a digit or a patch moves within a black frame. Here each
eye gets a window into a larger patch of a photograph, so only the two together can tell.

    python pipelines/binocular.py PHOTOS_FOLDER runs/binocular [key=value ...]
"""

import sys

import numpy as np

import prl_keras as prl
from prl_keras.settings.reading import parse_assignments

VIEW, MARGIN = 28, 4


def two_windows(patches, disparity):
    """The windows lie so many pixels apart, and each takes half of the way."""
    left = MARGIN - int(disparity) // 2
    windows = [patches[:, MARGIN:-MARGIN, start : start + VIEW] for start in (left, left + int(disparity))]
    return np.concatenate(windows, axis=-1)


if __name__ == "__main__":
    prl.configure(threads=1)
    patches = prl.sources.patches(sys.argv[1], 20_000, size=VIEW + 2 * MARGIN, colour=False)
    task = prl.ActiveTask(patches.limited(None, 1000), two_windows, limit=2 * MARGIN, unit_name="pixels")
    settings = {"methods": ["active"], "seeds": list(range(20, 26)), **parse_assignments(sys.argv[3:])}
    print(prl.Study(task, **settings).run(sys.argv[2])[["seed", "final_error", "bias"]])
