"""Process-wide settings for speed and quiet. Only `configure` touches them."""

import ctypes
import gc
import logging
import os
import platform
import sys
from typing import Any

from prl_keras.core.errors import UserError, check_number

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def configure(threads: int | None = None) -> None:
    """Set this process up as the command line does. Call it before anything uses TensorFlow.

    It imports TensorFlow without its start-up messages, lets XLA use 512-bit vectors, and makes glibc keep
    freed memory, without which every step pays for fresh pages.

    Args:
        threads: Threads for one operation. None leaves the choice to TensorFlow.

    Raises:
        UserError: If `threads` is given after TensorFlow has run anything.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_cpu_prefer_vector_width" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} --xla_cpu_prefer_vector_width=512".strip()
    _keep_freed_memory()
    gc.set_threshold(100_000)  # importing and tracing make millions of objects, and hardly any garbage
    if threads is not None:
        check_number("threads", threads, 1, 4096, whole=True)
        _limit_threads(threads)
    _import_tensorflow_quietly()
    for library in ("tensorflow", "absl"):
        logging.getLogger(library).addFilter(lambda record: record.levelno >= logging.ERROR)


def _import_tensorflow_quietly() -> Any:
    """Return TensorFlow. On newer processors oneDNN announces itself while that is imported, at any log level."""
    sys.stderr.flush()
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        terminal = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            import tensorflow
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
    return tensorflow


def leave_gpus_to_workers() -> None:
    """Keep this process off the GPUs for good. It must be called before TensorFlow runs anything."""
    import tensorflow as tf

    if tf.config.list_physical_devices("GPU"):
        tf.config.set_visible_devices([], "GPU")


def _keep_freed_memory() -> None:
    # XLA allocates its scratch space anew each step; by default glibc hands it back to the kernel.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**30)
        mallopt(_M_ARENA_MAX, 1)


def _limit_threads(threads: int) -> None:
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(threads)
    from threadpoolctl import threadpool_limits

    tf = _import_tensorflow_quietly()
    threadpool_limits(threads)
    try:
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
    except RuntimeError as error:
        raise UserError("Call prl.configure(threads=...) before TensorFlow runs anything.") from error
