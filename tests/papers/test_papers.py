import numpy as np
import pandas as pd
import pytest
from helpers import page_text
from scipy.ndimage import laplace

import prl_keras as prl
from prl_keras.core import files
from prl_keras.core.verdicts import FAILS, HOLDS, UNDECIDED
from prl_keras.papers.drawing import draw_figure, draw_reproduction
from prl_keras.papers.figure import Evidence
from prl_keras.papers.figures import FIGURES
from prl_keras.papers.scale import Scale


def judged(name, table, folder):
    """The verdicts on a table, which is also drawn."""
    drawn = draw_figure(FIGURES[name], Evidence(table), "Test.", folder / name, is_sequential=False)
    assert (folder / f"{name}.pdf").exists()
    return drawn.claims


def made_up(name, **columns):
    """Results for a figure's own cells. Each column is a function of the labels."""
    cells = FIGURES[name].cells(Scale(quick=True, seeds=3))
    table = pd.DataFrame(
        [{**cell.labels, "seed": cell.request.settings.seed, "chance": 0.2, "steps": 9} for cell in cells]
    )
    noise = 1 + 1e-3 * np.random.default_rng(0).normal(size=len(table))
    return table.assign(**{column: table.apply(value, axis=1) * noise for column, value in columns.items()})


def test_figure_4_when_the_paper_is_right_in_all_but_the_overall_error(tmp_path):
    table = made_up(
        "prl-4",
        bias=lambda run: {0: 0.99, 0.04: 0.97, 0.2: 0.7, 1: 0.5}[run.value] if run.method == "prl" else 0.5,
        error_all=lambda run: {0: 4, 0.04: 2, 0.2: 1.2, 1: 1}[run.value] if run.method == "prl" else 1,
        error_expected=lambda run: 1,
    )
    assert list(judged("prl-4", table, tmp_path)["verdict"]) == [HOLDS, HOLDS, HOLDS, FAILS, HOLDS]


def test_figure_8_when_only_some_claims_are_true(tmp_path):
    def bias(run):
        if run.method != "prl":
            return 0.3 if run.value == 2000 else 0.5
        return {25: 0.7, 100: 0.8, 200: 0.7}.get(run.value, 0.95) if run.sweep == "k" else 0.95

    table = made_up("prl-8", bias=bias, error_all=lambda run: 1 / run.value, error_expected=lambda run: 1)
    assert list(judged("prl-8", table, tmp_path)["verdict"]) == [HOLDS, HOLDS, HOLDS, FAILS, HOLDS, UNDECIDED]


def test_stability_counts_each_fate(tmp_path):
    curves = {20: [0.3, 0.9, 0.95], 21: [0.3, 0.9, 0.2], 22: [0.9, 0.4, 0.5], 23: [0.9, 0.9, 0.9]}
    rows = [("signed", seed, epoch + 4, bias) for seed, curve in curves.items() for epoch, bias in enumerate(curve)]
    [evidence] = judged("stability", pd.DataFrame(rows, columns=["draw", "seed", "epoch", "test_bias"]), tmp_path)[
        "evidence"
    ]
    assert evidence == "of 4 seeds, it never formed in 1, formed and decayed in 1, and lasted in 2"


def test_figures_share_runs_and_use_fresh_seeds():
    cells = {name: FIGURES[name].cells(Scale(quick=True)) for name in FIGURES if name != "active-passive"}
    names = {
        name: {cell.request.plan({"fingerprint": "", "n_train": 1}).name for cell in listed}
        for name, listed in cells.items()
    }
    assert (
        names["prl-5"] == names["prl-7"] < names["prl-3"] == names["prl-6"]
        and names["novelty-1d"] < names["novelty-scenes"]
    )
    assert min(cell.request.settings.seed for listed in cells.values() for cell in listed) == 20


def test_active_and_passive_learners_train_on_equally_many_samples():
    stimuli = {"disparity": 2000, "mixed world": 20_000}
    for cell in FIGURES["active-passive"].cells(Scale(quick=True, seeds=1)):
        settings = cell.request.settings
        if cell.labels["method"] in ("bandit", "random"):
            epochs = {"disparity": 6, "mixed world": 3}[cell.labels["world"]]
            assert (settings.rounds + 1) * settings.steps * settings.batch_size == epochs * stimuli[
                cell.labels["world"]
            ] / 5


def test_figure_3_judges_each_experiment_against_both_controls(tmp_path):
    levels = [
        "0",
        "2",
        "4",
        "6",
        "8",
        "40",
        "80",
        "160",
        "both",
        "left-right",
        "top-bottom",
        "none",
        "red",
        "green",
        "blue",
    ]
    table = made_up(
        "prl-3",
        bias=lambda run: {"prl": 0.8, "uniform": 0.5, "full": 0.9 if run.experiment == "itd" else 0.5}[run.method],
        error_expected=lambda run: 1 + (run.method == "prl"),
        error_other=lambda run: 1 + (run.method == "prl"),
        **{f"error_at_{level}": lambda run: 1 for level in levels},
    )
    assert list(judged("prl-3", table, tmp_path)["verdict"]) == [HOLDS, HOLDS, FAILS, HOLDS, *[FAILS] * 4, *[HOLDS] * 4]


def test_figure_6_finds_the_epochs_in_which_the_colours_arrive(tmp_path):
    runs = made_up("prl-6", noise=lambda run: 1).query("experiment == 'onset'")
    table = runs.merge(pd.DataFrame({"epoch": [1, 2, 3], "colours": [1, 2, 3], "loss": [1, 2, 3]}), how="cross")
    table["loss"] = table["loss"] ** table["noise"] * np.where(table["method"] == "prl", 1, 2)
    table["test_error"] = table["test_error_expected"] = table["loss"]
    assert list(judged("prl-6", table, tmp_path)["verdict"]) == [HOLDS, FAILS, HOLDS, FAILS]


