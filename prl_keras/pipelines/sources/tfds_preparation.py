"""Having TensorFlow Datasets download and prepare a data set, and saying why if it can't."""

import re
from pathlib import Path
from typing import Any

from filelock import FileLock

from prl_keras.core.errors import UserError, unknown
from prl_keras.pipelines.sources.disk import cache_folder


def prepared_builder(name: str, data_dir: str | Path | None, local_route: str) -> Any:
    """Download and prepare a data set, unless that was done before.

    Args:
        name: Its name in TFDS.
        data_dir: Where TFDS keeps its data; None is TFDS's default.
        local_route: A sentence for errors, on how to do without TFDS.

    Returns:
        Its builder, with the data on disk.

    Raises:
        UserError: If there is no such data set, or it can't be had.
    """
    import tensorflow_datasets

    from prl_keras.pipelines.sources import audiomnist_builder  # noqa: F401  (importing registers it)

    try:
        builder = tensorflow_datasets.builder(name, data_dir=data_dir)
        if not builder.is_prepared():
            with _preparation_lock(builder):
                # A fresh builder, since another process may have prepared the data while this one waited.
                builder = tensorflow_datasets.builder(name, data_dir=data_dir)
                config = tensorflow_datasets.download.DownloadConfig(try_download_gcs=False)
                builder.download_and_prepare(download_config=config)
    except tensorflow_datasets.core.registered.DatasetNotFoundError:
        known = tensorflow_datasets.list_builders(with_community_datasets=False)
        raise UserError(f"{unknown('TFDS data set', name, known)} {local_route}") from None
    except Exception as error:  # network, checksum and registry errors share no base class
        raise UserError(f"TensorFlow Datasets could not provide {name!r} ({cause_of(error)}). {local_route}") from error
    return builder


def _preparation_lock(builder: Any) -> FileLock:
    """Processes that prepare one data set at once would move each other's files."""
    root = str(builder.data_dir_root)
    folder = cache_folder() if "://" in root else Path(root)  # a bucket has no locks
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / f".{builder.name}.lock")


def cause_of(error: BaseException) -> str:
    """Say in a few words why TFDS failed.

    Args:
        error: What it raised.

    Returns:
        The package or program that is missing, which TFDS buries in other errors, or else the first line.
    """
    link: BaseException | None = error
    while link is not None:
        # By its text, since TensorFlow passes on nothing else of an error in a pipeline.
        module = re.search(r"No module named '(\w+)", str(link))
        if module:
            return f"it needs the Python module {module[1]}, which isn't installed"
        program = re.search(r"No such file or directory: '(ffmpeg|ffprobe)'", str(link))
        if program:
            return f"it needs the program {program[1]}, which isn't installed"
        link = link.__cause__ or link.__context__
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
