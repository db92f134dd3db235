"""What one forward pass tells about each sample."""

from collections.abc import Callable, Sequence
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
        output: What calling the model returns.
        loss: (N,), what training minimises, `penalty` included.
        penalty: (N,), the part of the loss that isn't about the output: sparsity, say.
        error: (N,), the mean squared error of the reconstruction.
        reconstruction: (N, ...), shaped like `inputs`.
        code: (N, D).
        negative_elbo: (N,), of a variational model.
        posterior: (N, latents, categories), of a discrete variational model.
        seeds: (N,) int32, for any random draw that concerns a sample.
        rerun: Gives the record of other inputs under the same network, frozen.
        batch_losses: Terms that belong to no sample: weight regularisers and `add_loss`.
    """

    def __init__(
        self, rerun: Callable[[Any], "Record"] | None = None, batch_losses: Sequence[tf.Tensor] = (), **fields: Any
    ) -> None:
        self.batch_losses = batch_losses
        self._fields = {name: value for name, value in fields.items() if value is not None}
        self._pending: dict[str, Callable[[], Any]] = {}
        if rerun is not None:
            self.rerun = rerun

    def has(self, name: str) -> bool:
        return name in self._fields or name in self._pending

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._pending:
            self._fields[name] = self._pending.pop(name)()
        if name in self._fields:
            return self._fields[name]
        if name in _REMEDIES:
            raise MissingField(f"The model gives no per-sample {name}. {_REMEDIES[name]}")
        raise AttributeError(f"A record has no {name!r}. This one has: {', '.join(self.names())}.")

    def names(self) -> list[str]:
        return sorted([*self._fields, *self._pending])

    def replace(self, **fields: Any) -> "Record":
        kept = {name: getattr(self, name) for name in self.names()}
        return Record(**{"rerun": vars(self).get("rerun"), "batch_losses": self.batch_losses, **kept, **fields})

    def map(self, change: Callable[[tf.Tensor], tf.Tensor]) -> "Record":
        """The record with `change` applied to each tensor. Fields that nobody reads cost nothing."""
        mapped = Record(vars(self).get("rerun"))
        for name in self.names():
            mapped._pending[name] = lambda name=name: tf.nest.map_structure(change, getattr(self, name))  # type: ignore[misc]
        return mapped
