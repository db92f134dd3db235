"""Whether an agent learns to steer to zero with no outside reward: on digits, on patches, and on sounds."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.core.verdicts import FAILS, HOLDS, UNDECIDED
from prl_keras.papers.active_shared import VERGING, agent_settings, seeded_cells, share_of_staying, steering_facts
from prl_keras.papers.claims import NEGATIVE, Claim, Range, Verdict, pick
from prl_keras.papers.figure import Evidence, PaperFigure, Pictures
from prl_keras.papers.scale import Scale
from prl_keras.report import plots
from prl_keras.report.style import panels
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.studies.cells import Cell

_NEAR = 0.3  # offsets
_NEAR_SEEDS, _OF_SEEDS = 8, 10
_CONTROLS = ("random", "untrained")
# world: (the amount at an offset of 1, its unit)
_UNITS = {"digits": (1, "pixels"), "patches": (1, "pixels"), "sounds": (20, "ms")}


def cells(scale: Scale) -> list[Cell]:
    """Return the agent and its controls in each world."""
    patches = {"data": "dead-leaves"}
    if scale.photos:
        patches = {"data": scale.photos, "source": {"patches": 20_000, "colour": False}}  # type: ignore[dict-item]
    sounds = {"experiment": "orienting", "data": scale.stimuli(sound=True)}
    found = []
    for world, changes in {"digits": {}, "patches": patches, "sounds": sounds}.items():
        for method in ("active", *_CONTROLS):
            seeds = scale.seed_list(_OF_SEEDS) if method == "active" else scale.seed_list()
            found += seeded_cells(
                seeds, {**agent_settings(scale), **changes, "agent": method}, world=world, method=method
            )
    return found


def tabulate(run: ListedRun) -> Evidence:
    """Return a row for each stop of a run: the `error` of a quick test then, beside the run's final scores."""
    history = run.stored.history.overall()
    assert run.result.preferences is not None
    facts = {**steering_facts(run), "bias": run.result.preferences.bias}
    return Evidence(pd.DataFrame({**facts, "step": history["step"], "error": history["final_error"].round(3)}))


def claims(table: pd.DataFrame) -> Iterator[Claim | Verdict]:
    """Yield each claim."""
    for world, runs in table.drop_duplicates(["world", "method", "seed"]).groupby("world", sort=False):
        errors = pick(runs, "final_error", method="active")
        yield _count_near_zero(str(world), errors.head(_OF_SEEDS))
        yield Claim(
            f"{world}: the agent ends at under half the error of staying put",
            share_of_staying(runs, method="active"),
            Range(high=VERGING),
        )
        yield Claim(f"{world}: the random control doesn't", share_of_staying(runs, method="random"), Range(low=VERGING))
        leads = [(f"agent - {name}", errors - pick(runs, "final_error", method=name)) for name in _CONTROLS]
        yield Claim(f"{world}: the agent ends nearer to zero than both controls", leads, NEGATIVE)


def _count_near_zero(world: str, errors: pd.Series) -> Verdict:
    """A count of the first ten seeds, and no test."""
    amount, unit = _UNITS[world]
    near = int((errors <= _NEAR * amount).sum())
    verdict = HOLDS if near >= _NEAR_SEEDS else FAILS
    return Verdict(
        f"{world}: the agent ends within {_NEAR * amount:g} {unit} of zero in {_NEAR_SEEDS} of {_OF_SEEDS} seeds",
        verdict if len(errors) == _OF_SEEDS else UNDECIDED,
        f"{near} of {len(errors)}: {', '.join(f'{error:.2f}' for error in errors)}",
        len(errors),
        None if len(errors) == _OF_SEEDS else _OF_SEEDS,
    )


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    worlds = table.groupby("world", sort=False)
    figure, axes = panels(len(worlds), 3, 3.1, 2.2, width_ratios=[3, 2, 2])
    for (course, final, bias), (world, rows) in zip(axes, worlds, strict=True):
        runs, unit = rows.drop_duplicates(["method", "seed"]), _UNITS[world][1]
        for method, part in rows.groupby("method", sort=False):
            plots.seed_lines(course, part, "step", "error", method)
        course.set_title(world, loc="left", weight="bold")
        plots.whole_numbers(course, "step")
        plots.by_method(final, runs, "final_error")
        for ax, label in ((course, f"error after 10 moves\n({unit})"), (final, f"final error ({unit})")):
            plots.chance_line(ax, runs["staying"].iloc[0], "staying put")
            plots.from_zero(ax, label)
        plots.by_method(bias, runs, "bias")
        bias.set(ylabel="bias", ylim=(0, 1))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


FIGURE: PaperFigure = PaperFigure(
    name="agent-steering",
    title="An agent learns to verge and to turn its head (ours)",
    caption="Dots and faint lines are seeds. The curves are on 50 test stimuli, and the final error on up to 1,000.",
    cells=cells,
    tabulate=tabulate,
    claims=claims,
    draw=draw,
)
