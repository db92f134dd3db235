"""A task in which the learner's own moves change how it sees a stimulus."""

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import override

from prl_keras.core.errors import UserError, check_number
from prl_keras.core.origin import is_shipped
from prl_keras.pipelines.designs import Manipulated
from prl_keras.pipelines.manipulations import Function, Manipulation
from prl_keras.pipelines.manipulations.base import checked_levels
from prl_keras.pipelines.presenter import Presenter
from prl_keras.pipelines.sources import Source, Split
from prl_keras.tasks.task import Task

_MOST_OFFSET = 64


class _Signed(Manipulation):
    """A function of (stimuli, a signed amount), with a level for each size of the amount and the sign as variant."""

    variants, domain, compiles = 2, None, False

    def __init__(self, function: Callable[..., Any], sizes: Sequence[float], **kwargs: Any) -> None:
        super().__init__(sizes, **kwargs)
        self.by_amount = Function(function, [*sizes, *(-size for size in sizes[1:])])
        if self.by_amount.noisy:
            raise UserError(f"The function must take (stimuli, amount) alone. Received: {inspect.signature(function)}.")

    @override
    def call(self, stimuli: tf.Tensor, level: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        is_negative = (seeds % 2 == 1) & (level > 0)
        return self.by_amount(stimuli, tf.where(is_negative, level + len(self.levels) - 1, level), seeds)


class ActiveTask(Task):
    """Stimuli that are seen at an offset, a whole number from -`limit` to `limit`, to which each move adds.

    To a passive learner it is an ordinary task, whose levels are sizes of the offset. Zero is expected.

    Args:
        source: The stimuli.
        change: A function `f(stimuli, amount)` in NumPy or TensorFlow, which gets the stimuli that share a signed
            amount. Or a manipulation with a level for each size from 0 to `limit`, whose two variants are the signs.
        limit: The largest offset. A move that would pass it stops there.
        unit: The amount at an offset of 1.
        unit_name: What reports call the amount's unit, such as "degrees".
        moves: What each action adds to the offset.
        episode: The moves that are made on one stimulus.
        tested: A manipulation with the levels at which preferences are measured. By default they are every size.
        **options: As for a `Task`, such as `name`.

    Attributes:
        offsets: Every offset, in rising order.
        bounds: The least and the greatest value of a view.

    Raises:
        UserError: If a number is out of range, or `change` doesn't suit the stimuli.

    Example:
        >>> import prl_keras as prl
        >>> task = ActiveTask(prl.sources.load("sample"), lambda images, pixels: np.roll(images, pixels, 2), limit=4)
        >>> task.levels, task.moved(np.array([3, -1]), actions=np.array([6, 0])).tolist()
        (('0', '1', '2', '3', '4'), [4, -4])
    """

    def __init__(
        self,
        source: Source,
        change: Callable[..., Any] | Manipulation,
        limit: int = 8,
        unit: float = 1,
        *,
        unit_name: str = "units",
        moves: Sequence[int] = (-4, -2, -1, 0, 1, 2, 4),
        episode: int = 10,
        tested: Manipulation | None = None,
        **options: Any,
    ) -> None:
        check_number("limit", limit, 1, _MOST_OFFSET, whole=True)
        check_number("unit", unit, 1e-9)
        check_number("episode", episode, 1, 1000, whole=True)
        self.moves = np.array(checked_levels("moves", moves, -2 * _MOST_OFFSET, 2 * _MOST_OFFSET, whole=True))
        if len(set(moves)) < max(2, len(moves)):
            raise UserError(f"moves must be two or more numbers that differ. Received: moves={moves!r}.")
        if not isinstance(change, Manipulation):
            options.setdefault("name", getattr(change, "__name__", "own").strip("<>"))
            change = _Signed(change, [unit * size for size in range(limit + 1)])
        if len(change.levels) != limit + 1 or change.variants != 2:
            raise UserError(f"The manipulation needs a level for each size from 0 to {limit}, and two variants.")
        super().__init__(source, tested or change, (tested or change).levels[0], **options)
        self.limit, self.unit, self.unit_name, self.episode = limit, unit, unit_name, episode
        self.offsets = np.arange(-limit, limit + 1)
        self._viewer = Presenter(source, Manipulated(change), self.spectrogram) if tested else self.presenter
        keeps_range = change.compiles and is_shipped(type(change)) and len(self.shape) == 3
        largest = float(np.finfo(np.float32).max)
        self.bounds = (0.0, 1.0) if keeps_range else (-largest, largest)

    def view(self, split: Split, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return the inputs for some `rows` of a `split`, each at its entry of `offsets`."""
        seeds = self._viewer.test_seeds(rows, offsets < 0)
        return self._viewer.present(split, rows, np.abs(offsets), seeds).clip(*self.bounds)  # rounding may pass them

    def moved(self, offsets: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return the `offsets` after some `actions`, which are indices into `moves`."""
        return (offsets + self.moves[actions]).clip(-self.limit, self.limit)

    def cache_views(self) -> None:
        """Keep the spectrograms of sounds, which saves time in a long run."""
        self.presenter.cache(self.source.train)
        self._viewer.cache(self.source.train)

    @override
    def on(self, source: Source) -> "ActiveTask":
        task = copy.copy(self)
        task.presenter = super().on(source).presenter
        is_shared = self._viewer is self.presenter
        task._viewer = task.presenter if is_shared else Presenter(source, self._viewer.design, self.spectrogram)
        return task

    @override
    def definition(self) -> dict[str, Any]:
        return {**super().definition(), "_viewer": self._viewer.design}
