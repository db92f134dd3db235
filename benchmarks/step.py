"""Time `fit` on the four experiments, in turn with a baseline. Run it on a quiet machine.

    python benchmarks/step.py --data MNIST --audio FSDD \
        --outside "python prl_torch.py {experiment} prl --time-steps {steps} --threads {threads} --tuned"

Every measurement is a fresh process, held to as many cores as it has threads. An outside command
must print `ms_per_step` and a number.
"""

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import time

CASES = {
    "disparity": ("disparity", 1, False),
    "two-threads": ("disparity", 2, False),
    "winners-only": ("disparity", 1, True),
    "symmetry": ("symmetry", 1, False),
    "itd": ("itd", 1, False),
    "onset": ("onset", 1, False),
    "sparse": ("disparity", 1, False),
}
WARM_UP = 10


def measure(case, options):
    import resource

    started = time.perf_counter()
    experiment, threads, winners_only = CASES[case]
    import prl_keras as prl

    prl.configure(threads)
    import keras

    task = getattr(prl.tasks, experiment)(options.audio if experiment == "itd" else options.data)
    task = task.on(task.source.limited(len(task.source.train) // 250 * 250, None))  # full batches only
    network = prl.models.SparseAutoencoder(task.shape) if case == "sparse" else task.autoencoder()
    model = prl.Prioritized(network, prl.priorities.Compression(task.energy), winners_only=winners_only)
    model.compile(task.optimizer())
    times = []

    def tick(batch, logs):
        times.append(time.perf_counter())
        model.stop_training = len(times) > WARM_UP + options.steps

    model.fit(
        task.train(), epochs=10**4, verbose=0, callbacks=[keras.callbacks.LambdaCallback(on_train_batch_end=tick)]
    )
    seconds = (times[-1] - times[WARM_UP]) / options.steps
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    found = {"ms_per_step": 1000 * seconds, "first_step_s": times[0] - started, "peak_mb": peak}
    print(json.dumps(found))


def launch(command, threads):
    def pin():
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])

    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=pin)
    found = {name: float(value) for name, value in re.findall(r'(\w+)"?[:= ]+(\d[\d.e+-]*)', done.stdout)}
    if done.returncode or "ms_per_step" not in found:
        sys.exit(f"{shlex.join(command)} printed no ms_per_step:\n{done.stderr[-2000:]}")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", default="sample")
    parser.add_argument("--audio", default="sample")
    parser.add_argument("--outside", help="a command, in which {experiment}, {steps} and {threads} are filled in")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(options.measure, options)

    compared = ["baseline", "ratio"] if options.outside else []
    header = ["case", "ms per step (range)", *compared, "first step (s)", "peak (MB)"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for case in options.cases:
        experiment, threads, _ = CASES[case]
        found = {"ours": [], "outside": []}
        for _ in range(options.repeats):
            found["ours"].append(launch([sys.executable, *sys.argv, "--measure", case], threads))
            if options.outside:
                fill = {"experiment": experiment, "steps": options.steps, "threads": threads}
                found["outside"].append(launch([word.format(**fill) for word in shlex.split(options.outside)], threads))
        ours = {name: statistics.median(each[name] for each in found["ours"]) for name in found["ours"][0]}
        times = [each["ms_per_step"] for each in found["ours"]]
        row = [case, f"{ours['ms_per_step']:.1f} ({min(times):.1f}–{max(times):.1f})"]
        if options.outside:
            theirs = statistics.median(each["ms_per_step"] for each in found["outside"])
            row += [f"{theirs:.1f}", f"{theirs / ours['ms_per_step']:.2f}"]
        row += [f"{ours['first_step_s']:.0f}", f"{ours['peak_mb']:.0f}"]
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
