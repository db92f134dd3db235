"""`prl.score`: what finished runs make of any files."""

import json
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from prl_keras.analysis.measurement import Observer, rendered_batches
from prl_keras.core.errors import UserError
from prl_keras.core.typed_tables import column_names
from prl_keras.pipelines.schedule import level_index
from prl_keras.pipelines.sources import PictureReading, Reading, SoundReading, Source, Split
from prl_keras.pipelines.sources.disk import DiskArray
from prl_keras.pipelines.sources.file_types import Kind
from prl_keras.pipelines.sources.folders import list_files
from prl_keras.pipelines.sources.listing import Listing
from prl_keras.pipelines.sources.reading import as_float
from prl_keras.pipelines.spectrogram import front_end
from prl_keras.runs.make_task import make_task
from prl_keras.settings.describe import PYTHON
from prl_keras.settings.runs import RunSettings
from prl_keras.storage.folders import read_config
from prl_keras.storage.listed_runs import ListedRun, gather
from prl_keras.storage.stored_run import MODEL, StoredRun
from prl_keras.tasks.experiments import PRESETS
from prl_keras.tasks.task import Task
from prl_keras.training.saving import load_model

Paths = str | Path | Sequence[str | Path]


def score(
    folder: str | Path, files: Paths, *more_files: str | Path, codes: bool = False, level: Any = None
) -> pd.DataFrame:
    """Show files to a finished run, or to every run of a study, each read as that run read its own test stimuli.

    Args:
        folder: That of a run, a study or a search.
        files: A file or a folder, or a list of them.
        *more_files: Further ones.
        codes: Whether to give each file's code too, as `code_0`, `code_1` and so on.
        level: Show the files at this level of the run's manipulation. By default they are shown as they are.

    Returns:
        A row for each file and run: `file`, the run's labels in a study, `method`, `seed`, `error`, `energy`,
        `priority`, and whether the run has `learned`. Within a folder, `file` is the path below it.

    Raises:
        UserError: If no run is finished, a file can't be read, or the files don't suit the model as they are.
    """
    paths = [Path(path).expanduser() for path in (*([files] if isinstance(files, str | Path) else files), *more_files)]
    runs, tables = _finished_runs(Path(folder)), {}
    by_stimuli: dict[str, list[int]] = {}
    for index, run in enumerate(runs):
        by_stimuli.setdefault(_way_of_showing(run.stored, level), []).append(index)
    observers: dict[str, Observer] = {}
    for indices in by_stimuli.values():
        shown = _Shown(runs[indices[0]].stored, paths, level)
        for index in indices:
            run, learning = runs[index], runs[index].result.learning
            found = shown.under(_observer(run.stored, observers), codes)
            labels = {"file": shown.names, **run.labels, "seed": run.seed}
            tables[index] = pd.DataFrame({**labels, **found, "learned": learning and learning.learned})
    return pd.concat([tables[index] for index in range(len(runs))], ignore_index=True)


def check_replaceable(out: Path) -> None:
    """Refuse to write scores to `out` if it holds anything but earlier scores, such as the ratings.

    Raises:
        UserError: If it does.
    """
    has_content = out.is_file() and out.stat().st_size > 0
    if out.is_dir() or (has_content and not column_names(out, ["file", "seed", "error"], ["energy"])):
        raise UserError(f"{out} holds something other than scores. Choose another name.")


def _finished_runs(folder: Path) -> list[ListedRun]:
    config = read_config(folder)
    if config["kind"] == "search":
        return _finished_runs(folder / "best")
    if config["kind"] == "reproduction":
        raise UserError(f"{folder} holds a reproduction. Name one of the folders in its runs/.")
    if config["kind"] == "study":
        runs = gather(config["cells"], folder)
    else:
        stored = StoredRun(folder)
        is_whole = stored.has_whole_result()
        runs = (
            [ListedRun({"method": stored.result.method}, config["settings"]["seed"], stored, "finished")]
            if is_whole
            else []
        )
    finished = [run for run in runs if run.is_finished]
    if not finished:
        raise UserError(f"{folder} has no finished run. Repeat its command to go on.")
    return finished


def _way_of_showing(run: StoredRun, level: Any) -> str:
    """Equal for runs that make the same inputs of the same files."""
    data, settings = run.config["data"], run.config["settings"]
    manipulation = (
        [] if level is None else [settings[name] for name in ("experiment", "options", "manipulation", "task")]
    )
    return json.dumps([data.get(name) for name in ("reading", "test_reading", "spectrogram")] + manipulation)


