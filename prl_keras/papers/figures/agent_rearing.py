"""What an abnormal rearing does to the agent, beside the patterns that others have published for theirs.

Those are from Klimmasch et al. (2021) and, for the correction, Eckmann et al. (2020).
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.papers.active_shared import VERGING, agent_settings, seeded_cells, share_of_staying, steering_facts
from prl_keras.papers.claims import NEGATIVE, Claim, Range, pick
from prl_keras.papers.figure import Evidence, PaperFigure, Pictures
from prl_keras.papers.scale import Scale
from prl_keras.report import plots
from prl_keras.report.style import GREY, PALETTE, panels
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.studies.cells import Cell

_BLUR, _SMALL_SQUINT, _LARGE_SQUINT = 3.0, 2, 8
_LASTING: dict[str, dict[str, Any]] = {
    "normal": {},
    "one eye blurred": {"blur": _BLUR},
    "one eye closed": {"closed": True},
    "large squint": {"squint": _LARGE_SQUINT},
    "small squint": {"squint": _SMALL_SQUINT},
}
# As shares of the usual length. Both then have equally long to recover.
_CORRECTED_AFTER, _RECOVERY = {"blur corrected early": 0.25, "blur corrected late": 0.75}, 0.75


def cells(scale: Scale) -> list[Cell]:
    """Return the runs of each rearing."""
    shared = agent_settings(scale)
    changes: dict[str, dict[str, Any]] = {name: {"rearing": rearing} for name, rearing in _LASTING.items()}
    for name, share in _CORRECTED_AFTER.items():
        stop = round(share * shared["steps"])
        changes[name] = {"rearing": {"blur": _BLUR, "stop": stop}, "steps": stop + round(_RECOVERY * shared["steps"])}
    found = []
    for name, settings in changes.items():
        found += seeded_cells(scale.seed_list(), {**shared, **settings}, rearing=name)
    return found


def tabulate(run: ListedRun) -> Evidence:
    """Return a row for each offset: the network's `error` there with its eyes as they ended, and the run's scores."""
    steering, arrays = run.result.steering, run.stored.arrays("steering")
    assert steering is not None
    as_reared = steering.final_error if steering.final_error_as_reared is None else steering.final_error_as_reared
    by_offset = {"offset": arrays["offsets"], "error": arrays["errors_as_reared"]}
    return Evidence(pd.DataFrame({**steering_facts(run), "final_error_as_reared": as_reared, **by_offset}))


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield each claim."""
    runs = table.drop_duplicates(["rearing", "seed"])

    def dip(rearing: str, offset: int = 0, against: str = "mean") -> pd.Series:
        """The share by which the error at an offset lies below the mean, or the least, of the others."""
        errors = table[table["rearing"] == rearing].pivot(index="seed", columns="offset", values="error")
        return 1 - errors[offset] / errors.drop(columns=offset).agg(against, axis="columns")

    for name in ("one eye blurred", "one eye closed", "large squint"):
        shares = share_of_staying(runs, "final_error_as_reared", rearing=name)
        yield Claim(f"{name}: no vergence is learnt", shares, Range(low=VERGING))
        shallower = [("dip - half the normal dip", dip(name) - dip("normal") / 2)]
        yield Claim(f"{name}: the error's dip at zero disparity is under half the normal one", shallower, NEGATIVE)
    lead = [("lead over the next best offset", dip("small squint", _SMALL_SQUINT, against="min"))]
    yield Claim("small squint: the error is lowest at the squint", lead)

    early, late = (pick(runs, "final_error", rearing=name) for name in _CORRECTED_AFTER)
    never = pick(runs, "final_error", rearing="one eye blurred")
    yield Claim("correcting a blurred eye early helps", [("never - early", never - early)])
    yield Claim("it helps more than correcting it late", [("late - early", late - early)])


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    figure, axes = panels(2, 1, 7.4, 2.8)
    curves, finals = axes[:, 0]
    rearings = table.groupby("rearing", sort=False)
    for place, ((name, rows), colour) in enumerate(zip(rearings, (GREY, *PALETTE), strict=False)):
        if name in _LASTING:
            plots.seed_lines(curves, rows, "offset", "error", "", color=colour, label=name)
        runs = rows.drop_duplicates("seed")
        for shift, column, marker in ((-0.2, "final_error_as_reared", "x"), (0.2, "final_error", "o")):
            plots.seed_dots(finals, place + shift, runs[column], {"color": colour, "marker": marker}, 0.36)
    plots.whole_numbers(curves, "disparity (pixels)")
    plots.from_zero(curves, "test error, as reared")
    curves.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    finals.set_xticks(range(len(rearings)), [str(name).replace(" ", "\n") for name, _ in rearings])
    plots.chance_line(finals, table["staying"].iloc[0], "staying put")
    plots.from_zero(finals, "final error (pixels)")
    for label, marker in (("eyes as reared", "x"), ("healthy eyes", "o")):
        finals.plot([], [], marker, color="black", label=label)
    finals.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


FIGURE: PaperFigure = PaperFigure(
    name="agent-rearing",
    title="Abnormal rearing (ours)",
    caption="Dots and faint lines are seeds. In every test the eyes are free to move.",
    cells=cells,
    tabulate=tabulate,
    claims=claims,
    draw=draw,
)
