"""Making Ctrl-C end a command in one way, wherever it lands."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

INTERRUPTED = 130
_SECONDS_TO_END = 5.0


@contextmanager
def ending_on_ctrl_c() -> Iterator[None]:
    """Exit with the status 130 if Ctrl-C is pressed within this block.

    A library may answer a `KeyboardInterrupt` with an error of its own, as `zipfile` does while it writes. A destructor
    swallows it, and then it is raised again.
    """
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:  # a background job ignores it
        yield
        return
    again, report_unraisable = threading.Timer(_SECONDS_TO_END, _thread.interrupt_main), sys.unraisablehook
    was_pressed = False

    def interrupt(*_: Any) -> None:
        nonlocal was_pressed
        if not was_pressed:
            was_pressed = True
            again.start()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = lambda unraisable: None if was_pressed else report_unraisable(unraisable)
    try:
        yield
    except (Exception, KeyboardInterrupt):
        if not was_pressed:
            raise
        sys.exit(INTERRUPTED)
    finally:
        again.cancel()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = report_unraisable
