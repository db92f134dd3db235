"""The process that does one job after another: `python -m prl_keras.runs.workers.serving`.

It prints the address of a private pipe, over which its parent then sends jobs. It never reads standard input, since
importing NumPy hangs on Windows while a thread does. It ends when its parent closes the pipe, or dies.
"""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection, Listener
from typing import Any, NamedTuple

import psutil

from prl_keras.core import warm
from prl_keras.core.errors import UserError
from prl_keras.core.runtime import configure

#: The variable of the environment with the secret that a parent must know.
KEY_VARIABLE = "PRL_WORKER_KEY"
_CONNECT_SECONDS = 120
_PROGRESS_SECONDS = 0.1
# TensorFlow never frees what it has compiled, so a worker that has met many different models makes way for a new one.
_MAX_GROWTH_BYTES = 2**30


class Ended(NamedTuple):
    """A worker's last message about a job: why it failed, if it did, and whether the worker should be replaced."""

    failure: str | None
    is_spent: bool


def _connect() -> Connection:
    giving_up = threading.Timer(_CONNECT_SECONDS, os._exit, [1])
    giving_up.daemon = True
    giving_up.start()
    with Listener(authkey=bytes.fromhex(os.environ.pop(KEY_VARIABLE))) as listener:
        print(listener.address, flush=True)
        os.dup2(2, 1)  # whatever a user's code prints goes to the log
        parent = listener.accept()
    giving_up.cancel()
    return parent


def _receive(parent: Connection, jobs: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            jobs.put(parent.recv())
    except (EOFError, OSError):
        os._exit(0)  # tearing TensorFlow down takes seconds, and everything is on disk


def _do(job: bytes, parent: Connection) -> Exception | None:
    last_sent = 0.0

    def progress(done: float) -> None:
        nonlocal last_sent
        if time.monotonic() > last_sent + _PROGRESS_SECONDS:
            last_sent = time.monotonic()
            parent.send(done)

    try:
        pickle.loads(job)(progress=progress)
    except Exception as error:
        traceback.print_exc()
        return error
    return None


def main() -> None:
    """Serve one parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    parent = _connect()
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(parent, jobs), daemon=True).start()
    configure(threads=1)
    from prl_keras.core import internals  # it imports TensorFlow, which `configure` must do first

    first_size, names = None, internals.name_counts()
    with warm.keeping() as kept:
        while True:
            sys.path[:], folder, job = jobs.get()
            os.chdir(folder)
            made_before = kept.made
            error = _do(job, parent)
            is_mistake = isinstance(error, UserError)
            cause = str(error) if is_mistake else f"{type(error).__name__}: {error}"
            failure = None if error is None else " ".join(cause.split())
            del error, job
            gc.collect()
            if kept.made > made_before:
                gc.freeze()  # so that collecting after later jobs passes over TensorFlow's millions of objects
                names = internals.name_counts()
            # TensorFlow keeps a kernel for each new name of a variable, which adds up to megabytes for each run.
            internals.set_name_counts(names)
            size = psutil.Process().memory_info().rss
            first_size = first_size or size
            is_broken = failure is not None and not is_mistake
            parent.send(tuple(Ended(failure, is_broken or size > first_size + _MAX_GROWTH_BYTES)))


if __name__ == "__main__":
    main()
