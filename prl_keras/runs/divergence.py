"""Stopping a run whose loss is no longer a number."""

import math
from typing import Any

from prl_keras.core.errors import UserError
from prl_keras.selectors import WeightFunction


def check_loss(loss: float, selector: Any, when: str) -> None:
    """Refuse a loss that isn't finite.

    Args:
        loss: The training loss.
        selector: The learner's, which may be to blame if it is a user's function.
        when: The moment, in words such as "in round 3".

    Raises:
        UserError: With the likely causes.
    """
    if math.isfinite(loss):
        return
    cause = "training diverged, or the model's loss is undefined for some stimulus. Try a lower learning_rate"
    if isinstance(getattr(selector, "selector", selector), WeightFunction):
        cause = f"either the selector gave a weight that is negative or not finite, or {cause}"
    raise UserError(f"The loss became {loss} {when}: {cause}.")
