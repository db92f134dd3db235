import keras
import numpy as np
import pytest
from helpers import images

import prl_keras as prl
from prl_keras.analysis.learning import ConstantModel, choose_remedy
from prl_keras.runs import measure_on_task


def task_of_two_contrasts(**options):
    return prl.Task(prl.sources.arrays(images(50)), prl.manipulations.Contrast([0.5, 1]), 1, **options)


def shown(task, split, level):
    return task.present(split, np.arange(len(split)), level, 0)


def test_the_constant_model_answers_with_the_mean_of_the_diet():
    task = task_of_two_contrasts(schedule=[prl.Stage(1, [1]), prl.Stage(1)])
    train, test = task.source.train, task.source.test
    mean = 0.25 * shown(task, train, 0).mean(0) + 0.75 * shown(task, train, 1).mean(0)
    twin = [np.square(shown(task, test, level) - mean).mean() for level in (0, 1)]
    np.testing.assert_allclose(ConstantModel(task).errors(test), twin, rtol=1e-5)


@pytest.mark.parametrize(("kept", "learned"), [(0.04, False), (0.06, True)])
def test_a_model_has_learned_from_a_tenth_below_the_constant_model(kept, learned):
    task = task_of_two_contrasts()
    mean = ConstantModel(task).answer.astype("float32")
    part_way = keras.Sequential([keras.Input(task.shape), keras.layers.Lambda(lambda x: mean + kept * (x - mean))])
    found = measure_on_task(part_way, task, "prl", 10, 0).result.learning
    assert (found.learned, found.gain) == (learned, pytest.approx(1 - (1 - kept) ** 2, rel=1e-4))


def test_a_model_that_knows_only_its_training_stimuli_needs_more_of_them():
    task = task_of_two_contrasts()
    known = np.concatenate([shown(task, task.source.train, level) for level in (0, 1)])

    def nearest(x):
        distances = keras.ops.sum(keras.ops.square(x[:, None] - known), (2, 3, 4))
        return keras.ops.take(known, keras.ops.argmin(distances, 1), 0)

    by_heart = keras.Sequential([keras.Input(task.shape), keras.layers.Lambda(nearest)])
    assert measure_on_task(by_heart, task, "prl", 10, 0).result.learning.remedy == "stimuli"


@pytest.mark.parametrize(
    ("steps", "stimuli", "remedy"),
    [(30, 48, "both"), (3000, 48, "stimuli"), (30, 5000, "steps"), (7200, 5000, "settings")],
)
def test_the_remedy_is_what_the_run_was_short_of(steps, stimuli, remedy):
    assert choose_remedy(-1.6, steps, stimuli) == choose_remedy(np.nan, steps, stimuli) == remedy
    assert choose_remedy(0.1, steps, stimuli) is None


def test_a_level_that_was_never_shown_does_not_count():
    task = prl.Task(prl.sources.arrays(images(50)), prl.manipulations.Colour(), "red").exposed(share=0)
    black = keras.Sequential([keras.Input(task.shape), keras.layers.Rescaling(0.0)])
    assert not measure_on_task(black, task, "prl", 10, 0).result.learning.learned
