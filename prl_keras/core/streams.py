"""NumPy's random streams, by name, so that two purposes never share their draws."""

import enum

import numpy as np


@enum.unique
class Stream(enum.IntEnum):
    """What a stream is for. The numbers are a part of every result, so they never change."""

    CODE_TEST = 1
    WORLD = 2
    MIXED_SAMPLES = 3
    CANDIDATES = 4
    INITIAL_ARMS = 5
    REPLAY = 6
    CHOICES = 7
    REWARD_SEEDS = 8
    SURVEY = 9
    HELD_OUT = 10
    EPISODES = 11
    MOVES = 12
    POLICY = 13

    def generator(self, seed: int, turn: int = 0, part: int = 0) -> np.random.Generator:
        """Return this stream's generator for a run's `seed`, in one `turn` of a loop and one `part` of that.

        Example:
            >>> Stream.WORLD.generator(0).random() == Stream.WORLD.generator(0).random()
            True
        """
        return np.random.default_rng([seed, self.value, turn, part])


def epoch_generator(seed: int, epoch: int) -> np.random.Generator:
    """Return the generator of an epoch's order, levels and per-sample seeds."""
    return np.random.default_rng([seed, epoch])


def yoke_generator(seed: int, epoch: int, step: int) -> np.random.Generator:
    """Return the generator of a yoked control's winners in one step."""
    return np.random.default_rng([seed, epoch, step, 1])
