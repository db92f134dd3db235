"""Where one run spends its time, and its peak memory.

python benchmarks/run_phases.py --data MNIST --epochs 10
"""

import argparse
import resource
import tempfile
import time

import numpy as np

import prl_keras as prl


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="sample")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()
    prl.configure(threads=1)
    from prl_keras.runs import PassiveLearner

    # Processor time, which other programs on the machine hardly change.
    begun, trained, tested = [], [], []

    @prl.runs.register_learner
    @prl.code_version(1)
    class Timed(PassiveLearner):
        name = "timed"

        def advance(self, steps):
            begun.append(time.process_time())
            super().advance(steps)
            trained.append(time.process_time())

        def conclude(self):
            tested.extend([*begun[1:], time.process_time()])
            return super().conclude()

    with tempfile.TemporaryDirectory() as folder:
        result = prl.run("disparity", out=folder, learner="timed", data=options.data, epochs=options.epochs, seed=20)
    final, peak = time.process_time() - tested[-1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    epoch, between = np.median(np.subtract(trained, begun)), np.median(np.subtract(tested, trained))
    print(f"{result['data']}, {options.epochs} epochs: bias {result['bias']:.3f}, peak {peak:.0f} MB")
    print(f"start-up {begun[0]:.1f} s; an epoch {epoch:.1f} s; testing and saving after it {between:.2f} s")
    print(f"final test, probes, export and report {final:.1f} s")
    measuring = 30 * between + final
    print(f"in 30 epochs, all measuring and writing would take {measuring / (begun[0] + 30 * epoch + measuring):.1%}")


if __name__ == "__main__":
    main()
