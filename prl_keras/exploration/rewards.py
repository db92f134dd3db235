"""A priority as a reward, paid one pull at a time by a frozen network."""

from collections.abc import Callable
from typing import Any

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

    def _forward(self, x: tf.Tensor, seeds: tf.Tensor) -> Fields:
        record = self.reader(x, seeds=seeds)
        return {name: getattr(record, name) for name in record.names()}

    def _observe(self, x: np.ndarray, seed: int) -> Fields:
        return self._fields(x, randomness.sample_seeds(seed, 0, len(x)))

    def _record(self, fields: Fields) -> Record:
        return Record(rerun=self.reader, **fields)

    def _score_and_learn(self, fields: Fields, index: Any) -> tf.Tensor:
        record = self._record(fields)
        scores = self.priority(record)
        self.priority.update(record, tf.one_hot(index, scores.shape[0]))
        return tf.gather(scores, index)  # a slice would compile anew for each index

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

    def offer(self, candidates: np.ndarray, seed: int) -> Callable[[int], float]:
        """A function that pulls one of the candidates: it gives the reward, and lets the priority learn."""
        fields = self._observe(candidates, seed)
        if type(self.priority) is SimilarityNovelty:  # half of a pull's time would go to passing what it never reads
            fields = {name: fields[name] for name in ("code", "posterior") if name in fields}
        if self.priority.variables:
            pull = self._pull.for_arguments(fields, tf.TensorSpec((), tf.int32))
            return lambda index: float(pull(fields, tf.constant(index)))
        return self.priority(self._record(fields)).numpy().item
