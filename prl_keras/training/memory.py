"""Refusing a step that can't fit in memory, before it is compiled."""

import math
from typing import Any

from prl_keras.core.errors import UserError
from prl_keras.core.memory import total_memory

# The share of a traced forward pass's tensors that a step holds at once. XLA fuses most of them away.
_HELD_UNDER_XLA, _HELD_OTHERWISE = 0.35, 0.7
_PER_WEIGHT = 6  # the weight, its gradient, Adam's two moments, and copies while they are updated and stored
_PROCESS_BYTES = 2**30


def step_bytes(model: Any, batch_size: int) -> int:
    """Return about how much memory a prepared `Prioritized` needs for a step on `batch_size` samples."""
    weights = 4 * sum(math.prod(weight.shape) for weight in model.weights)
    held = _HELD_UNDER_XLA if model.jit_compile else _HELD_OTHERWISE
    return int(_PER_WEIGHT * weights + held * model.reader.sample_bytes * batch_size)


def check_fits(model: Any, batch_size: int) -> None:
    """Refuse a `batch_size` at which a prepared `model`'s step would run out of memory.

    Raises:
        UserError: With a batch size that would fit.
    """
    room, needed = total_memory() - _PROCESS_BYTES, step_bytes(model, batch_size)
    if needed <= room:
        return
    fixed = step_bytes(model, 0)
    fitting = int(0.8 * (room - fixed) / (needed - fixed) * batch_size) if needed > fixed else 0
    remedy = f"Set batch_size = {fitting} or less, with k to match, or" if fitting > 0 else "No batch would fit:"
    raise UserError(
        f"A step on {batch_size} stimuli needs about {needed / 1e9:.1f} GB of memory, and there are "
        f"{max(0, room) / 1e9:.1f} GB. {remedy} use smaller stimuli or a smaller model."
    )
