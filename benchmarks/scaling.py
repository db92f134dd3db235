"""Time and peak memory for folders of pictures of growing size.

python benchmarks/scaling.py 10000 100000
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image


def measure(folder):
    import prl_keras as prl

    prl.configure(threads=1)
    read, times = prl.sources.images, []
    for _ in range(2):
        start = time.process_time()
        source = read(folder, size=28)
        times.append(time.process_time() - start)
    task = prl.tasks.disparity(source)
    model = prl.Prioritized(task.autoencoder())
    model.compile(task.optimizer())
    import keras

    steps = []
    tick = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: steps.append(time.process_time()))
    model.fit(task.train(), verbose=0, callbacks=[tick])
    epoch = (steps[-1] - steps[0]) * len(steps) / max(1, len(steps) - 1)  # without the first step's compiling
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"| {len(source.train) + len(source.test):,} | {times[0]:.1f} | {times[1]:.1f} | {epoch:.2f} | {peak:.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(options.measure)
    print("| pictures | first read (s) | later reads (s) | epoch (s) | peak (MB) |\n|---|---|---|---|---|", flush=True)
    rng = np.random.default_rng(0)
    for count in options.counts:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "pictures")
            folder.mkdir()
            for index in range(count):
                Image.fromarray(rng.integers(256, size=(32, 32), dtype=np.uint8)).save(folder / f"{index}.png")
            subprocess.run(
                [sys.executable, __file__, "--measure", folder], env={**os.environ, "PRL_CACHE": scratch}, check=True
            )


if __name__ == "__main__":
    main()
