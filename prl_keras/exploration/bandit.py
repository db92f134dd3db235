"""Agents: each chooses an arm, and learns from the reward."""

import numpy as np
from typing_extensions import override

from prl_keras.core.errors import check_number

__all__ = ["Boltzmann", "FixedArm", "RandomArm"]


class Boltzmann:
    """P(arm) ∝ exp(`inverse_temperature` × Q), where Q is the mean of the arm's rewards so far.

    Args:
        arms: How many there are.
        inverse_temperature: Larger is greedier.
        alternate: The first pulls take the arms in turn (ours). Without them, the agent locks onto the
            first arm that pays, since an untried arm is worth zero.
    """

    def __init__(self, arms: int, inverse_temperature: float = 5.0, alternate: int = 40) -> None:
        check_number("arms", arms, 1, whole=True)
        self.inverse_temperature = inverse_temperature
        self.alternate = max(alternate, arms) if alternate else 0
        self.values, self.counts = np.zeros(arms), np.zeros(arms, int)

    def probabilities(self) -> np.ndarray:
        """Return each arm's probability at the next pull."""
        pulls = self.counts.sum()
        if pulls < self.alternate:
            return np.eye(len(self.counts))[pulls % len(self.counts)]
        odds = np.exp(self.inverse_temperature * (self.values - self.values.max()))
        return odds / odds.sum()

    def choose(self, chance: float) -> int:
        """Return the arm for `chance`, a uniform draw in [0, 1)."""
        return min(int(np.searchsorted(self.probabilities().cumsum(), chance, side="right")), len(self.counts) - 1)

    def learn(self, arm: int, reward: float) -> None:
        """Count a pull of `arm`, and move its value towards `reward`."""
        self.counts[arm] += 1
        self.values[arm] += (reward - self.values[arm]) / self.counts[arm]


class RandomArm(Boltzmann):
    """The control that ignores its rewards, and pulls one of its `arms` at random."""

    def __init__(self, arms: int) -> None:
        super().__init__(arms, inverse_temperature=0, alternate=0)


class FixedArm(Boltzmann):
    """The control that always pulls the one `arm`, an index among its `arms`, from the very first sample."""

    def __init__(self, arms: int, arm: int) -> None:
        super().__init__(arms)
        self.arm = arm

    @override
    def probabilities(self) -> np.ndarray:
        return np.eye(len(self.counts))[self.arm]
