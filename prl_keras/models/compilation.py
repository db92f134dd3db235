"""XLA where it works. Only compiling a function tells whether each of its operations has an XLA kernel."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from prl_keras.core import internals
from prl_keras.core.origin import is_shipped
from prl_keras.models.representation import Representation

#: What a function raises if XLA can't compile it. That happens before any of it runs, so it can be tried again.
XLA_FAILURES = (
    tf.errors.InvalidArgumentError,
    tf.errors.UnimplementedError,
    tf.errors.InternalError,
    tf.errors.NotFoundError,
)


_CONVOLUTIONS = (
    *(keras.layers.Conv1D, keras.layers.Conv2D, keras.layers.Conv3D),
    *(keras.layers.Conv1DTranspose, keras.layers.Conv2DTranspose, keras.layers.Conv3DTranspose),
    *(keras.layers.DepthwiseConv1D, keras.layers.DepthwiseConv2D),
    *(keras.layers.SeparableConv1D, keras.layers.SeparableConv2D),
)


def suits_xla(model: keras.Model) -> bool:
    """Return whether to try XLA for `model`. On a CPU, a user's convolutions are quicker without it."""
    layers = internals.all_layers(model)
    shipped = [layer for layer in layers if isinstance(layer, Representation) and is_shipped(type(layer))]
    in_shipped = {id(inner) for layer in shipped for inner in internals.all_layers(layer)}
    has_convolution = any(isinstance(layer, _CONVOLUTIONS) and id(layer) not in in_shipped for layer in layers)
    is_slower = has_convolution and not tf.config.get_visible_devices("GPU")
    return internals.allows_xla(model) and not is_slower


class CompiledFunction:
    """A `tf.function` that gives up XLA if its first call fails.

    Args:
        function: What to trace.
        try_xla: With False, XLA is never used.

    Example:
        >>> enlarge = CompiledFunction(lambda x: tf.image.resize(x, (4, 4), "bicubic"))
        >>> enlarge(tf.ones((2, 2, 1))).shape, enlarge.uses_xla
        (TensorShape([4, 4, 1]), False)
    """

    def __init__(self, function: Callable[..., Any], try_xla: bool = True) -> None:
        self._function, self.uses_xla = function, bool(try_xla)
        self._traced = tf.function(function, jit_compile=self.uses_xla, autograph=False)
        self._has_run = False

    def __call__(self, *arguments: Any) -> Any:
        """Return the function's result."""
        try:
            result = self._traced(*arguments)
        except XLA_FAILURES:
            if self._has_run or not self.uses_xla:
                raise
            self._traced, self.uses_xla = tf.function(self._function, jit_compile=False, autograph=False), False
            result = self._traced(*arguments)
        self._has_run = True
        return result
