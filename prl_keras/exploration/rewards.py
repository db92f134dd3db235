"""A priority as a reward, paid by a frozen network."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from prl_keras.core import randomness
from prl_keras.models.compilation import CompiledFunction
from prl_keras.models.reader import Reader
from prl_keras.models.record import Record
from prl_keras.priorities import Priority, SimilarityNovelty

Fields = dict[str, tf.Tensor]


class Rewarder:
    """The network is frozen during a round, so it sees many candidates at once; only the pulled ones count.

    Args:
        reader: Reads the network.
        priority: The reward.
    """

    def __init__(self, reader: Reader, priority: Priority) -> None:
        self.reader, self.priority = reader, priority
        self._fields = tf.function(self._forward, autograph=False, reduce_retracing=True)
        self._pull = CompiledFunction(self._score_and_learn)

    def _forward(self, x: tf.Tensor, seed: tf.Tensor) -> Fields:
        record = self.reader(x, seeds=randomness.sample_seeds(seed, 0, tf.shape(x)[0]))
        return {name: getattr(record, name) for name in record.names()}

    def _observe(self, x: np.ndarray, seed: int) -> Fields:
        return self._fields(x, tf.constant(seed))

    def _record(self, fields: Fields) -> Record:
        return Record(rerun=self.reader, **fields)

    def _score_and_learn(self, fields: Fields, indices: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        def pull(turn: tf.Tensor, pulled: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            record, index = self._record(fields), tf.gather(indices, turn)
            scores = self.priority(record)
            self.priority.update(record, tf.one_hot(index, scores.shape[0]))
            return turn + 1, tf.tensor_scatter_nd_update(pulled, [[turn]], [tf.gather(scores, index)])

        return tf.while_loop(lambda turn, _: turn < count, pull, (0, tf.zeros(indices.shape)))[1]

    def calibrate(self, experience: np.ndarray, warm_up: bool = False) -> np.ndarray:
        """Adapt the priority to the network as it is now, and return its scores for `experience`.

        A priority that remembers nothing yet scores all inputs alike, which gives rewards no scale. With
        `warm_up` it first learns every other sample; a memory of them all would score them alike again.
        """
        record = self._record(self._observe(experience, 0))
        self.priority.calibrate(record)
        if warm_up:
            self.priority.update(record, tf.cast(tf.range(len(experience)) % 2 == 0, tf.float32))
        return self.priority(record).numpy()

    def offer(self, candidates: np.ndarray, seed: int) -> "Offer":
        """Return `candidates` that can be pulled. `seed` fixes any draws of the priority's."""
        fields = self._observe(candidates, seed)
        if not self.priority.variables:
            scores = self.priority(self._record(fields)).numpy()
            return Offer(self.priority, lambda indices, count: scores[indices])
        if type(self.priority) is SimilarityNovelty:  # half of a call's time would go to passing what it never reads
            fields = {name: fields[name] for name in ("code", "posterior") if name in fields}
        return Offer(self.priority, lambda indices, count: self._pull(fields, indices, np.int32(count)).numpy())


class Offer:
    """Candidates that the network has seen. Pulling one gives its score, and lets the priority learn from it.

    Args:
        priority: The reward.
        pull: Takes `MOST_AT_ONCE` indices, of which it pulls the first so many, and returns as many scores.
    """

    MOST_AT_ONCE = 32

    def __init__(self, priority: Priority, pull: Callable[[np.ndarray, int], np.ndarray]) -> None:
        self._priority, self._pull = priority, pull

    def pull(self, indices: Sequence[int]) -> np.ndarray:
        """Pull up to `MOST_AT_ONCE` candidates in turn, by their `indices`, and return their scores."""
        self._before = [(variable, variable.numpy()) for variable in self._priority.variables]
        self._indices = np.resize(np.array(indices, np.int32), self.MOST_AT_ONCE)  # one shape, so one compilation
        return self._pull(self._indices, len(indices))[: len(indices)]

    def take_back(self, keep: int) -> None:
        """Undo the last `pull`, but for its first `keep` candidates."""
        for variable, value in self._before:
            variable.assign(value)
        self._pull(self._indices, keep)
