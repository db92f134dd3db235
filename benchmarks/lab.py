"""Time scoring many files, and agreement over many trials, on one thread. Run it on a quiet machine.

python benchmarks/lab.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import prl_keras as prl

FILES, PARTICIPANTS, TRIALS = 10_000, 200, 200_000


def main(folder):
    rng = np.random.default_rng(0)
    (folder / "pictures").mkdir()
    for number, picture in enumerate(rng.integers(256, size=(FILES, 64, 64), dtype="u1")):
        Image.fromarray(picture).save(folder / "pictures" / f"{number}.png")
    prl.run("categories", out=folder / "run", steps=1, n_train=250, n_test=100)
    start = time.perf_counter()
    command = [
        sys.executable,
        "-m",
        "prl_keras",
        "score",
        folder / "run",
        folder / "pictures",
        "--out",
        folder / "scores.csv",
    ]
    subprocess.run(command, check=True, capture_output=True)
    print("| case | time (s) |\n|---|---|")
    print(f"| `prl score` on {FILES:,} pictures of 64×64, with its start-up | {time.perf_counter() - start:.1f} |")

    scores = -pd.read_csv(folder / "scores.csv").set_index("file")["error"]
    trials = {"participant": rng.integers(PARTICIPANTS, size=TRIALS), "file": rng.choice(scores.index, TRIALS)}
    pd.DataFrame({**trials, "rating": rng.integers(1, 8, TRIALS)}).to_csv(folder / "ratings.csv", index=False)
    start = time.perf_counter()
    prl.analysis.item_agreement(scores, folder / "ratings.csv")
    print(f"| `item_agreement` over {TRIALS:,} trials of those | {time.perf_counter() - start:.1f} |")


if __name__ == "__main__":
    prl.configure(threads=1)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
