"""The process that does one job of a study: `python -m prl_keras.runs.worker`.

It reads the job from standard input, reports on standard output, and ends when its parent does.
"""

import os
import pickle
import signal
import sys
import threading
from typing import BinaryIO

from prl_keras.core.errors import UserError
from prl_keras.core.runtime import configure


def _end_with_parent(parent: BinaryIO) -> None:
    os.read(parent.fileno(), 1)
    os._exit(1)


def main() -> None:
    """Do the job that standard input gives, and end."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    channel = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(2, 1)  # whatever a user's code prints stays out of the channel
    sys.path[:], job = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, args=(sys.stdin.buffer,), daemon=True).start()
    configure(threads=1)
    try:
        pickle.loads(job)(progress=lambda done: print(f"progress {done:.4f}", file=channel))
    except Exception as error:
        cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        print("failed", " ".join(cause.split()), file=channel)
        raise
    print("done", file=channel)
    sys.stderr.flush()
    os._exit(0)  # tearing TensorFlow down takes seconds, and everything is on disk


if __name__ == "__main__":
    main()