@pytest.mark.slow
def test_figures_5_and_7_show_what_their_runs_models_do(miniature, monkeypatch, tmp_path):
    monkeypatch.setattr(prl.Task, "network", {"name": "LinearAutoencoder"})  # rectified codes would tie as neighbours
    prl.reproduce(["fig5", "7"], "out", quick=True, seeds=1, epochs=2, progress=False)
    runs = {folder.name.partition("-")[0]: folder for folder in tmp_path.glob("out/runs/*")}
    parts, latent = (files.read_table(tmp_path / "out" / "figures" / f"prl-{number}.csv") for number in "57")
    assert sorted(runs) == ["prl", "uniform"]
    task = prl.tasks.disparity()
    split = task.source.test
    for method, folder in runs.items():
        network = prl.load_model(folder / "model.keras").model
        check_latent_space(latent.set_index("method").loc[method], network, task)
        rng = np.random.default_rng(20)
        rows, levels, variants = rng.permutation(60), rng.integers(5, size=60), rng.integers(2, size=60)
        shown = task.present(split, rows, levels, variants)
        for epoch in (2, 1) if method == "prl" else (2,):
            if epoch == 1:
                network.load_weights(folder / "weights" / "epoch-001.weights.h5")
            samples = pd.DataFrame({"disparity": 2 * levels, "digit": split.labels[rows]})
            samples["error"] = np.square(network(shown) - shown).mean((1, 2, 3))
            samples["energy"] = [sum(np.abs(laplace(eye, mode="constant")).sum() for eye in x.T) for x in shown]
            samples["priority"] = -samples["error"] / samples["energy"]
            samples["win_rate"] = samples["priority"].rank(ascending=False) <= 12  # 50 of 250, and so 12 of 60
            for by in ("disparity", "digit"):
                ours = parts.query(f"method == '{method}' and epoch == {epoch} and by == '{by}'").set_index("value")
                columns = ["energy", "error", "priority", "win_rate"]
                np.testing.assert_allclose(ours[columns], samples.groupby(by)[columns].mean(), rtol=1e-4)

    assert {file.suffix for file in tmp_path.glob("out/figures/prl-7.*")} == {".png", ".pdf", ".csv", ".npz"}
    assert "This is a quick run" in page_text(tmp_path / "out" / "report.html")
    for folder in runs.values():
        (folder / "model.keras").unlink()
    assert len(draw_reproduction(tmp_path / "out")) == 8
    pd.testing.assert_frame_equal(files.read_table(tmp_path / "out" / "figures" / "prl-7.csv"), latent)
    with pytest.raises(prl.UserError, match="holds a quick reproduction"):
        prl.reproduce("3", "out")


def check_latent_space(row, network, task):
    split, rows = task.source.test, np.arange(60)
    codes = np.stack([network.encode(task.present(split, rows, level, rows)) for level in range(5)], 1)
    folds = np.random.RandomState(0).permutation(60).reshape(5, 12)
    for disparity in (0, 4):
        at, right = codes[:, disparity // 2], 0
        for fold in folds:
            others = np.setdiff1d(rows, fold)
            for held_out in fold:
                nearest = others[np.argsort(np.linalg.norm(at[others] - at[held_out], axis=1))[:10]]
                right += np.bincount(split.labels[nearest]).argmax() == split.labels[held_out]
        assert row[f"neighbour_accuracy_{disparity}"] == pytest.approx(right / 60)

    def eye_difference(x):
        return np.abs(x[..., 0] - x[..., 1]).sum() / np.abs(x.sum(-1)).sum()

    random = codes.mean((0, 1)) + codes.std((0, 1)) * np.random.default_rng(20).normal(size=(500, codes.shape[2]))
    decoded, at_two = network.decode(random.astype("float32")).numpy(), task.present(split, rows, 1, 0)
    assert row["eye_difference"] == pytest.approx(eye_difference(decoded) / eye_difference(at_two), rel=1e-3)


@pytest.mark.slow
def test_a_figure_shows_the_runs_that_its_caption_names(miniature, meanwhile, tmp_path):
    def reproduce(epochs):
        prl.reproduce("stability", "out", quick=True, epochs=epochs, progress=False)

    def epochs_drawn():
        return files.read_table(tmp_path / "out" / "figures" / "stability.csv")["epoch"].max()

    def interrupt():
        raise KeyboardInterrupt

    meanwhile(lambda: reproduce(2))
    reproduce(1)
    assert epochs_drawn() == 1

    meanwhile(interrupt)
    with pytest.raises(KeyboardInterrupt):
        reproduce(2)
    draw_reproduction(tmp_path / "out", fresh=[])  # as a command for another figure does
    assert epochs_drawn() == 2


@pytest.mark.parametrize("scale", [{"epochs": 0}, {"seeds": 0}, {"epoch": 3}])
def test_a_scale_that_makes_no_sense_is_refused_before_any_run(scale, tmp_path):
    with pytest.raises(prl.UserError, match=next(iter(scale))):
        prl.reproduce("prl-3", tmp_path, **scale)


@pytest.mark.slow
def test_fsdd_gets_ten_times_the_epochs_unless_they_are_given(real_data):
    for given, trained in ((None, 300), (5, 5)):
        cells = FIGURES["prl-3"].cells(Scale(audio=str(real_data / "fsdd"), epochs=given))
        assert {cell.request.settings.epochs for cell in cells if cell.labels["experiment"] == "itd"} == {trained}
