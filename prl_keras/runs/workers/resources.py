"""How many workers this machine has room for, and what each of them gets."""

import os

import joblib
import tensorflow as tf

from prl_keras.core.memory import free_memory

_WORKER_BYTES = 3 * 2**29  # TensorFlow, the data and the compiled steps, beside a step's own needs


def gpus() -> list[str]:
    """Return the GPUs that TensorFlow may use, as `CUDA_VISIBLE_DEVICES` names them. Listing them takes no memory."""
    count = len(tf.config.list_physical_devices("GPU"))
    allowed = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name.strip()]
    return allowed[:count] or [str(index) for index in range(count)]


def default_workers(step_bytes: int = 0) -> int:
    """Return one for each core of this process's quota, or each GPU; fewer if their steps' bytes wouldn't fit."""
    cores = joblib.cpu_count()
    fitting = free_memory() // (_WORKER_BYTES + step_bytes)
    return max(1, min(cores, len(gpus()) or cores, fitting))


def worker_environment(index: int) -> dict[str, str]:
    """Return the variables that give the worker with this `index` one GPU, of which it takes only what it needs."""
    devices = gpus()
    own = {"CUDA_VISIBLE_DEVICES": devices[index % len(devices)]} if devices else {}
    return {**own, "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
