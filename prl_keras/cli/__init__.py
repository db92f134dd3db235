"""The `prl` command. It imports TensorFlow only once a command needs it."""

import gc
import os
import sys

import typer

from prl_keras.cli.commands import app
from prl_keras.cli.interrupts import INTERRUPTED, ending_on_ctrl_c
from prl_keras.core.errors import UserError


def main() -> None:
    """Run the command line. A user's mistake is one line on standard error."""
    try:
        with ending_on_ctrl_c():
            app(prog_name="prl")
    except (UserError, OSError) as error:
        if os.environ.get("PRL_TRACEBACK"):
            raise
        typer.echo(f"Error: {' '.join(str(error).split())}", err=True)
        sys.exit(1)
    except SystemExit as end:
        if end.code == INTERRUPTED:
            typer.echo("Stopped. Repeat the command to resume.", err=True)
        raise
    finally:
        gc.freeze()  # or Python spends seconds at its exit on collecting TensorFlow's objects
