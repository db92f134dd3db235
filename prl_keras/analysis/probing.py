"""How well a linear classifier reads the labels from a model's code."""

import warnings
from dataclasses import dataclass

import keras
import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from prl_keras.analysis.measurement import Observer
from prl_keras.core.errors import UserError
from prl_keras.pipelines.sources.source import Split
from prl_keras.tasks.task import Task

__all__ = ["Probes", "probes"]

MAX_STIMULI = 100_000


@dataclass(frozen=True)
class Probes:
    """Test accuracies at the expected levels, or at all levels if none is expected.

    Attributes:
        paper: After ten epochs of Adam on the raw code. It is far from converged, and depends on the
            code's scale and on the size of the data.
        converged: Of logistic regression fitted to convergence on the standardised code; NaN in the rare
            case that it doesn't converge.
    """

    paper: float
    converged: float


def probes(model: keras.Model, task: Task, seed: int = 0) -> Probes:
    """Fit both probes on the training split, and score them on the test split.

    Args:
        model: A `Prioritized`, or any model that it could wrap.
        task: Gives the stimuli and their labels.
        seed: Fixes the levels that are shown, and the paper's probe.

    Returns:
        Both accuracies.

    Raises:
        UserError: If the data has fewer than two classes, or the model has no code.
    """
    return observe_probes(Observer(model), task, seed)


def observe_probes(observer: Observer, task: Task, seed: int) -> Probes:
    """Return what `probes` does for the `observer`'s model, with the same `task`, `seed` and errors."""
    if len(task.source.classes) < 2:
        raise UserError(f"A probe needs labels of two classes or more, and {task.source.name} lacks them.")
    rng = np.random.default_rng(seed)
    shown = np.array(task.expected or range(len(task.levels)))

    def codes(split: Split, rows: np.ndarray, variants: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels = np.asarray(split.labels)[rows]
        levels = task.design.draw_levels(split, rows, shown, rng)
        found = observer.show(task, split, rows, levels, variants)
        if "code" not in found:
            raise UserError("A probe needs a model with a code. Pass Prioritized(..., code='name of a layer').")
        return found["code"].astype(float), labels

    rows = task.source.train.spread(MAX_STIMULI)
    train = codes(task.source.train, rows, rng.integers(task.variants, size=len(rows)))
    rows = task.source.test.spread(MAX_STIMULI)
    test = codes(task.source.test, np.tile(rows, task.variants), np.arange(task.variants).repeat(len(rows)))
    weights = adam_probe(*train, len(task.source.classes), rng)
    return Probes(
        float(np.mean((test[0] @ weights[:-1] + weights[-1]).argmax(1) == test[1])), converged_probe(train, test)
    )


def adam_probe(codes: np.ndarray, labels: np.ndarray, classes: int, rng: np.random.Generator) -> np.ndarray:
    """Fit the paper's probe: a softmax layer as PyTorch starts it, for ten epochs in batches of 250.

    Args:
        codes: (N, units).
        labels: (N,), indices of classes.
        classes: How many there are.
        rng: Draws the initial weights and the order.

    Returns:
        The weights, (units + 1, classes), with the bias last.
    """
    inputs = np.column_stack([codes, np.ones(len(codes))])
    weights = rng.uniform(-1, 1, (inputs.shape[1], classes)) / np.sqrt(codes.shape[1])
    mean, square, step = np.zeros_like(weights), np.zeros_like(weights), 0
    for _ in range(10):
        for rows in np.split(rng.permutation(len(codes)), range(250, len(codes), 250)):
            residual = softmax(inputs[rows] @ weights, 1)
            residual[np.arange(len(rows)), labels[rows]] -= 1
            gradient, step = inputs[rows].T @ residual / len(rows), step + 1
            mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
            weights -= 1e-3 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return weights


def converged_probe(train: tuple[np.ndarray, np.ndarray], test: tuple[np.ndarray, np.ndarray]) -> float:
    """Return the `test` accuracy of logistic regression fitted to `train`; each is codes and labels."""
    if len(np.unique(train[1])) < 2:
        return float(np.mean(test[1] == train[1][0]))
    # A slight penalty gives separable classes an optimum to converge to. Weighing each sample 100 times is C = 100,
    # an argument that scikit-learn 1.10 renames.
    probe = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-5, max_iter=5000))
    weights = np.full(len(train[1]), 100.0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        try:
            return float(probe.fit(*train, logisticregression__sample_weight=weights).score(*test))
        except ConvergenceWarning:
            return float("nan")
