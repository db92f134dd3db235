"""What one forward pass tells about each sample."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import tensorflow as tf

from prl_keras.core.errors import UserError

__all__ = ["MissingField", "Record"]

_RECONSTRUCT = (
    "Use a model whose output has its input's shape, or whose output is a dict with the key "
    "'reconstruction'; or choose a priority that needs none, such as prl.priorities.Loss()."
)
_REMEDIES = {
    "inputs": "With several inputs, read record.all_inputs in a priority of your own.",
    "reconstruction": _RECONSTRUCT,
    "error": f"The error is that of a reconstruction. {_RECONSTRUCT}",
    "code": "Pass Prioritized(..., code='name of a layer'), name a layer 'code', give the model an "
    "encode(x) method, or return a dict with the key 'code'.",
    "loss": "Pass compile(loss=...) with targets to match, or return a dict whose key 'loss' has one "
    "value for each sample.",
    "targets": "Pass targets to fit.",
    "target": "Return a dict with the keys 'reconstruction' and 'target', or read record.targets.",
    "negative_elbo": "Use prl.models.VAE or DiscreteVAE, or return a dict with the key 'negative_elbo'.",
    "posterior": "Use prl.models.DiscreteVAE, or return a dict with the key 'posterior'.",
}


class MissingField(UserError):
    """The model doesn't yield something that was asked of its record."""


class Record:
    """Per-sample results of a forward pass. Reading one that the model lacks is an error with a remedy.

    Attributes:
        inputs: (N, ...), the model's one input tensor. `all_inputs` is the dict or list, if it has several.
        targets: What the output is compared with.
        target: (N, ...), what the model says that it reconstructs, if it names that in its output.
        output: What calling the model returns.
        loss: (N,), what training minimises, `penalty` included.
        penalty: (N,), the part of the loss that isn't about the output: sparsity, say.
        error: (N,), the mean squared error of the reconstruction.
        reconstruction: (N, ...), shaped like `target` if there is one, and otherwise like `inputs`.
        code: (N, D).
        negative_elbo: (N,), of a variational model.
        posterior: (N, latents, categories), of a discrete variational model.
        seeds: (N,) int32, for any random draw that concerns a sample.
        rerun: Gives the record of other inputs under the same network, frozen.

    Args:
        rerun: As above.
        **fields: Any of the other attributes. One that is None is left out.

    Example:
        >>> record = Record(error=tf.constant([0.5, 2.0]))
        >>> record.has("error"), record.has("code")
        (True, False)
        >>> record.map(lambda values: values[:1]).error.numpy().tolist()
        [0.5]
    """

    def __init__(self, rerun: Callable[[Any], "Record"] | None = None, **fields: Any) -> None:
        # Each field is a function, so that one that nobody reads needn't be worked out.
        self._fields = {name: _constant(value) for name, value in fields.items() if value is not None}
        if rerun is not None:
            self.rerun = rerun

    def has(self, name: str) -> bool:
        """Return whether the model gives the field `name`."""
        return name in self._fields

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._fields:
            return self._fields[name]()
        if name in _REMEDIES:
            raise MissingField(f"The model gives no per-sample {name}. {_REMEDIES[name]}")
        raise AttributeError(f"A record has no {name!r}. This one has: {', '.join(self.names())}.")

    def names(self) -> list[str]:
        """Return the names of the fields that the model gives, sorted."""
        return sorted(self._fields)

    def replace(self, **fields: Any) -> "Record":
        """Return a copy with some fields changed.

        Args:
            **fields: The new values, `rerun` included. None removes a field.
        """
        changed = Record(**{"rerun": vars(self).get("rerun"), **fields})
        changed._fields.update({name: field for name, field in self._fields.items() if name not in fields})
        return changed

    def defer(self, name: str, compute: Callable[[], Any]) -> "Record":
        """Return a copy with a field that is worked out only if it is read, and then once.

        Args:
            name: The field's name.
            compute: Gives its value.
        """
        changed = self.replace()
        changed._fields[name] = cache(compute)
        return changed

    def map(self, change: Callable[[tf.Tensor], tf.Tensor]) -> "Record":
        """Return a copy with every tensor changed. Fields that nobody reads cost nothing.

        Args:
            change: Takes one tensor and gives its replacement.
        """

        def changed_field(name: str) -> Any:
            return tf.nest.map_structure(lambda part: None if part is None else change(part), getattr(self, name))

        mapped = Record(vars(self).get("rerun"))
        mapped._fields = {name: cache(partial(changed_field, name)) for name in self.names()}
        return mapped


def _constant(value: Any) -> Callable[[], Any]:
    return lambda: value
