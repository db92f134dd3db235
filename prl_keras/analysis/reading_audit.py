"""The audit of a source: blank stimuli, what reading removed, and classes that differ in duration or padding."""

import numpy as np

from prl_keras.core.errors import listed
from prl_keras.pipelines.designs import Design
from prl_keras.pipelines.sources.picture_reading import PictureReading
from prl_keras.pipelines.sources.source import Source, Split

#: For each field of the notes: the share that is worth a finding, what removed it, and the setting that decides.
_PICTURE_LOSSES = {
    "cut": (0.01, "Cropping", "crop"),
    "mixed": (0.01, "Turning grey", "colour"),
}
_SOUND_LOSSES = {
    "cut": (0.01, "Cutting", "seconds"),
    "mixed": (0.01, "Mixing to mono", "mono"),
    # Nearly every recording has a little above any rate, and losing that is only a loss of resolution.
    "filtered": (0.1, "Resampling", "rate"),
}
_NAMES_SHOWN = 5


def reading_findings(source: Source) -> list[str]:
    """Look through all stimuli for blank ones, and for content that reading removed.

    Args:
        source: The stimuli.

    Returns:
        A sentence for each kind of finding, which names the first stimuli that it concerns.
    """
    splits, total = source.splits, sum(map(len, source.splits))
    names = _names(source)
    findings = []
    is_blank = np.concatenate([_is_blank(split) for split in splits])
    if is_blank.any():
        findings.append(
            f"{is_blank.sum():,} of the {total:,} stimuli are blank, and so easy for any learner: "
            f"{listed(names[is_blank], _NAMES_SHOWN)}."
        )
    if source.train.notes is None or source.test.notes is None:
        return findings

    notes = np.concatenate([np.asarray(split.notes) for split in splits])
    for field, (notable, cause, setting) in (_SOUND_LOSSES if source.rate else _PICTURE_LOSSES).items():
        worst_first = np.argsort(-notes[field], kind="stable")[: np.count_nonzero(notes[field] > notable)]
        if len(worst_first):
            findings.append(
                f"{cause} removed up to {notes[field].max():.0%} of the content of {len(worst_first):,} of the "
                f"{total:,} stimuli ({listed(names[worst_first], _NAMES_SHOWN)}); see the source's setting {setting}."
            )
    if notes["more_frames"].any():
        files = listed(names[notes["more_frames"]], _NAMES_SHOWN)
        findings.append(f"These files have several frames or pages, of which reading kept the first: {files}.")
    return findings


def extent_by_level(source: Source, design: Design) -> dict[str, np.ndarray]:
    """Measure how much of the window the stimuli of each level fill, over all stimuli.

    Args:
        source: The stimuli.
        design: Says which of them each level has.

    Returns:
        Each level's mean `duration` in seconds if they are sounds, or its mean share of `padding` if they are
        pictures of which any is padded. Otherwise nothing, as when all levels have the same stimuli.
    """
    splits = source.splits
    available = np.concatenate([design.availability(split) for split in splits])
    if available.all():
        return {}

    def means(values: np.ndarray) -> np.ndarray:
        return np.array([values[has_level].mean(dtype=float) for has_level in available.T])

    if source.rate:
        samples = np.concatenate([_sounding_samples(chunk) for split in splits for chunk in split.chunks()])
        return {"duration": means(samples / source.rate)}
    if isinstance(source.reading, PictureReading) and source.train.notes is not None and source.test.notes is not None:
        padding = np.concatenate([np.asarray(split.notes)["padding"] for split in splits])
        return {"padding": means(padding)} if padding.any() else {}
    return {}


def _names(source: Source) -> np.ndarray:
    if source.train.names is not None and source.test.names is not None:
        return np.concatenate([split.identifiers for split in source.splits])
    if len(source.splits) == 1:
        return np.array([f"row {row}" for row in source.test.rows])
    # An array with its own test split has two rows of each number.
    test_row = "row" if source.test.store is source.train.store else "test row"
    return np.array([*(f"row {row}" for row in source.train.rows), *(f"{test_row} {row}" for row in source.test.rows)])


def _is_blank(split: Split) -> np.ndarray:
    if np.prod(split.store.shape[1:]) == 1:  # a single number can't vary
        return np.zeros(len(split), bool)
    is_even = np.concatenate([np.ptp(chunk.reshape(len(chunk), -1), axis=1) == 0 for chunk in split.chunks()])
    return is_even if split.notes is None else is_even | split.notes["uniform"]


def _sounding_samples(waves: np.ndarray) -> np.ndarray:
    """Count the samples up to the last that isn't silent, which also finds padding that arrays came with."""
    sounding = waves != 0 if waves.ndim == 2 else np.asarray(waves.any(2))
    return np.where(sounding.any(1), sounding.shape[1] - sounding[:, ::-1].argmax(1), 0)
