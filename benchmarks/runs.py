"""Time whole commands, as users call them. Run it on a quiet machine.

    python benchmarks/runs.py

Each command is a fresh process on one core. What one more run or step costs is the gap between a long command and
a short one. With `--before FOLDER`, each is also timed with that folder's package, in turn.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

TINY = ["--set=n_train=250", "--set=n_test=50", "--epochs=2"]


def command_seconds(command, environment=None):
    def pin():
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

    start = time.perf_counter()
    subprocess.run(command, env=environment, preexec_fn=pin, check=True, capture_output=True)
    return time.perf_counter() - start


def seconds(package, *arguments):
    environment = {**os.environ, **({"PYTHONPATH": package} if package else {})}
    with tempfile.TemporaryDirectory() as folder:
        return command_seconds([sys.executable, "-P", "-m", "prl_keras", *arguments, "--out", folder], environment)


def one_more_run(package, study, more):
    short, long = (seconds(package, *study, "--jobs=1", f"--set=seeds={list(range(n))}") for n in (1, 1 + more))
    return (long - short) / more


def tiny_run(package):
    cold = seconds(package, "run", "disparity", "--threads=1", *TINY)
    warm = one_more_run(package, ["study", "disparity", "--set=methods=['prl']", *TINY], 20)
    return {"a cold tiny run (s)": cold, "one more tiny run in a study (s)": warm}


def tiny_epochs(package):
    def step(stimuli, few, many):
        run = ["run", "disparity", "--threads=1", f"--set=n_train={stimuli}", "--set=n_test=25", "--set=batch_size=100"]
        short, long = (seconds(package, *run, "--set=k=20", f"--epochs={epochs}") for epochs in (few, many))
        return 1000 * (long - short) / ((many - few) * stimuli / 100)

    tiny, long = step(100, 40, 1240), step(12_000, 1, 11)
    return {"a step at batch 100 that is a whole epoch (ms)": tiny, "the same step in a long epoch (ms)": long}


def bandit(package):
    cold = seconds(package, "explore", "synthetic", "--threads=1")
    warm = one_more_run(package, ["study", "synthetic", "--set=methods=['novelty']"], 4)
    return {"a cold bandit run (s)": cold, "one more bandit in a study (s)": warm}


def agent(package):
    short, whole = (seconds(package, "act", "vergence", "--threads=1", f"--steps={steps}") for steps in (100, 2000))
    return {"a cold agent's run (s)": whole, "its 2,000 steps (s)": (whole - short) * 2000 / 1900}


def main():
    cases = {case.__name__: case for case in (tiny_run, tiny_epochs, bandit, agent)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--before", help="a folder that holds another version of prl_keras")
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    options = parser.parse_args()
    packages = {"time": None, **({"before": options.before} if options.before else {})}
    print(f"| case | {' | '.join(packages)} |\n|---|{'---|' * len(packages)}")
    for name in options.cases:
        found = [cases[name](package) for package in packages.values()]
        for case in found[0]:
            print(f"| {case} | {' | '.join(f'{times[case]:.3g}' for times in found)} |", flush=True)


if __name__ == "__main__":
    main()
