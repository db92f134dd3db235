"""The runs and claims of Li's paper on novelty seeking."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from prl_keras.analysis.statistics import Estimate, estimate
from prl_keras.core import files
from prl_keras.exploration import STRATEGIES
from prl_keras.report import novelty_figures
from prl_keras.settings.schemas import ExploreSettings
from prl_keras.studies.cells import Cell
from prl_keras.studies.papers.recipe import Claim, Recipe, Scale, claim, pick, within

EVEN_MARGIN = 0.05  # "stays at one half"
_AE_COMPONENTS = {"activations (paper)": "activations", "tuning curves (ours)": "tuning", "pairs (ours)": "pairs"}
_VAE_COMPONENTS = {"posterior (paper)": "posterior", "pairs (ours)": "pairs"}
_QUICK = {"rounds": 2, "pulls": 100, "steps": 100}
_ALWAYS_DISENTANGLED = {"agent": "fixed", "arm": "disentangled"}
_RARE = {"arms": [*["entangled"] * 7, "disentangled"]}


def _cells(scale: Scale, seeds: int, labels: Mapping[str, Any], settings: Mapping[str, Any]) -> list[Cell]:
    return [Cell(labels, ExploreSettings.parse({**settings, "seed": seed})) for seed in scale.seed_list(seeds)]


def _survey(components: Mapping[str, str]) -> dict[str, Any]:
    return {"survey": {name: {"components": kind} for name, kind in components.items()}}


def _trained(scale: Scale, factor_counts: tuple[int, ...]) -> list[Cell]:
    """Autoencoders trained on 4,000 disentangled samples, with no bandit."""
    settings = {
        "world": "synthetic",
        **_ALWAYS_DISENTANGLED,
        "initial": 4000,
        "rounds": 0,
        "steps": 300 if scale.quick else 3000,
    }
    return [
        cell
        for count in factor_counts
        for cell in _cells(
            scale, 8, {"factors": count}, {**settings, "options.factors": count, **_survey(_AE_COMPONENTS)}
        )
    ]


def _information(root: Path, results: pd.DataFrame) -> pd.DataFrame:
    tables = []
    for _, run in results.iterrows():
        matrix = pd.DataFrame(files.read_arrays(root / "runs" / run["run"] / "code.npz")["information"])
        long = (
            matrix.rename(index=lambda i: i + 1, columns=lambda i: i + 1)
            .rename_axis(index="unit", columns="factor")
            .stack()
        )
        tables.append(long.rename("information").reset_index().assign(seed=run["seed"], mir=run["mir"]))
    return pd.concat(tables)


def _information_claims(table: pd.DataFrame) -> Iterator[Claim]:
    scores = estimate(table.groupby("seed")["mir"].first())
    yield claim(
        "trained on disentangled data, the code is mostly disentangled (MIR above 0.5)",
        [("MIR", scores)],
        lambda e: e.above(0.5),
    )


def _rewards(root: Path, results: pd.DataFrame) -> pd.DataFrame:
    names = _AE_COMPONENTS if "factors" in results else _VAE_COMPONENTS
    kept = results[[column for column in ("factors", "seed", "mir") if column in results]]
    return pd.concat(
        kept.assign(components=name, **{strategy: results[f"novelty_{name}_{strategy}"] for strategy in STRATEGIES})
        for name in names
    )


def _reward_claims(table: pd.DataFrame) -> Iterator[Claim]:
    for name, rows in table.groupby("components", sort=False):
        main = rows[rows["factors"] == 3] if "factors" in rows else rows
        steps = [(f"{b} - {a}", estimate(main[b] - main[a])) for a, b in itertools.pairwise(STRATEGIES)]
        yield claim(f"{name}: disentangled data is more novel than entangled data", steps[1:])
        yield claim(f"{name}: entangled data is more novel than data with a single factor", steps[:1])
        if "factors" in rows:
            gaps = rows.assign(gap=rows["disentangled"] - rows["entangled"])
            growth = [
                (f"M = {b} - M = {a}", estimate(pick(gaps, "gap", factors=b) - pick(gaps, "gap", factors=a)))
                for a, b in ((2, 4), (4, 8))
            ]
            yield claim(f"{name}: the gap grows with the number of factors", growth)


def _synthetic_agents(scale: Scale) -> list[Cell]:
    agents: dict[str, dict[str, Any]] = {
        "activations (paper)": {"priority.components": "activations"},
        "tuning curves (ours)": {},
        "random": {"agent": "random"},
        "two identical arms": {"arms": ["disentangled", "disentangled"]},
    }
    base = {"world": "synthetic", **(_QUICK if scale.quick else {})}
    return [
        cell for name, changes in agents.items() for cell in _cells(scale, 10, {"condition": name}, {**base, **changes})
    ]


def _scene_agents(scale: Scale, only: str | None = None) -> list[Cell]:
    agents: dict[str, dict[str, Any]] = {
        "posterior (paper)": {},
        "pairs (ours)": {"priority.components": "pairs"},
        "random": {"agent": "random"},
        "always disentangled": {**_ALWAYS_DISENTANGLED, **_survey(_VAE_COMPONENTS)},
        # These three show whether random choice already gets all the disentangled data that the network needs.
        "always entangled": {"agent": "fixed", "arm": "entangled"},
        "pairs (ours), 1 arm in 8": {"priority.components": "pairs", **_RARE},
        "random, 1 arm in 8": {"agent": "random", **_RARE},
    }
    base = {
        "world": "shapes",
        "data": scale.shapes or "sample",
        **({**_QUICK, "options.size": 8} if scale.quick else {}),
    }
    chosen = {name: changes for name, changes in agents.items() if only in (None, name)}
    return [
        cell for name, changes in chosen.items() for cell in _cells(scale, 5, {"condition": name}, {**base, **changes})
    ]


def _rounds(root: Path, results: pd.DataFrame) -> pd.DataFrame:
    return pd.concat(
        files.read_table(root / "runs" / run["run"] / "history.csv")[["round", "share_disentangled", "mir"]].assign(
            condition=run["condition"], seed=run["seed"]
        )
        for _, run in results.iterrows()
    )


def _bandit_claims(table: pd.DataFrame) -> Iterator[Claim]:
    runs = (
        table.groupby(["condition", "seed"], sort=False)
        .agg(share=("share_disentangled", "mean"), mir=("mir", "last"))
        .reset_index()
    )
    for name in runs["condition"].unique():
        share, score = (pick(runs, column, condition=name) for column in ("share", "mir"))
        control, chance = ("random, 1 arm in 8", 1 / 8) if name.endswith("in 8") else ("random", 1 / 2)
        gain = [("MIR - random agent's", estimate(score - pick(runs, "mir", condition=control)))]
        if name == "two identical arms":
            yield claim(
                f"with {name}, the share stays within {EVEN_MARGIN} of one half (our check)",
                [("share - 0.5", estimate(share - 0.5))],
                within(EVEN_MARGIN),
            )
        elif name == "always disentangled":
            yield claim("a learner that only gets disentangled data beats the random agent (our check)", gain)
        elif name == "always entangled":
            yield claim("a learner that only gets entangled data falls behind it (our check)", gain, Estimate.below)
        elif name != control:
            text = f"{name}: the agent prefers the disentangled arm"
            found = claim(text, [("share", estimate(share))], functools.partial(Estimate.above, bound=chance))
            yield found._replace(evidence=f"{found.evidence}; {(share > chance).sum()} of {len(share)} seeds")
            yield claim(f"{name}: its code is more disentangled than the random agent's", gain)


RECIPES = {
    "novelty-1b": Recipe(
        "What each unit knows",
        lambda s: _trained(s, (3,)),
        _information,
        _information_claims,
        novelty_figures.information,
    ),
    "novelty-1c": Recipe(
        "Novelty of each kind of data: autoencoder",
        lambda s: _trained(s, (2, 3, 4, 8)),
        _rewards,
        _reward_claims,
        novelty_figures.rewards,
    ),
    "novelty-1d": Recipe(
        "Novelty of each kind of data: discrete VAE",
        lambda s: _scene_agents(s, "always disentangled"),
        _rewards,
        _reward_claims,
        novelty_figures.rewards,
    ),
    "novelty-2b": Recipe(
        "Novelty seeking against random choice: autoencoder",
        _synthetic_agents,
        _rounds,
        _bandit_claims,
        novelty_figures.bandit,
    ),
    "novelty-scenes": Recipe(
        "Novelty seeking against random choice: discrete VAE",
        _scene_agents,
        _rounds,
        _bandit_claims,
        novelty_figures.bandit,
    ),
}
