import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import page_text, request, same_weights, tiny_source
from typer.testing import CliRunner

import prl_keras as prl
from prl_keras.cli.commands import app
from prl_keras.core import files, warm
from prl_keras.exploration import Environments
from prl_keras.exploration.actor import VALUES, Actor
from prl_keras.runs.learners import AgentLearner
from prl_keras.stored import export_again

SMALL = {"n_train": 500, "n_test": 20, "model": "LinearAutoencoder", "environments": 10, "batch_size": 10}
SMALL["learning_rate"] = 0.005
_kept = warm.Kept()


@pytest.fixture
def warm_process():
    with warm.keeping(_kept):
        yield


def started(subject="vergence", **settings):
    asked = request(subject, {**SMALL, **settings})
    return asked.start(asked.load_task())


def test_a_step_of_q_learning_equals_its_numpy_twin():
    rng = np.random.default_rng(0)
    network = prl.models.LinearAutoencoder((5,), 3)
    before, after = rng.random((2, 40, 5), "f")
    after[0] += 30  # a reward that is clipped
    actor = Actor(network, prl.priorities.ReconstructionError(), keras.optimizers.SGD(), [-1, 0, 1], "code", before)
    policy, actions = actor.agent.policy, rng.integers(3, size=40)
    values_before, values_after = (policy(network.encode(views)).numpy() for views in (before, after))
    changes = actor.reinforce(actor.look(before), actions, actor.look(after), discount=0.3)

    def priority(views):
        return actor.agent.priority(actor.agent.reader(tf.constant(views))).numpy()

    np.testing.assert_allclose(changes, priority(after) - priority(before), rtol=1e-4, atol=1e-6)
    rewards = np.clip(changes / np.sqrt(np.mean(changes**2)), -5, 5)
    surprise = values_before[np.arange(40), actions] - rewards - 0.3 * values_after.max(1)
    gradient_of_last_bias = np.bincount(actions, surprise.clip(-1, 1)) / 40
    first_moment = actor.policy_optimizer.variables[-2].numpy()
    assert rewards[0] == 5
    np.testing.assert_allclose(first_moment, 0.1 * gradient_of_last_bias, rtol=1e-3, atol=1e-7)


def test_the_test_equals_greedy_episodes_in_the_environment(warm_process):
    learner = started()
    learner.advance(20)
    task, agent = learner.task, learner.model
    environments = Environments(task, 20 * 17, split="test")
    environments.place(np.arange(20).repeat(17), np.tile(task.offsets, 20))
    for _ in range(10):
        *_, info = environments.step(agent.act(environments.views))
    assert learner.responses().final_error == pytest.approx(np.abs(info["offset"]).mean(), abs=0.05)


def brighten(pictures, amount):
    return pictures + amount


@keras.saving.register_keras_serializable("test")
def darkness(record):
    return -tf.abs(tf.reduce_mean(record.inputs, (1, 2, 3)) - 0.5 - 0.2)


@pytest.mark.slow
def test_the_agent_steers_to_where_its_priority_peaks_and_not_to_zero():
    task = prl.ActiveTask(tiny_source(), brighten, limit=3, unit=0.1, moves=[-1, 0, 1], episode=6)
    learner = started(task, priority=darkness, sees="stimulus", policy_learning_rate=0.01, exploration_steps=100)
    learner.advance(400)
    assert np.mean(learner.responses().episodes()[-1]) == pytest.approx(2, abs=0.4)


def test_controls_and_rearing(warm_process):
    learner = started(agent="untrained", memory=70, rearing={"squint": 3, "closed": True, "start": 2, "stop": 5})
    network, policy = (part.get_weights() for part in (learner.model.model, learner.model.policy))
    learner.advance(7)
    offsets, was_impaired = learner.memory.notes.reshape(7, 10, 3).T[1:]
    assert was_impaired[0].tolist() == [0, 0, 1, 1, 1, 0, 0] and (offsets[:, 2:6] == 3).all()
    assert (offsets[:, 6] != 3).any()
    recalled = learner.memory.recall(2000, np.random.default_rng(0))
    assert np.mean(~recalled[..., 1].any((1, 2))) == pytest.approx(3 / 7, abs=0.04)
    assert all(map(np.array_equal, network, learner.model.model.get_weights()))
    assert not np.array_equal(policy[0], learner.model.policy.get_weights()[0])

    paths = []
    for rate in (1e-3, 1e-1):  # what the random control sees doesn't depend on its policy
        learner = started(agent="random", policy_learning_rate=rate, exploration_steps=1)
        learner.advance(7)
        paths.append(learner.memory.notes)
    np.testing.assert_array_equal(*paths)


@pytest.mark.slow
@pytest.mark.parametrize("priority", ["MemoryDistance", "SimilarityNovelty", "ViewDistance", "BatchDistance", "Loss"])
def test_any_priority_is_a_reward(priority):
    learner = started(priority=priority)
    learner.advance(3)
    before = learner.actor.look(learner.environments.views)
    after = learner.actor.look(learner.environments.step(np.zeros(10, int))[0])
    rewards = learner.actor.reinforce(before, np.zeros(10, int), after, 0.3)
    assert np.isfinite(rewards).all() and rewards.any() and np.isfinite(before[VALUES]).all()


