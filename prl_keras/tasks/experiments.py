"""Each function takes `data` as `sources.load` does, and the first level is the expected one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prl_keras.core.errors import check_choice
from prl_keras.pipelines import manipulations, sources
from prl_keras.pipelines.schedule import Stage
from prl_keras.pipelines.spectrogram import Spectrogram
from prl_keras.pipelines.task import Task

__all__ = ["disparity", "itd", "onset", "symmetry"]

Data = str | Path | sources.Source

#: How an experiment has its data read, where the user doesn't say otherwise.
SOURCE_DEFAULTS: dict[str, dict[str, Any]] = {"itd": {"seconds": 1.0, "mono": True}, "onset": {"colour": False}}


def disparity(
    data: Data = "sample", pixels: Sequence[float] = (0, 2, 4, 6, 8), draw: str = "magnitude", shift: str = "full"
) -> Task:
    """Binocular disparity; zero is expected.

    Args:
        data: Images.
        pixels: The disparities.
        draw: "magnitude" shows each of them equally often. "signed" draws from 0, ±2, ±4, ..., so that
            zero comes half as often as the others.
        shift: Each eye moves by the disparity ("full") or by half of it ("half").
    """
    check_choice("draw", draw, ("magnitude", "signed"))
    manipulation = manipulations.Disparity(pixels, shift)
    schedule = [Stage(1, {level: 2 if level else 1 for level in pixels})] if draw == "signed" else None
    return Task(sources.load(data, sound=False), manipulation, pixels[0], schedule=schedule, name="disparity")


def symmetry(data: Data = "sample") -> Task:
    """Mirror symmetry; both axes are expected."""
    architecture = {"filters": 8, "hidden": 128, "latent": 5}
    source = sources.load(data, sound=False)
    return Task(source, manipulations.Symmetry(), "both", architecture=architecture, name="symmetry")


def itd(
    data: Data = "sample", milliseconds: Sequence[float] = (0, 40, 80, 160), spectrogram: Spectrogram | None = None
) -> Task:
    """Interaural time difference; none is expected. Files are read as one second of mono."""
    source = sources.load(data, sound=True, defaults=SOURCE_DEFAULTS["itd"])
    manipulation = manipulations.ITD(milliseconds, source.rate or 1)
    return Task(source, manipulation, milliseconds[0], spectrogram=spectrogram, name="itd")


def onset(data: Data = "sample") -> Task:
    """Exposure onset: red alone for 1/6 of training, red or green for 1/6, then blue too. Red is expected."""
    schedule = [Stage(1, ["red"]), Stage(1, ["red", "green"]), Stage(4)]
    architecture = {"filters": 24, "hidden": 384, "latent": 10}
    source = sources.load(data, sound=False, defaults=SOURCE_DEFAULTS["onset"])
    return Task(source, manipulations.Colour(), "red", schedule=schedule, architecture=architecture, name="onset")
