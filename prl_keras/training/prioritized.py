"""Prioritized representation learning, behind the methods of an ordinary Keras model."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from prl_keras.core.component import Configured, register
from prl_keras.core.errors import UserError, check_number
from prl_keras.models.compilation import suits_xla
from prl_keras.models.losses import CompiledLoss
from prl_keras.models.reader import Reader
from prl_keras.pipelines.plan import find_plan
from prl_keras.priorities import Compression, as_priority
from prl_keras.selectors import TopK, as_selector
from prl_keras.training import batches, checks
from prl_keras.training.export import export_saved_model
from prl_keras.training.feeding import EvaluationFeeder, Feeder, TrainingFeeder
from prl_keras.training.fitting import start_on_data, start_on_task
from prl_keras.training.saving import check_loadable
from prl_keras.training.step import PrioritizedStep, StepSettings
from prl_keras.training.winners import Winners


@register
class Prioritized(Configured, PrioritizedStep):
    """Trains any Keras model on what it prefers: the loss is Σ w·L / Σ w, with w = selector(priority(record)).

    `evaluate`, validation and metrics are not weighted. `model` stays usable alone.

    Args:
        model: A model from `prl.models`, or one of your own, whose loss `compile` then takes.
        priority: A priority, or a function from a record to N scores. By default `Compression()`.
        selector: A selector, or a function from N scores to N weights. By default `TopK()`.
        code: The name of the layer whose output is the code, for priorities that need one.
        winners_only: Score with the network frozen, and run the training pass on the winners alone. It is
            faster, and with batch norm it is another algorithm than the paper's.
        seed: Fixes the random choices. By default it is the seed of `task.train()`, or else 0.
        **kwargs: For `keras.Model`, such as `name`.

    Raises:
        UserError: If a part is of the wrong kind, or `winners_only` has no fixed number of winners.

    Example:
        >>> network = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
        >>> model = Prioritized(network, lambda record: record.loss, TopK(k=1))
        >>> model.compile("sgd", "mse")
        >>> with model.record_winners() as winners:
        ...     _ = model.fit(np.ones((3, 1)), np.array([1.0, 5.0, 2.0]), batch_size=3, verbose=0)
        >>> winners.table().query("won")["sample"].tolist()
        [1]
    """

    def __init__(
        self,
        model: keras.Model,
        priority: Any = None,
        selector: Any = None,
        *,
        code: str | None = None,
        winners_only: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": getattr(model, "dtype_policy", None), "autocast": False, **kwargs})
        self.reader = Reader(model, code)
        self.model = model
        self.priority = as_priority(Compression() if priority is None else priority)
        self.selector = as_selector(TopK() if selector is None else selector)
        if winners_only and self.selector.winners(tf.constant(1), None) is None:
            raise UserError("winners_only needs a fixed number of winners: TopK or Uniform, with a constant k.")
        if seed is not None:
            check_number("seed", seed, 0, 2**31 - 1, whole=True)
        self.winners_only, self.seed = winners_only, seed
        self.draw_seed = self._add_counter("draw_seed", seed or 0)
        self.steps_done = self._add_counter("steps_done")
        self.epochs_done = self._add_counter("epochs_done")
        self.total_epochs = self._add_counter("total_epochs")
        self.step_settings = StepSettings()
        self.winners: Winners | None = None
        self.chooses_xla = True
        self.built = model.built

    def _add_counter(self, name: str, start: int = 0) -> keras.Variable:
        value = keras.initializers.Constant(start)
        return self.add_weight(name=name, shape=(), dtype="int64", initializer=value, trainable=False)

    @property
    def output_names(self) -> list[str] | None:
        """Those of the wrapped model, by which Keras matches and names metrics."""
        return getattr(self.model, "output_names", None)

    @property
    def tally(self) -> np.ndarray | None:
        """(steps, levels, 3) for the last epoch of a task: samples shown, winners, and share of the weight."""
        return None if self.step_settings.tally is None else self.step_settings.tally.counts.numpy()

    def call(self, inputs: Any, training: bool = False) -> Any:
        """Return the wrapped model's output for `inputs`, which may be a task's batch."""
        return self.model(batches.unpack(inputs).x if isinstance(inputs, dict) else inputs, training=training)

    def compile(self, optimizer: Any = "adam", loss: Any = None, *args: Any, **kwargs: Any) -> None:
        """Configure training as in Keras, but `jit_compile="auto"` means XLA wherever it is quicker, on a CPU too.

        Args:
            optimizer: As in Keras.
            loss: As in Keras. Shipped models need none.
            *args: As in Keras.
            **kwargs: As in Keras.

        Raises:
            UserError: If a setting can't be used on several devices.
        """
        given = inspect.signature(super().compile).bind(optimizer, loss, *args, **kwargs).arguments
        self.chooses_xla = given.get("jit_compile", "auto") == "auto"
        if self.distribute_strategy.num_replicas_in_sync > 1:
            if given.get("steps_per_execution", 1) != 1 or given.get("jit_compile") is True or self.winners_only:
                raise UserError("On several devices, leave out steps_per_execution, jit_compile and winners_only.")
            given["jit_compile"] = False
        elif self.chooses_xla:
            given["jit_compile"] = not given.get("run_eagerly") and suits_xla(self)
        super().compile(**given)
        self.reader.loss = None if loss is None else CompiledLoss(loss, given.get("loss_weights"), self.output_names)
        self.reader.may_reconstruct = True

    def prepare(self, data: Any, training: bool = True) -> None:
        """Build everything on a batch, and change nothing. `fit`, `evaluate` and `train_on_batch` call this.

        Args:
            data: One batch: x, (x, y) or (x, y, sample_weight).
            training: With False, only what `evaluate` needs is built and checked.

        Raises:
            UserError: If the model lacks what the priority or the loss needs, or can't be trained as in Keras.
        """
        checks.check_overrides(self)
        checks.rehearse(self, batches.as_tensors(data), training)
        self.built = True
        if training and self.compiled and self.optimizer is not None and not self.optimizer.built:
            with self.distribute_strategy.scope():
                self.optimizer.build(self.trainable_variables)

    def fit(self, x: Any = None, y: Any = None, *args: Any, total_epochs: int | None = None, **kwargs: Any) -> Any:
        """Train as in Keras. With `task.train()`, each epoch draws afresh, also across fits and after loading.

        Args:
            x: As in Keras, or `task.train()`.
            y: As in Keras. A model that reconstructs needs none.
            *args: As in Keras.
            total_epochs: The epochs of all fits together, if this one is to be continued. It places the
                stages of a task's schedule, and is stored with the model.
            **kwargs: As in Keras.

        Returns:
            Keras's `History`.

        Raises:
            UserError: Before any weight changes, if the model, its parts and the data don't suit each other.
        """
        if not self.compiled:
            raise UserError("Call compile() before fit().")
        given = inspect.signature(super().fit).bind(x, y, *args, **kwargs).arguments
        if isinstance(x, tf.data.Dataset):
            given.setdefault("shuffle", False)  # Keras warns about its own default
            if x.cardinality() == 0:
                raise UserError("The data is empty.")
        plan = find_plan(x)
        with ExitStack() as during_fit:
            if plan is None:
                callbacks = start_on_data(self, given)
            else:
                callbacks = start_on_task(self, plan, total_epochs, given)
                during_fit.enter_context(plan.following(callbacks[0].current_epoch))
            if callbacks:
                given["callbacks"] = [*callbacks, *tf.nest.flatten(given.get("callbacks") or [])]
            self.make_train_function()
            self.train_function.begin_fit()
            during_fit.callback(self.train_function.end_fit)
            during_fit.callback(self.forget_restored_epoch)
            return super().fit(**given)

    @contextmanager
    def record_winners(self) -> Iterator[Winners]:
        """Note which samples win in every `fit` and `train_on_batch` within this block, on any data.

        Yields:
            The notes. Their `table()` has a row for each sample of each step.
        """
        self.winners = Winners()
        try:
            yield self.winners
        finally:
            self.winners = None

    def make_train_function(self, force: bool = False) -> None:
        """Make `train_function`, if there is none or `force` is set."""
        self._install("train_function", TrainingFeeder, super().make_train_function, force)

    def make_test_function(self, force: bool = False) -> None:
        """Make `test_function`, if there is none or `force` is set."""
        self._install("test_function", EvaluationFeeder, super().make_test_function, force)

    def make_predict_function(self, force: bool = False) -> None:
        """Make `predict_function`, if there is none or `force` is set."""
        self._install("predict_function", Feeder, super().make_predict_function, force)

    def _install(self, name: str, kind: type[Feeder], make: Callable[..., Any], force: bool) -> None:
        """Put a feeder in the attribute `name`, where Keras's `make` would put its own function."""

        def make_function() -> Any:
            make(force=True)
            function = getattr(self, name)
            setattr(self, name, feeder)
            return function

        if force or getattr(self, name) is None:
            feeder = kind(self, make_function)
            setattr(self, name, feeder)

    # Saving and loading

    def get_compile_config(self) -> dict[str, Any]:
        """Return the arguments of `compile`. Whether XLA compiles the step is found out anew after loading."""
        config = super().get_compile_config()
        return {**config, "jit_compile": "auto"} if config and self.chooses_xla else config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        """Compile with a saved `config`. Keras leaves that to a class that overrides `compile`."""
        may_reconstruct = self.reader.may_reconstruct
        self.compile(**keras.saving.deserialize_keras_object(config))
        self.reader.may_reconstruct = may_reconstruct
        if self.built and self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    def get_build_config(self) -> dict[str, Any]:
        """Return what the model has learnt about itself from its data."""
        return {"built": self.built, "may_reconstruct": self.reader.may_reconstruct}

    def build_from_config(self, config: dict[str, Any]) -> None:
        """Restore a saved `config`. The wrapped model and the parts build themselves."""
        self.built = config["built"]
        self.reader.may_reconstruct = config.get("may_reconstruct", True)

    def check_savable(self) -> None:
        """Refuse a model whose file couldn't be loaded again.

        Raises:
            UserError: If it holds a Python lambda, or an unregistered part or function.
        """
        check_loadable([self.get_config(), self.get_compile_config()])

    def save(self, filepath: str | Path, *args: Any, **kwargs: Any) -> None:
        """Write a `.keras` file as in Keras, after `check_savable`."""
        self.check_savable()  # before Keras empties the file
        super().save(filepath, *args, **kwargs)

    def load_weights(self, filepath: str | Path, *args: Any, **kwargs: Any) -> None:
        """Load weights as in Keras, and with them the state of the priority and of the selector.

        Raises:
            UserError: If the priority's state can't be made, since the model's inputs are unknown.
        """
        checks.build_priority(self)
        super().load_weights(filepath, *args, **kwargs)

    def export(self, filepath: str | Path, format: str = "tf_saved_model", **kwargs: Any) -> None:
        """Write a SavedModel that TensorFlow alone can load. Other formats export the wrapped model.

        Its endpoints are `encode`, `reconstruct`, `priority` and `decode`, as far as the model can give
        them. A model of your own also has `serve`, for its whole output.

        Args:
            filepath: The folder.
            format: As in Keras.
            **kwargs: As in Keras, such as `input_signature`.

        Raises:
            UserError: If the folder holds something else, or the model's inputs are unknown.
        """
        if format != "tf_saved_model":
            self.model.export(filepath, format, **kwargs)
        else:
            export_saved_model(self.reader, self.priority, Path(filepath), kwargs.get("input_signature"))
