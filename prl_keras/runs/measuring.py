"""What a finished learner is measured on, whichever way it learnt."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from prl_keras.analysis import disentanglement
from prl_keras.analysis.confounds import Audit, audit
from prl_keras.analysis.learning import Check, check_learning
from prl_keras.analysis.measurement import Observer
from prl_keras.analysis.preferences import Preference, observe_preference
from prl_keras.analysis.probing import observe_probes
from prl_keras.core import warm
from prl_keras.core.streams import Stream
from prl_keras.exploration import Generator
from prl_keras.models.reader import Reader
from prl_keras.pipelines.designs import Conditions
from prl_keras.storage.results import AuditResult, CodeScores, Learning, Outcome, Preferences, Result, StimulusErrors
from prl_keras.tasks.task import Task

_EXAMPLES = 6


def measure_on_task(
    model: Any,
    task: Task,
    method: str,
    steps: int,
    seed: int,
    untrained: Callable[[], Preference] | None = None,
    *,
    check: bool = True,
) -> Outcome:
    """Test a model on a task's test stimuli: its preferences, whether it learned, its probes, and the audit.

    Args:
        model: A `Prioritized`, any model that it could wrap, or an `Observer` of one.
        task: Gives the stimuli and levels.
        method: The name of the run's method.
        steps: How long the model trained.
        seed: Fixes the probes.
        untrained: Gives the `preference` of the model as it started. One that doesn't reconstruct is held against
            that, and without it against nothing.
        check: False leaves it to the caller to tell whether the model has learned.

    Returns:
        What a learner's `conclude` returns. `Outcome.extended` adds to it.
    """
    observer = model if isinstance(model, Observer) else Observer(model)
    tested = observe_preference(observer, task)
    probes = {}
    if len(task.source.classes) > 1 and observer.has_code:
        scores = observe_probes(observer, task, seed)
        probes = {"probe_accuracy": scores.paper, "probe_accuracy_converged": scores.converged}
    learning = None
    if check and (observer.measure == "error" or untrained is not None):
        learning = as_learning(check_learning(observer, task, steps, untrained))
    result = Result(method, task.data_name, steps, _preferences(tested, task, probes), learning=learning)
    outcome = Outcome(
        result, {"examples": _examples(observer, task.test_task)}, _stimulus_errors(tested, task.test_task)
    )
    if task.generator is not None and observer.has_code:
        code_scores, arrays = CodeTest(observer.reader, task.generator, seed).scores()
        return outcome.extended({"code": arrays}, code=code_scores)
    return outcome


def as_learning(check: Check) -> Learning:
    """Return a `check` as a part of a result."""
    return Learning(learned=check.remedy is None, gain=check.gain, yardstick=check.yardstick, remedy=check.remedy)


def _audit_once(task: Task) -> Audit:
    """A worker does many runs on one task."""
    return warm.reuse("audit", task, lambda: audit(task), most=2)


def _preferences(tested: Preference, task: Task, probes: dict[str, Any]) -> Preferences:
    def named(values: np.ndarray | None) -> Any:
        return None if values is None else dict(zip(tested.levels, values, strict=True))

    unpaired: dict[str, Any] = {} if tested.paired else {"by_ranks": True}
    checked, train = _audit_once(task), task.source.train
    n_train = train.item_count if isinstance(task.design, Conditions) else len(train)
    task, source = task.test_task, task.test_task.source
    return Preferences(
        bias=tested.bias,
        chance=tested.chance,
        interval=tested.interval,
        priority_bias=tested.priority_bias,
        error_all=tested.mean_error(),
        error_expected=tested.mean_error(expected=True),
        error_other=tested.mean_error(expected=False),
        error_by_level=tested.error_by_level,
        share_by_level=named(tested.shares),
        priority_share_by_level=named(tested.priority_shares),
        chance_by_level=named(tested.exposure),
        task=task.name,
        levels=task.levels,
        expected=[task.levels[index] for index in task.expected],
        paired=tested.paired,
        sound=bool(source.rate),
        measure=tested.measure,
        classes=len(source.classes),
        n_train=n_train,
        n_test=len(tested.rows),
        audit=AuditResult(findings=checked.findings, levels=checked.table.to_dict("records")),
        **probes,
        **unpaired,
    )


def _stimulus_errors(tested: Preference, task: Task) -> StimulusErrors:
    split = task.source.test
    names = np.array(split.identifiers.tolist())  # as plain text, which can be stored without a pickle
    errors, levels = tested.errors.astype(np.float32), np.array(task.levels)
    priorities = np.array([]) if tested.priorities is None else tested.priorities.astype(np.float32)
    if isinstance(task.design, Conditions):
        files = names[task.design.versions(split, tested.rows)]
        return StimulusErrors(
            np.asarray(split.items)[tested.rows], levels, errors, np.array([], str), priorities, files
        )
    labels = np.array([], str) if split.labels is None else np.array(task.source.classes)[split.labels]
    return StimulusErrors(names, levels, errors, labels, priorities)


def _examples(observer: Observer, task: Task) -> dict[str, np.ndarray]:
    stimuli = task.examples(_EXAMPLES)
    if observer.measure != "error":
        return {"stimuli": stimuli}
    record = observer.reader(tf.constant(stimuli.reshape(-1, *task.shape)))
    return {"stimuli": stimuli, "reconstructions": record.reconstruction.numpy().reshape(stimuli.shape)}


class CodeTest:
    """Encodes the same 10,000 disentangled samples with the network as it is at each call.

    Args:
        reader: Reads the network.
        generator: Makes the samples from their factors.
        seed: Fixes the samples.
    """

    def __init__(self, reader: Reader, generator: Generator, seed: int) -> None:
        self.reader, self.generator, self.seed = reader, generator, seed
        self._encode = tf.function(lambda x: reader(x).code, autograph=False)

    @functools.cached_property
    def _factors(self) -> np.ndarray:
        return self.generator.factors("disentangled", 10_000, Stream.CODE_TEST.generator(self.seed))

    def codes_and_factors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes (N, units) and the factors (N, factors)."""
        codes = [self._encode(self.generator.render(block)) for block in np.split(self._factors, 10)]
        return np.concatenate(codes), self._factors

    def scores(self) -> tuple[CodeScores, dict[str, np.ndarray]]:
        """Return how disentangled the code is, and the arrays of `code.npz`."""
        codes, factors = self.codes_and_factors()
        network = self.reader.model
        group_size = getattr(network, "group_size", 1)
        arrays = {"information": disentanglement.mutual_information(codes, factors)}
        if len(self.generator.shape) == 3 and hasattr(network, "decode"):
            stimuli = self.generator.render(factors[:500])
            arrays["traversals"] = disentanglement.traversals(network, stimuli, 9, group_size)
        dci = disentanglement.dci(codes[:2000], factors[:2000], self.seed, stages=40)
        scores = CodeScores(
            mir=disentanglement.mir(codes, factors),
            mig=disentanglement.mig(codes, factors, group_size) if codes.shape[1] > group_size else None,
            dci_disentanglement=dci.disentanglement,
            dci_completeness=dci.completeness,
            dci_informativeness=dci.informativeness,
            factors=self.generator.names,
        )
        return scores, arrays
