"""Each function takes `data` as `sources.load` does, and the first level is the expected one."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from prl_keras.core.errors import check_choice
from prl_keras.pipelines import manipulations, sources
from prl_keras.pipelines.schedule import Stage
from prl_keras.pipelines.spectrogram import Spectrogram
from prl_keras.tasks.active import ActiveTask
from prl_keras.tasks.task import Task

__all__ = ["disparity", "itd", "onset", "orienting", "symmetry", "vergence"]

Data = str | Path | sources.Source

_ONE_SECOND_OF_MONO = {"seconds": 1.0, "mono": True}
_GREY = {"colour": False}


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

    Returns:
        The task.

    Raises:
        UserError: If the data can't be read or is no images, or an option is wrong.

    Example:
        >>> disparity().levels
        ('0', '2', '4', '6', '8')
    """
    check_choice("draw", draw, ("magnitude", "signed"))
    manipulation = manipulations.Disparity(pixels, shift)
    schedule = [Stage(1, {level: 2 if level else 1 for level in pixels})] if draw == "signed" else None
    return Task(sources.load(data, sound=False), manipulation, pixels[0], schedule=schedule, name="disparity")


def symmetry(data: Data = "sample") -> Task:
    """Mirror symmetry; both axes are expected.

    Args:
        data: Images.

    Returns:
        The task.

    Raises:
        UserError: If the data can't be read, or is no images.
    """
    architecture = {"filters": 8, "hidden": 128, "latent": 5}
    source = sources.load(data, sound=False)
    return Task(source, manipulations.Symmetry(), "both", architecture=architecture, name="symmetry")


def itd(
    data: Data = "sample", milliseconds: Sequence[float] = (0, 40, 80, 160), spectrogram: Spectrogram | None = None
) -> Task:
    """Interaural time difference; none is expected. Files are read as one second of mono.

    Args:
        data: Recordings.
        milliseconds: The delays.
        spectrogram: The front end; by default the paper's.

    Returns:
        The task.

    Raises:
        UserError: If the data can't be read, or is no recordings of one channel.
    """
    source = sources.load(data, sound=True, defaults=_ONE_SECOND_OF_MONO)
    manipulation = manipulations.ITD(milliseconds, source.rate or 1)
    return Task(source, manipulation, milliseconds[0], spectrogram=spectrogram, name="itd")


def onset(data: Data = "sample") -> Task:
    """Exposure onset: red alone for 1/6 of training, red or green for 1/6, then blue too. Red is expected.

    Args:
        data: Images. Files are read as grey.

    Returns:
        The task.

    Raises:
        UserError: If the data can't be read, or is no grey images.
    """
    schedule = [Stage(1, ["red"]), Stage(1, ["red", "green"]), Stage(4)]
    architecture = {"filters": 24, "hidden": 384, "latent": 10}
    source = sources.load(data, sound=False, defaults=_GREY)
    return Task(source, manipulations.Colour(), "red", schedule=schedule, architecture=architecture, name="onset")


def vergence(data: Data = "sample") -> ActiveTask:
    """Turning two eyes onto a picture. The offset is the disparity in pixels, and the levels are those of `disparity`.

    Args:
        data: Images.

    Returns:
        The task.

    Raises:
        UserError: If the data can't be read, or is no images.
    """
    source, every_size = sources.load(data, sound=False), manipulations.Disparity(range(9))
    return ActiveTask(source, every_size, tested=manipulations.Disparity(), unit_name="pixels", name="vergence")


def orienting(data: Data = "sample", spectrogram: Spectrogram | None = None) -> ActiveTask:
    """Turning the head towards a sound. One offset is a delay of 20 ms, and the levels are those of `itd`.

    Args:
        data: Recordings. Files are read as one second of mono.
        spectrogram: The front end; by default the paper's.

    Returns:
        The task.

    Raises:
        UserError: If the data can't be read, or is no recordings of one channel.
    """
    source = sources.load(data, sound=True, defaults=_ONE_SECOND_OF_MONO)
    rate = source.rate or 1
    every_size, tested = manipulations.ITD(range(0, 161, 20), rate), manipulations.ITD(rate=rate)
    options: dict[str, Any] = {"unit_name": "ms", "spectrogram": spectrogram, "name": "orienting"}
    return ActiveTask(source, every_size, unit=20, tested=tested, **options)


class Preset(NamedTuple):
    """An experiment as settings name it.

    Attributes:
        make: Returns its task, from `data` and its own options.
        sound: Whether it needs recordings.
        reading: How it has its data read, where the user doesn't say otherwise.
    """

    make: Callable[..., Task]
    sound: bool = False
    reading: dict[str, Any] | None = None


PRESETS = {
    "disparity": Preset(disparity),
    "symmetry": Preset(symmetry),
    "itd": Preset(itd, sound=True, reading=_ONE_SECOND_OF_MONO),
    "onset": Preset(onset, reading=_GREY),
    "vergence": Preset(vergence),
    "orienting": Preset(orienting, sound=True, reading=_ONE_SECOND_OF_MONO),
}
