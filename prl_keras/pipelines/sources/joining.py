"""Several sources as the classes of one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from prl_keras.core.errors import UserError, listed
from prl_keras.pipelines.sources.picture_reading import PictureReading
from prl_keras.pipelines.sources.reading import NOTE, Reading
from prl_keras.pipelines.sources.sound_reading import SoundReading
from prl_keras.pipelines.sources.source import Source, Split

#: Brings a batch of stimuli to a common shape.
Pad = Callable[[np.ndarray], np.ndarray]


class _Stacked:
    """Several splits, read as one store."""

    def __init__(self, splits: Sequence[Split], pad: Pad) -> None:
        self.splits, self.pad, self.starts = splits, pad, np.cumsum([0, *map(len, splits)])
        self.shape = (int(self.starts[-1]), *pad(splits[0].take([0])).shape[1:])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        result = np.empty((len(rows), *self.shape[1:]), np.float32)
        for split, start in zip(self.splits, self.starts, strict=False):
            inside = (rows >= start) & (rows < start + len(split))
            result[inside] = self.pad(split.take(rows[inside] - start))
        return result


def join_splits(splits: Sequence[Split], pad: Pad = np.asarray) -> Split:
    """Put splits one after another, without copying them.

    Args:
        splits: The splits.
        pad: Brings their stimuli to one shape, if they haven't one.

    Returns:
        A split whose labels say which of them each stimulus came from.
    """
    return Split.whole(_Stacked(splits, pad), np.repeat(range(len(splits)), list(map(len, splits))))


def all_stimuli(source: Source) -> Split:
    """Return both splits of a `source` as one, in the order of their store if they share one."""
    if len(source.splits) == 1:
        return source.test
    columns = {}
    for name in ("labels", "groups", "names", "notes", "items"):
        parts = [getattr(split, name) for split in source.splits]
        columns[name] = None if any(part is None for part in parts) else np.concatenate(parts)
    if source.train.store is not source.test.store:
        return replace(join_splits(source.splits), **columns)  # type: ignore[arg-type]
    rows = np.concatenate([source.train.rows, source.test.rows])
    return Split(source.train.store, rows, **columns).subset(np.argsort(rows))


def join_sources(sources: Mapping[str, Source]) -> Source:
    """Make each source one class of a new one.

    Sources that differ in aspect, colour, duration or channels are padded to the largest, as the files of one
    folder are.

    Args:
        sources: The sources, by the names of their classes.

    Returns:
        A source whose stimuli are named `class/stimulus`.

    Raises:
        UserError: If there are fewer than two, or they differ in kind, in their longer side or in their rate.
    """
    parts = list(sources.values())
    is_alike = len({(source.shape, source.rate) for source in parts}) == 1
    reading = _widest([source.reading for source in parts])
    if len(parts) < 2 or (reading is None and not is_alike):
        shapes = listed(f"{name} {source.shape}" for name, source in sources.items())
        raise UserError(f"Arms must be two or more sources of one kind, size and rate. Received: {shapes}.")
    pad: Pad = np.asarray if is_alike or reading is None else reading.pad

    def joined(splits: list[Split]) -> Split:
        names = [f"{name}/{each}" for name, split in zip(sources, splits, strict=True) for each in split.identifiers]
        notes = np.concatenate([_notes(split, reading) for split in splits])
        return replace(join_splits(splits, pad), names=np.array(names, object), notes=notes)

    train, test = joined([source.train for source in parts]), joined([source.test for source in parts])
    title = " and ".join(dict.fromkeys(source.name for source in parts))
    version = max(source.version for source in parts)
    return Source(title, train, test, tuple(sources), parts[0].rate, reading or Reading(), version)


def _widest(readings: list[Reading]) -> PictureReading | SoundReading | None:
    """Give a reading that holds the stimuli of all, if there is one."""
    pictures = [each for each in readings if isinstance(each, PictureReading)]
    if len(pictures) == len(readings) and len({max(each.height, each.width) for each in pictures}) == 1:
        height, width = max(each.height for each in pictures), max(each.width for each in pictures)
        of_files = next((each for each in pictures if not each.from_arrays), pictures[0])
        return replace(of_files, height=height, width=width, colour=any(each.colour for each in pictures))
    sounds = [each for each in readings if isinstance(each, SoundReading)]
    channels = {each.channels for each in sounds}
    if len(sounds) == len(readings) and len({each.rate for each in sounds}) == 1 and len(channels - {1}) <= 1:
        samples, from_arrays = max(each.samples for each in sounds), all(each.from_arrays for each in sounds)
        return SoundReading(sounds[0].rate, samples, max(channels), from_arrays)
    return None


def _notes(split: Split, reading: Reading | None) -> np.ndarray:
    notes = np.zeros(len(split), NOTE) if split.notes is None else split.notes.copy()
    if isinstance(reading, PictureReading):
        _, height, width, _ = split.store.shape
        notes["padding"] = 1 - (1 - notes["padding"]) * height * width / (reading.height * reading.width)
    return notes
