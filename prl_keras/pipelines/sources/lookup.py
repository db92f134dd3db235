"""From the `data` setting to a source."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from prl_keras.core.component import call_checked
from prl_keras.core.errors import UserError
from prl_keras.core.typed_tables import TABLE_SUFFIXES
from prl_keras.pipelines.sources.array_files import arrays
from prl_keras.pipelines.sources.bundled import sample_digits, sample_vowels
from prl_keras.pipelines.sources.cutting import excerpts, patches
from prl_keras.pipelines.sources.folders import find_files
from prl_keras.pipelines.sources.harmonic import chords, tones
from prl_keras.pipelines.sources.idx_files import IDX_NAME, idx
from prl_keras.pipelines.sources.image_files import images
from prl_keras.pipelines.sources.leaves import dead_leaves
from prl_keras.pipelines.sources.sound_files import sounds
from prl_keras.pipelines.sources.source import Source
from prl_keras.pipelines.sources.tfds_data import tfds

__all__ = ["load"]

_TFDS_NAMES = {"mnist": "mnist", "audiomnist": "audio_mnist"}
DIETS: dict[str, Callable[..., Source]] = {"dead-leaves": dead_leaves, "vowels": sample_vowels, "tones": tones}


def is_name(data: str) -> bool:
    """Tell a data set's name from a path.

    Args:
        data: The `data` setting.

    Returns:
        Whether it is a name.
    """
    return data == "sample" or data in _TFDS_NAMES or data.startswith("tfds:") or _is_diet(data)


def _is_diet(data: Any) -> bool:
    """These names may well be those of a user's own folders, which then come first."""
    return isinstance(data, str) and data in DIETS and not Path(data).exists()


def is_folder_of_files(data: Any) -> bool:
    """Return whether the setting `data` names a folder of pictures or recordings."""
    if not isinstance(data, str | os.PathLike) or (isinstance(data, str) and is_name(data)):
        return False
    path = Path(data).expanduser()
    return path.is_dir() and not any(IDX_NAME.fullmatch(file.name) for file in path.iterdir())


def load(
    data: str | Path | Source, sound: bool | None = None, *, defaults: Mapping[str, Any] | None = None, **options: Any
) -> Source:
    """Load the source that `data` names.

    Args:
        data: "sample", "dead-leaves", "vowels", "tones", "mnist", "audiomnist", "tfds:NAME", a folder of IDX files,
            pictures or recordings, a `.npy` or `.npz` file, or a table of chords. A source is returned as it is.
        sound: Whether recordings are wanted. It picks the sample, and settles a folder that has both kinds.
        defaults: Options that hold only if this kind of data has them, and `options` doesn't say otherwise.
        **options: For the function that reads this kind of data, such as `size` for `images`. With a number of
            `patches` or of `excerpts`, the function of that name cuts so many from a folder.

    Returns:
        The source.

    Raises:
        UserError: If there is no such data, it can't be read, or an option doesn't apply to it.

    Example:
        >>> load("sample").name
        'MNIST sample'
    """
    read, arguments = _reader(data, sound)
    for name, cut, whole in (("patches", patches, images), ("excerpts", excerpts, sounds)):
        if name in options and read is whole:
            read, arguments = cut, {**arguments, "count": options.pop(name)}
    return call_checked(read, {**arguments, **options}, **(defaults or {}))


def _reader(data: str | Path | Source, sound: bool | None) -> tuple[Callable[..., Source], dict[str, Any]]:
    """Give the function that reads this data, and the argument that names the data to it."""
    if isinstance(data, Source):
        return lambda: data, {}
    if not isinstance(data, str | os.PathLike):
        raise UserError(f"data must be a name or a path, in quotes if it looks like a number. Received: {data!r}.")
    if data == "sample":
        return sample_vowels if sound else sample_digits, {}
    if _is_diet(data):
        return DIETS[str(data)], {}
    if isinstance(data, str) and is_name(data):
        return tfds, {"name": _TFDS_NAMES.get(data, data.removeprefix("tfds:"))}
    path = Path(data).expanduser()
    if path.is_file() and path.suffix.lower() in (".npy", ".npz"):
        return arrays, {"stimuli": path}
    if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
        return chords, {"table": path}
    if not path.is_dir():
        raise UserError(
            f"data must be sample, {', '.join([*DIETS, *_TFDS_NAMES])}, tfds:NAME, a folder, or a file of arrays. "
            f"There is no such folder or file: {str(data)!r}."
        )
    if any(IDX_NAME.fullmatch(file.name) for file in path.iterdir()):
        return idx, {"path": path}
    if sound is None:
        found = find_files(path)
        sound = bool(found["recording"])
        if sound and found["picture"]:
            examples = " and ".join(next(iter(files)) for files in (found["picture"], found["recording"]))
            raise UserError(
                f"{path} holds both pictures and recordings, such as {examples}. "
                "Set the source's sound to true or false."
            )
    return sounds if sound else images, {"path": path}
