"""Stimuli that are already arrays: in memory, or in `.npy` and `.npz` files."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from prl_keras.core.errors import UserError, check_choice, check_number, listed
from prl_keras.pipelines.sources.labels import encode_labels, has_mixed_spellings, unify_spellings
from prl_keras.pipelines.sources.picture_reading import MAX_SIDE
from prl_keras.pipelines.sources.pixels import luma, share_in_colour
from prl_keras.pipelines.sources.reading import check_switch, new_note
from prl_keras.pipelines.sources.sound_decoding import distinct_channels
from prl_keras.pipelines.sources.sound_reading import MAX_CHANNELS, channels_to_keep, share_in_channels
from prl_keras.pipelines.sources.source import Source, Split

__all__ = ["arrays"]

_LAYOUTS = ("NHW", "NHWC", "NCHW", "ND", "NT", "NTC", "NCT")
_STIMULI = ("x", "x_train", "images", "stimuli")
_LABELS = ("y", "y_train", "labels")


class _Scaled:
    """Rows of an array in the standard layout and range, converted as they are read."""

    def __init__(self, values: np.ndarray, layout: str, low: float, high: float, channels: int | None = None) -> None:
        self.values, self.layout, self.low, self.high, self.channels = values, layout, low, high, channels
        self.shape = (len(values), *self[np.arange(0)].shape[1:])

    def with_own_channels(self, rows: np.ndarray) -> np.ndarray:
        """Give the rows with a last axis for their channels, unless they are vectors."""
        values = np.asarray(self.values[rows], np.float32)
        values = (values - np.float32(self.low)) / np.float32(self.high - self.low)
        if "C" in self.layout:
            return np.moveaxis(values, self.layout.index("C"), -1)
        return values if self.layout == "ND" else values[..., None]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        values, is_sound = self.with_own_channels(rows), "T" in self.layout
        if self.channels == 1 and is_sound:
            return values.mean(2)
        if self.channels in (None, values.shape[-1]):
            return values
        return luma(values) if self.channels == 1 else values.repeat(self.channels, -1)

    def notes(self) -> np.ndarray | None:
        """Note what turning each stimulus grey or mono loses, if that is done."""
        if self.channels != 1 or self.with_own_channels(np.arange(0)).shape[-1] == 1:
            return None
        measure = share_in_channels if "T" in self.layout else share_in_colour
        stimuli = (self.with_own_channels(np.array([row]))[0] for row in range(len(self.values)))
        return np.array([new_note(mixed=measure(stimulus)) for stimulus in stimuli])


def arrays(
    stimuli: Any,
    labels: Any = None,
    *,
    layout: str | None = None,
    value_range: Sequence[float] | None = None,
    rate: int | None = None,
    colour: bool | None = None,
    mono: bool | None = None,
    groups: Any = None,
    test_share: float = 0.2,
    split_seed: int = 0,
    name: str | None = None,
) -> Source:
    """Take an array of stimuli, or read a `.npy` or `.npz` file. A `.npy` file is not read whole.

    A `.npz` file holds one array, or `x` (also `images`, `stimuli`, `x_train`) with, if it likes, `y`
    (`labels`, `y_train`), `groups`, and its own test split in `x_test` and `y_test`.

    Args:
        stimuli: The array or path.
        labels: A class for each stimulus.
        layout: "NHW", "NHWC" or "NCHW" for images, "ND" for vectors, "NT", "NTC" or "NCT" for sounds.
            Needed when the shape allows more than one.
        value_range: The values of black and white. Needed unless the values are floats in [0, 1], or 8-
            or 16-bit integers that use their range.
        rate: Samples a second, for sounds.
        colour: False turns RGB images grey, and True gives grey ones three channels.
        mono: Whether to mix the channels of sounds. By default they are kept if they differ anywhere.
        groups: A group for each stimulus; a group is never split up.
        test_share: The share held out.
        split_seed: Fixes which stimuli are held out.
        name: What figures call the data.

    Returns:
        The stimuli. Each is known by its row in the array, or in `x_test`.

    Raises:
        UserError: If the file can't be read, the axes or the range are ambiguous, or the labels don't fit.

    Example:
        >>> source = arrays(np.zeros((10, 8, 8)), ["cat", "dog"] * 5)
        >>> source.shape, source.classes, len(source.test)
        ((8, 8, 1), ('cat', 'dog'), 2)
    """
    test = test_labels = None
    if isinstance(stimuli, str | Path):
        name = name or Path(stimuli).name
        found = _load(Path(stimuli).expanduser())
        stimuli = next(found[key] for key in _STIMULI if key in found)
        labels = next((found[key] for key in _LABELS if key in found), None) if labels is None else labels
        groups = found.get("groups") if groups is None else groups
        test, test_labels = found.get("x_test"), found.get("y_test")
    parts = [np.asanyarray(part) for part in (stimuli, test) if part is not None]
    layout = _layout(parts[0].shape, layout, rate)
    low, high = _value_range(parts, layout, value_range)
    channels = _channels(parts, layout, colour, mono)
    stores = [_Scaled(part, layout, low, high, channels) for part in parts]
    if "H" in layout and max(stores[0].shape[1:3]) > MAX_SIDE:
        raise UserError(f"Images may be at most {MAX_SIDE} pixels a side. Received: shape {parts[0].shape}.")

    classes: tuple[str, ...] = ()
    columns: list[Any] = [None, None]
    if labels is not None:
        given = zip((labels, test_labels), parts, strict=False)
        labels = np.concatenate([_column("labels", column, len(part)) for column, part in given])
        indices, classes = encode_labels(labels)
        columns = np.split(indices, [len(parts[0])])
    groups = None if groups is None else _column("groups", groups, len(parts[0]))
    version = 2 if has_mixed_spellings(labels) or has_mixed_spellings(groups) else 1
    groups = None if groups is None else unify_spellings(groups)

    whole = Split.whole(stores[0], columns[0], groups, notes=stores[0].notes())
    if test is None:
        splits = whole.divide(test_share, split_seed)
    else:
        splits = whole, Split.whole(stores[1], columns[1], notes=stores[1].notes())
    return Source(name or "arrays", *splits, classes, rate, version=version)


def _channels(parts: list[np.ndarray], layout: str, colour: bool | None, mono: bool | None) -> int | None:
    """Give the number of channels to bring the stimuli to, or None to leave them as they are."""
    check_switch("colour", colour)
    check_switch("mono", mono)
    own = parts[0].shape[layout.index("C")] if "C" in layout else 1
    if "T" in layout:
        if own > 1 and mono is None:
            waves = (wave for part in parts for wave in np.moveaxis(part, layout.index("C"), -1))
            own = own if any(distinct_channels(wave) > 1 for wave in waves) else 1
        return channels_to_keep(own, mono)
    if "H" in layout and colour is not None and own in (1, 3):
        return 3 if colour else 1
    return None


def _column(name: str, values: Any, count: int) -> np.ndarray:
    values = np.asarray(values)
    if values.shape not in ((count,), (count, 1)):
        raise UserError(f"{name} must have one entry for each of {count} stimuli. Received: shape {values.shape}.")
    return values.reshape(count)


def _load(path: Path) -> dict[str, np.ndarray]:
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return {"x": content}
        with content:
            found = {key.lower(): content[key] for key in content.files}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read {path} as arrays of numbers or text: {str(error).split('. ')[0]}.") from error
    if len(found) == 1:
        return {"x": next(iter(found.values()))}
    known = {*_STIMULI, *_LABELS, "groups", "x_test", "y_test"}
    if sum(key in found for key in _STIMULI) != 1 or not set(found) <= known:
        raise UserError(
            f"{path} holds {listed(sorted(found))}. Name its arrays x, and if it has them y, groups, x_test, y_test."
        )
    return found


def _layout(shape: tuple[int, ...], layout: str | None, rate: int | None) -> str:
    if rate is not None:
        check_number("rate", rate, 1000, 96_000, whole=True)
        layout = layout or _sound_layout(shape)
    if layout is None:
        if len(shape) == 3 and shape[2] > 4:
            return "NHW"
        if len(shape) == 4 and (shape[1] <= 4) != (shape[3] <= 4):
            return "NHWC" if shape[3] <= 4 else "NCHW"
        raise UserError(
            f"The axes of an array of shape {shape} are ambiguous. Pass layout='NHW', 'NHWC' or 'NCHW' for "
            "images, layout='ND' for vectors, or rate=... for sounds."
        )
    check_choice("layout", layout, _LAYOUTS)
    if len(layout) != len(shape) or not all(shape) or ("T" in layout) != (rate is not None):
        raise UserError(
            f"layout={layout!r} doesn't suit shape {shape} and rate={rate}. Sounds, and only they, have a rate."
        )
    return layout


def _sound_layout(shape: tuple[int, ...]) -> str:
    if len(shape) != 3:
        return "NT"
    if (shape[1] <= MAX_CHANNELS) == (shape[2] <= MAX_CHANNELS):
        raise UserError(f"The axes of sounds of shape {shape} are ambiguous. Pass layout='NTC' or 'NCT'.")
    return "NTC" if shape[2] <= MAX_CHANNELS else "NCT"


def _value_range(parts: list[np.ndarray], layout: str, given: Sequence[float] | None) -> tuple[float, float]:
    dtype = parts[0].dtype
    if dtype.kind not in "buif" or any(part.dtype != dtype or part.ndim != len(layout) for part in parts):
        raise UserError(
            f"Stimuli must be real numbers of one type and layout. Received: {[p.dtype.name for p in parts]}."
        )
    least, most = min(float(part.min()) for part in parts), max(float(part.max()) for part in parts)
    if not all(np.isfinite([part.min(), part.max()]).all() for part in parts):
        raise UserError("The stimuli hold values that aren't finite numbers.")
    if given is not None:
        if len(given) != 2 or not (given[0] <= least <= most <= given[1] and given[0] < given[1]):
            raise UserError(f"value_range must span the values, {least:g} to {most:g}. Received: {given}.")
        middle = (given[0] + given[1]) / 2
        return (middle if "T" in layout else given[0]), given[1]
    if dtype.kind in "fb" and ("H" not in layout or 0 <= least <= most <= 1):
        return 0, 1
    if "T" in layout and dtype == np.int16:
        return 0, 32768
    if "T" not in layout and ((dtype == np.uint8 and most > 1) or (dtype == np.uint16 and most > 2**15)):
        return 0, np.iinfo(dtype).max
    raise UserError(
        f"The stimuli are {dtype} from {least:g} to {most:g}, so their full range is ambiguous. "
        "Pass value_range=[low, high], such as [0, 255]."
    )
