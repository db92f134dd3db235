"""Making stimuli from factors, under the paper's three ways to sample them."""

import hashlib
from typing import Any, Protocol

import numpy as np

from prl_keras.core.errors import check_choice, check_number
from prl_keras.core.streams import Stream

__all__ = ["STRATEGIES", "Generator", "MLPGenerator"]

STRATEGIES = ("single", "entangled", "disentangled")


class Generator(Protocol):
    """What a `FactorWorld` needs. `network`, `priority` and `training` are the defaults of a run on it."""

    name: str
    names: tuple[str, ...]
    shape: tuple[int, ...]
    fingerprint: str
    network: dict[str, Any]
    priority: dict[str, Any]
    training: dict[str, Any]

    def factors(self, strategy: str, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` settings of the factors, (count, factors), drawn with `rng` by one `strategy`.

        Raises:
            UserError: If that is none of `STRATEGIES`.
        """

    def render(self, factors: np.ndarray) -> np.ndarray:
        """Return the stimuli that `factors` give, (count, *shape), as float32."""


class MLPGenerator:
    """y = ReLU(F·W1 + b)·W2, with 50 hidden units, 50 outputs and standard normal entries.

    The outputs are centred, and divided by one standard deviation. Factors are uniform in [0, 1]:
    independent ("disentangled"), all equal ("entangled"), or 0.5 but for the first ("single").

    Args:
        factors: How many there are, from 2 to 50.
        seed: Fixes the weights.

    Raises:
        UserError: If `factors` is out of range.
    """

    shape: tuple[int, ...] = (50,)

    def __init__(self, factors: int = 3, seed: int = 0) -> None:
        check_number("factors", factors, 2, 50, whole=True)
        rng = Stream.WORLD.generator(seed)
        self.name = f"synthetic world with {factors} factors"
        self.names = tuple(f"factor {index + 1}" for index in range(factors))
        self.first, self.bias, self.second = (
            rng.normal(size=(factors, 50)),
            rng.normal(size=50),
            rng.normal(size=(50, 50)),
        )
        self.fingerprint = hashlib.sha256(self.first.tobytes() + self.second.tobytes()).hexdigest()[:32]
        outputs = self._raw(rng.random((10_000, factors)))
        self.mean, self.scale = outputs.mean(0), (outputs - outputs.mean(0)).std()
        self.network: dict[str, Any] = {"name": "GroupedAutoencoder", "groups": factors}
        self.priority: dict[str, Any] = {"name": "SimilarityNovelty", "group_size": 4}
        self.training: dict[str, Any] = {"batch_size": 128, "learning_rate": 0.01}

    def _raw(self, factors: np.ndarray) -> np.ndarray:
        return np.maximum(factors @ self.first + self.bias, 0) @ self.second

    def factors(self, strategy: str, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` settings of the factors, drawn with `rng` by one `strategy`."""
        check_choice("strategy", strategy, STRATEGIES)
        factors = rng.random((count, len(self.names)))
        if strategy != "disentangled":
            factors[:, 1:] = factors[:, :1] if strategy == "entangled" else 0.5
        return factors

    def render(self, factors: np.ndarray) -> np.ndarray:
        """Return the outputs for `factors`, (count, 50)."""
        return ((self._raw(factors) - self.mean) / self.scale).astype(np.float32)
