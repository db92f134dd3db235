"""Data sets of TensorFlow Datasets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from prl_keras.core.errors import UserError, unknown
from prl_keras.pipelines.sources.disk import cached
from prl_keras.pipelines.sources.image_files import fit_pixels, image_shape
from prl_keras.pipelines.sources.sound_files import RATE, fit_wave, window
from prl_keras.pipelines.sources.source import Source, Split, as_float

__all__ = ["tfds"]


def prepared_builder(name: str, data_dir: str | Path | None, local_route: str) -> Any:
    """The TFDS builder of that name, with its data on disk: downloaded and prepared, if it wasn't."""
    import tensorflow_datasets

    from prl_keras.pipelines.sources import audiomnist_builder  # noqa: F401  (importing registers it)

    try:
        builder = tensorflow_datasets.builder(name, data_dir=data_dir)
        builder.download_and_prepare(
            download_config=tensorflow_datasets.download.DownloadConfig(try_download_gcs=False)
        )
    except tensorflow_datasets.core.registered.DatasetNotFoundError:
        known = tensorflow_datasets.list_builders(with_community_datasets=False)
        raise UserError(f"{unknown('TFDS data set', name, known)} {local_route}") from None
    except Exception as error:  # network, checksum and registry errors share no base class
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        raise UserError(f"TensorFlow Datasets could not provide {name!r} ({cause}). {local_route}") from error
    return builder


def tfds(
    name: str,
    size: int | Sequence[int] | None = None,
    colour: bool | None = None,
    *,
    column: str = "label",
    rate: int = RATE,
    seconds: float = 1.0,
    data_dir: str | Path | None = None,
    test_share: float = 0.2,
    split_seed: int = 0,
) -> Source:
    """A TFDS data set of images or audio. TFDS downloads it on first use.

    Its `test` split is used, or else its `validation` split, or else `test_share` is held out. Images keep
    their size and colour unless told; `column` is the feature that holds the classes.
    """
    route = "To use data that is on disk, pass its path: a folder of IDX files, images or recordings, or an array file."
    builder = prepared_builder(name, data_dir, route)
    features = dict(builder.info.features.items())
    kinds = {type(feature).__name__: key for key, feature in reversed(features.items())}
    key = "image" if "image" in features else kinds.get("Image", kinds.get("Audio"))
    if key is None or "train" not in builder.info.splits:
        raise UserError(f"tfds:{name} needs a train split with an image or audio feature. It has {sorted(features)}.")
    if column != "label" and not hasattr(features.get(column), "names"):
        raise unknown(f"class feature of tfds:{name}", column, [k for k, f in features.items() if hasattr(f, "names")])
    classes = tuple(getattr(features.get(column), "names", ()))
    is_sound = key == kinds.get("Audio")
    shape = (window(rate, seconds),) if is_sound else _image_shape(name, features[key].shape, size, colour)
    if is_sound and not features[key].sample_rate:
        raise UserError(f"tfds:{name} doesn't state its sample rate. {route}")

    def convert(values: np.ndarray) -> np.ndarray:
        if not is_sound:
            pixels = as_float(values)
            return fit_pixels(pixels[..., :3] * pixels[..., 3:] if pixels.shape[2] == 4 else pixels, shape)  # type: ignore[arg-type]
        wave = values.astype(np.float32) / (1 if values.dtype.kind == "f" else 32768)
        return fit_wave(wave.reshape(len(wave), -1).mean(1), features[key].sample_rate, rate, shape[0])

    def read(split: str) -> Split:
        state = [(file.name, file.stat().st_mtime_ns) for file in sorted(Path(builder.data_dir).iterdir())]

        def column_of(feature: str, change: Any, row_shape: tuple[int, ...], dtype: type) -> Any:
            def rows() -> Iterator[np.ndarray]:
                examples = builder.as_dataset(split=split).map(lambda example: example[feature])
                return map(change, examples.as_numpy_iterator())

            return cached((builder.data_dir, split, feature, rate), state, row_shape, dtype, rows)

        store = column_of(key, convert, shape, np.float32 if is_sound else np.uint16)
        labels = column_of(column, np.asarray, (1,), np.int64)[np.arange(store.shape[0])][:, 0] if classes else None
        return Split.whole(store, labels)

    train = read("train")
    for split in ("test", "validation"):
        # Some test splits hide their labels as -1.
        if split in builder.info.splits and ((test := read(split)).labels is None or test.labels.min() >= 0):
            break
    else:
        train, test = train.divide(test_share, split_seed)
    source = Source(f"tfds:{name}", train, test, classes, rate if is_sound else None)
    return replace(source, name={"mnist": "MNIST", "audio_mnist": "AudioMNIST"}.get(name, source.name))


def _image_shape(name: str, native: tuple[Any, ...], size: Any, colour: bool | None) -> tuple[int, int, int]:
    if size is None and None in native[:2]:
        raise UserError(f"The images of tfds:{name} vary in size. Pass size=..., the side to bring them to.")
    return image_shape(native[:2] if size is None else size, native[2] != 1 if colour is None else colour)
