"""One passive run, from its settings to its folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from prl_keras.analysis.measurement import Observer
from prl_keras.analysis.preferences import observe_preference
from prl_keras.core import files
from prl_keras.core.errors import UserError
from prl_keras.tasks.task import Task
from prl_keras.settings.schemas import RunSettings, run_settings
from prl_keras.storage.identity import Identity
from prl_keras.storage.run_folder import RunFolder
from prl_keras.studies.assemble import make_model, make_task
from prl_keras.studies.monitor import Monitor, Progress, monitored_stimuli
from prl_keras.studies.outcome import data_facts, measure_task
from prl_keras.studies.stored import conclude
from prl_keras.training.epochs import shares
from prl_keras.training.prioritized import Prioritized


def run(subject: Any = None, *, out: str | Path, **settings: Any) -> dict[str, Any]:
    """Train and test one model, write its run folder, and return what is in `result.json`.

    Called again, it resumes a run that was stopped, or returns the result of one that finished.

    Args:
        subject: An experiment's name, a TOML file, a dict of settings, or a `Task`.
        out: The run folder.
        **settings: Any settings of a run.
    """
    return execute_run(run_settings(subject, settings), Path(out))


def execute_run(
    settings: RunSettings,
    out: Path,
    progress: Progress = lambda done: None,
    wait: bool = False,
    partner: RunFolder | None = None,
    task: Task | None = None,
    planned: Identity | None = None,
) -> dict[str, Any]:
    """`wait` waits for another process that has the folder. A yoked run follows the PRL run in `partner`."""
    if planned is not None:
        planned.code.adopt_constants()
    task = task or make_task(settings)
    # A copy of the source forgets its fingerprint, which an array that was written to has outlived.
    identity = planned or Identity.of(settings, data_facts(task) | {"fingerprint": replace(task.source).fingerprint})
    if planned is not None:
        planned.check_unchanged(task.source.fingerprint)
    model = make_model(settings, task)
    with RunFolder(out, identity).open(wait) as folder:
        if not folder.is_finished():
            yoke = None
            if settings.method == "yoked":
                followed = settings.changed({"method": "prl"})
                partner = partner or RunFolder(out / "prl", Identity.of(followed, identity.data))
                execute_run(followed, partner.path, wait=True, task=task, planned=partner.identity)
                yoke = files.read_arrays(partner.path / "winners.npz")["tally"]
            result = _train_and_test(settings, task, model, folder, yoke, progress)
            try:
                identity.check_unchanged(replace(task.source).fingerprint)
            except UserError:
                folder.discard_checkpoint()
                raise
            folder.finish(result, model)
        return conclude(folder)


def _train_and_test(
    settings: RunSettings,
    task: Task,
    model: Prioritized,
    folder: RunFolder,
    yoke: np.ndarray | None,
    progress: Progress,
) -> dict[str, Any]:
    observer = Observer(model)
    untrained = observe_preference(observer, task, monitored_stimuli(task))
    facts: dict[str, Any] = {
        "method": settings.method,
        "winners_only": model.winners_only,
        "effective_epsilon": getattr(model.selector, "effective_epsilon", None),
        "untrained_bias": untrained.bias,
        "n_monitored": len(untrained.rows),
    }
    if settings.method != "untrained":
        monitor = Monitor(folder, model, task, observer, progress)
        monitor.train(settings, settings.epochs, yoke)
        files.write_arrays(folder.path / "winners.npz", {"tally": monitor.tallies})
        for name, values in zip(("won_by_level", "shown_by_level"), shares(np.array(monitor.tallies)), strict=True):
            facts[name] = dict(zip(task.levels, values, strict=True))
    facts.update(epochs=int(model.epochs_done.numpy()), steps=int(model.steps_done.numpy()))
    return {**measure_task(observer, task, settings.seed, folder.path), **facts}
