"""The numbers of a short run of each kind. They may change only together with the run's algorithm version.

After raising a version, `python tests/test_golden.py NAME` stores that run's new numbers, and leaves the others.
"""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import prl_keras as prl

GOLDEN = Path(__file__).with_name("golden.json")
SMALL = {"n_train": 120, "n_test": 30, "model": "LinearAutoencoder", "seed": 3}
PASSIVE = {**SMALL, "batch_size": 50, "k": 10, "epsilon": 0.2, "epochs": 2}
ACTIVE = {"rounds": 2, "pulls": 60, "steps": 20, "initial": 60, "seed": 3}
RUNS = {
    "prl": ("run", "disparity", {**PASSIVE, "model": {"filters": 2, "hidden": 8}}),
    "uniform": ("run", "symmetry", {**PASSIVE, "method": "uniform"}),
    "full": ("run", "onset", {**PASSIVE, "method": "full"}),
    "yoked": ("run", "disparity", {**PASSIVE, "method": "yoked"}),
    "untrained": ("run", "disparity", {**PASSIVE, "method": "untrained"}),
    "sound": ("run", "itd", {**PASSIVE, "n_train": 50, "n_test": 10}),
    "categories": ("run", "categories", {**PASSIVE, "expected": "1", "priority": "BatchDistance"}),
    "bandit in a world": ("explore", "synthetic", ACTIVE),
    "bandit on a task": ("explore", "disparity", {**SMALL, **ACTIVE, "priority": "Compression"}),
    "agent": ("act", "vergence", {**SMALL, "steps": 30, "environments": 10, "exploration_steps": 10}),
}
MEASURES = ("bias", "priority_bias", "untrained_bias", "probe_accuracy", "mir", "mig", "steps", "final_error")
PROFILES = ("error_by_level", "won_by_level", "shown_by_level", "share_by_arm")


def measured(name, folder):
    command, subject, settings = RUNS[name]
    result = getattr(prl, command)(subject, out=folder, **settings)
    numbers = {key: result[key] for key in MEASURES if key in result}
    numbers |= {f"{key} {level}": value for key in PROFILES for level, value in result.get(key, {}).items()}
    if result["steps"]:
        numbers |= {f"loss {row}": loss for row, loss in pd.read_csv(folder / "history.csv")["loss"].items()}
    version = json.loads((folder / "config.json").read_text(encoding="utf-8"))["algorithm_version"]
    return {"algorithm_version": version, "numbers": numbers}


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_a_short_run_gives_the_numbers_of_its_algorithm_version(name, tmp_path):
    golden, found = json.loads(GOLDEN.read_text())[name], measured(name, tmp_path)
    assert found["algorithm_version"] == golden["algorithm_version"]
    # Other processors round otherwise, which can move a code across the edge of one of MIR's bins.
    binned = {key: golden["numbers"].pop(key) for key in ("mir", "mig", "final_error") if key in golden["numbers"]}
    assert {key: found["numbers"].pop(key) for key in binned} == pytest.approx(binned, abs=2e-3, rel=2e-3)
    assert found["numbers"] == pytest.approx(golden["numbers"], rel=1e-4)


if __name__ == "__main__":
    prl.configure(threads=1)
    stored = json.loads(GOLDEN.read_text()) if GOLDEN.exists() else {}
    for name in sys.argv[1:] or RUNS:
        with tempfile.TemporaryDirectory() as scratch:
            found = measured(name, Path(scratch))
        if name not in stored or found["algorithm_version"] > stored[name]["algorithm_version"]:
            stored[name] = found
    GOLDEN.write_text(json.dumps(stored, indent=1) + "\n")