def _observer(run: StoredRun, known: dict[str, Observer]) -> Observer:
    """Runs whose shipped networks differ only in their weights share one compiled pass."""
    model, parts = load_model(run.path / MODEL), run.model_config()["config"]
    network = parts["model"]
    if not str(network.get("registered_name")).startswith("prl>") or model.reader.loss is not None:
        return Observer(model)
    key = json.dumps([network["class_name"], {**network["config"], "seed": 0}, parts["priority"], parts.get("code")])
    if key not in known:
        known[key] = Observer(model)
    known[key].reader.model.set_weights(model.model.get_weights())
    known[key].priority.set_weights(model.priority.get_weights())  # type: ignore[union-attr]
    return known[key]


class _Shown:
    """Some files as the inputs of runs like this `run`, at any `level`, kept in a scratch file."""

    def __init__(self, run: StoredRun, paths: Sequence[Path], level: Any) -> None:
        data = run.config["data"]
        described = data.get("test_reading") or data.get("reading")
        reading = Reading.from_json(described) if described else None
        if not isinstance(reading, PictureReading | SoundReading):
            cause = (
                "its stimuli were neither pictures nor sounds"
                if described
                else "it doesn't say how its files were read"
            )
            raise UserError(f"{run.path} can't score files, since {cause}.")
        listing = _listing(paths, "picture" if isinstance(reading, PictureReading) else "recording")
        self.names = listing.names
        split = Split.whole(_on_disk(listing.apply(lambda file: as_float(reading.decode(file)[0])), reading.shape))
        rate = reading.rate if isinstance(reading, SoundReading) else None
        source = Source("the files", split, split, rate=rate)
        if level is None:
            self.task, self.level = Task.plain(source, spectrogram=front_end(data.get("spectrogram", {}))), 0
        else:
            self.task = _manipulated(run).on(source)
            self.level = level_index(level, self.task.levels)
        self._levels = run.result.preferences.levels if run.result.preferences else ()

    def under(self, observer: Observer, codes: bool) -> Mapping[str, Any]:
        """Return the columns of the table, with the `codes` if wanted, for the `observer`'s model."""
        task, count = self.task, len(self.names)
        wanted = tuple(getattr(observer.reader.model, "stimulus_shape", task.shape))
        if wanted != task.shape:
            raise UserError(
                f"The run's manipulation makes inputs of shape {wanted} from files of shape {task.shape}. Give the "
                f"level to show them at: one of {', '.join(self._levels)}."
            )
        rows, variants = np.tile(np.arange(count), task.variants), np.arange(task.variants).repeat(count)
        draws = (task, task.source.test, rows, np.full(len(rows), self.level), variants)
        found = observer.show(*draws)
        energy = getattr(observer.priority, "energy", task.energy)
        found["energy"] = np.concatenate(
            [energy(tf.constant(batch.inputs))[: batch.size] for batch in rendered_batches(*draws)]
        )
        means = {name: values.reshape(task.variants, count, -1).mean(0) for name, values in found.items()}
        columns = {name: means[name][:, 0] if name in means else math.nan for name in ("error", "energy", "priority")}
        if codes and "code" not in means:
            raise UserError("The run's model has no code.")
        return columns | {f"code_{unit}": values for unit, values in enumerate(means["code"].T if codes else [])}


def _listing(paths: Sequence[Path], kind: Kind) -> Listing:
    names, files = [], []
    for path in paths:
        if path.is_dir():
            inside = list_files(path, kind, whole=True)
            names += inside.names if len(paths) == 1 else [(path / name).as_posix() for name in inside.names]
            files += inside.files
        elif path.exists():
            names.append(path.as_posix())
            files.append(path)
        else:
            raise UserError(f"There is no file or folder {str(path)!r}.")
    if not files:
        raise UserError("Name the files or folders to score.")
    return Listing(paths[0] if len(paths) == 1 else Path("those given"), names, files)


def _on_disk(stimuli: Iterator[np.ndarray], shape: tuple[int, ...]) -> DiskArray:
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (the DiskArray closes it)
    try:
        for stimulus in stimuli:
            file.write(np.ascontiguousarray(stimulus, np.float32).data)
    except BaseException:
        file.close()
        raise
    return DiskArray(file, shape, np.float32)


def _manipulated(run: StoredRun) -> Task:
    """The run's own task, which takes its data, since a manipulation may depend on that."""
    names = ("experiment", "options", "manipulation", "task", "data", "source", "spectrogram")
    settings = {name: run.config["settings"][name] for name in names}
    if f'"{PYTHON}":' in json.dumps(settings):
        raise UserError("level needs a task that settings alone describe. In Python, use prl.analysis.preference.")
    if settings["experiment"] not in PRESETS and settings["manipulation"] is None:
        raise UserError("level is for a run with a manipulation. Leave it out, and the files are shown as they are.")
    return make_task(RunSettings.parse(settings))
