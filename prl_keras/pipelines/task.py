"""A question put to a learner: these stimuli, shown at these levels; which will it prefer?"""

import copy
import hashlib
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core.component import build_part
from prl_keras.core.errors import UserError, check_number, listed
from prl_keras.models import CoupledAdam, Representation
from prl_keras.core.internals import all_layers
from prl_keras.pipelines.manipulations.base import MAX_LEVELS, Function, Manipulation
from prl_keras.pipelines.plan import Plan
from prl_keras.pipelines.schedule import Schedule, Stage, level_index
from prl_keras.pipelines.sources.disk import DiskArray
from prl_keras.pipelines.sources.source import Source, Split
from prl_keras.pipelines.spectrogram import Spectrogram
from prl_keras.priorities.energy import Energy, as_energy

Draws = dict[str, np.ndarray]
_MAX_TABLE_BYTES = 4 * 2**30


class Task:
    """A source, a manipulation, and the level that the learner is expected to prefer.

    Args:
        source: The stimuli.
        manipulation: A manipulation, or a function for `manipulations.Function`. With None, the levels are
            the source's classes.
        expected: A level, a list of levels, or None if there is no expectation.
        levels: The values for a manipulation that is a plain function.
        schedule: Stages that say which levels are shown when. By default levels are drawn uniformly, and
            classes come as often as they are in the data.
        energy: For the compression priority: by default "laplacian", and "spectrogram" for sounds.
        spectrogram: The front end for sounds.
        architecture: Default arguments of `autoencoder`.
        name: What reports call the task.
    """

    def __init__(
        self,
        source: Source,
        manipulation: Manipulation | Callable[..., Any] | None = None,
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
        is_function = manipulation is not None and not isinstance(manipulation, Manipulation)
        if is_function != (levels is not None):
            raise UserError("Pass levels=[...] if the manipulation is a plain function, and only then.")
        given: Any = manipulation
        self.manipulation: Any = given if levels is None else Function(given, levels)
        self.source, self.spectrogram = source, spectrogram or Spectrogram()
        self.levels: tuple[str, ...] = source.classes if manipulation is None else self.manipulation.levels
        self.variants: int = 1 if manipulation is None else self.manipulation.variants
        self.name = name or ("categories" if manipulation is None else type(self.manipulation).__name__.lower())
        self.energy = as_energy(energy or ("spectrogram" if source.rate else "laplacian"))
        self.architecture = dict(architecture or {})
        self._check_source()

        several = isinstance(expected, list | tuple | set | np.ndarray)
        wanted = [] if expected is None else expected if several else [expected]
        self.expected = tuple(sorted({level_index(level, self.levels) for level in wanted}))
        if len(self.expected) == len(self.levels):
            raise UserError("With every level expected there is nothing to test. Leave expected out for a profile.")
        self.is_scheduled = schedule is not None
        self.schedule = Schedule([Stage(1)] if schedule is None else schedule, self.levels)

        examples = self.examples(2)
        if not np.isfinite(examples).all():
            raise UserError("The manipulation gives values that aren't finite numbers.")
        if len(source.shape) == 3 and np.abs(examples).max() > 16:
            raise UserError(f"Images are in [0, 1], but the manipulation gives {examples.max():g}. Divide by 255?")
        if not self.compiles and not np.array_equal(examples, self.examples(2)):
            raise UserError(
                "The manipulation gives other stimuli each time, so runs could be neither paired nor resumed. "
                "Give the function a parameter `seed`, and draw from numpy.random.default_rng(seed)."
            )
        self.shape: tuple[int, ...] = examples.shape[2:]

    def _check_source(self) -> None:
        source, name = self.source, type(self.manipulation).__name__
        if self.has_categories:
            if not 2 <= len(self.levels) <= MAX_LEVELS:
                raise UserError(
                    f"Without a manipulation, the levels are the classes, of which there must be 2 to {MAX_LEVELS}. "
                    f"{source.name} has {len(self.levels)}."
                )
            for which, split in (("train", source.train), ("test", source.test)):
                absent = [self.levels[i] for i in np.setdiff1d(range(len(self.levels)), np.asarray(split.labels))]
                if absent:
                    raise UserError(f"The {which} split has no stimulus of these classes: {listed(absent)}.")
            return
        kind = "sound" if source.rate else "image" if len(source.shape) == 3 else "vector"
        if self.manipulation.domain not in (None, kind):
            raise UserError(f"{name} needs {self.manipulation.domain}s, but {source.name} has {kind}s.")
        for part in all_layers(self.manipulation):
            if getattr(part, "rate", source.rate) != source.rate:
                raise UserError(f"{source.name} has {source.rate} samples a second. Pass rate={source.rate} to {name}.")
            if getattr(part, "needs_mono", False) and len(source.shape) > 1:
                raise UserError(
                    f"{type(part).__name__} makes two ears of one channel, but {source.name} has {source.shape[1]}. "
                    "Read it with mono=True; in settings, that is source.mono = true."
                )

    @property
    def has_categories(self) -> bool:
        """Whether levels are classes, so that no stimulus is seen at two of them."""
        return self.manipulation is None

    @property
    def compiles(self) -> bool:
        return self.has_categories or self.manipulation.compiles

    def render(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        """From a source's stimuli to a model's inputs."""
        rate = self.source.rate
        changed = stimuli[..., None] if rate and len(stimuli.shape) == 2 else stimuli
        if not self.has_categories:
            changed = self.manipulation(changed, level, seeds)
        if not rate:
            return changed
        return self.spectrogram(changed if len(changed.shape) == 3 else changed[..., None], stimuli, rate)

    @cached_property
    def _render(self) -> Callable[..., tf.Tensor]:
        if not self.compiles:
            return self.render
        signature = [tf.TensorSpec((None, *self.source.shape)), *[tf.TensorSpec((None,), tf.int32)] * 2]
        return tf.function(self.render, input_signature=signature, jit_compile=True, autograph=False)

    def present(self, split: Split, rows: np.ndarray, level: Any, seeds: Any) -> np.ndarray:
        """The inputs for some of a split's stimuli. `level` (indices) and `seeds` broadcast to `rows`."""
        level, seeds = (np.broadcast_to(values, len(rows)).astype(np.int32) for values in (level, seeds))
        table = self.__dict__.get("_tables", {}).get(split)
        if table is None:
            return self._render(tf.constant(split.take(rows)), level, seeds).numpy()
        if self.has_categories:
            return table[rows]
        return table[(rows * len(self.levels) + level) * self.variants + seeds % self.variants]

    def _tabulate(self, split: Split) -> bool:
        """Keep each sound's spectrograms in a scratch file, if they are few enough: they cost more than a step."""
        each = 1 if self.has_categories else len(self.levels) * self.variants
        too_large = 4 * len(split) * each * math.prod(self.shape) > _MAX_TABLE_BYTES
        if not self.source.rate or too_large or (not self.has_categories and self.manipulation.noisy):
            return False
        tables = self.__dict__.setdefault("_tables", {})
        if split not in tables:
            file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (the DiskArray closes it)
            for start in range(0, len(split) * each, 64):
                cells = np.arange(start, min(start + 64, len(split) * each))
                file.write(
                    self.present(split, cells // each, cells % each // self.variants, cells % self.variants).data
                )
            tables[split] = DiskArray(file, self.shape, np.float32)
        return True

    def dataset(
        self, split: Split, draws: Callable[[], Iterator[Draws]], steps: int, in_step: bool = False, yoked: bool = False
    ) -> tf.data.Dataset:
        """Batches of a split, for `draws` of `row`, `level`, `seed` and `step`."""
        ready = not in_step and (self._tabulate(split) or not self.compiles)

        def batches() -> Iterator[Draws]:
            for batch in draws():
                rows = batch.pop("row")
                if split.labels is not None:
                    batch["label"] = split.labels[rows].astype(np.int32)
                if ready:
                    yield {**batch, "stimuli": self.present(split, rows, batch["level"], batch["seed"])}
                else:
                    yield {**batch, "originals": split.take(rows)}

        def rendered(batch: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            return {**batch, "stimuli": self._render(batch.pop("originals"), batch["level"], batch["seed"])}

        columns = ["level", "seed", "step", *["label"] * (split.labels is not None)]
        signature = {name: tf.TensorSpec((None,), tf.int32) for name in columns}
        signature["stimuli" if ready else "originals"] = tf.TensorSpec(
            (None, *(self.shape if ready else self.source.shape))
        )
        if yoked:
            signature["weight"] = tf.TensorSpec((None,))
        dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
        if not (ready or in_step):
            dataset = dataset.map(tf.autograph.experimental.do_not_convert(rendered))
        # There is nothing to tune, and closing an iterator waits out the tuner's sleep: seconds in each epoch.
        options = tf.data.Options()
        options.autotune.enabled = False
        return dataset.apply(tf.data.experimental.assert_cardinality(steps)).prefetch(2).with_options(options)

    def train(
        self, batch_size: int = 250, seed: int = 0, *, in_step: bool = False, yoke: np.ndarray | None = None
    ) -> tf.data.Dataset:
        """One epoch of training batches, drawn afresh each epoch.

        A batch is a dict: `stimuli`, and for each its `level` (an index), `seed`, `step` and any `label`.

        Args:
            batch_size: The last batch may be shorter.
            seed: Fixes the order and the levels, and the model's selection unless that has its own seed.
            in_step: Leave the manipulation to the compiled training step, and so to the accelerator.
            yoke: The `tally` of each epoch of another run with this seed. Batches then carry a `weight`
                that picks random stimuli, as many at each level as won in that run.
        """
        return Plan(self, batch_size, seed, in_step, yoke).dataset()

    def test(self, batch_size: int = 250, level: Any = None) -> tf.data.Dataset:
        """The test split, always the same: at one `level`, or with the levels taking turns."""
        check_number("batch_size", batch_size, 1, whole=True)
        split, rows = self.source.test, np.arange(len(self.source.test))
        levels = np.asarray(split.labels) if self.has_categories else rows % len(self.levels)
        if level is not None:
            index = level_index(level, self.levels)
            rows, levels = rows[levels == index] if self.has_categories else rows, np.full(len(rows), index)

        def draws() -> Iterator[Draws]:
            for step, start in enumerate(range(0, len(rows), batch_size)):
                part = rows[start : start + batch_size]
                seeds = self.test_seeds(part, part // len(self.levels) % self.variants)
                batch = {"row": part, "level": levels[part], "seed": seeds, "step": np.full(len(part), step)}
                yield {name: values.astype(np.int32) for name, values in batch.items()}

        return self.dataset(split, draws, math.ceil(len(rows) / batch_size))

    def test_seeds(self, rows: np.ndarray, variant: Any) -> np.ndarray:
        """Seeds that pick a variant, and give a stimulus the same noise at every level."""
        return (rows * self.variants + variant).astype(np.int32)

    def examples(self, count: int) -> np.ndarray:
        """(levels, count, *shape): some test stimuli at each level."""
        split, indices = self.source.test, np.arange(len(self.levels))
        if self.has_categories:
            rows = np.concatenate([np.resize(np.flatnonzero(split.labels == i), count) for i in indices])
        else:
            rows = np.tile(np.resize(split.spread(count), count), len(indices))
        shown = self.present(split, rows, indices.repeat(count), self.test_seeds(rows, 0))
        return shown.reshape(len(indices), count, *shown.shape[1:])

    def first_batch(self) -> Draws:
        """A tiny batch to build a model on, without starting a pipeline."""
        split, rows = self.source.train, np.arange(2) % len(self.source.train)
        batch = {name: np.zeros(2, np.int32) for name in ("level", "seed", "step")}
        labels = {} if split.labels is None else {"label": split.labels[rows].astype(np.int32)}
        return {**batch, **labels, "stimuli": self.present(split, rows, 0, 0)}

    @property
    def network(self) -> dict[str, Any]:
        """The name and arguments of this task's default model."""
        return {"name": "ConvAutoencoder" if len(self.shape) == 3 else "SparseAutoencoder", **self.architecture}

    def autoencoder(self, seed: int = 0, **arguments: Any) -> Representation:
        """The paper's autoencoder, sized for this task; for vectors, a `SparseAutoencoder`."""
        return build_part(Representation, {**self.network, **arguments}, shape=self.shape, seed=seed)

    def optimizer(self, learning_rate: Any = 1e-3, weight_decay: float = 1e-5) -> keras.optimizers.Optimizer:
        """The paper's Adam."""
        return CoupledAdam(learning_rate, weight_decay)

    def on(self, source: Source) -> "Task":
        """The same task on other stimuli of the same shape."""
        task = copy.copy(self)
        task.source = source
        task._check_source()
        return task

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_render", "_tables")}

    def signature(self) -> str:
        """A hash of what the task does to its stimuli, which changes when a user's function does."""
        examples = self.examples(8)
        energies = np.asarray(self.energy(tf.constant(examples.reshape(-1, *self.shape))))
        facts = (self.levels, self.expected, self.variants, self.architecture, self.is_scheduled, self.shape)
        schedule = (self.schedule.ends.tolist(), self.schedule.probabilities.tolist())
        # Few digits, so that another machine's rounding seldom looks like another task.
        pattern = np.cos(np.arange(examples[0].size) ** 2.0) + 1.5
        measures = [*(examples.reshape(len(examples), -1) @ pattern), *energies.reshape(len(examples), -1).sum(1)]
        digits = [f"{value:.4e}" for value in measures]
        return hashlib.sha256(repr((facts, schedule, digits)).encode()).hexdigest()[:16]
