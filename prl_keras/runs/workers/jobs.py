"""A job, and how it travels to a worker."""

import functools
from collections.abc import Callable
from typing import Any

import cloudpickle
import keras

from prl_keras.runs.progress import Progress

#: Is called with `progress=`, a function of the share that is done. What it returns is dropped.
Job = Callable[..., Any]


def pack(job: Job) -> bytes:
    """Return a pickled `job`. What a script or notebook registered with Keras travels too, and is registered again."""
    registered = {
        name: thing
        for name, thing in keras.saving.get_custom_objects().items()
        if thing.__module__ == "__main__" or "<locals>" in getattr(thing, "__qualname__", "")
    }
    return cloudpickle.dumps(functools.partial(_do, registered, job))


def _do(registered: dict[str, Any], job: Job, progress: Progress) -> None:
    for full_name, thing in registered.items():
        package, _, name = full_name.rpartition(">")
        keras.saving.register_keras_serializable(package, name)(thing)
    policy = keras.config.dtype_policy()
    try:
        job(progress=progress)
    finally:
        keras.config.set_dtype_policy(policy)  # one user's model must not set the precision of the next
