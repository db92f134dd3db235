"""A question put to a learner: these stimuli, shown at these levels; which will it prefer?"""

import copy
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core.component import build_part
from prl_keras.core.errors import UserError, check_number
from prl_keras.models import CoupledAdam, Representation
from prl_keras.pipelines.datasets import dataset_for_testing
from prl_keras.pipelines.designs import Categories, Conditions, Design, Manipulated, Plain
from prl_keras.pipelines.manipulations import Function, Manipulation
from prl_keras.pipelines.plan import Plan
from prl_keras.pipelines.presenter import Presenter
from prl_keras.pipelines.schedule import Schedule, Stage, level_index
from prl_keras.pipelines.sources import Source, Split
from prl_keras.pipelines.spectrogram import Spectrogram
from prl_keras.priorities.energy import Energy, as_energy


class Task:
    """A source, a manipulation, and the level that the learner is expected to prefer.

    Args:
        source: The stimuli.
        manipulation: A manipulation, or a function for `manipulations.Function`. With None, the levels are
            the source's conditions or classes. `Task.plain` makes a task without levels.
        expected: A level, a list of levels, or None if there is no expectation.
        levels: The values for a manipulation that is a plain function.
        schedule: Stages that say which levels are shown when. By default levels are drawn uniformly, and
            classes come as often as they are in the data.
        energy: For the compression priority: by default "laplacian", and "spectrogram" for sounds.
        spectrogram: The front end for sounds.
        architecture: Default arguments of `autoencoder`.
        name: What reports call the task.

    Attributes:
        design: How the stimuli come to have their levels.
        presenter: Renders the stimuli at their levels.
        levels: The levels' names.
        expected: The indices of the expected levels.
        shape: The shape of one input of a model.
        generator: What made the stimuli from known factors, if anything did. Runs then score the code too.

    Raises:
        UserError: If the source doesn't suit the manipulation, a level is unknown, or the manipulation gives
            stimuli that aren't finite, are out of range or differ from call to call.

    Example:
        >>> import prl_keras as prl
        >>> task = Task(prl.sources.load("sample"), prl.manipulations.Rotate([0, 45, 90]), expected=[0, 90])
        >>> task.levels, task.expected, task.shape
        (('0', '45', '90'), (0, 2), (28, 28, 1))
    """

    generator: Any = None
    #: False for test stimuli whose classes aren't those that the model trained on.
    gives_labels = True
    _test_task: "Task | None" = None

    def __init__(
        self,
        source: Source,
        manipulation: Manipulation | Design | Callable[..., Any] | None = None,
        expected: Any = None,
        *,
        levels: Sequence[Any] | Mapping[str, Any] | None = None,
        schedule: Sequence[Stage] | None = None,
        energy: str | Energy | None = None,
        spectrogram: Spectrogram | None = None,
        architecture: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(source, Source):
            raise UserError(f"source must come from prl.sources, such as prl.sources.load(path). Received: {source!r}.")
        self.design = _design(source, manipulation, levels)
        self.presenter = Presenter(source, self.design, spectrogram or Spectrogram())
        self.name, self.levels = name or self.design.name, self.design.levels
        self.energy = as_energy(energy or ("spectrogram" if source.rate else "laplacian"))
        self.architecture = dict(architecture or {})
        self.expected = _indices(expected, self.levels)
        self.schedule = Schedule(schedule, self.levels)
        self.shape = self.presenter.shape

    @classmethod
    def plain(cls, source: Source, **options: Any) -> "Task":
        """Return a task without levels, such as a diet, on a `source` and with any other `options` of a task."""
        return cls(source, Plain(), **options)

    @property
    def test_task(self) -> "Task":
        """The task on which preferences are measured: this one, unless it was made by `tested_on`."""
        return self._test_task or self

    def tested_on(self, other: "Task | None") -> "Task":
        """Return a task that trains as this one does, and whose preferences are measured on the `other`'s test split.

        Args:
            other: A task on stimuli from `prl.sources.like`; or None for this task's own test split again.

        Raises:
            UserError: If the two give a model inputs of different shapes.
        """
        if other is not None and other.shape != self.shape:
            raise UserError(f"The diet gives inputs of shape {self.shape}, and the test {other.shape}.")
        task = copy.copy(self)
        task._test_task = copy.copy(other)
        if task._test_task is not None:
            task._test_task.gives_labels = task._test_task.source.classes == self.source.classes
        return task

    @property
    def data_name(self) -> str:
        """What figures call the data, with the test stimuli if they are others."""
        return (
            self.source.name
            if self._test_task is None
            else f"{self.source.name}, tested on {self._test_task.source.name}"
        )

    @property
    def source(self) -> Source:
        """The stimuli. `on` gives the task on others."""
        return self.presenter.source

    @property
    def manipulation(self) -> Manipulation | None:
        """The manipulation, if the levels come from one."""
        return getattr(self.design, "manipulation", None)

    @property
    def spectrogram(self) -> Spectrogram:
        """The front end for sounds."""
        return self.presenter.spectrogram

    @property
    def variants(self) -> int:
        """The number of ways to show one level, such as a shift's two signs."""
        return self.design.variants

    @property
    def exposure(self) -> np.ndarray:
        """(levels,): each level's share of all that training shows."""
        if self.schedule.is_given:
            return self.schedule.overall()
        stimuli = self.design.availability(self.source.train).sum(0)
        return stimuli / stimuli.sum()

    def present(self, split: Split, rows: np.ndarray, level: Any, seeds: Any) -> np.ndarray:
        """Return the inputs for some `rows` of a split, at one `level` index or one each, and likewise `seeds`."""
        return self.presenter.present(split, rows, level, seeds)

    def train(
        self, batch_size: int = 250, seed: int = 0, *, in_step: bool = False, yoke: np.ndarray | None = None
    ) -> tf.data.Dataset:
        """Return one epoch of training batches, drawn afresh each epoch.

        A batch is a dict: `stimuli`, and for each its `level` (an index), `seed`, `step` and any `label`.

        Args:
            batch_size: The last batch may be shorter.
            seed: Fixes the order and the levels, and the model's selection unless that has its own seed.
            in_step: Leave the manipulation to the compiled training step, and so to the accelerator.
            yoke: The `tally` of each epoch of another run with this seed. Batches then carry a `weight`
                that picks random stimuli, as many at each level as won in that run.

        Raises:
            UserError: If a number is out of range, or `in_step` is asked of a plain function.
        """
        return Plan(self.presenter, self.schedule, batch_size, seed, in_step, yoke).dataset()

    def test(self, batch_size: int = 250, level: Any = None) -> tf.data.Dataset:
        """Return the test split, always the same, in batches like those of `train`.

        Args:
            batch_size: The last batch may be shorter.
            level: The level to show. By default the levels take turns.

        Raises:
            UserError: If the level is unknown.
        """
        check_number("batch_size", batch_size, 1, whole=True)
        index = None if level is None else level_index(level, self.levels)
        return dataset_for_testing(self.presenter, batch_size, index)

    def examples(self, count: int) -> np.ndarray:
        """Return `count` test stimuli at each level, as a model gets them: (levels, count, *shape)."""
        return self.presenter.examples(count)

    def first_batch(self) -> dict[str, np.ndarray]:
        """Return a tiny training batch to build a model on, without starting a pipeline."""
        split, zeros = self.source.train, np.zeros(2, np.int32)
        rows = np.arange(2) % len(split)
        stimuli = self.present(split, rows, self.design.levels_for(split, rows, zeros), 0)
        labels = {} if split.labels is None else {"label": split.labels[rows].astype(np.int32)}
        return {"level": zeros, "seed": zeros, "step": zeros, **labels, "stimuli": stimuli}

    @property
    def network(self) -> dict[str, Any]:
        """The name and arguments of this task's default model."""
        return {"name": "ConvAutoencoder" if len(self.shape) == 3 else "SparseAutoencoder", **self.architecture}

    def autoencoder(self, seed: int = 0, **arguments: Any) -> Representation:
        """Return the paper's autoencoder, sized for this task; for vectors, a `SparseAutoencoder`.

        Args:
            seed: Fixes the initial weights.
            **arguments: For the model, such as `latent`.

        Raises:
            UserError: If an argument is unknown or wrong.
        """
        return build_part(Representation, {**self.network, **arguments}, shape=self.shape, seed=seed)

    def optimizer(self, learning_rate: Any = 1e-3, weight_decay: float = 1e-5) -> keras.optimizers.Optimizer:
        """Return the paper's Adam, with this `learning_rate` (or schedule), and `weight_decay` added to gradients."""
        return CoupledAdam(learning_rate, weight_decay)

    def on(self, source: Source) -> "Task":
        """Return the same task on other stimuli.

        Raises:
            UserError: If they have another shape, or don't suit the design.
        """
        if source.shape != self.source.shape:
            raise UserError(f"The task's stimuli have shape {self.source.shape}. {source.name} has {source.shape}.")
        task = copy.copy(self)
        task.presenter = Presenter(source, self.design, self.spectrogram)
        return task

    def exposed(self, share: float | None = None, onset: float | None = None) -> "Task":
        """Return the same task with another exposure to its expected levels.

        Args:
            share: Their share of what is shown, in each stage that shows others too. Those keep their proportions.
            onset: The share of training that passes before they are first shown. It replaces any stages.

        Raises:
            UserError: If no level is expected, or the last stage shows only one side.
        """
        usual = self.schedule.probabilities if self.schedule.is_given else self.exposure[None]
        is_expected = np.isin(range(len(self.levels)), self.expected)
        if not (usual[-1, is_expected].any() and usual[-1, ~is_expected].any()):
            raise UserError("exposure_share and onset_time need an expected level, and training that shows others too.")

        def mixed(shown: np.ndarray, wanted: float | None) -> dict[str, float]:
            now = shown[is_expected].sum()
            if wanted is not None and shown[is_expected].any() and shown[~is_expected].any():
                shown = shown * np.where(is_expected, wanted / now, (1 - wanted) / (1 - now))
            return dict(zip(self.levels, shown.tolist(), strict=True))

        if onset is None:
            lengths = np.diff(self.schedule.ends, prepend=0).tolist()
            stages = [Stage(length, mixed(shown, share)) for length, shown in zip(lengths, usual, strict=True)]
        else:
            stages = [Stage(onset, mixed(usual[-1], 0)), Stage(1 - onset, mixed(usual[-1], share))]
        task = copy.copy(self)
        task.schedule = Schedule([stage for stage in stages if stage.length], self.levels)
        return task

    def data_facts(self) -> dict[str, Any]:
        """Return what a run's `config.json` says of the data, with a fingerprint of it as it is now."""
        source = self.source
        facts: dict[str, Any] = {"name": source.name, "fingerprint": source.current_fingerprint()}
        facts.update(reading=source.reading.as_json(), version=source.version + self.design.revisions)
        facts["n_train"] = len(source.train)
        if source.rate:
            facts["spectrogram"] = self.spectrogram.as_settings()
        if source.test.names is not None:  # stimuli.csv holds them
            facts["names"] = hashlib.sha256(ascii(source.test.names.tolist()).encode()).hexdigest()[:16]
        if self._test_task is None:
            return facts
        test = self._test_task.data_facts()
        both = hashlib.sha256((facts["fingerprint"] + test["fingerprint"]).encode()).hexdigest()[:32]
        facts.update(name=self.data_name, fingerprint=both, names=test.get("names"), test_reading=test["reading"])
        return facts

    def definition(self) -> dict[str, Any]:
        """Return all that makes the task what it is, but for its data."""
        test = {} if self._test_task is None else {"_test_task": self._test_task.definition()}
        return {**vars(self), "presenter": self.spectrogram, **test}


def _design(source: Source, manipulation: Any, levels: Any) -> Design:
    if isinstance(manipulation, Design):
        return manipulation
    is_function = manipulation is not None and not isinstance(manipulation, Manipulation)
    if is_function != (levels is not None):
        raise UserError("Pass levels=[...] if the manipulation is a plain function, and only then.")
    if manipulation is None:
        return (Conditions if source.matched else Categories)(source.classes)
    return Manipulated(Function(manipulation, levels) if is_function else manipulation)


def _indices(expected: Any, levels: Sequence[str]) -> tuple[int, ...]:
    if expected is None:
        return ()
    several = expected if isinstance(expected, list | tuple | set | np.ndarray) else [expected]
    indices = tuple(sorted({level_index(level, levels) for level in several}))
    if len(indices) == len(levels):
        raise UserError("With every level expected there is nothing to test. Leave expected out for a profile.")
    return indices
