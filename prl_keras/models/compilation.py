"""XLA where it works. Only compiling a function tells whether each of its operations has an XLA kernel."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

#: What a function raises if XLA can't compile it. That happens before any of it runs, so it can be tried again.
XLA_FAILURES = (
    tf.errors.InvalidArgumentError,
    tf.errors.UnimplementedError,
    tf.errors.InternalError,
    tf.errors.NotFoundError,
)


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

    def for_arguments(self, *examples: Any) -> Callable[..., Any]:
        """Return a function for arguments like `examples`, which is quicker to call once XLA is settled."""
        return self._traced.get_concrete_function(*examples) if self._has_run else self
