import h5py
import keras
import numpy as np
import pytest
from helpers import images, run_settings, same_weights, tiny_task

import prl_keras as prl
from prl_keras import exploration as e
from prl_keras.core import files, warm
from prl_keras.exploration.rewards import Offer
from prl_keras.runs.commands import run_here
from prl_keras.runs.learners.bandit import BanditLearner, standardises

RNG = np.random.default_rng


def test_the_agent_alternates_then_follows_boltzmann_on_running_means():
    agent, chosen = e.Boltzmann(3, 2.0, alternate=6), []
    for reward in (1, 0, 4, 2, 1, -4):
        chosen.append(agent.choose(0.5))
        agent.learn(chosen[-1], reward)
    assert chosen == [0, 1, 2] * 2 and agent.values.tolist() == [1.5, 0.5, 0]
    odds = np.exp([3, 1, 0])
    picks = np.bincount([agent.choose(chance) for chance in np.arange(1000) / 1000]) / 1000
    np.testing.assert_allclose(picks, odds / odds.sum(), atol=2e-3)
    assert e.RandomArm(4).probabilities().tolist() == [0.25] * 4 and e.FixedArm(3, 1).choose(0) == 1


def test_the_generators_strategies():
    generator = e.MLPGenerator(3)
    single, entangled, free = (generator.factors(strategy, 5000, RNG(0)) for strategy in e.STRATEGIES)
    assert (single[:, 1:] == 0.5).all() and np.ptp(entangled, axis=1).max() == 0
    assert np.abs(np.corrcoef(free.T) - np.eye(3)).max() < 0.05
    y = generator.render(free)
    assert np.abs(y.mean(0)).max() < 0.1 and y.std() == pytest.approx(1, abs=0.03)


def test_every_factor_changes_a_rendered_scene_and_entangled_hues_agree():
    scenes = e.RenderedScenes(16)
    base = np.array([0, 3, 6, 3, 1, 7])
    drawn = scenes.render(np.vstack([base, base + np.eye(6, dtype=int)]))
    assert drawn.shape == (7, 16, 16, 3) and 0 <= drawn.min() <= drawn.max() <= 1
    assert (np.abs(drawn[1:] - drawn[0]).max((1, 2, 3)) > 0.02).all()
    assert drawn[0, -1, 0].tolist() == [1, 0, 0] and "rendered scenes" in scenes.name
    factors = scenes.factors("entangled", 200, RNG(0))
    assert np.ptp(factors[:, :3], axis=1).max() == 0 and len(np.unique(factors[:, 5])) == 15


COUNTS = (2, 2, 2, 2, 1, 3)
GRID = np.array(list(np.ndindex(*COUNTS)))
SHAPES = np.ones((48, 64, 64, 3), "u1") * np.arange(48, dtype="u1")[:, None, None, None]


def test_shapes_from_a_file_are_found_by_their_factors(tmp_path):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["images"], file["labels"] = SHAPES, GRID * 0.1 - 0.05
    shapes = e.Shapes3D(tmp_path / "s.h5", 8)
    assert shapes.counts == COUNTS and shapes.name.startswith("s.h5")
    np.testing.assert_allclose(shapes.render(GRID[[5, 47]])[:, 0, 0, 0] * 255, [5, 47], atol=1e-4)
    (tmp_path / "s.h5").write_text("damaged")
    with pytest.raises(prl.UserError, match="Cannot read"):
        e.Shapes3D(tmp_path / "s.h5")


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::DeprecationWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_shapes_from_tfds_are_those_of_the_file(served, monkeypatch):
    from tensorflow_datasets.datasets.shapes3d import shapes3d_dataset_builder as builder

    folder, address = served
    with h5py.File(folder / "3dshapes.h5", "w") as file:
        file["images"], file["labels"] = SHAPES, GRID * 0.1
    monkeypatch.setattr(builder, "_URL", f"{address}/3dshapes.h5")
    assert e.Shapes3D("tfds:shapes3d", 8).fingerprint == e.Shapes3D(folder / "3dshapes.h5", 8).fingerprint


def explorer(world, priority, standardise=True):
    network = prl.models.LinearAutoencoder(world.shape, 2)
    found = e.Explorer(
        world, network, priority, e.Boltzmann(len(world.arms), alternate=6), keras.optimizers.SGD(), 400, standardise
    )
    found.initialise(30)
    return found


@pytest.mark.parametrize(("standardise", "least", "most"), [(True, 0.9, 1), (False, 0.2, 0.45)])
def test_tiny_rewards_steer_the_agent_only_when_standardised(standardise, least, most):
    world = e.TaskWorld(tiny_task(prl.manipulations.Contrast([1, 0.5, 0.1]), None))
    agent = explorer(world, lambda record: 1e-9 * prl.priorities.laplacian_energy(record.inputs), standardise)
    agent.explore(300)
    assert least < np.mean(agent.pulled[1] == 0) <= most
    np.testing.assert_array_equal(agent.buffer[30:].std((1, 2, 3)) > 0.2, agent.pulled[1] == 0)


@pytest.mark.parametrize(
    "priority",
    [prl.priorities.SimilarityNovelty, prl.priorities.MemoryDistance, lambda: prl.priorities.MemoryDistance(50, 1)],
)
def test_a_reward_with_no_memory_yet_has_a_scale_from_the_first_round(priority):
    same = prl.sources.arrays(images(400))
    rewards = explorer(e.SourceWorld({"a": same, "b": same}), priority()).explore(60)
    assert 0.3 < rewards.std() < 3 and np.mean(np.abs(rewards) == 10) < 0.05


