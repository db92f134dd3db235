"""The one pool behind studies, searches and reproductions."""

import abc
import itertools
import os
import queue
import tempfile
import threading
from collections.abc import Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from prl_keras.core.errors import UserError, check_number
from prl_keras.runs.progress import Progress, no_progress
from prl_keras.runs.workers.jobs import Job, pack
from prl_keras.runs.workers.resources import default_workers, worker_environment
from prl_keras.runs.workers.worker import Worker


class Pool(abc.ABC):
    """Takes jobs, does them in the order given on as many workers as it has, and says how each ended."""

    def __init__(self) -> None:
        self._ended: queue.SimpleQueue[tuple[Hashable, Any]] = queue.SimpleQueue()

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """How many jobs it can do at a time."""

    def submit(self, key: Hashable, job: Job, progress: Progress = no_progress) -> None:
        """Queue a `job`, which `next_outcome` will call `key`. A local worker reports its `progress`."""
        self._start(job, progress).add_done_callback(lambda future: self._ended.put((key, future)))

    def next_outcome(self) -> tuple[Any, str | None]:
        """Wait for a job to end, and return its key and why it failed, if it did."""
        while True:
            try:
                key, future = self._ended.get(timeout=0.5)  # without a limit, Windows would hold back Ctrl-C
            except queue.Empty:
                continue
            return key, self._failure(future)

    @abc.abstractmethod
    def _start(self, job: Job, progress: Progress) -> Any:
        """A future of why the job fails."""

    def _failure(self, future: Any) -> str | None:
        return future.result()

    @abc.abstractmethod
    def close(self) -> None:
        """End the jobs that are left."""


class LocalPool(Pool):
    """Workers on this machine, `size` of them at most. Each starts when it is first needed."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._compiled = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        shared = _sharing_compilations(self._compiled.name)
        self._workers = [Worker({**worker_environment(index), **shared}) for index in range(size)]
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()  # so the warmest is taken first
        for worker in reversed(self._workers):
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(size)

    @property
    def size(self) -> int:
        """The number of workers."""
        return len(self._workers)

    def _start(self, job: Job, progress: Progress) -> Any:
        return self._threads.submit(self._do, job, progress)

    def _do(self, job: Job, progress: Progress) -> str | None:
        worker = self._idle.get()
        try:
            return worker.do(pack(job), progress)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        """End the workers."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.stop()
        self._threads.shutdown()
        self._compiled.cleanup()


def _sharing_compilations(folder: str) -> dict[str, str]:
    """The variables under which workers compile a step once between them."""
    flags = os.environ.get("TF_XLA_FLAGS", "")
    if " " in folder or "persistent_cache_directory" in flags:
        return {}
    return {"TF_XLA_FLAGS": f"--tf_xla_persistent_cache_directory={folder} {flags}".strip()}


class DaskPool(Pool):
    """The workers of the Dask scheduler at `address`. The job of one that dies resumes on another.

    Raises:
        UserError: If Dask isn't installed, or no scheduler answers.
    """

    def __init__(self, address: str) -> None:
        super().__init__()
        try:
            import distributed
        except ImportError as error:
            raise UserError("A scheduler needs Dask: install prl_keras with the extra [dask].") from error
        try:
            self._client = distributed.Client(address, timeout=10)
        except (OSError, ValueError) as error:
            raise UserError(f"No Dask scheduler answers at {address}: {error}") from error
        self._lost = (distributed.KilledWorker, OSError, ImportError)
        self._futures: list[Any] = []  # Dask forgets a job whose future nobody holds

    @property
    def size(self) -> int:
        """The cluster's threads as they are now, and at least one, so that an adaptive cluster has a reason to grow."""
        return max(1, sum(self._client.nthreads().values()))

    def _start(self, job: Job, progress: Progress) -> Any:
        future = self._client.submit(_do_on_dask, self._client.id, pack(job), pure=False, priority=-len(self._futures))
        self._futures.append(future)
        return future

    def _failure(self, future: Any) -> str | None:
        try:
            return future.result()
        except self._lost as error:
            return f"{type(error).__name__}: {error}"

    def close(self) -> None:
        """Leave the cluster."""
        self._client.close()


_of_dask_thread = threading.local()
_dask_threads = itertools.count()


def _do_on_dask(client: str, job: bytes) -> str | None:
    """Each thread of a Dask worker has a worker of ours. A new client gets a new one, which imports its code anew."""
    if getattr(_of_dask_thread, "client", None) != client:
        if not hasattr(_of_dask_thread, "index"):
            _of_dask_thread.index = next(_dask_threads)
        _of_dask_thread.client, _of_dask_thread.worker = client, Worker(worker_environment(_of_dask_thread.index))
    return _of_dask_thread.worker.do(job)


def check_jobs(jobs: int | None) -> None:
    """Refuse a number of `jobs` that is neither None nor a count.

    Raises:
        UserError: With the range.
    """
    if jobs is not None:
        check_number("jobs", jobs, 1, 1024, whole=True)


@contextmanager
def open_pool(jobs: int | None, scheduler: str | None, step_bytes: int = 0) -> Iterator[Pool]:
    """Yield a pool, and end its jobs on leaving.

    Args:
        jobs: The number of local workers. By default, as many as the cores, GPUs and memory allow.
        scheduler: The address of a Dask scheduler, whose workers are used in their place.
        step_bytes: The memory that the largest step needs.

    Raises:
        UserError: If the scheduler doesn't answer.
    """
    pool = DaskPool(scheduler) if scheduler else LocalPool(jobs or default_workers(step_bytes))
    try:
        yield pool
    finally:
        pool.close()
