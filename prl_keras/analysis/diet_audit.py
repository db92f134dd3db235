"""The audit of test stimuli that a learner didn't grow up on, and of conditions that come as files."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import tensorflow as tf

from prl_keras.analysis.measurement import rendered_batches
from prl_keras.core.errors import listed
from prl_keras.pipelines.sources.source import Split
from prl_keras.tasks.task import Task

_COMPARED, _USUAL_RANGE, _NOTABLE_SHARE = 1000, [0.01, 0.99], 0.25


def diet_findings(task: Task) -> list[str]:
    """Return in words what reading did to the test stimuli of a `task` with a diet, and where they lie outside it."""
    tested, findings = task.test_task, []
    if tested.source.changes:
        findings.append(f"To suit the diet, the test stimuli were {', '.join(tested.source.changes)}.")
    usual, own = _measures(task, task.source.train), _measures(tested, tested.source.test)
    for name, values in own.items():
        low, high = usual[name].quantile(_USUAL_RANGE)
        outside = 1 - values.between(low, high).mean()
        if outside > _NOTABLE_SHARE:
            findings.append(
                f"{outside:.0%} of the test stimuli lie far outside the diet in {name}: they range from "
                f"{values.min():.3g} to {values.max():.3g}, and 98% of the diet lies between {low:.3g} and {high:.3g}. "
                "The learner has seen little like them."
            )
    return findings


def _measures(task: Task, split: Split) -> pd.DataFrame:
    rows = split.spread(_COMPARED)
    levels = task.design.levels_for(split, rows, rows % len(task.levels))

    def each_batch() -> Iterator[pd.DataFrame]:
        for batch in rendered_batches(task, split, rows, levels, np.zeros_like(rows)):
            inputs = batch.inputs[: batch.size]
            values = inputs.reshape(batch.size, -1)
            energy = np.asarray(task.energy(tf.constant(inputs)))
            yield pd.DataFrame({"mean intensity": values.mean(1), "contrast": values.std(1), "energy": energy})

    return pd.concat(each_batch())


def identical_versions(task: Task, split: Split, digests: list[bytes]) -> list[str]:
    """Return a sentence on the items of a `split` that are the same in two conditions, by each row's `digests`."""
    assert split.items is not None
    versions = task.design.versions(split, np.arange(len(split)))
    same = [split.items[rows[0]] for rows in versions if len({digests[row] for row in rows}) < len(rows)]
    return (
        [f"{len(same)} of the {len(versions)} items are the same in two conditions: {listed(same, 5)}."] if same else []
    )
