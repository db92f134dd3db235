"""A worker, as its parent sees it."""

import os
import secrets
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Mapping
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import IO

from prl_keras.runs.progress import Progress, no_progress
from prl_keras.runs.workers.serving import KEY_VARIABLE, Ended

_COMMAND = [sys.executable, "-P", "-m", "prl_keras.runs.workers.serving"]
_LAST_WORDS_BYTES = 300


class _Process:
    """One life of a worker. Its log is kept for the last words of one that dies."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.key = secrets.token_bytes(32)
        self.log: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115  (closed by `_end`)
        self.process = subprocess.Popen(
            _COMMAND,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env={**os.environ, **environment, KEY_VARIABLE: self.key.hex()},
        )
        self._connections: list[Connection] = []
        self.end = weakref.finalize(self, _end, self.process, self.log, self._connections)

    @property
    def connection(self) -> Connection:
        if not self._connections:
            assert self.process.stdout is not None
            address = os.fsdecode(self.process.stdout.readline().strip())
            if not address:
                raise EOFError
            self._connections.append(Client(address, authkey=self.key))
        return self._connections[0]

    def cause_of_death(self) -> str:
        code = self.process.wait()
        self.log.seek(max(0, self.log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
        last_words = " ".join(self.log.read().decode(errors="replace").split())
        return f"The process ended with code {code}, perhaps for lack of memory. {last_words}".strip()


def _end(process: subprocess.Popen[bytes], log: IO[bytes], connections: list[Connection]) -> None:
    process.kill()
    process.wait()
    for channel in (process.stdout, log, *connections):
        if channel is not None:
            channel.close()


class Worker:
    """A single-threaded process that does one job at a time, and stays warm in between.

    It starts with its first job, and again after a crash, which so costs that one job.

    Args:
        environment: Variables to set for it, such as the one that gives it a GPU.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self._life: _Process | None = None
        self._is_stopped = False
        self._starting = threading.Lock()

    def do(self, job: bytes, progress: Progress = no_progress) -> str | None:
        """Do a job, and wait for its end.

        Args:
            job: What `pack` gave.
            progress: Is told how far the job is.

        Returns:
            Why it failed, or None if it didn't.
        """
        with self._starting:
            if self._is_stopped:
                return "The pool was stopped."
            if self._life is None or self._life.process.poll() is not None:
                self._life = _Process(self.environment)
            life = self._life
        ended = Ended(None, is_spent=True)  # if this thread is interrupted, the job must not go on unwatched
        try:
            life.connection.send((sys.path, Path.cwd(), job))
            while isinstance(message := life.connection.recv(), float):
                progress(message)
            ended = Ended(*message)
        except (EOFError, OSError):
            ended = Ended(life.cause_of_death(), is_spent=True)
        finally:
            if ended.is_spent:
                life.end()
        return ended.failure

    def stop(self) -> None:
        """End the process for good, and with it any job. Another thread may call this."""
        with self._starting:
            self._is_stopped = True
            if self._life is not None:
                self._life.process.kill()
                self._life.process.wait()
