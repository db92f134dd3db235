"""Data sets of TensorFlow Datasets."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from prl_keras.core.errors import UserError, listed, unknown
from prl_keras.pipelines.sources.disk import cached, cached_with_notes
from prl_keras.pipelines.sources.picture_decoding import Picture
from prl_keras.pipelines.sources.picture_reading import MID_GREY, Background, choose_picture_reading, picture_version
from prl_keras.pipelines.sources.reading import Reading, as_float
from prl_keras.pipelines.sources.sound_decoding import distinct_channels
from prl_keras.pipelines.sources.sound_reading import RATE, choose_sound_reading, sound_version
from prl_keras.pipelines.sources.source import Source, Split
from prl_keras.pipelines.sources.tfds_preparation import cause_of, prepared_builder

__all__ = ["tfds"]

_ROUTE = "To use data that is on disk, pass its path: a folder of IDX files, images or recordings, or an array file."
_TITLES = {"mnist": "MNIST", "audio_mnist": "AudioMNIST"}


def tfds(
    name: str,
    size: int | Sequence[int] | None = None,
    colour: bool | None = None,
    *,
    background: Background = MID_GREY,
    crop: bool = False,
    column: str | None = None,
    rate: int = RATE,
    seconds: float | None = None,
    mono: bool | None = None,
    data_dir: str | Path | None = None,
    test_share: float = 0.2,
    split_seed: int = 0,
) -> Source:
    """Read a TFDS data set of images or audio. TFDS downloads it on first use.

    Its `test` split is used, or else its `validation` split, or else `test_share` is held out.

    Args:
        name: Its name in TFDS.
        size: As for `images`; by default the images keep their size.
        colour: As for `images`; by default they keep their channels.
        background: As for `images`.
        crop: As for `images`.
        column: The feature that gives each example one class. By default it is `label`, if that does.
        rate: As for `sounds`.
        seconds: As for `sounds`.
        mono: As for `sounds`.
        data_dir: Where TFDS keeps its data.
        test_share: The share held out, if the data set has only a train split.
        split_seed: Fixes which examples are held out.

    Returns:
        The stimuli, which are decoded once and then kept on disk.

    Raises:
        UserError: If the data set can't be had, has neither images nor audio, or doesn't suit a setting.
    """
    builder = prepared_builder(name, data_dir, _ROUTE)
    features = dict(builder.info.features.items())
    kinds = {type(feature).__name__: key for key, feature in reversed(features.items())}
    key = "image" if "image" in features else kinds.get("Image", kinds.get("Audio"))
    if key is None or "train" not in builder.info.splits:
        raise UserError(f"tfds:{name} needs a train split with an image or audio feature. It has {listed(features)}.")
    class_key = _class_feature(name, features, column)
    splits, labels = _splits_and_labels(name, builder, class_key)

    stimuli, is_sound = _Feature(name, builder, key, splits), key == kinds.get("Audio")
    if is_sound:
        reading, decoded, version = _read_sounds(stimuli, rate, seconds, mono)
    else:
        reading, decoded, version = _read_pictures(stimuli, size, colour, background, crop)
    if class_key is None and hasattr(features.get("label"), "names"):
        version = 2  # version 1 took classes from a feature with several for each example

    parts = [Split.whole(store, own, notes=notes) for (store, notes), own in zip(decoded, labels, strict=True)]
    train, test = parts if len(parts) == 2 else parts[0].divide(test_share, split_seed)
    classes = () if class_key is None else tuple(features[class_key].names)
    return Source(_TITLES.get(name, f"tfds:{name}"), train, test, classes, rate if is_sound else None, reading, version)


#: For each split, its stimuli on disk and their notes.
_Decoded = list[tuple[Any, np.ndarray]]


class _Feature:
    """One feature of a prepared data set, in some of its splits. What is made of it is cached."""

    def __init__(self, name: str, builder: Any, key: str, splits: list[str]) -> None:
        self.name, self.builder, self.key = name, builder, key
        self.spec = builder.info.features[key]
        self.counts = {split: builder.info.splits[split].num_examples for split in splits}
        self.state = [(file.name, file.stat().st_mtime_ns) for file in sorted(Path(builder.data_dir).iterdir())]

    def _values(self, *splits: str) -> Iterator[np.ndarray]:
        try:
            for split in splits:
                examples = self.builder.as_dataset(split=split).map(lambda example: example[self.key])
                yield from examples.as_numpy_iterator()
        except Exception as error:  # a feature's decoder may need any package
            raise UserError(f"TensorFlow Datasets could not decode {self.name!r} ({cause_of(error)}).") from error

    def survey(self, subject: str, columns: int, look: Callable[[np.ndarray], Any]) -> np.ndarray:
        """Give `columns` whole numbers on each example of all splits."""
        what, count = (self.builder.data_dir, self.key, list(self.counts), subject), sum(self.counts.values())
        facts = cached(what, self.state, (count, columns), np.int64, lambda: map(look, self._values(*self.counts)))
        return facts[np.arange(count)]

    def decode(self, reading: Any, dtype: type, fit: Callable[[np.ndarray], Any]) -> _Decoded:
        """Give each split's stimuli and notes, as `fit` makes them of the examples."""

        def of_split(split: str) -> tuple[Any, np.ndarray]:
            what, shape = (self.builder.data_dir, self.key, split, reading), (self.counts[split], *reading.shape)
            return cached_with_notes(what, self.state, shape, dtype, lambda: map(fit, self._values(split)))

        return [of_split(split) for split in self.counts]


