import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import images, tiny_source
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import prl_keras as prl
from prl_keras.exploration import Environment, Environments, Eyes
from prl_keras.exploration.steering import Responses


def roll(pictures, pixels):
    return np.roll(pictures, pixels, axis=2)


@pytest.fixture(scope="module")
def tasks():
    waves = np.random.default_rng(0).uniform(-1, 1, (10, 4000)).astype("f")
    return {
        "vergence": prl.tasks.vergence(tiny_source()),
        "colour": prl.tasks.vergence(prl.sources.arrays(images(10, channels=3))),
        "orienting": prl.tasks.orienting(prl.sources.arrays(waves, rate=8000)),
        "own": prl.ActiveTask(tiny_source(), roll, limit=3, moves=[-1, 0, 2], episode=4),
    }


@pytest.mark.parametrize("name", ["vergence", "colour", "orienting", "own"])
def test_gymnasiums_checker_passes(name, tasks):
    check_env(Environment(tasks[name], priority=lambda views: views.mean((1, 2, 3))), skip_render_check=True)


def test_views_are_those_of_the_manipulations_with_the_sign_as_variant(tasks):
    for name, level, offset in (("vergence", 2, 4), ("orienting", 1, 2)):
        task, rows = tasks[name], np.arange(2)
        for variant, sign in enumerate((1, -1)):
            shown = task.present(task.source.test, rows, level, variant)
            np.testing.assert_allclose(task.view(task.source.test, rows, np.full(2, sign * offset)), shown, atol=1e-6)


def test_a_users_function_gets_the_signed_amount():
    task = prl.ActiveTask(tiny_source(), lambda pictures, amount: pictures + amount, limit=2, unit=0.25)
    views = task.view(task.source.test, np.zeros(5, int), task.offsets)
    np.testing.assert_allclose((views - task.source.test.take([0])).mean((1, 2, 3)), task.offsets / 4, atol=1e-6)
    assert task.levels == ("0", "0.25", "0.5")


@given(st.lists(st.integers(0, 2), min_size=4, max_size=4), st.integers(0, 99))
def test_an_episode_follows_its_moves_and_pays_the_change_in_priority(tasks, actions, seed):
    task = tasks["own"]
    environment = Environment(task, priority=lambda views: views[:, 0, 0, 0])
    view, info = environment.reset(seed=seed)
    stimulus, offset = task.source.train.take(environment.batch.rows), info["offset"]
    for moves_made, action in enumerate(actions, 1):
        before, offset = view, max(-3, min(3, offset + [-1, 0, 2][action]))
        view, reward, terminated, truncated, info = environment.step(action)
        np.testing.assert_array_equal(view, roll(stimulus, offset)[0])
        assert (info["offset"], terminated, truncated) == (offset, False, moves_made == 4)
        assert reward == pytest.approx(view[0, 0, 0] - before[0, 0, 0], abs=1e-6)


def test_a_batch_starts_anew_after_its_last_move_and_pays_nothing_of_its_own(tasks):
    environments = Environments(tasks["own"], 200)
    first = environments.reset(seed=0)[1]["offset"]
    assert set(first) == set(range(-3, 4))
    steps = [environments.step(np.ones(200, int)) for _ in range(5)]
    assert [step[3].all() for step in steps] == [False, False, False, True, False]
    assert not any(step[1].any() for step in steps) and environments.observation_space.contains(steps[-1][0])
    assert (steps[3][4]["offset"] == first).all() and (steps[4][4]["offset"] != first).any()


def test_impaired_eyes(tasks):
    def after_a_move(eyes):
        environments = Environments(tasks["vergence"], 4, eyes=eyes)
        environments.reset(seed=1)
        views, *_, info = environments.step([6] * 4)
        return views, info["offset"]

    healthy, blurred, closed = (after_a_move(eyes)[0] for eyes in (Eyes(), Eyes(blur=1.5), Eyes(closed=True)))
    for views in (blurred, closed):
        np.testing.assert_array_equal(views[..., 0], healthy[..., 0])
    np.testing.assert_allclose(blurred[..., 1], [ndimage.gaussian_filter(x, 1.5) for x in healthy[..., 1]], atol=1e-6)
    assert not closed[..., 1].any() and after_a_move(Eyes(squint=-2))[1].tolist() == [-2] * 4


def test_the_final_error_of_known_policies(tasks):
    task = tasks["vergence"]

    def final_error(move_at):
        actions = np.array([[task.moves.tolist().index(move_at(offset)) for offset in task.offsets]])
        return Responses(task, np.arange(1), actions, actions).final_error

    assert final_error(lambda offset: 0) == pytest.approx(72 / 17)
    assert final_error(lambda offset: -np.sign(offset)) == 0
    assert final_error(lambda offset: np.sign(1 - offset)) == 1
    assert final_error(lambda offset: 4) == 8


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda tasks: Environments(prl.tasks.symmetry(tiny_source())), "needs an ActiveTask"),
        (lambda tasks: Environments(tasks["own"], eyes=Eyes(closed=True)), "two eyes"),
        (lambda tasks: Environments(tasks["orienting"], eyes=Eyes(squint=2)), "multiple of 20"),
        (lambda tasks: prl.ActiveTask(tiny_source(), roll, moves=[1, 1]), "moves must"),
        (lambda tasks: prl.ActiveTask(tiny_source(), lambda x, amount, seed: x), "alone"),
        (lambda tasks: prl.ActiveTask(tiny_source(), prl.manipulations.Disparity()), "a level for each size"),
    ],
)
def test_mistakes_are_named(make, cause, tasks):
    with pytest.raises(prl.UserError, match=cause):
        make(tasks)


@pytest.mark.parametrize("action", [-1, 3, 0.5])
def test_a_move_is_no_action(action, tasks):
    environment = Environment(tasks["own"])
    environment.reset()
    with pytest.raises(prl.UserError, match="each from 0 to 2"):
        environment.step(action)
