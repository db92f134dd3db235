"""A whole search: the trials, their table, and the best setting's run."""

import contextlib
import functools
import io
import os
import re
import socket
import threading
import time
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras_tuner

from prl_keras.core import files
from prl_keras.core.errors import UserError, check_choice, check_number
from prl_keras.runs.executors import run_locally
from prl_keras.runs.progress import progress_bar
from prl_keras.settings.reading import given_settings
from prl_keras.settings.search import SearchSettings, search_settings
from prl_keras.storage.identity import Identity
from prl_keras.storage.run_folder import RunFolder
from prl_keras.storage.stored_run import RESULT
from prl_keras.tuning.hypermodel import HyperModel
from prl_keras.tuning.results import draw_search, ended_trials, is_best_run_current, run_best
from prl_keras.tuning.tuners import hyperband_trials, make_tuner


def _hypermodel(plan: SearchSettings) -> HyperModel:
    return HyperModel(plan.run, plan.space, plan.objective, plan.seeds)


def search(
    subject: Any = None,
    *,
    out: str | Path,
    jobs: int = 1,
    role: str | None = None,
    address: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any] | None:
    """Search, and run the best setting on the test split.

    Called again, it resumes; with more `trials`, it goes on.

    Args:
        subject: An experiment's name, a TOML file, a dict of settings, or a `Task`.
        out: The search's folder.
        jobs: Trials at a time. More than one starts KerasTuner's chief and workers on loopback.
        role: "chief" or "worker", for a search across machines that share `out`. A worker returns None.
        address: HOST:PORT of the chief. Its port has no authentication.
        progress: Show a progress bar.
        **settings: `space`, `objective` and `seeds` as for `HyperModel`; `tuner` (random, grid, bayesian or
            hyperband), `trials` and the tuner's `seed`; and any settings of a run.

    Returns:
        What is in `best.json`.

    Raises:
        UserError: If a setting is wrong, `out` holds something else, or every trial fails.
    """
    plan, root = search_settings(given_settings(subject, settings)), Path(out)
    check_number("jobs", jobs, 1, 1024, whole=True)
    if role is not None or address is not None:
        check_choice("role", role, ("chief", "worker"))
        if not re.fullmatch(r".+:\d{1,5}", address or "") or jobs > 1:
            raise UserError(
                f"A role needs the chief's address as HOST:PORT, and no jobs. Received: address={address!r}."
            )
    hypermodel = _hypermodel(plan)
    if plan.tuner == "hyperband":
        asked = plan.trials if "trials" in plan.model_fields_set else None
        plan = plan.changed({"trials": hyperband_trials(hypermodel.space.base.epochs, asked)})
    folder = RunFolder(root, Identity.of(plan, hypermodel.data))
    if role == "worker":
        _await_chief(folder)
        _search_as(plan, root, f"worker-{uuid.uuid4().hex[:8]}", address, hypermodel)
        return None
    hypermodel.build(keras_tuner.HyperParameters())
    with folder.open():
        if not folder.is_finished() or files.read_json(root / RESULT)["trials_asked"] < plan.trials:
            with _trial_progress(root, plan.trials, progress):
                if jobs > 1:
                    _on_loopback(plan, root, jobs)
                else:
                    _search_as(plan, root, role, address, hypermodel)
            folder.note_settings()
            folder.finish({**run_best(root, hypermodel, progress), "trials_asked": plan.trials})
        elif not is_best_run_current(root, hypermodel):
            folder.finish(files.read_json(root / RESULT) | run_best(root, hypermodel, progress))
        if folder.damaged():  # by now that can only be the report
            draw_search(root)
            folder.seal()
    return files.read_json(root / "best.json")


def _await_chief(folder: RunFolder) -> None:
    """A worker that wrote to the folder first would make the chief refuse it."""
    deadline = time.monotonic() + 600
    while folder.stored_config() is None:
        if time.monotonic() > deadline:
            raise UserError(f"No chief has started a search in {folder.path} within ten minutes.")
        time.sleep(0.5)


def _search_as(
    plan: SearchSettings,
    root: Path,
    name: str | None,
    address: str | None,
    hypermodel: HyperModel | None = None,
    progress: Any = None,
) -> None:
    """Be the chief, a worker, or (without a name) the whole search. KerasTuner reads roles from the environment."""
    host, _, port = (address or "").rpartition(":")
    role = {"KERASTUNER_TUNER_ID": name, "KERASTUNER_ORACLE_IP": host, "KERASTUNER_ORACLE_PORT": port} if name else {}
    before = dict(os.environ)
    os.environ.update({**role, "no_grpc_proxy": host} if name else {})
    try:
        # KerasTuner prints as it goes, and a failed trial's traceback too; the causes are in trials.csv.
        with (
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            make_tuner(plan.tuner, hypermodel or _hypermodel(plan), plan.trials, plan.seed, root).search()
    finally:
        os.environ.clear()
        os.environ.update(before)


def _on_loopback(plan: SearchSettings, root: Path, jobs: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    names = ["chief", *(f"worker-{index}" for index in range(jobs))]
    roles = [functools.partial(_search_as, plan, root.resolve(), name, address) for name in names]
    with contextlib.closing(run_locally(roles, len(roles), lambda *_: None)) as outcomes:
        for ended, (index, failure) in enumerate(outcomes, 1):
            if failure:
                raise UserError(f"The search's {names[index]} stopped: {failure} Repeat the command to resume.")
            if index == 0 or ended == jobs:  # the chief would idle for a while after its last worker
                return


@contextlib.contextmanager
def _trial_progress(root: Path, trials: int, show: bool) -> Iterator[None]:
    """Count the trials on disk, whichever process ended them."""
    over = threading.Event()
    with progress_bar("trials", trials, show) as bar:

        def watch() -> None:
            while not over.wait(1):
                bar(ended_trials(root))

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
            bar(trials)
        finally:
            over.set()
