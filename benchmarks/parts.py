"""Time each manipulation, priority and model inside a compiled training step, on one thread.

    python benchmarks/parts.py [--only Rotate VAE]

Manipulations and priorities are timed around a `LinearAutoencoder`, whose own step is small: the rows "none" and
"Loss" show its share. The script uses only long-standing names, so `PYTHONPATH` can point it at an older release.
"""

import argparse
import time

import numpy as np

import prl_keras as prl

BATCH = 250
GREY, STEREO, PHOTO, SOUND = (28, 28, 1), (28, 28, 2), (64, 64, 3), (12000,)
MANIPULATIONS = [
    ("none", None, GREY),
    ("Disparity", [0, 2, 4, 6, 8], GREY),
    ("Symmetry", ["both", "left-right", "top-bottom", "none"], GREY),
    ("Colour", ["red", "green", "blue"], GREY),
    ("none", None, PHOTO),
    ("Rotate", [0, 45, 90, 135], PHOTO),
    ("Shift", [0, 2, 4], PHOTO),
    ("Blur", [0, 1, 2], PHOTO),
    ("Contrast", [0.5, 1], PHOTO),
    ("Noise", [0, 0.1], PHOTO),
    ("ITD", [0, 40, 80, 160], SOUND),
    ("LevelDifference", [0, 10], SOUND),
    ("Interval", [0, 7, 12], SOUND),
    ("TimeMask", [0, 100], SOUND),
    ("FrequencyMask", [0, 1000], SOUND),
]
PRIORITIES = [
    "Loss",
    "Compression",
    "ReconstructionError",
    "BatchDistance",
    "MemoryDistance",
    "ClusterDistance",
    "ViewDistance",
    "SimilarityNovelty",
    "Saliency",
]
MODELS = [
    ("LinearAutoencoder", STEREO),
    ("SparseAutoencoder", STEREO),
    ("GroupedAutoencoder", STEREO),
    ("VAE", STEREO),
    ("ContrastiveEncoder", STEREO),
    ("ConvAutoencoder", STEREO),
    ("DiscreteVAE", (32, 32, 1)),
]


def step_time(shape, seconds, network="LinearAutoencoder", priority="Loss", manipulation=None):
    """The shortest step in milliseconds, among those that fit into `seconds`."""
    import tensorflow as tf

    from prl_keras.pipelines.spectrogram import Spectrogram

    rng = np.random.default_rng(0)
    stimuli = tf.constant(rng.random((BATCH, *shape), np.float32))
    level = tf.constant(rng.integers(len(manipulation.levels) if manipulation else 1, size=BATCH), tf.int32)
    batch = (stimuli, level, tf.range(BATCH))

    def render(stimuli, level, seeds):
        shown = manipulation(stimuli, level, seeds) if manipulation else stimuli
        return Spectrogram()(shown, stimuli, SOUND[0]) if shape == SOUND else shown

    first = render(*(values[:2] for values in batch))
    model = prl.Prioritized(getattr(prl.models, network)(tuple(first.shape[1:])), getattr(prl.priorities, priority)())
    model.compile(prl.models.CoupledAdam())
    model.prepare(first)
    step = tf.function(lambda *batch: model.train_step(render(*batch)), jit_compile=True, autograph=False)
    step(*batch)
    times = []
    while len(times) < 2 or sum(times) < seconds:
        start = time.perf_counter()
        step(*batch)
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def cases():
    """Each row's kind, name and shape of stimuli, and its arguments of `step_time`."""
    for name, levels, shape in MANIPULATIONS:
        yield "manipulation", name, shape, {"manipulation": levels and getattr(prl.manipulations, name)(levels)}
    for name in PRIORITIES:
        yield "priority", name, STEREO, {"priority": name}
    for name, shape in MODELS:
        yield "model", name, shape, {"network": name}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", help="names of parts, or kinds of them")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to time each part")
    options = parser.parse_args()
    prl.configure(threads=1)
    print("| kind | part | stimuli | ms per step |\n|---|---|---|---|")
    for kind, name, shape, arguments in cases():
        if options.only is None or {kind, name} & set(options.only):
            milliseconds = step_time(shape, options.seconds, **arguments)
            print(f"| {kind} | {name} | {'×'.join(map(str, shape))} | {milliseconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
