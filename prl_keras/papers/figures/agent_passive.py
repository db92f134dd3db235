"""Whether PRL gives what an agent would learn, as Appendix B.4 of its paper says without running one."""

import functools
from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from prl_keras.papers.active_shared import VERGING, agent_settings, seeded_cells, share_of_staying, steering_facts
from prl_keras.papers.claims import NEGATIVE, Claim, Range, pick, within
from prl_keras.papers.figure import Evidence, PaperFigure, Pictures
from prl_keras.papers.prl_shared import BIAS_MARGIN, ERROR_MARGIN, EXPERIMENTS, SCORES, error_by_level
from prl_keras.papers.scale import Scale
from prl_keras.report import plots
from prl_keras.report.style import panels
from prl_keras.storage.listed_runs import ListedRun, wide_name, wide_table
from prl_keras.studies.cells import Cell

ACCURACY_MARGIN = 0.05  # "comparable", in the converged probe's accuracy
_RAISED = ("active", "prl", "uniform")
_PROBE = "probe_accuracy_converged"


def cells(scale: Scale) -> list[Cell]:
    """Return the three learners, which train on 50 samples a step, and a new policy on the network of each."""
    learners = {
        "active": {"agent": "active"},
        **{name: {"learner": "passive", "method": name} for name in _RAISED[1:]},
        **{f"frozen-{name}": {"agent": f"frozen-{name}"} for name in _RAISED},
    }
    found = []
    for method, changes in learners.items():
        found += seeded_cells(scale.seed_list(), {**agent_settings(scale), **changes}, method=method)
    return found


def tabulate(run: ListedRun) -> Evidence:
    """Return a run's scores, its error at each level, and where it steers if it does."""
    errors = [wide_name("error", level) for level in EXPERIMENTS["disparity"].levels]
    table = wide_table([run]).filter([*SCORES, _PROBE, *errors])
    return Evidence(table.assign(**steering_facts(run)) if run.result.steering else table)


def claims(table: pd.DataFrame) -> Iterator[Claim]:
    """Yield each claim."""
    agent, prl, uniform = (functools.partial(pick, table, method=method) for method in _RAISED)
    difference = [("PRL - agent", prl("bias") - agent("bias"))]
    yield Claim(f"PRL's bias is within {BIAS_MARGIN} of the agent's", difference, within(BIAS_MARGIN))
    nearer = (uniform("bias") - agent("bias")).abs() - (prl("bias") - agent("bias")).abs()
    yield Claim("it is nearer to the agent's than the uniform learner's is", [("gain", nearer)])
    for column, words in (("error_expected", "at zero disparity"), ("error_other", "at the other levels")):
        ratio = [("PRL / agent - 1", prl(column) / agent(column) - 1)]
        yield Claim(f"PRL's error {words} is within {ERROR_MARGIN:.0%} of the agent's", ratio, within(ERROR_MARGIN))
    if _PROBE in table:  # data without labels has no probes
        difference = [("PRL - agent", prl(_PROBE) - agent(_PROBE))]
        text = f"PRL's converged probe is within {ACCURACY_MARGIN} of the agent's"
        yield Claim(text, difference, within(ACCURACY_MARGIN))

    frozen = {name: share_of_staying(table, method=f"frozen-{name}") for name in _RAISED}
    yield Claim("a new policy on the agent's frozen network verges", frozen["active"], Range(high=VERGING))
    yield Claim("one on PRL's frozen network verges", frozen["prl"], Range(high=VERGING))
    yield Claim("one on the uniform learner's doesn't", frozen["uniform"], Range(low=VERGING))
    lead = pick(table, "final_error", method="frozen-prl") - pick(table, "final_error", method="frozen-uniform")
    yield Claim("it ends nearer to zero on PRL's than on the uniform learner's", [("PRL - uniform", lead)], NEGATIVE)


def draw(table: pd.DataFrame, pictures: Pictures) -> Figure:
    """Return the figure."""
    figure, axes = panels(1, 4, 2.7, 2.6, width_ratios=[1.6, 1, 1, 1.1])
    errors, bias, probe, frozen = axes[0]
    raised = table[table["method"].isin(_RAISED)]
    error_by_level(errors, raised, EXPERIMENTS["disparity"])
    errors.legend()
    plots.by_method(bias, raised, "bias")
    plots.chance_line(bias, raised["chance"].iloc[0])
    bias.set(ylabel="bias", ylim=(0, 1))
    plots.by_method(probe, raised.reindex(columns=["method", _PROBE]), _PROBE)
    probe.set(ylabel="accuracy, converged probe", ylim=(0, 1))
    plots.by_method(frozen, table[~table["method"].isin(_RAISED)], "final_error")
    plots.chance_line(frozen, table["staying"].max())
    plots.from_zero(frozen, "final error of a new policy (pixels)")
    return figure


FIGURE: PaperFigure = PaperFigure(
    name="agent-passive",
    title="Is PRL as if active? (ours)",
    caption="All train on 50 samples a step. Dots and faint lines are seeds; dashed lines are chance and staying put.",
    cells=cells,
    tabulate=tabulate,
    claims=claims,
    draw=draw,
)
