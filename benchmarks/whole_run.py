"""Time a whole disparity run from the command line, in turn with a baseline. Run it on a quiet machine.

    python benchmarks/whole_run.py --data MNIST \
        --outside "python prl_torch.py disparity prl --epochs {epochs} --threads 1 --tuned"

Each side is a fresh process on one core, from its imports to its probes. Ours also writes a SavedModel and a page.
"""

import argparse
import shlex

from runs import command_seconds, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True)
    parser.add_argument("--outside", required=True, help="a command, in which {epochs} is filled in")
    parser.add_argument("--epochs", type=int, nargs="+", default=[5])
    options = parser.parse_args()
    print("| epochs | `prl run` (s) | baseline (s) | ratio |\n|---|---|---|---|")
    for epochs in options.epochs:
        ours = seconds(None, "run", "disparity", "--data", options.data, f"--epochs={epochs}", "--threads=1")
        theirs = command_seconds([word.format(epochs=epochs) for word in shlex.split(options.outside)])
        print(f"| {epochs} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
