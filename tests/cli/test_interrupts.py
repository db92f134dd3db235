import signal
import time

import pytest

from prl_keras.cli import interrupts
from prl_keras.cli.interrupts import ending_on_ctrl_c


def test_an_error_that_follows_from_ctrl_c_is_an_interruption():
    with pytest.raises(SystemExit, match="130"), ending_on_ctrl_c():
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            raise ValueError("Can't close the ZIP file while there is an open writing handle on it.")


def test_ctrl_c_that_a_destructor_swallows_still_ends_the_command(monkeypatch):
    class Unlucky:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(interrupts, "_SECONDS_TO_END", 0.05)
    with pytest.raises(SystemExit, match="130"), ending_on_ctrl_c():
        Unlucky()
        for _ in range(1000):
            time.sleep(0.01)


def test_other_errors_pass():
    with pytest.raises(ValueError, match="ours"), ending_on_ctrl_c():
        raise ValueError("ours")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
