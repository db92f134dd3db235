"""Running jobs side by side. Each gets a fresh single-threaded process, here or on a Dask worker.

So a result doesn't depend on where it was computed or on what ran before, a crash ends one job only,
and memory doesn't grow with the number of jobs.
"""

import functools
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from typing import Any

import cloudpickle
import keras

from prl_keras.core.errors import UserError

#: Called with `progress=`, a function of the share that is done.
Job = Callable[..., Any]


def pack(job: Job) -> bytes:
    """Pickle a job. What a script or notebook registered with Keras travels by value, so it is registered again."""
    registered = {
        name: thing
        for name, thing in keras.saving.get_custom_objects().items()
        if thing.__module__ == "__main__" or "<locals>" in getattr(thing, "__qualname__", "")
    }
    return cloudpickle.dumps(functools.partial(_with_registered, registered, job))


def _with_registered(registered: dict[str, Any], job: Job, progress: Callable[[float], None]) -> None:
    for full_name, thing in registered.items():
        package, _, name = full_name.rpartition(">")
        keras.saving.register_keras_serializable(package, name)(thing)
    job(progress=progress)


def in_own_process(
    job: bytes,
    progress: Callable[[float], None] = lambda done: None,
    environment: dict[str, str] | None = None,
    started: Callable[[subprocess.Popen[bytes]], None] = lambda process: None,
) -> str | None:
    """Do a pickled job, and return why it failed, if it did."""
    command = [sys.executable, "-P", "-m", "prl_keras.runs.worker"]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(command, stderr=log, env={**os.environ, **(environment or {})}, **pipes) as process:
            assert process.stdin and process.stdout
            started(process)
            with suppress(BrokenPipeError):
                pickle.dump((sys.path, job), process.stdin)
                process.stdin.flush()
            for line in process.stdout:
                word, _, rest = line.decode().strip().partition(" ")
                if word == "progress":
                    progress(float(rest))
                else:
                    return rest if word == "failed" else None
        log.seek(max(0, log.tell() - 300))
        last_words = " ".join(log.read().decode(errors="replace").split())
    return f"The process ended with code {process.returncode}, perhaps for lack of memory. {last_words}".strip()


@contextmanager
def shared_compilation() -> Iterator[dict[str, str]]:
    """An environment under which processes compile a step once between them."""
    flags = os.environ.get("TF_XLA_FLAGS", "")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        usable = " " not in folder and "persistent_cache_directory" not in flags
        yield {"TF_XLA_FLAGS": f"--tf_xla_persistent_cache_directory={folder} {flags}".strip()} if usable else {}


def run_locally(
    jobs: Sequence[Job], processes: int, progress: Callable[[int, float], None]
) -> Generator[tuple[int, str | None], None, None]:
    """Yields (index, failure) as each job ends. Closing it kills the jobs that are left."""
    running: dict[int, subprocess.Popen[bytes]] = {}
    stopping = threading.Event()

    def work(index: int) -> tuple[int, str | None]:
        def started(process: subprocess.Popen[bytes]) -> None:
            running[index] = process
            if stopping.is_set():
                process.kill()

        try:
            return index, in_own_process(pack(jobs[index]), lambda done: progress(index, done), shared, started)
        finally:
            running.pop(index, None)

    with shared_compilation() as shared, ThreadPoolExecutor(processes) as pool:
        try:
            for future in as_completed([pool.submit(work, index) for index in range(len(jobs))]):
                yield future.result()
        finally:
            stopping.set()
            pool.shutdown(wait=False, cancel_futures=True)
            for process in list(running.values()):
                process.kill()


def run_on_dask(jobs: Sequence[Job], scheduler: str) -> Iterator[tuple[int, str | None]]:
    """Yields (index, failure) as each job ends. The job of a worker that dies resumes on another."""
    try:
        import distributed
    except ImportError as error:
        raise UserError("A scheduler needs Dask: install prl_keras with the extra [dask].") from error
    try:
        client = distributed.Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        futures = {
            client.submit(in_own_process, pack(job), pure=False, priority=-index): index
            for index, job in enumerate(jobs)
        }
        for future in distributed.as_completed(futures):
            try:
                yield futures[future], future.result()
            except (distributed.KilledWorker, OSError, ImportError) as error:
                yield futures[future], f"{type(error).__name__}: {error}"
