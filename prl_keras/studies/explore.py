"""One active run, from its settings to its folder."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.analysis.disentanglement import mir
from prl_keras.core import files
from prl_keras.exploration import Explorer, FactorWorld
from prl_keras.settings.schemas import ExploreSettings, explore_settings
from prl_keras.storage.identity import Identity
from prl_keras.storage.run_folder import RunFolder
from prl_keras.studies.assemble import make_explorer, make_world
from prl_keras.studies.monitor import Progress, check_loss
from prl_keras.studies.outcome import codes_and_factors, measure_explorer
from prl_keras.studies.stored import conclude


def explore(subject: Any = None, *, out: str | Path, **settings: Any) -> dict[str, Any]:
    """Let a bandit choose what a model learns from, write the run folder, and return `result.json`.

    It resumes as `run` does.

    Args:
        subject: "synthetic", "shapes", an experiment's name or a `Task` (whose levels become the arms), a
            TOML file, or a dict of settings.
        out: The run folder.
        **settings: Any settings of a bandit run.
    """
    return execute_explore(explore_settings(subject, settings), Path(out))


def execute_explore(
    settings: ExploreSettings,
    out: Path,
    progress: Progress = lambda done: None,
    wait: bool = False,
    planned: Identity | None = None,
) -> dict[str, Any]:
    if planned is not None:
        planned.code.adopt_constants()
    world = make_world(settings)
    identity = planned or Identity.of(settings, {"name": world.name, "fingerprint": world.fingerprint})
    identity.check_unchanged(world.fingerprint)
    explorer = make_explorer(settings, world)
    with RunFolder(out, identity).open(wait) as folder:
        if not folder.is_finished():
            _take_turns(settings, explorer, folder, progress)
            folder.finish(measure_explorer(settings, explorer, folder.path), explorer.model)
        return conclude(folder)


def _take_turns(settings: ExploreSettings, explorer: Explorer, folder: RunFolder, progress: Progress) -> None:
    """Learn and explore in turns, and learn once more at the end."""
    world, agent, rows = explorer.world, explorer.agent, []
    explorer.initialise(settings.initial)
    if saved := folder.restore_checkpoint(explorer.variables):
        rows, agent.values, agent.counts = json.loads(str(saved["history"])), saved["values"], saved["counts"]
        for arms in saved["pulled"]:
            explorer.replay(arms)
    encode = codes_and_factors(explorer.model.reader, world, settings.seed) if isinstance(world, FactorWorld) else None
    for turn in range(len(rows), settings.rounds + 1):
        loss = explorer.learn(settings.steps, settings.batch_size or world.training["batch_size"])
        check_loss(loss, explorer.model, f"in round {turn + 1}")
        row: dict[str, Any] = {
            "round": turn + 1,
            "samples": len(explorer.buffer),
            "loss": loss,
            **({"mir": mir(*encode())} if encode else {}),
        }
        if turn < settings.rounds:
            rewards = explorer.explore(settings.pulls)
            for index, arm in enumerate(world.arms):
                pulled = explorer.pulled[-1] == index
                row[f"share_{arm}"] = pulled.mean()
                row[f"reward_{arm}"] = rewards[pulled].mean() if pulled.any() else None
                row[f"value_{arm}"] = agent.values[index]
        else:
            explorer.rewarder.calibrate(explorer.experience())  # the saved priority must suit the saved network
        rows.append(files.plain(row))
        files.write_table(folder.path / "history.csv", pd.DataFrame(rows))
        state = {"values": agent.values, "counts": agent.counts, "pulled": explorer.pulled[1:]}
        folder.save_checkpoint(explorer.variables, history=json.dumps(rows), **state)
        progress((turn + 1) / (settings.rounds + 1))
