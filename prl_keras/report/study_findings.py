"""One setting of a study in words. Every number comes from its tables."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from prl_keras.report.style import method_name
from prl_keras.report.task_sections import expected_name
from prl_keras.storage.listed_runs import OVERALL
from prl_keras.storage.results import Preferences
from prl_keras.storage.study_tables import SettingTables

#: The measures in a study's table of means, beside a learner's `other` numbers, and what the page calls them.
MAIN_MEASURES = {
    "bias": "bias",
    "priority_bias": "bias by priority",
    "agreement": "agreement with people",
    "error_all": "error, all levels",
    "probe_accuracy_converged": "converged probe",
    "mir": "MIR",
    "disentangled_share": "share of disentangled samples",
}


def finding(setting: SettingTables, ranking: Sequence[str]) -> str:
    """Return what a setting shows: the treatment against the first of its controls that shares a seed with it.

    Args:
        setting: Its tables.
        ranking: The learner's methods: the treatment, and then the controls from the most telling one down.
    """
    treatment, comparisons = ranking[0], setting.comparisons
    control = next((name for name in ranking if name in set(comparisons["control"])), None)
    tested = setting.runs[0].result.preferences
    against = comparisons[comparisons["control"] == control].set_index(["measure", "level"])
    means = setting.means[setting.means["method"] == treatment].set_index(["measure", "level"])
    if control is None:
        words = f"There is no finding yet: it takes a run of {_called(treatment)} and a control with the same seed."
    elif tested is None:
        words = _first_measure(against, treatment, control)
    elif tested.bias is None:
        words = _best_level(against, tested, treatment, control)
    else:
        words = _bias(against, tested, treatment, control) + _unexpected_favourite(means, tested, treatment)
    if tested is not None and not tested.paired:
        words += _winners_and_exposure(means, tested, treatment)
    return words


def _called(method: str) -> str:
    name = method_name(method)
    return name if name.isupper() else f"the {name}" if name != method else f"the method {name}"


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def _signed(value: float, row: Any) -> str:
    interval = f" (95% interval {row['low']:+.2f} to {row['high']:+.2f})" if row["seeds"] > 1 else ""
    return f"{value:+.2f}{interval}"


def _difference(row: Any) -> str:
    return _signed(row["difference"], row)


def _direction(row: Any) -> str | None:
    """The side of zero on which the whole interval lies."""
    if row["low"] > 0:
        return "more"
    return "less" if row["high"] < 0 else None


def _first_measure(against: pd.DataFrame, treatment: str, control: str) -> str:
    (measure, _), row = next(against.iterrows())
    name, learner = MAIN_MEASURES.get(measure, measure), _called(treatment)
    lead = "In this one seed" if row["seeds"] < 2 else f"Over {row['seeds']} seeds"
    words = (
        f"{lead}, {learner} ends with {name} {row[treatment]:.2f}, against {row['control_mean']:.2f} for its "
        f"{control} control. The difference is {_difference(row)}"
    )
    return f"{words}, so its sign is undecided." if row["seeds"] > 1 and not _direction(row) else f"{words}."


def _best_level(against: pd.DataFrame, tested: Preferences, treatment: str, control: str) -> str:
    level = max(tested.levels, key=lambda name: against.loc[("share", name), "difference"])
    return (
        f"No level was expected. Against the {control} control, {_called(treatment)} gains most at level {level}: "
        f"{_difference(against.loc['share', level])} of the votes by {tested.measure}. That level was picked after "
        "the fact."
    )


def _bias(against: pd.DataFrame, tested: Preferences, treatment: str, control: str) -> str:
    gap, learner = against.loc["bias", OVERALL], _called(treatment)
    prefers, than = f"{learner} prefers {expected_name(tested)}", f"than its {control} control does"
    if gap["seeds"] < 2:
        lead = f"In this one seed, {prefers} {'more' if gap['difference'] > 0 else 'no more'} {than}"
    elif _direction(gap):
        lead = _capitalised(f"{prefers} {_direction(gap)} {than}")
    else:
        lead = f"With {gap['seeds']} seeds, it is undecided whether {prefers} more {than}"
    words = (
        f"{lead}: its bias is {gap[treatment]:.2f} against {gap['control_mean']:.2f}. The difference is "
        f"{_difference(gap)} by {tested.measure}"
    )
    if ("priority_bias", OVERALL) in against.index:
        words += f", and {_difference(against.loc['priority_bias', OVERALL])} by the learner's own priority"
    return f"{words}."


def _unexpected_favourite(means: pd.DataFrame, tested: Preferences, treatment: str) -> str:
    """The expected levels can gain on the control while the learner likes another one best."""
    votes = {level: means.loc[("share", level), "mean"] for level in tested.levels}
    favourite = max(votes, key=lambda level: (votes[level] - tested.chance_by_level[level], level in tested.expected))
    if favourite in tested.expected:
        return ""
    learner = _capitalised(_called(treatment))
    return f" {learner}'s own favourite was not expected: level {favourite}, with {votes[favourite]:.2f} of the votes."


def _winners_and_exposure(means: pd.DataFrame, tested: Preferences, treatment: str) -> str:
    """For classes, which have no paired stimuli."""
    if ("won", tested.levels[0]) not in means.index:
        return ""
    if tested.expected:
        level, names = OVERALL, ", ".join(tested.expected)
    else:
        level = names = max(tested.levels, key=lambda name: means.loc[("won_beyond_shown", name), "mean"])
    won, shown, gain = (means.loc[measure, level] for measure in ("won", "shown", "won_beyond_shown"))
    return (
        f" In {_called(treatment)}'s training, {names} had {won['mean']:.2f} of the winners and {shown['mean']:.2f} "
        f"of the exposure, a difference of {_signed(gain['mean'], gain)}."
    )
