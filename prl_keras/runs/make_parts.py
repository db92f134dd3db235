"""From settings to the parts of a learner. Each run gets fresh ones, so that none carries state to the next."""

import copy
from collections.abc import Mapping
from typing import Any

import keras

from prl_keras.core.component import Component, build_part
from prl_keras.core.errors import UserError
from prl_keras.models import Representation
from prl_keras.priorities import Priority, as_priority
from prl_keras.settings.runs import LearnerSettings


def make_part(family: type, given: Any, **defaults: Any) -> Any:
    """Return a fresh part.

    Args:
        family: The base class of such parts, such as `Selector`.
        given: A table with a name and arguments; or a part from Python, which is copied without its state.
        **defaults: Arguments for a part from a table, if it takes them and the table doesn't give them.

    Raises:
        UserError: If the table names no such part, or has wrong arguments.
    """
    if isinstance(given, Mapping):
        return build_part(family, given, **defaults)
    return copy.deepcopy(given) if isinstance(given, Component) else given


def merged_with_default(given: Any, default: Mapping[str, Any]) -> Any:
    """Return a part's setting. A table that names the default part, or none, only changes the default's arguments.

    Example:
        >>> merged_with_default({"latent": 2}, {"name": "VAE", "hidden": 8})
        {'name': 'VAE', 'hidden': 8, 'latent': 2}
    """
    if given is None:
        return dict(default)
    names_the_default = isinstance(given, Mapping) and given.get("name", default["name"]) == default["name"]
    return {**default, **given} if names_the_default else given


def make_priority(given: Any, default: Mapping[str, Any], energy: Any) -> Priority:
    """Return a fresh priority.

    Args:
        given: The setting `priority`.
        default: The table of the learner's default priority.
        energy: The task's, for a priority that takes one.
    """
    return as_priority(make_part(Priority, merged_with_default(given, default), energy=energy))


def make_network(settings: LearnerSettings, task: Any, seed: int) -> keras.Model:
    """Return the untrained network that the settings describe.

    Args:
        settings: Their `model`, `latent` and `sparsity` count.
        task: A task or a world. It has the inputs' `shape`, and in `network` the table of its default model.
        seed: Fixes the initial weights.

    Raises:
        UserError: If `model` is neither a name, a table nor a function, or a size is given twice.
    """
    sizes = {"latent": settings.latent, "sparsity": settings.sparsity}
    sizes = {name: size for name, size in sizes.items() if size is not None}
    given = {} if settings.model is None else settings.model
    if isinstance(given, Mapping):
        for name in sizes.keys() & given.keys():
            raise UserError(f"{name} and model.{name} are the same setting. Give one of them.")
        table = {**merged_with_default(given, task.network), **sizes}
        return build_part(Representation, table, shape=task.shape, seed=seed)
    if isinstance(given, keras.Model) or not callable(given):
        raise UserError(
            "model takes a name, or a function (task, seed) -> keras.Model, so that each run starts afresh."
        )
    keras.utils.set_random_seed(seed)
    return given(task, seed, **sizes)
