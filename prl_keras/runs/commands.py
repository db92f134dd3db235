"""`prl.run`, `prl.explore` and `prl.act`: one run, from its settings to its folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from prl_keras.runs.learners import AgentLearner, BanditLearner, choose_learner
from prl_keras.runs.planning import Request
from prl_keras.runs.progress import Progress, no_progress
from prl_keras.runs.runner import execute
from prl_keras.settings.reading import given_settings


def run(subject: Any = None, *, out: str | Path, **settings: Any) -> dict[str, Any]:
    """Train and test one model, and write its run folder.

    Called again, it resumes a run that was stopped, mends a damaged one, or returns the result of a finished one.

    Args:
        subject: An experiment's name, a TOML file, a dict of settings, or a `Task`.
        out: The run folder.
        **settings: Any settings of a run.

    Returns:
        What is in `result.json`.

    Raises:
        UserError: If a setting or the data is wrong, `out` holds something else, or training diverges.

    Example:
        >>> import tempfile
        >>> small = {"n_train": 250, "n_test": 20, "model": "LinearAutoencoder"}
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     result = run("symmetry", out=folder, epochs=2, **small)
        >>> result["steps"], result["chance"], result["levels"]
        (2, 0.25, ['both', 'left-right', 'top-bottom', 'none'])
    """
    return run_here(given_settings(subject, settings), Path(out))


def explore(subject: Any = None, *, out: str | Path, **settings: Any) -> dict[str, Any]:
    """Let a bandit choose what a model learns from, and write the run folder. It resumes as `run` does.

    Args:
        subject: "synthetic", "shapes", an experiment's name or a `Task` (whose levels become the arms), a
            TOML file, or a dict of settings.
        out: The run folder.
        **settings: Any settings of a bandit run.

    Returns:
        What is in `result.json`.

    Raises:
        UserError: As for `run`.
    """
    return run_here({**given_settings(subject, settings), "learner": BanditLearner.name}, Path(out))


def act(subject: Any = None, *, out: str | Path, **settings: Any) -> dict[str, Any]:
    """Let an agent learn to see and to move, and write the run folder. It resumes as `run` does.

    Args:
        subject: "vergence", "orienting", an `ActiveTask`, a TOML file, or a dict of settings.
        out: The run folder.
        **settings: Any settings of an agent's run.

    Returns:
        What is in `result.json`.

    Raises:
        UserError: As for `run`.
    """
    return run_here({**given_settings(subject, settings), "learner": AgentLearner.name}, Path(out))


def run_here(given: Mapping[str, Any], out: Path, progress: Progress = no_progress) -> dict[str, Any]:
    """Do one run in this process.

    Args:
        given: Its unchecked settings.
        out: Its folder.
        progress: Is told how far training is.

    Returns:
        What is in `result.json`.
    """
    request = Request.parse(*choose_learner(given))
    task = request.load_task()
    return execute(request.plan(task.data_facts()), out, progress, task=task).result_json()
