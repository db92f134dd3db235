"""The runs and claims of López et al. (2024). Every margin here was fixed before any run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from prl_keras.analysis.statistics import Estimate, estimate
from prl_keras.pipelines import sources
from prl_keras.report import prl_figures
from prl_keras.report.study_page import histories
from prl_keras.settings.schemas import PaperExperiment
from prl_keras.studies.cells import Cell
from prl_keras.studies.papers import inspection
from prl_keras.studies.papers.recipe import MEASURED, Claim, Recipe, Scale, claim, columns, labelled, pick, within
from prl_keras.studies.study import Study

EXPERIMENTS = get_args(PaperExperiment)
CONTROLS = ("uniform", "full")
METHODS = ("prl", *CONTROLS)
BIAS_MARGIN = 0.1  # "near", "holds" and "ends", in bias
ERROR_MARGIN = 0.25  # "comparable", as a share of the control's error
LOSS_MARGIN = 0.05  # "doesn't rise", as a share of the loss
CLUSTERED = 0.5  # "clusters by digit": the share of codes whose ten neighbours vote for their own digit
FORMED = 0.8  # the bias at which a preference counts as formed
SETTLED = 5  # before this epoch, the controls' bias can be near 1 too
_SCORES = ("method", "seed", "bias", "chance", "error_expected", "error_other", "error_all", "steps")


def _main(scale: Scale, experiments: tuple[str, ...] = EXPERIMENTS, methods: tuple[str, ...] = METHODS) -> list[Cell]:
    cells = []
    for experiment in experiments:
        settings = scale.passive(experiment, 30)
        # FSDD is a tenth of AudioMNIST's size.
        is_default = experiment == "itd" and not scale.quick and scale.epochs is None
        if is_default and sources.load(settings["data"], sound=True).name == "FSDD":
            settings["epochs"] *= 10
        cells += labelled(Study(settings, methods=methods).cells, experiment=experiment)
    return cells


def _sweep(scale: Scale, name: str, values: list[Any], methods: tuple[str, ...] = METHODS) -> list[Cell]:
    cells = []
    for value in values:
        changes = {name: value, **({"k": value // 5} if name == "batch_size" else {})}
        if (name, value) == ("latent", 6):
            changes = {}  # the task's own, and so the same run as in the other sweeps
        study = Study(scale.passive("disparity", 8), methods=methods, **changes)
        cells += labelled(study.cells, sweep=name, value=value)
    return cells


def _against_controls(table: pd.DataFrame, column: str, **where: Any) -> list[tuple[str, Estimate]]:
    ours = pick(table, column, method="prl", **where)
    return [(f"PRL - {name}", estimate(ours - pick(table, column, method=name, **where))) for name in CONTROLS]


def _main_claims(table: pd.DataFrame) -> Iterator[Claim]:
    claims = [
        ("bias", "higher bias", Estimate.above),
        ("probe_accuracy", "higher probe accuracy", Estimate.above),
        ("probe_accuracy_converged", "higher probe accuracy once the probe has converged (our check)", Estimate.above),
        ("error_expected", "lower error at the expected level", Estimate.below),
        ("error_other", "higher error at the other levels", Estimate.above),
    ]
    for column, words, judge in claims:
        for experiment in table["experiment"].unique() if column in table else ():
            yield claim(
                f"{experiment}: PRL has {words}", _against_controls(table, column, experiment=experiment), judge
            )


def _epsilon_claims(table: pd.DataFrame) -> Iterator[Claim]:
    def prl(column: str, epsilon: float) -> pd.Series:
        return pick(table, column, method="prl", value=epsilon)

    yield claim(
        "ε = 0 gives a higher error over all levels than the controls", _against_controls(table, "error_all", value=0)
    )
    yield claim(
        "ε = 0 gives a higher error over all levels than ε = 0.04",
        [("difference", estimate(prl("error_all", 0) - prl("error_all", 0.04)))],
    )
    yield claim(
        f"ε = 0.04 keeps the bias within {BIAS_MARGIN} of 1",
        [("bias - 1", estimate(prl("bias", 0.04) - 1))],
        lambda e: e.above(-BIAS_MARGIN),
    )
    ratios = [
        (f"PRL / {name} - 1", estimate(prl("error_all", 0.04) / pick(table, "error_all", method=name, value=0.04) - 1))
        for name in CONTROLS
    ]
    yield claim(
        f"at ε = 0.04 the error over all levels is within {ERROR_MARGIN:.0%} of the controls'",
        ratios,
        within(ERROR_MARGIN),
    )
    # ε = 1 is the uniform control by construction, so it can't test this.
    nearer = []
    for column in ("bias", "error_all"):
        uniform = pick(table, column, method="uniform", value=0.04)
        nearer.append(
            (f"gain in {column}", estimate((prl(column, 0.04) - uniform).abs() - (prl(column, 0.2) - uniform).abs()))
        )
    yield claim("ε = 0.2 is nearer to the uniform control than ε = 0.04 is", nearer)


def _priority_claims(table: pd.DataFrame) -> Iterator[Claim]:
    def wide(column: str, by: str, method: str, epoch: int) -> pd.DataFrame:
        rows = table[(table["by"] == by) & (table["method"] == method) & (table["epoch"] == epoch)]
        return rows.pivot(index="seed", columns="value", values=column).rename(columns=str)

    last = table["epoch"].max()
    spread = {by: wide("energy", by, "prl", last).std(axis="columns") for by in ("digit", "disparity")}
    yield claim(
        "energy varies more with the digit than with disparity",
        [("difference of SDs", estimate(spread["digit"] - spread["disparity"]))],
    )
    leads = []
    for epoch in sorted(table.loc[table["method"] == "prl", "epoch"].unique()):
        priority = wide("priority", "disparity", "prl", epoch)
        leads.append(
            (f"lead at epoch {epoch}", estimate(priority["0"] - priority.drop(columns="0").max(axis="columns")))
        )
    yield claim("PRL's priority peaks at zero disparity from the first epoch", leads)
    wins = wide("win_rate", "digit", "uniform", last)
    if {"1", "7"} < set(wins):
        rest = wins.drop(columns=["1", "7"]).mean(axis="columns")
        yield claim(
            "the uniform model would favour the digits 1 and 7 over the mean of the rest",
            [(f"{d} - the rest", estimate(wins[d] - rest)) for d in "17"],
        )


def _curves(root: Path, results: pd.DataFrame) -> pd.DataFrame:
    table = pd.concat(
        histories(root, rows).assign(experiment=name) for name, rows in results.groupby("experiment", sort=False)
    )
    table["colours"] = (table[["shown_red", "shown_green", "shown_blue"]] > 0).sum(axis="columns")
    return table[["experiment", "method", "seed", "epoch", "loss", "test_error", "test_error_expected", "colours"]]


def _curve_claims(table: pd.DataFrame) -> Iterator[Claim]:
    for experiment, rows in table.groupby("experiment", sort=False):
        final = rows[rows["epoch"] == rows["epoch"].max()]
        yield claim(
            f"{experiment}: PRL ends with the lowest training loss", _against_controls(final, "loss"), Estimate.below
        )
        yield claim(
            f"{experiment}: PRL ends with the highest error over all levels", _against_controls(final, "test_error")
        )
    onset = table[(table["experiment"] == "onset") & (table["method"] == "prl")]
    for colours, text, judge in (
        (2, "rises when green arrives", Estimate.above),
        (3, f"rises by under {LOSS_MARGIN:.0%} when blue arrives", lambda found: found.below(LOSS_MARGIN)),
    ):
        epoch = onset.loc[onset["colours"] >= colours, "epoch"].min()
        if epoch > 1:
            rise = pick(onset, "loss", epoch=epoch) / pick(onset, "loss", epoch=epoch - 1) - 1
            yield claim(f"onset: PRL's loss {text}", [(f"relative change at epoch {epoch}", estimate(rise))], judge)


def _latent_claims(table: pd.DataFrame) -> Iterator[Claim]:
    def score(method: str, column: str) -> tuple[str, Estimate]:
        return column.replace("_", " "), estimate(pick(table, column, method=method))

    def clustered(found: Estimate) -> str:
        return found.above(CLUSTERED)

    yield claim("PRL's codes cluster by digit at zero disparity", [score("prl", "neighbour_accuracy_0")], clustered)
    yield claim(
        "PRL's codes don't cluster by digit at disparity 4",
        [score("prl", "neighbour_accuracy_4")],
        lambda e: e.below(CLUSTERED),
    )
    yield claim(
        "the uniform model's codes cluster by digit at both",
        [score("uniform", f"neighbour_accuracy_{d}") for d in (0, 4)],
        clustered,
    )
    yield claim(
        "the eyes of PRL's decoded random codes differ by less than half of what a disparity of 2 gives",
        [score("prl", "eye_difference")],
        lambda found: found.below(0.5),
    )
    gap = pick(table, "eye_difference", method="prl") - pick(table, "eye_difference", method="uniform")
    yield claim("they differ less than the uniform model's", [("PRL - uniform", estimate(gap))], Estimate.below)


def _sweep_claims(table: pd.DataFrame) -> Iterator[Claim]:
    def at(column: str, method: str, sweep: str, value: int) -> pd.Series:
        return pick(table, column, method=method, sweep=sweep, value=value)

    def advantage(k: int) -> pd.Series:
        return at("bias", "prl", "k", k) - at("bias", "uniform", "k", k)

    changes = [
        (f"{n} - 250", estimate(at("bias", "prl", "batch_size", n) - at("bias", "prl", "batch_size", 250)))
        for n in (50, 2000)
    ]
    yield claim(f"PRL's bias stays within {BIAS_MARGIN} across batch sizes", changes, within(BIAS_MARGIN))
    fading = [
        (f"{m}, 2000 - 50", estimate(at("bias", m, "batch_size", 2000) - at("bias", m, "batch_size", 50)))
        for m in CONTROLS
    ]
    yield claim("the controls' bias fades with large batches", fading, Estimate.below)
    yield claim(
        "PRL's advantage in bias is largest at k = 50",
        [(f"50 - {k}", estimate(advantage(50) - advantage(k))) for k in (25, 100, 200)],
    )
    yield claim(
        f"at k = 200 the advantage is under {BIAS_MARGIN}",
        [("PRL - uniform", estimate(advantage(200)))],
        lambda e: e.below(BIAS_MARGIN),
    )
    falls = [
        (f"{m}, {large} - {small}", estimate(at("error_all", m, "latent", large) - at("error_all", m, "latent", small)))
        for m in METHODS
        for small, large in ((2, 6), (6, 16))
    ]
    yield claim("the error falls as the code grows", falls, Estimate.below)
    wins = [
        (f"size {n}, {name}", found)
        for n in (6, 16)
        for name, found in _against_controls(table, "error_expected", sweep="latent", value=n)
    ]
    yield claim("from size 6 up, PRL has the lowest error at zero disparity", wins, Estimate.below)


def _stability_cells(scale: Scale) -> list[Cell]:
    conditions = {"magnitude": {}, "signed": {"options.draw": "signed"}}
    return Study(scale.passive("disparity", 15, seeds=8), methods=["prl"], conditions=conditions).cells


def _stability(root: Path, results: pd.DataFrame) -> pd.DataFrame:
    table = pd.concat(
        histories(root, rows).assign(draw=name) for name, rows in results.groupby("condition", sort=False)
    )
    return table[["draw", "seed", "epoch", "test_bias"]]


def _stability_counts(table: pd.DataFrame) -> Iterator[Claim]:
    for draw, rows in table.groupby("draw", sort=False):
        bias = rows[rows["epoch"] >= min(SETTLED, rows["epoch"].max())].groupby("seed")["test_bias"]
        formed, lasted = bias.max() >= FORMED, bias.last() >= FORMED
        counts = f"never formed in {(~formed).sum()}, formed and decayed in {(formed & ~lasted).sum()}"
        counts += f", and lasted in {lasted.sum()}"
        yield Claim(
            f"{draw} draws: how often the bias is {FORMED} or more from epoch {SETTLED} on",
            MEASURED,
            f"of {len(formed)} seeds, it {counts}",
        )


def _stimulus_cells(scale: Scale) -> list[Cell]:
    return [cell for cell in _main(scale, methods=("prl",)) if cell.settings.seed == scale.seed_list(1)[0]]


def _disparity_cells(scale: Scale) -> list[Cell]:
    return _main(scale, ("disparity",), ("prl", "uniform"))


def _sweep_cells(scale: Scale) -> list[Cell]:
    grids: dict[str, list[Any]] = {"batch_size": [50, 250, 2000], "k": [25, 50, 100, 200], "latent": [2, 6, 16]}
    return [cell for name, values in grids.items() for cell in _sweep(scale, name, values)]


RECIPES = {
    "prl-2": Recipe("Stimuli", _stimulus_cells, inspection.stimuli, lambda table: iter(()), prl_figures.stimuli),
    "prl-3": Recipe(
        "Probe accuracy, bias and error",
        _main,
        columns("experiment", "classes", *_SCORES, prefixes=("probe_", "error_at_")),
        _main_claims,
        prl_figures.main_result,
    ),
    "prl-4": Recipe(
        "The share of random winners",
        lambda scale: _sweep(scale, "epsilon", [0.0, 0.04, 0.2, 1.0]),
        columns("sweep", "value", *_SCORES),
        _epsilon_claims,
        prl_figures.sweeps,
    ),
    "prl-5": Recipe(
        "The parts of the priority",
        _disparity_cells,
        inspection.priority_parts,
        _priority_claims,
        prl_figures.priority_parts,
    ),
    "prl-6": Recipe("Learning curves", _main, _curves, _curve_claims, prl_figures.learning_curves),
    "prl-7": Recipe(
        "The latent space", _disparity_cells, inspection.latent_space, _latent_claims, prl_figures.latent_space
    ),
    "prl-8": Recipe(
        "Batch size, k and latent size",
        _sweep_cells,
        columns("sweep", "value", *_SCORES),
        _sweep_claims,
        prl_figures.sweeps,
    ),
    "stability": Recipe(
        "How often the preference forms and lasts (ours)",
        _stability_cells,
        _stability,
        _stability_counts,
        prl_figures.stability,
    ),
}