def _class_feature(name: str, features: dict[str, Any], column: str | None) -> str | None:
    # A sequence of classes has `names` too, but it has an axis.
    with_names = [key for key, feature in features.items() if hasattr(feature, "names")]
    single = [key for key in with_names if features[key].shape == ()]
    if column is None:
        return "label" if "label" in single else None
    if column in single:
        return column
    if column in with_names:
        raise UserError(
            f"The feature {column!r} of tfds:{name} gives each example several labels, and a stimulus has one class. "
            f"Features with one: {listed(single) or 'none'}."
        )
    raise unknown(f"class feature of tfds:{name}", column, single)


def _splits_and_labels(name: str, builder: Any, class_key: str | None) -> tuple[list[str], list[Any]]:
    """Give the train split and any split to test on, and their labels."""
    splits: list[str] = []
    labels = []
    for split in ("train", "test", "validation"):
        if split not in builder.info.splits or len(splits) == 2:
            continue
        own = None if class_key is None else _Feature(name, builder, class_key, [split]).survey("labels", 1, int)[:, 0]
        is_hidden = split != "train" and own is not None and own.min() < 0  # some test splits have only -1
        if not is_hidden:
            splits.append(split)
            labels.append(own)
    return splits, labels


def _read_pictures(
    feature: _Feature, size: int | Sequence[int] | None, colour: bool | None, background: Background, crop: bool
) -> tuple[Reading, _Decoded, int]:
    *own_size, own_channels = feature.spec.shape
    if size is None and None in own_size:
        raise UserError(f"The images of tfds:{feature.name} vary in size. Pass size=..., their longer side.")
    size = own_size if size is None else size
    colour = own_channels not in (1, 2) if colour is None else colour

    def survey() -> np.ndarray:
        # The third column would say which images have colour, but that is settled.
        return feature.survey("sizes and maxima", 3, lambda values: (*values.shape[:2], values.max()))

    reading = choose_picture_reading(survey, size, colour, background, crop)
    is_binary = np.issubdtype(feature.spec.np_dtype, np.integer) and survey()[:, 2].max() == 1

    def fit(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pixels = values.astype(np.float32) if is_binary else as_float(values)
        if not (pixels.min() >= 0 and pixels.max() <= 1):
            raise UserError(
                f"The images of tfds:{feature.name} don't lie between 0 and 1, so their white is unknown. "
                "Pass them to prl.sources.arrays with a value_range."
            )
        has_alpha = pixels.shape[2] in (2, 4)
        return reading.fit(Picture(pixels[..., :-1], pixels[..., -1:]) if has_alpha else Picture(pixels))

    decoded = feature.decode(reading, np.uint16, fit)
    notes = np.concatenate([notes for _, notes in decoded])
    return reading, decoded, 2 if is_binary else picture_version(reading, notes, size, colour)


def _read_sounds(
    feature: _Feature, rate: int, seconds: float | None, mono: bool | None
) -> tuple[Reading, _Decoded, int]:
    own_rate = feature.spec.sample_rate
    if not own_rate:
        raise UserError(f"tfds:{feature.name} doesn't state its sample rate. {_ROUTE}")

    def wave(values: np.ndarray) -> np.ndarray:
        full_scale = 1 if values.dtype.kind == "f" else 32768
        return values.astype(np.float32).reshape(len(values), -1) / full_scale

    def survey() -> np.ndarray:
        return feature.survey("waves", 3, lambda values: (len(values), own_rate, distinct_channels(wave(values))))

    reading = choose_sound_reading(lambda: survey()[:, :2], lambda: survey()[:, 2], rate, seconds, mono)
    decoded = feature.decode(reading, np.float32, lambda values: reading.fit(wave(values), own_rate))
    return reading, decoded, sound_version(reading, seconds)
