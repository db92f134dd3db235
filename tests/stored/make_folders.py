"""Store a tiny folder of each kind in today's format: `python tests/stored/make_folders.py`, once for each format."""

import contextlib
import os
from pathlib import Path
from unittest import mock

import prl_keras as prl
from prl_keras.storage.folders import FORMAT_VERSION

STIMULI = {"data": "stimuli.npz", "model": {"name": "LinearAutoencoder", "latent": 1}, "batch_size": 12}
REMEMBERING = {"name": "WeightedSum", "priorities": [{"name": "Compression"}, {"name": "MemoryDistance", "size": 5}]}


def stopped_before_the_end(command, subject, **settings):
    stop = mock.patch("prl_keras.storage.run_folder.RunFolder.write_outcome", side_effect=KeyboardInterrupt)
    with stop, contextlib.suppress(KeyboardInterrupt):
        command(subject, **settings)


def main():
    prl.configure(threads=1)
    os.chdir(Path(__file__).parent)  # so that no path of this machine is stored
    out = Path(f"format-{FORMAT_VERSION}")
    out.mkdir()
    convolutional = {**STIMULI, "model": {"filters": 1, "hidden": 2}, "latent": 2, "priority": REMEMBERING}
    agent = {**STIMULI, "steps": 110, "environments": 4, "rearing": {"blur": 1, "stop": 50}}
    prl.run("disparity", out=out / "run", epochs=1, k=4, **convolutional)
    prl.explore("synthetic", out=out / "bandit", model={"hidden": 2}, rounds=1, pulls=10, steps=2)
    prl.act("vergence", out=out / "agent", **agent)
    stopped_before_the_end(prl.run, "disparity", out=out / "stopped-run", epochs=50, k=4, **STIMULI)
    stopped_before_the_end(prl.act, "vergence", out=out / "stopped-agent", **agent)
    prl.Study("symmetry", epochs=1, k=4, seeds=[0], methods=["prl", "uniform"], **STIMULI).run(out / "study", jobs=1)
    prl.tuning.search("symmetry", out=out / "search", trials=1, finalists=1, seeds=[0], epochs=1, jobs=1, **STIMULI)
    prl.reproduce("novelty-1b", out / "reproduction", quick=True, jobs=1)
    best = out / "search" / "best.toml"
    best.write_text(best.read_text().replace(str(Path.cwd()), "../.."))
    for lock in out.rglob(".lock"):
        lock.unlink()


if __name__ == "__main__":
    main()
