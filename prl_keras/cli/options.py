"""The options that commands share, so that one thing has one name."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from prl_keras.core.runtime import configure

Out = Annotated[Path, Option("--out", metavar="DIR", help="The folder for the results.")]
Data = Annotated[
    str | None,
    Option(
        "--data", metavar="SRC", help="sample (the default), dead-leaves, vowels, tones, mnist, tfds:NAME, or a path."
    ),
]
Steps = Annotated[
    int | None,
    Option("--steps", metavar="N", help="Steps of training: 7,200, an agent's 2,000, or those of a bandit's round."),
]
Epochs = Annotated[int | None, Option("--epochs", metavar="N", help="Passes over the data, in place of --steps.")]
Seed = Annotated[int | None, Option("--seed", metavar="S", help="Fixes weights, order and levels; 0 by default.")]
Threads = Annotated[int | None, Option("--threads", metavar="T", help="Threads; by default all cores.")]
Jobs = Annotated[
    int | None, Option("--jobs", metavar="N", min=1, help="Runs at a time, each on one core; by default all that fit.")
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other setting; may be repeated.")]


def given(subject: Any, assignments: list[str] | None, **options: Any) -> dict[str, Any]:
    """Return the unchecked settings that a command line gives.

    Args:
        subject: Its first argument.
        assignments: Its values of `--set`.
        **options: Its other options that are settings; None for those that it leaves out.
    """
    if isinstance(subject, str) and Path(subject).is_file():
        configure()  # first, since reading a file's `data` starts TensorFlow
    from prl_keras.settings.reading import given_settings, parse_assignments

    chosen = {name: value for name, value in options.items() if value is not None}
    return given_settings(subject, {**parse_assignments(assignments or []), **chosen})