@pytest.mark.slow
def test_a_run_that_is_stopped_or_lengthened_ends_bit_identical(tmp_path, monkeypatch, warm_process):
    def slide(pictures, pixels):
        return np.concatenate([pictures, np.roll(pictures, pixels, 2)], -1)

    task = prl.ActiveTask(tiny_source(), slide, limit=2, episode=7)  # so that it stops inside an episode
    settings = {**SMALL, "priority": "MemoryDistance", "rearing": {"blur": 1, "start": 95, "stop": 103}}
    prl.act(task, out=tmp_path / "whole", steps=210, **settings)
    prl.act(task, out=tmp_path / "pieces", steps=105, **settings)
    measure = AgentLearner.measure
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(AgentLearner, "measure", lambda learner: 1 / (learner.steps_done != 210) and measure(learner))
        prl.act(task, out=tmp_path / "pieces", steps=210, **settings)
    prl.act(task, out=tmp_path / "pieces", steps=210, **settings)
    same_weights(*(prl.load_model(tmp_path / name / "model.keras") for name in ("whole", "pieces")))
    for name in ("history.csv", "result.json"):
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "pieces" / name).read_bytes()


@pytest.mark.slow
def test_the_command_writes_a_run_whose_policy_is_exported(tmp_path, warm_process):
    settings = [f"--set={name}={value}" for name, value in {**SMALL, "rearing.closed": "true"}.items()]
    done = CliRunner().invoke(app, ["act", "vergence", "--steps", "200", "--out", str(tmp_path), *settings])
    result = files.read_json(tmp_path / "result.json")
    assert f"final_error {result['final_error']:.3f}, bias" in done.output and result["learned"]
    assert f"as it was reared, it ends at {result['final_error_as_reared']:.3g}" in page_text(tmp_path / "report.html")

    agent, views = prl.load_model(tmp_path / "model.keras"), prl.tasks.vergence().examples(4)[2]
    for folder in (tmp_path / "savedmodel", export_again(tmp_path, tmp_path / "again")):
        exported = tf.saved_model.load(str(folder))
        assert set(exported.signatures) >= {"encode", "reconstruct", "priority", "policy"}
        np.testing.assert_allclose(exported.policy(views)["values"], agent(views), atol=1e-5)
        assert exported.policy(views)["move"].numpy().tolist() == [agent.moves[action] for action in agent.act(views)]


@pytest.mark.slow
def test_a_study_compares_final_errors_and_freezes_what_others_raised(tmp_path, in_this_process):
    methods = ["active", "random", "untrained", "frozen-prl", "frozen-active"]
    table = prl.Study("vergence", **SMALL, steps=200, seeds=[0, 1], methods=methods).run(tmp_path, progress=False)
    means = table.groupby("method")["final_error"].mean()
    assert f"its final error is {means['active']:.3g} pixels against {means['random']:.3g}" in table.attrs["finding"][0]
    assert {"final-error-by-method", "final-error-over-time", "bias-by-method"} <= set(prl.figures(tmp_path))
    assert "change in the priority Compression" in (tmp_path / "methods.md").read_text(encoding="utf-8")
    for leader in ("prl", "active"):
        folders = [next(tmp_path.glob(f"runs/{name}-seed1-*")) for name in (leader, f"frozen-{leader}")]
        same_weights(*(prl.load_model(folder / "model.keras").model for folder in folders))
    raised_by = files.read_json(next(tmp_path.glob("runs/prl-seed0-*")) / "config.json")["settings"]
    assert (raised_by["k"], raised_by["batch_size"], raised_by["steps"]) == (10, 50, 200)


@pytest.mark.slow
def test_a_search_lowers_the_final_error(tmp_path, in_this_process):
    space = {"discount": [0.3, 0.0]}
    fixed = {**SMALL, "steps": 200, "policy_learning_rate": 1e-3, "seeds": [0], "rearing": {"blur": 1, "stop": 5}}
    best = prl.tuning.search("vergence", out=tmp_path, space=space, tuner="grid", finalists=1, progress=False, **fixed)
    trials = pd.read_csv(tmp_path / "trials.csv")
    assert len(trials) == 2 and best["score"] == pytest.approx(trials["final_error"].min())
    assert prl.run(tmp_path / "best.toml", out=tmp_path / "best")["final_error"] == best["test"]["final_error"]


@pytest.mark.parametrize(
    ("subject", "settings", "cause"),
    [
        ("disparity", {}, "vergence, orienting"),
        ("vergence", {"epochs": 3}, "Unknown setting 'epochs'"),
        ("vergence", {"rearing": {"blurr": 1}}, "Did you mean 'blur'"),
        ("vergence", {"rearing.stop": 5}, "needs a squint"),
        ("vergence", {"rearing": {"closed": True, "start": 2000}}, "after the end"),
        ("vergence", {"rearing.squint": 9}, "within ±8 pixels"),
        ("vergence", {"agent": "frozen-prl", "rearing.closed": True}, "a passive learner raises"),
        ("vergence", {"agent": "novelty"}, "Unknown agent"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(subject, settings, cause, tmp_path):
    with pytest.raises(prl.UserError, match=cause):
        prl.act(subject, out=tmp_path / "out", **SMALL, **settings)
    assert not (tmp_path / "out").exists()
