"""From the `data` setting to a source."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from prl_keras.core.component import call_checked
from prl_keras.core.errors import UserError
from prl_keras.pipelines.sources.array_files import arrays
from prl_keras.pipelines.sources.bundled import sample_digits, sample_vowels
from prl_keras.pipelines.sources.folders import find_files
from prl_keras.pipelines.sources.idx_files import IDX_NAME, idx
from prl_keras.pipelines.sources.image_files import images
from prl_keras.pipelines.sources.sound_files import sounds
from prl_keras.pipelines.sources.source import Source
from prl_keras.pipelines.sources.tfds_data import tfds

__all__ = ["load"]

_TFDS_NAMES = {"mnist": "mnist", "audiomnist": "audio_mnist"}


def is_name(data: str) -> bool:
    """Tell a data set's name from a path.

    Args:
        data: The `data` setting.

    Returns:
        Whether it is a name.
    """
    return data == "sample" or data in _TFDS_NAMES or data.startswith("tfds:")


def load(
    data: str | Path | Source, sound: bool | None = None, *, defaults: Mapping[str, Any] | None = None, **options: Any
) -> Source:
    """Load the source that `data` names.

    Args:
        data: "sample", "mnist", "audiomnist", "tfds:NAME", a folder of IDX files, pictures or recordings, or
            a `.npy` or `.npz` file. A source is returned as it is.
        sound: Whether recordings are wanted. It picks the sample, and settles a folder that has both kinds.
        defaults: Options that hold only if this kind of data has them, and `options` doesn't say otherwise.
        **options: For the function that reads this kind of data, such as `size` for `images`.

    Returns:
        The source.

    Raises:
        UserError: If there is no such data, it can't be read, or an option doesn't apply to it.

    Example:
        >>> load("sample").name
        'MNIST sample'
    """
    read, arguments = _reader(data, sound)
    return call_checked(read, {**arguments, **options}, **(defaults or {}))


def _reader(data: str | Path | Source, sound: bool | None) -> tuple[Callable[..., Source], dict[str, Any]]:
    """Give the function that reads this data, and the argument that names the data to it."""
    if isinstance(data, Source):
        return lambda: data, {}
    if not isinstance(data, str | os.PathLike):
        raise UserError(f"data must be a name or a path, in quotes if it looks like a number. Received: {data!r}.")
    if data == "sample":
        return sample_vowels if sound else sample_digits, {}
    if isinstance(data, str) and is_name(data):
        return tfds, {"name": _TFDS_NAMES.get(data, data.removeprefix("tfds:"))}
    path = Path(data).expanduser()
    if path.is_file() and path.suffix.lower() in (".npy", ".npz"):
        return arrays, {"stimuli": path}
    if not path.is_dir():
        raise UserError(
            f"data must be sample, {', '.join(_TFDS_NAMES)}, tfds:NAME, a folder, or a .npy or .npz file. "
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
