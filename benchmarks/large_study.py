"""What planning a study of 10,000 runs costs, and how a worker's memory goes over 200 runs.

python benchmarks/large_study.py
"""

import resource
import tempfile
import threading
import time
from pathlib import Path

import psutil

import prl_keras as prl


def planning():
    from prl_keras.studies.cells import plan_cells

    start = time.perf_counter()
    study = prl.Study("disparity", grid={"k": range(10, 30), "latent": range(2, 22)}, seeds=range(5))
    with tempfile.TemporaryDirectory() as folder:
        plan_cells(study.cells, Path(folder))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"| planning {len(study):,} runs of 400 settings (s) | {time.perf_counter() - start:.1f} |")
    print(f"| its peak (MB) | {peak:.0f} |")


def memory():
    sizes, over = {}, threading.Event()  # from the number of finished runs to the worker's id and size

    def watch(folder):
        while not over.wait(0.2):
            for worker in psutil.Process().children():
                sizes[len(list(Path(folder).glob("runs/*/result.json")))] = (worker.pid, worker.memory_info().rss)

    study = prl.Study("disparity", n_train=250, n_test=25, epochs=1, methods=["prl", "uniform"], seeds=range(100))
    with tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=watch, args=(folder,), daemon=True).start()
        study.run(folder, jobs=1, progress=False)
        over.set()
    assert len({worker for worker, _ in sizes.values()}) == 1, "a new worker would hide a leak"
    for runs in (10, 199):
        _, size = sizes[min(count for count in sizes if count >= runs)]
        print(f"| a worker after {runs} tiny runs (MB) | {size / 2**20:.0f} |")


if __name__ == "__main__":
    prl.configure(threads=1)
    print("| case | measured |\n|---|---|")
    planning()
    memory()
