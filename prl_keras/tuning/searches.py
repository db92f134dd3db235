"""A whole search: the trials, their table, and the best setting's run."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras_tuner

from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.runs.progress import progress_bar
from prl_keras.runs.workers.pool import Pool, check_jobs, open_pool
from prl_keras.settings.reading import given_settings
from prl_keras.settings.search import SearchSettings, search_settings
from prl_keras.storage.folders import existing_config
from prl_keras.storage.identity import Identity
from prl_keras.storage.run_folder import RunFolder
from prl_keras.storage.stored_run import RESULT
from prl_keras.tuning.hypermodel import DEFAULT_OBJECTIVES, HyperModel, searched_learner
from prl_keras.tuning.results import draw_search, is_best_run_current, run_best
from prl_keras.tuning.trials import Trial
from prl_keras.tuning.tuners import PROJECT, hyperband_trials, make_tuner


def search(
    subject: Any = None,
    *,
    out: str | Path,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Search, confirm the best few settings on fresh seeds, and run the winner on the test split.

    Called again, it resumes, with any number of jobs; with more `trials`, it goes on.

    Args:
        subject: An experiment's name, a TOML file, a dict of settings, or a `Task`.
        out: The search's folder.
        jobs: Trials at a time. By default as many as there is room for; but one for the Bayesian tuner, whose
            choices would otherwise depend on which trial ends first.
        scheduler: The address of a Dask scheduler whose workers see the same files.
        progress: Show a progress bar.
        **settings: `space`, `objective`, `seeds` and `checkpoints` as for `HyperModel`; `tuner` (random, grid,
            bayesian or hyperband), `trials`, `finalists` and the tuner's `seed`; and any settings of a run.

    Returns:
        What is in `best.json`.

    Raises:
        UserError: If a setting is wrong, `out` holds something else, or every trial fails.
    """
    given, root = given_settings(subject, settings), Path(out)
    learner = searched_learner(given)
    plan = search_settings({"objective": DEFAULT_OBJECTIVES[learner], **given}, learner.schema)
    check_jobs(jobs)
    asked = plan.trials if "trials" in plan.model_fields_set else None
    stored = existing_config(root, SearchSettings.kind)
    if stored and "checkpoints" not in plan.model_fields_set:  # further trials are scored as the earlier ones were
        plan = plan.changed({"checkpoints": stored["settings"].get("checkpoints", plan.checkpoints)})
    hypermodel = HyperModel(plan.run, plan.space, plan.objective, plan.seeds, checkpoints=plan.checkpoints)
    if plan.tuner == "hyperband":
        plan = plan.changed({"trials": hyperband_trials(hypermodel.rungs, asked)})
    if plan.tuner == "bayesian":
        jobs = jobs or 1
    step_bytes = hypermodel.start(keras_tuner.HyperParameters()).step_bytes
    folder = RunFolder(root, Identity.of(plan, hypermodel.data))
    with open_pool(jobs, scheduler, step_bytes) as pool, folder.open():
        if not folder.is_finished() or files.read_json(root / RESULT)["trials_asked"] < plan.trials:
            run_trials(plan, hypermodel, root, pool, progress)
            folder.note_settings()
            folder.finish({**run_best(root, hypermodel, plan.finalists, pool, progress), "trials_asked": plan.trials})
        elif not is_best_run_current(root, hypermodel):
            folder.finish(files.read_json(root / RESULT) | run_best(root, hypermodel, plan.finalists, pool, progress))
        if folder.damaged():  # by now that can only be the report
            draw_search(root)
            folder.seal()
    return files.read_json(root / "best.json")


def run_trials(plan: SearchSettings, hypermodel: HyperModel, root: Path, pool: Pool, progress: bool) -> None:
    """Ask KerasTuner's oracle for trials, send them to the pool, and tell it their scores, until it has no more.

    Args:
        plan: The search's settings.
        hypermodel: What it searches.
        root: Its folder.
        pool: Does the trials.
        progress: Whether to show a progress bar.
    """
    with _quiet():
        oracle = make_tuner(plan.tuner, hypermodel, plan.trials, plan.seed, root).oracle
    # The oracle gives each name one trial at a time.
    under_way: dict[str, tuple[Any, Trial]] = {}
    with progress_bar("trials", plan.trials, progress) as bar:
        while True:
            bar(len(oracle.end_order))
            while len(under_way) < pool.size:
                name = min({f"tuner{number}" for number in range(len(under_way) + 1)} - set(under_way))
                with _quiet():
                    asked = oracle.create_trial(name)
                if asked.status != "RUNNING":  # there are no more, or none until others have ended
                    break
                try:
                    trial = hypermodel.trial(asked.hyperparameters, root / PROJECT / f"trial_{asked.trial_id}")
                except UserError as error:
                    _tell(oracle, asked, None, str(error))
                    continue
                under_way[name] = (asked, trial)
                pool.submit(name, trial.begin())
            if not under_way:
                break
            name, failure = pool.next_outcome()
            asked, trial = under_way.pop(name)
            _tell(oracle, asked, trial.end(failure), failure)
        bar(plan.trials)


def _tell(oracle: keras_tuner.Oracle, asked: Any, scores: dict[str, float] | None, failure: str | None) -> None:
    with _quiet():
        if scores is not None:
            oracle.update_trial(asked.trial_id, scores)
        asked.status, asked.message = ("FAILED", failure) if scores is None else ("COMPLETED", None)
        oracle.end_trial(asked)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """KerasTuner prints and warns as it goes."""
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