def test_rewards_that_differ_by_rounding_alone_are_zero():
    world = e.TaskWorld(tiny_task())
    agent = explorer(world, lambda record: 1 + 2e-7 * record.inputs[:, 4, 4, 0])
    assert not agent.explore(20).any()


@pytest.mark.parametrize(
    ("subject", "priority", "standardised", "version"),
    [
        ("synthetic", None, False, 1),
        ("shapes", {"components": "pairs"}, False, 2),
        ("shapes", "MemoryDistance", True, 3),
        ("synthetic", prl.priorities.SimilarityNovelty(), False, 1),
        ("synthetic", "MemoryDistance", True, 2),
        ("disparity", None, True, 2),
    ],
)
def test_only_the_papers_own_reward_is_raw_and_each_change_has_its_version(subject, priority, standardised, version):
    settings = run_settings(subject, {"priority": priority, "learner": "bandit"})
    assert (standardises(settings), BanditLearner.algorithm_version(settings)) == (standardised, version)


def test_any_sources_are_arms_and_the_reward_learns_from_pulls_alone():
    world = e.SourceWorld({"dark": prl.sources.arrays(images(10) / 9), "light": prl.sources.arrays(images(20))})
    agent = explorer(world, prl.priorities.SimilarityNovelty(), standardise=False)
    agent.learn(3, 8)
    before = agent.model.model.get_weights()
    assert agent.explore(25).shape == (25,)
    np.testing.assert_equal(agent.model.model.get_weights(), before)
    assert float(agent.model.priority.seen.numpy()) == 25
    np.testing.assert_array_equal(agent.buffer.max((1, 2, 3)) > 0.2, np.concatenate(agent.pulled) == 1)


@pytest.mark.slow
def test_a_bandit_run_resumes_exactly_and_prefers_disentangled_data(tmp_path):
    settings = {"world": "synthetic", "rounds": 4, "pulls": 150, "steps": 200, "survey": {"ours": {}}}
    whole = run_here(settings, tmp_path / "whole")

    def stop(done):
        if done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_here(settings, tmp_path / "stopped", stop)
    assert run_here(settings, tmp_path / "stopped") == whole
    same_weights(*(prl.load_model(tmp_path / name / "model.keras") for name in ("whole", "stopped")))
    assert whole["standardised"] is False and whole["disentangled_share"] > 0.55
    assert whole["novelty_ours_single"] < whole["novelty_ours_disentangled"]
    assert files.read_table(tmp_path / "whole" / "history.csv")["mir"].iloc[-1] == whole["mir"]
    assert (tmp_path / "whole" / "savedmodel" / "saved_model.pb").exists()


@pytest.mark.slow
def test_rendered_scenes_and_a_tasks_levels_make_whole_runs(tmp_path):
    short = {"rounds": 1, "pulls": 10, "steps": 2, "initial": 10}
    small = {"filters": 2, "hidden": 4, "latent": 2, "categories": 3}
    scenes = prl.explore(
        "shapes", out=tmp_path / "a", options={"size": 8}, model=small, agent="fixed", arm="entangled", **short
    )
    assert (scenes["data"], scenes["disentangled_share"]) == ("rendered scenes, 8×8", 0)
    levels = prl.explore(tiny_task(), out=tmp_path / "b", model="LinearAutoencoder", priority="Compression", **short)
    assert (
        levels["standardised"]
        and list(levels["share_by_arm"]) == ["0", "1", "2"]
        and levels["chance"] == pytest.approx(1 / 3)
    )


@pytest.mark.parametrize("priority", [prl.priorities.SimilarityNovelty, lambda: prl.priorities.MemoryDistance(20, 2)])
def test_guessing_turns_ahead_gives_what_pulling_one_at_a_time_does(priority, monkeypatch):
    world = e.SourceWorld({name: prl.sources.arrays(images(50, seed=seed)) for seed, name in enumerate("abc")})
    taken_back, take_back = [], Offer.take_back
    monkeypatch.setattr(Offer, "take_back", lambda offer, keep: taken_back.append(keep) or take_back(offer, keep))
    found = []
    for most in (32, 1):
        monkeypatch.setattr(Offer, "MOST_AT_ONCE", most)
        agent = explorer(world, priority())
        found.append([agent.explore(200), agent.pulled[1], agent.buffer, *agent.model.priority.get_weights()])
    assert max(taken_back) > 4
    for ahead, one_by_one in zip(*found, strict=True):
        np.testing.assert_allclose(ahead, one_by_one, atol=1e-4)


@pytest.mark.slow
def test_a_warm_bandit_equals_one_alone_though_its_world_is_another(tmp_path):
    settings = {"world": "synthetic", "rounds": 1, "pulls": 60, "steps": 20, "initial": 20}
    with warm.keeping() as kept:
        run_here({**settings, "agent": "random", "learning_rate": 0.1}, tmp_path / "before")
        result = run_here({**settings, "seed": 1}, tmp_path / "warm")
    assert kept.made == 1 and result == run_here({**settings, "seed": 1}, tmp_path / "alone")
    ours, theirs = (prl.load_model(tmp_path / name / "model.keras") for name in ("warm", "alone"))
    same_weights(ours, theirs)
    assert ours.seed == ours.model.arguments["seed"] == 1
