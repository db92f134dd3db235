"""What Figures 1C and 1D of the novelty paper share: how novel each kind of data is to a trained network."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd
from matplotlib.axes import Axes

from prl_keras.exploration import STRATEGIES
from prl_keras.papers.claims import Claim, pick
from prl_keras.papers.figure import Evidence
from prl_keras.papers.novelty_shared import (
    COLOURS,
)
from prl_keras.storage.listed_runs import ListedRun

CAPTION = "Means over 1,000 samples. Faint lines are seeds; bars and bands are standard errors."


def survey_table(run: ListedRun, names: Iterable[str], labels: Sequence[str] = ()) -> Evidence:
    """Return a row for a run under each of the components with these `names`, with some of the run's `labels`."""
    rows = []
    for name in names:
        code, choices = run.result.code, run.result.choices
        assert code is not None and choices is not None
        facts = {**{label: run.labels[label] for label in labels}, "seed": run.seed, "mir": code.mir}
        rows.append({**facts, "components": name, **choices.survey[name]})
    return Evidence(pd.DataFrame(rows))


def order_claims(name: str, rows: pd.DataFrame) -> Iterator[Claim]:
    """Yield the claims on the order of the three kinds of data, from the rows of the components called `name`."""
    single, entangled, disentangled = (pick(rows, strategy) for strategy in STRATEGIES)
    yield Claim(
        f"{name}: disentangled data is more novel than entangled data",
        [("disentangled - entangled", disentangled - entangled)],
    )
    yield Claim(
        f"{name}: entangled data is more novel than data with a single factor",
        [("entangled - single", entangled - single)],
    )


def draw_survey(ax: Axes, name: str, rows: pd.DataFrame, label: str) -> None:
    """Draw the novelty of the three kinds of data under the components called `name`, above the axis `label`."""
    novelty = rows[list(STRATEGIES)]
    ax.plot(novelty.to_numpy().T, color=COLOURS[name], linewidth=0.5, alpha=0.4)
    ax.errorbar(range(3), novelty.mean(), novelty.sem(), color=COLOURS[name], marker="o", capsize=3)
    ax.set_xticks(range(3), STRATEGIES, fontsize=8)
    ax.set(title=name, ylabel="mean novelty (nats)", xlabel=label, xlim=(-0.4, 2.4))
