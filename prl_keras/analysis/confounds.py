"""What else differs between a task's levels, found before any training."""

import hashlib
import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import tensorflow as tf

from prl_keras.analysis.diet_audit import diet_findings, identical_versions
from prl_keras.analysis.measurement import most_at_once
from prl_keras.analysis.reading_audit import extent_by_level, reading_findings
from prl_keras.pipelines.designs import Conditions
from prl_keras.pipelines.sources.joining import all_stimuli
from prl_keras.pipelines.sources.source import Split
from prl_keras.tasks.task import Task

__all__ = ["Audit", "audit"]

NOTABLE = 0.05
NOTABLE_CUT = 0.01
MOSTLY_CUT = 2 / 3  # a round aperture takes less than this of a square, and more of a wide picture
_MEANINGS = {
    "energy": ("Energy", "the compression priority divides by it"),
    "intensity": ("Mean intensity", "darker inputs are easier for any learner"),
    "contrast": ("Contrast", "flatter inputs are easier for any learner"),
    "sharpness": ("Sharpness", "blur, from interpolation too, lowers any learner's error"),
    "duration": ("Duration", "the rest is padded with silence, which is easier for any learner"),
}
_SHARES = {
    "cut_off": "Level {} cuts off {:.1%} of the content, and level {} {:.1%}.",
    "padding": "Level {} is {:.1%} padding, and level {} {:.1%}; padding is easy for any learner.",
}


@dataclass(frozen=True, eq=False)
class Audit:
    """A task's possible confounds.

    Attributes:
        table: For each level, the mean `energy`, `intensity`, `contrast` (standard deviation), `sharpness`
            (the share of the variance that lies between neighbouring pixels) and `cut_off` (the share of
            the content that is pushed out of view; NaN if the manipulation doesn't tell). Classes of
            sounds also have their `duration` in seconds, and classes of padded pictures their share of `padding`.
        identical: Pairs of levels that give the same stimuli.
        leaked: Test stimuli that are also in the training split.
        findings: All that is notable, in words.
    """

    table: pd.DataFrame
    identical: list[tuple[str, str]]
    leaked: int
    findings: list[str]

    def __str__(self) -> str:
        findings = self.findings or ["Nothing notable differs between the levels, as far as the audit measures."]
        measured = self.table.dropna(axis="columns", how="all")
        return "\n".join([measured.to_string(index=False, na_rep="–", float_format="{:.4g}".format), "", *findings])


def audit(task: Task, limit: int = 250) -> Audit:
    """Find what else differs between a task's levels, and what reading did to its stimuli.

    Args:
        task: The task.
        limit: The most test stimuli on which the levels are compared; conditions are compared on all. Leaks,
            blank stimuli, losses in reading,
            durations and padding are looked for in all stimuli.

    Returns:
        The measures of each level, and all that is notable in words.

    Example:
        >>> import prl_keras as prl
        >>> source = prl.sources.load("sample").limited(20, 20)
        >>> audit(Task(source, prl.manipulations.Rotate([0, 360]))).findings
        ['Levels 0 and 360 give identical stimuli.']
    """
    whole_task, task = task, task.test_task
    split, design, rows = task.source.test, task.design, []
    if isinstance(design, Conditions):
        split = all_stimuli(task.source)
        limit = len(split)
    prints = []
    for level, name in enumerate(task.levels):
        available = design.rows_at(split, level)
        chosen = available[split.subset(available).spread(min(limit, most_at_once(task)))]
        each_variant = (task.presenter.test_seeds(chosen, variant) for variant in range(task.variants))
        shown = [task.present(split, chosen, level, seeds) for seeds in each_variant]
        cut = design.cut_off(split.take(chosen), level)
        measures = pd.DataFrame([_measures(task, x) for x in shown]).mean()
        rows.append({"level": name, **measures, "cut_off": np.nan if cut is None else float(cut.mean())})
        # A random projection tells stimuli apart, and takes far less memory than they do.
        direction = np.random.default_rng(0).normal(size=shown[0][0].size) / np.sqrt(shown[0][0].size)
        prints.append(np.sort([x.reshape(len(x), -1) @ direction for x in shown], 0))
    table = pd.DataFrame(rows)
    table = table.assign(**extent_by_level(task.source, design))
    identical = [
        (task.levels[a], task.levels[b])
        for a, b in itertools.combinations(range(len(task.levels)), 2)
        if prints[a].shape == prints[b].shape and np.allclose(prints[a], prints[b], rtol=0, atol=1e-5)
    ]
    trained_on, digests = set(_hashes(whole_task.source.train)), _hashes(task.source.test)
    leaked = sum(digest in trained_on for digest in digests)

    findings = [f"Levels {a} and {b} give identical stimuli." for a, b in identical]
    if leaked:
        findings.append(f"{leaked} of the {len(digests)} test stimuli are also in the training split.")
    if isinstance(design, Conditions):
        findings += identical_versions(task, split, _hashes(split))
    if whole_task is not task:
        findings += [
            *diet_findings(whole_task),
            *(f"In the diet: {words}" for words in reading_findings(whole_task.source)),
        ]
    return Audit(table, identical, leaked, findings + reading_findings(task.source) + _differences(table))


def _measures(task: Task, x: np.ndarray) -> dict[str, float]:
    space = (1, 2) if x.ndim == 4 else (1,)
    variance = x.var(space).reshape(len(x), -1).mean(1)
    steps = [np.square(np.diff(x, axis=axis)).mean() / 2 for axis in space if x.shape[axis] > 1]
    return {
        "energy": float(np.mean(task.energy(tf.constant(x)))),
        "intensity": float(x.mean()),
        "contrast": float(np.sqrt(variance).mean()),
        "sharpness": float(np.mean(steps) / variance.mean()) if steps and variance.any() else 0.0,
    }


def _hashes(split: Split) -> list[bytes]:
    return [hashlib.sha256(np.ascontiguousarray(x).data).digest()[:12] for chunk in split.chunks() for x in chunk]


def _differences(table: pd.DataFrame) -> list[str]:
    findings = []
    for column, (name, meaning) in _MEANINGS.items():
        if column not in table:
            continue
        low, high = table.loc[table[column].idxmin()], table.loc[table[column].idxmax()]
        gap = (high[column] - low[column]) / max(abs(high[column]), abs(low[column]), 1e-30)
        if gap > NOTABLE:
            findings.append(f"{name} is {gap:.0%} lower at level {low['level']} than at {high['level']}; {meaning}.")
    for column, sentence in _SHARES.items():
        if column in table and table[column].max() - table[column].min() > NOTABLE_CUT:
            low, high = table.loc[table[column].idxmin()], table.loc[table[column].idxmax()]
            findings.append(sentence.format(high["level"], high[column], low["level"], low[column]))
    if table["cut_off"].min() > MOSTLY_CUT:
        findings.append(f"Every level cuts off {table['cut_off'].min():.0%} of the content or more.")
    return findings
