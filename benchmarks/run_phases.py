"""Where one run spends its time, and its peak memory.

python benchmarks/run_phases.py --data MNIST --epochs 30
"""

import argparse
import resource
import tempfile
import time

import prl_keras as prl


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="sample")
    parser.add_argument("--epochs", type=int, default=30)
    options = parser.parse_args()
    prl.configure(threads=1)
    from prl_keras.studies.monitor import Monitor

    # Processor time, which other programs on the machine hardly change.
    spent = {"training": 0.0}
    begin, end = Monitor.on_epoch_begin, Monitor.on_epoch_end

    def epoch_begins(self, epoch, logs=None):
        begin(self, epoch, logs)
        spent["training"] -= time.process_time()

    def epoch_ends(self, epoch, logs=None):
        spent["training"] += time.process_time()
        end(self, epoch, logs)

    Monitor.on_epoch_begin, Monitor.on_epoch_end = epoch_begins, epoch_ends
    with tempfile.TemporaryDirectory() as folder:
        result = prl.run("disparity", out=folder, data=options.data, epochs=options.epochs, seed=21)
    total, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{result['data']}, {options.epochs} epochs: {total:.0f} s, bias {result['bias']:.2f}, peak {peak:.0f} MB")
    print(f"start-up, evaluation, probes, export and report: {1 - spent['training'] / total:.1%}")


if __name__ == "__main__":
    main()
