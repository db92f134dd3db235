"""Time a user's own autoencoders under `Prioritized`, in turn with plain Keras. Both have their default `compile`.

python benchmarks/wrapped.py
"""

import time

import numpy as np

import prl_keras as prl

prl.configure(threads=1)

import keras  # noqa: E402
from keras import layers  # noqa: E402


def strided():
    down = [layers.Conv2D(filters, 3, 2, "same", activation="relu") for filters in (16, 32)]
    middle = [layers.Flatten(), layers.Dense(8), layers.Dense(7 * 7 * 32, "relu"), layers.Reshape((7, 7, 32))]
    up = [layers.Conv2DTranspose(16, 3, 2, "same", activation="relu"), layers.Conv2DTranspose(1, 3, 2, "same")]
    return [*down, *middle, *up]


def pooling():
    first, second = (layers.Conv2D(8, 3, padding="same", activation="relu") for _ in range(2))
    return [first, layers.MaxPooling2D(), second, layers.UpSampling2D(), layers.Conv2D(1, 3, padding="same")]


def dense():
    return [layers.Flatten(), layers.Dense(128, "relu"), layers.Dense(784), layers.Reshape((28, 28, 1))]


def step_times(model, digits):
    ends = []
    tick = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: ends.append(time.perf_counter()))
    model.fit(digits, digits, batch_size=250, verbose=0, callbacks=[tick])
    return np.diff(ends)


def main():
    digits = prl.sources.sample_digits().train.take(slice(2500))
    print("| model | wrapped (ms) | plain Keras (ms) | ratio |\n|---|---|---|---|")
    for make in (strided, pooling, dense):
        inner, plain = (keras.Sequential([keras.Input((28, 28, 1)), *make()]) for _ in range(2))
        models = [prl.Prioritized(inner), plain]
        for model in models:
            model.compile("adam", "mse")
        times = [[step_times(model, digits) for model in models] for _ in range(3)]
        ours, theirs = 1000 * np.median(times, (0, 2))
        print(f"| {make.__name__} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
