"""The length of a passive learner's training, which is given in steps or in epochs."""

import math
from collections.abc import Mapping
from typing import Any

#: The paper's 30 epochs of MNIST. What a learner prefers follows its steps, however few stimuli an epoch has.
DEFAULT_STEPS = 7200
LENGTH_SETTINGS = ("steps", "epochs")


def steps_per_epoch(settings: Mapping[str, Any], n_train: int) -> int:
    """Return the batches in one pass over `n_train` stimuli, under a run's `settings`."""
    return math.ceil(n_train / settings["batch_size"])


def total_steps(settings: Mapping[str, Any], n_train: int) -> int:
    """Return the steps that a run with these `settings` trains for, on `n_train` stimuli.

    Example:
        >>> total_steps({"epochs": 30, "batch_size": 250}, 600), total_steps({"batch_size": 250}, 600)
        (90, 7200)
    """
    if settings.get("epochs"):
        return settings["epochs"] * steps_per_epoch(settings, n_train)
    return settings.get("steps") or DEFAULT_STEPS


def canonical_length(settings: Mapping[str, Any], n_train: int) -> dict[str, int]:
    """Return the length as a run's identity has it: the same, whichever setting gave it.

    Example:
        >>> canonical_length({"steps": 6, "batch_size": 250}, 600)
        {'epochs': 2}
    """
    steps = total_steps(settings, n_train)
    epochs, left_over = divmod(steps, steps_per_epoch(settings, n_train))
    if left_over:
        return {"steps": steps}
    return {} if epochs == 30 else {"epochs": epochs}  # the names of format 1's runs leave 30 epochs out
