"""The verdicts on the papers' claims, from the per-seed tables in docs/figures."""

import functools
from pathlib import Path

import pandas as pd
from markdown_tables import folded, table

from prl_keras.core.verdicts import FAILS, HOLDS, MEASURED, UNDECIDED
from prl_keras.papers.drawing import judge_figure
from prl_keras.papers.figures import FIGURES
from prl_keras.papers.tables import keys_in, read_evidence

FOLDER = Path(__file__).parents[1] / "figures"
OUTCOMES = (HOLDS, FAILS, UNDECIDED)


@functools.cache
def verdicts():
    """A row for each claim. A table that names no runs is of a fixed number of seeds, and gets one look."""
    found = {}
    for name, figure in FIGURES.items():
        rows = read_evidence(FOLDER, name).table
        if len(rows):
            found[name] = judge_figure(figure, rows, is_sequential=bool(keys_in(rows)))
    judged = pd.concat({name: part for name, part in found.items() if len(part)}, names=["figure"])
    return judged.reset_index("figure").reset_index(drop=True)


def claims_of(figures):
    found = verdicts()
    return found[found["figure"].isin(figures) & (found["verdict"] != MEASURED)]


def overview(*figures):
    """A row for each statement. One that is made of several cases names them under their verdicts."""
    claims = claims_of(figures)
    cases, _, statements = claims["claim"].str.rpartition(": ").to_numpy().T
    claims = claims.assign(case=cases, statement=statements)
    rows = []
    for (figure, statement), same in claims.groupby(["figure", "statement"], sort=False):
        named = ["; ".join(same.loc[same["verdict"] == each, "case"].replace("", "●")) for each in OUTCOMES]
        rows.append((figure, statement, *named, span(same["seeds"])))
    counts = [f"**{(claims['verdict'] == each).sum()}**" for each in OUTCOMES]
    return table(("figure", "claim", *OUTCOMES, "seeds"), [*rows, ("", "**all claims**", *counts, "")])


def span(numbers):
    return numbers.min() if numbers.nunique() == 1 else f"{numbers.min()} to {numbers.max()}"


def evidence(figure):
    rows = []
    for claim in verdicts().query("figure == @figure").itertuples():
        verdict = claim.verdict
        if verdict == UNDECIDED:
            is_known = pd.notna(claim.seeds_needed)
            verdict += (
                f"; it takes about {claim.seeds_needed:,} seeds" if is_known else "; the seeds needed can't be told"
            )
        rows.append((claim.claim, verdict, claim.seeds, claim.evidence))
    files = f"[PDF](figures/{figure}.pdf), [table of each seed](figures/{figure}.csv)"
    numbers = table(("claim", "verdict", "seeds", "means, with their intervals over seeds"), rows)
    return folded(f"The evidence of {figure}", f"{numbers}\n\n{files}")
