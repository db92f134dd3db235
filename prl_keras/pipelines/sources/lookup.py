"""From the `data` setting to a source."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from prl_keras.core.component import call_checked
from prl_keras.core.errors import UserError
from prl_keras.pipelines.sources import image_files, sound_files
from prl_keras.pipelines.sources.array_files import arrays
from prl_keras.pipelines.sources.bundled import sample_digits, sample_vowels
from prl_keras.pipelines.sources.folders import find_files
from prl_keras.pipelines.sources.idx_files import IDX_NAME, idx
from prl_keras.pipelines.sources.source import Source
from prl_keras.pipelines.sources.tfds_data import tfds

__all__ = ["load"]

#: From a name for `data` to a function of the `source` settings. `sound` says whether recordings are wanted.
NAMED: dict[str, Callable[[dict[str, Any], bool | None], Source]] = {
    "sample": lambda options, sound: call_checked(sample_vowels if sound else sample_digits, options),
    "mnist": lambda options, sound: call_checked(tfds, {"name": "mnist", **options}),
    "audiomnist": lambda options, sound: call_checked(tfds, {"name": "audio_mnist", **options}),
}


def is_name(data: str) -> bool:
    return data in NAMED or data.startswith("tfds:")


def load(data: str | Path | Source, sound: bool | None = None, **options: Any) -> Source:
    """The source that `data` names: "sample", "mnist", "audiomnist", "tfds:NAME", or a path.

    Args:
        data: A path is a folder of IDX files, images or recordings, or a `.npy` or `.npz` file.
        sound: Whether recordings are wanted. It picks the sample, and settles a folder that has both kinds.
        **options: For the function that reads this kind of data, such as `size` for `images`.
    """
    if isinstance(data, Source):
        return call_checked(lambda: data, options)
    if not isinstance(data, str | os.PathLike):
        raise UserError(f"data must be a name or a path, in quotes if it looks like a number. Received: {data!r}.")
    if isinstance(data, str) and data in NAMED:
        return NAMED[data](options, sound)
    if isinstance(data, str) and data.startswith("tfds:"):
        return call_checked(tfds, {"name": data.removeprefix("tfds:"), **options})
    path = Path(data).expanduser()
    if path.is_file() and path.suffix.lower() in (".npy", ".npz"):
        return call_checked(arrays, {"stimuli": path, **options})
    if not path.is_dir():
        raise UserError(
            f"data must be {', '.join(NAMED)}, tfds:NAME, a folder, or a .npy or .npz file. "
            f"There is no such folder or file: {str(data)!r}."
        )
    if any(IDX_NAME.fullmatch(file.name) for file in path.iterdir()):
        return call_checked(idx, {"path": path, **options})
    if sound is None:
        sound = bool(find_files(path, sound_files.EXTENSIONS))
        if sound and find_files(path, image_files.EXTENSIONS):
            raise UserError(f"{path} holds both pictures and recordings. Set the source's sound to true or false.")
    return call_checked(sound_files.sounds if sound else image_files.images, {"path": path, **options})
