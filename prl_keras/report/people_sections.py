"""What a study's report says and draws of the agreement with people, stimulus by stimulus."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prl_keras.report import plots
from prl_keras.report.charts import Chart
from prl_keras.report.study_words import called, capitalised
from prl_keras.report.style import GREY, PALETTE, caption, method_name, method_style, panels
from prl_keras.storage.rated_stimuli import ItemAgreement

_EXTREMES, _WEAK = 6, 0.3


def _number(row: pd.Series, prefix: str = "") -> str:
    value, low, high = (
        row.get(name) for name in ((prefix, f"{prefix}_low", f"{prefix}_high") if prefix else ("r", "low", "high"))
    )
    return "" if pd.isna(value) else f"{value:+.2f} [{low:+.2f}, {high:+.2f}]"


def agreement_finding(found: ItemAgreement) -> list[str]:
    """Return one sentence on whether the first method likes what people like, and one paragraph of context."""
    table, people = found.table, found.rated.people
    own = table.iloc[0]
    learner = called(own["predictor"])
    headline = (
        f"{_lead(own)}: by its error, Spearman's ρ over {own['units']:,} {'pairs' if people.chose else 'stimuli'} is "
        f"{own['r']:+.2f} (95% interval {own['low']:+.2f} to {own['high']:+.2f})"
        + (f", and it predicts {own['predicted']:.0%} of the choices." if people.chose else ".")
    )
    simple = table[table["by"] == "baseline"]
    best = simple.loc[simple["r"].abs().idxmax()]
    context = [
        f"Its {row.predictor} control has {row.r:+.2f}." for row in table[table["by"] == "error"].iloc[1:2].itertuples()
    ]
    beyond = f"beyond all of those {learner} has {_number(own, 'beyond')}"
    context.append(
        f"The strongest measure that needs no learning, {best['predictor']}, has {best['r']:+.2f}, and "
        f"{beyond if 'beyond' in own else 'there are too few stimuli to tell what is left beyond those'}."
    )
    if people.ceiling is not None:
        context.append(f"The noise ceiling, which a model passes only by chance, is {people.ceiling:.2f}.")
    by_level = found.scatter.groupby("level")["value"].mean()
    if len(by_level) > 1:
        context.append(f"People's mean rating is highest at level {by_level.idxmax()}.")
    return [headline, " ".join(context)]


def _lead(own: pd.Series) -> str:
    """The words that get quoted, so they carry what speaks against them."""
    learner, side = called(own["predictor"]), np.sign(own["r"])
    if own["low"] <= 0 <= own["high"]:
        return f"There is no clear sign that {learner} likes the stimuli that people like"
    if side * (own.get("predicted", 0.5) - 0.5) < 0:  # between two conditions, ρ doesn't tell which one is favoured
        return f"The signs are mixed on whether {learner} likes the stimuli that people like"
    likes = "likes" if abs(own["r"]) >= _WEAK else "leans weakly towards"
    lead = f"{capitalised(learner)} {likes} the stimuli that people {'like' if side > 0 else 'dislike'}"
    is_beyond = all(side * own.get(end, 0) > 0 for end in ("beyond_low", "beyond_high"))
    return lead if is_beyond else f"{lead}, but simple measures that need no learning may account for that"


def _predictor_name(predictor: str, by: str) -> str:
    return predictor if by == "baseline" else f"{method_name(predictor)}, by {by}"


def agreement_table(found: ItemAgreement) -> pd.DataFrame:
    """Return the page's table of each predictor's agreement."""
    rows = [
        {
            "predictor": _predictor_name(row["predictor"], row["by"]),
            "ρ with people": _number(row),
            "ρ beyond the baselines": _number(row, "beyond") or None,
            "choices predicted": f"{row['predicted']:.0%}" if "predicted" in row else None,
        }
        for _, row in found.table.iterrows()
    ]
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


def _draw_agreement(table: pd.DataFrame, ax: Axes) -> None:
    for place, row in enumerate(table.itertuples()):
        colour = GREY if row.by == "baseline" else method_style(row.predictor)["color"]
        ax.plot([row.low, row.high], [place, place], color=colour)
        ax.plot(row.r, place, "o", color=colour)
    if "beyond" in table:
        ax.plot(table["beyond"], range(len(table)), "x", color="black")
    if "ceiling" in table:
        ax.axvline(table["ceiling"].iloc[0], color=GREY, linestyle="--", linewidth=0.8)
    ax.axvline(0, color=GREY, linewidth=0.6)
    ax.set_yticks(
        range(len(table)), [_predictor_name(*pair) for pair in zip(table["predictor"], table["by"], strict=True)]
    )
    ax.set(xlabel="agreement with people (ρ)", xlim=(-1.02, 1.02), ylim=(len(table) - 0.5, -0.5))


def _draw_scatter(table: pd.DataFrame, ax: Axes, *, learner: str, chose: bool) -> None:
    groups = list(table.groupby("level", sort=False))
    colours = np.roll(PALETTE, -4)  # the first ones mean PRL and its controls
    dots = [
        ax.plot(rows["score"], rows["value"], ".", color=colours[index % len(colours)], alpha=0.7)[0]
        for index, (_, rows) in enumerate(groups)
    ]
    if 1 < len(groups) <= len(PALETTE):
        ax.legend(dots, [str(level)[:24] for level, _ in groups])
    ax.locator_params("x", nbins=5)
    ax.set_xlabel(f"{learner}: {'the second’s error minus the first’s' if chose else 'minus the error'}")
    ax.set_ylabel("share of choices for the first" if chose else "people's mean rating")


def agreement_charts(found: ItemAgreement, scale: str) -> dict[str, Chart]:
    """Return the figures of one setting's agreement, which carry this `scale`."""
    chose, table = found.rated.people.chose, found.table
    legend = "Lines are 95% intervals over items and seeds."
    legend += " Crosses are what is left beyond the baselines." if "beyond" in table else ""
    legend += " The dashed line is the noise ceiling." if "ceiling" in table else ""
    scatter = partial(_draw_scatter, learner=method_name(table["predictor"][0]), chose=chose)
    dots = f"{scale} Each dot is a {'pair' if chose else 'stimulus'}, and errors are means over seeds."
    return {
        "agreement-by-item": Chart(
            "agreement by item", table, _draw_agreement, f"{scale} {legend}", (4.8, 0.9 + 0.22 * len(table))
        ),
        "people-against-model": Chart("people against the model", found.scatter, scatter, dots, (4.2, 3.2)),
    }


def extremes(found: ItemAgreement, is_sound: bool, scale: str) -> tuple[Figure, pd.DataFrame]:
    """Return the best and the worst liked stimuli, drawn as sounds if `is_sound` under this `scale`, and by name."""
    units, rated = found.scatter, found.rated
    liking = units.set_index("file")["value"]
    if rated.people.chose:
        liking = pd.concat([liking, 1 - units.set_index("other")["value"]]).groupby(level=0).mean()
    count, learner = min(_EXTREMES, len(liking) // 2), method_name(found.table["predictor"][0])
    names = {}
    for who, values in (("people", liking), (learner, found.scores[liking.index])):
        names[f"{who}: best liked"] = list(values.nlargest(count).index)
        names[f"{who}: worst liked"] = list(values.nsmallest(count).index)
    pictures = np.array([rated.pictures[rated.stimuli.index.get_indexer(files)] for files in names.values()]) / 255
    figure, axes = panels(width=1.6 + 0.7 * count, height=3)
    plots.picture_grid(axes[0, 0], pictures, list(names), is_sound)
    return caption(figure, f"{scale} The most extreme is on the left."), pd.DataFrame(names)
