"""A study's answer in words. Every number comes from its tables."""

import math
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from prl_keras.core.errors import listed
from prl_keras.core.verdicts import LESS, MORE, NO_DIFFERENCE, NOT_LEARNED, PENDING, UNDECIDED
from prl_keras.report.learning_words import remedy_words, yardstick_words
from prl_keras.report.people_sections import agreement_finding
from prl_keras.report.study_words import MAIN_MEASURES, called, capitalised, joined, percent, setting_name
from prl_keras.report.task_sections import expected_name
from prl_keras.storage.answers import Answer, Conclusion, Decision, Trend
from prl_keras.storage.listed_runs import OVERALL, ListedRun
from prl_keras.storage.results import Preferences
from prl_keras.storage.study_tables import SettingTables, StudyTables

_SETTINGS_NAMED = 12


def study_finding(tables: StudyTables, note: str | None = None) -> list[str]:
    """Return the first paragraphs of the report on a study's `tables`, and any `note`. The first is one sentence."""
    conclusion = tables.conclusion
    tests = [setting.runs[0].result.preferences for setting in tables.settings]
    lacks_levels = bool(tests) and all(tested and not tested.has_levels for tested in tests)
    if conclusion.control is None and lacks_levels and not tables.agreements:
        words = ["There is no finding: it takes test stimuli with levels, or people's responses to them as behaviour."]
    elif conclusion.control is None:
        words = [f"There is no finding: it takes {called(conclusion.treatment)} and one of its controls."]
    elif all(answer.answer == PENDING for answer in conclusion.answers):
        words = [f"There is no finding yet: it waits for runs of {called(conclusion.treatment)} and its control."]
    elif len(conclusion.answers) == 1:
        words = _one_setting(conclusion.answers[0], tables.settings[0], conclusion)
    else:
        words = _grid(tables)
    is_waiting = any(answer.answer == PENDING for answer in conclusion.answers)
    if tables.agreements and not (conclusion.varied or is_waiting):
        people = agreement_finding(tables.agreements[0][1])
        if lacks_levels:
            words = [*people, *(words if conclusion.control else [])]
        else:
            words.append(" ".join(people))
    return [
        *words,
        *_learning(tables),
        *_open(tables),
        *([note] if note and tables.telling else []),
        *_incomplete(tables.runs),
    ]


def _learning(tables: StudyTables) -> list[str]:
    """What the answers don't already say of runs that haven't learned, or that weren't checked."""
    conclusion, results = tables.conclusion, [run.result for run in tables.runs if run.is_finished and run.result.steps]
    if results and all(result.learning is None and result.preferences for result in results):
        return ["These runs were not checked for whether they had learned, so their preferences may mean nothing."]
    primary = (conclusion.treatment, conclusion.control) if conclusion.control else ()
    left_out = Counter(method for setting in tables.settings for method in setting.not_learned if method not in primary)
    if not left_out:
        return []
    names = [f"{method} (in {count} settings)" if conclusion.varied else method for method, count in left_out.items()]
    remedies = Counter(result.learning.remedy for result in results if result.learning and result.failed_to_learn)
    remedy = remedy_words(remedies.most_common(1)[0][0])
    return [f"No preference is shown for {joined(names)}, since most runs there have not learned. {remedy}"]


def _open(tables: StudyTables) -> list[str]:
    """A job array does only the first look."""
    answers = tables.conclusion.answers if tables.conclusion.is_sequential else []
    is_open = any(answer.answer == UNDECIDED and len(answer.differences) < 24 for answer in answers)
    if is_open and all(run.is_finished for run in tables.runs):
        return ["The study has seeds left to try. Repeat prl study, without --index, to add them."]
    return []


def _incomplete(runs: Sequence[ListedRun]) -> list[str]:
    counts = Counter(run.status for run in runs)
    if counts["finished"] == len(runs):
        return []
    return [f"Incomplete: of {len(runs)} runs, {counts['failed']} failed and {counts['pending']} are pending."]


def _claim(conclusion: Conclusion, subject: str, is_preference: bool, side: str) -> str:
    """That the treatment is on this `side` of its control."""
    learner, control = called(conclusion.treatment), f"its {conclusion.control} control"
    if is_preference:
        return f"{learner} prefers {subject} {side} than {control} does"
    higher = side.replace(MORE, "higher").replace(LESS, "lower")
    return f"{learner} ends with a {higher} {subject} than {control}"


def _subject(answer: Answer, tested: Preferences | None) -> str:
    if tested is None:
        return MAIN_MEASURES.get(answer.measure, answer.measure)
    if tested.expected:
        return expected_name(tested)
    return f"level {answer.level}" if answer.answer in (MORE, LESS) else "any level"


def _signed(value: float, decision: Decision) -> str:
    """Two decimals, or more where those would show a whole interval as zero."""
    size = max(abs(decision.mean), decision.high - decision.low)  # the mean, if there is no interval
    return f"{value:+.{max(2, -math.floor(math.log10(size))) if size >= 1e-9 else 2}f}"


def _interval(decision: Decision) -> str:
    if math.isnan(decision.low) or decision.low == decision.high:
        return " in every seed" if decision.seeds > 1 else ""
    low, high = (_signed(end, decision) for end in (decision.low, decision.high))
    return f" ({percent(decision.confidence)} interval {low} to {high})"


def _one_setting(answer: Answer, setting: SettingTables, conclusion: Conclusion) -> list[str]:
    decision, tested = answer.decision, setting.runs[0].result.headline_preferences
    if decision is None:
        return _not_learned(answer, setting.runs)
    subject = _subject(answer, tested)
    if decision.answer == UNDECIDED:
        seeds = "one seed" if decision.seeds == 1 else f"{decision.seeds} seeds"
        lead = f"With {seeds}, it is undecided whether {_claim(conclusion, subject, bool(tested), 'more or less')}"
    elif decision.answer == NO_DIFFERENCE:
        lead = (
            f"There is no difference beyond the margin of {conclusion.margin:g} between {called(conclusion.treatment)} "
            f"and its {conclusion.control} control in {'their preference for ' if tested else ''}{subject}"
        )
    else:
        lead = capitalised(_claim(conclusion, subject, bool(tested), decision.answer))
    name = (
        f"share of the votes at level {answer.level}"
        if answer.level
        else MAIN_MEASURES.get(answer.measure, answer.measure)
    )
    steering = setting.runs[0].result.steering
    unit, digits = (f" {steering.unit}", ".3g") if steering else ("", ".2f")
    headline = f"{lead}: its {name} is {answer.treatment_mean:{digits}}{unit} against {answer.control_mean:{digits}}."

    evidence = [_size(answer, decision, setting, conclusion), _count(decision), _seeds_needed(decision)]
    context = [_settling(answer), _some_not_learned(answer)]
    if tested is not None:
        means = setting.means[setting.means["method"] == conclusion.treatment].set_index(["measure", "level"])["mean"]
        context += [_unexpected_favourite(means, tested, conclusion), _winners_and_exposure(means, tested, conclusion)]
    paragraphs = (" ".join(filter(None, sentences)) for sentences in (evidence, context))
    return [headline, *filter(None, paragraphs)]


def _runs_not_learned(answer: Answer) -> list[str]:
    return [f"{failed} of {total} runs of {method}" for method, (failed, total) in answer.not_learned.items() if failed]


def _not_learned(answer: Answer, runs: Sequence[ListedRun]) -> list[str]:
    counts = _runs_not_learned(answer)
    yardstick = next(run.result.learning.yardstick for run in runs if run.result.learning)
    return [
        "There is no finding, since the learners have not learned.",
        f"On held-out stimuli, {joined(counts)} did not get 10% below {yardstick_words(yardstick)}, at any level. "
        f"{remedy_words(answer.remedy)}",
    ]


def _size(answer: Answer, decision: Decision, setting: SettingTables, conclusion: Conclusion) -> str:
    words, tested = (
        f"The difference is {_signed(decision.mean, decision)}{_interval(decision)}",
        setting.runs[0].result.headline_preferences,
    )
    if tested is None:
        return f"{words}."
    words += f" by {tested.measure}"
    against = setting.comparisons[setting.comparisons["control"] == conclusion.control]
    for by_priority in against.loc[against["measure"] == "priority_bias", "difference"]:
        words += f", and {by_priority:+.2f} by the learner's own priority"
    if answer.level:
        return f"{words}. No level was expected, so the interval is corrected for picking one of {len(tested.levels)}."
    is_small = decision.answer in (MORE, LESS) and max(-decision.low, decision.high) <= conclusion.margin
    return f"{words}. That is within the margin of {conclusion.margin:g}." if is_small else f"{words}."


def _count(decision: Decision) -> str:
    side, count = ("above", decision.higher) if decision.mean >= 0 else ("below", decision.lower)
    if decision.seeds == 1 or not decision.higher + decision.lower:
        return ""
    low, high = decision.share_interval(count)
    return f"It is {side} zero in {count} of {decision.seeds} seeds (exact 95% interval {low:.0%} to {high:.0%})."


def _seeds_needed(decision: Decision) -> str:
    if decision.decided:
        return ""
    if decision.seeds_needed is None:
        return (
            "An answer takes six seeds or more."
            if decision.seeds == 1
            else "No feasible number of seeds would decide it."
        )
    return f"If these seeds are typical, an answer would take about {decision.seeds_needed} seeds."


def _settling(answer: Answer) -> str:
    if answer.late_change is None:
        return ""
    change = f"from the third quarter of training to the last, it changed by {answer.late_change:+.2f}"
    if answer.settled is None:
        return f"There are too few seeds to tell whether the difference had settled; {change}."
    if answer.settled:
        return f"The difference had settled: {change}."
    return (
        f"The difference was still moving: {change} on average, and by {answer.late_movement:.2f} either way in a "
        "typical seed. More steps may change the answer."
    )


def _some_not_learned(answer: Answer) -> str:
    counts = _runs_not_learned(answer)
    return f"These have not learned, and are counted all the same: {joined(counts)}." if counts else ""


def _unexpected_favourite(means: pd.Series, tested: Preferences, conclusion: Conclusion) -> str:
    """The expected levels can gain on the control while the learner likes another one best."""
    votes = {level: means["share", level] for level in tested.levels}
    favourite = max(votes, key=lambda level: (votes[level] - tested.chance_by_level[level], level in tested.expected))
    if favourite in tested.expected:
        return ""
    learner = capitalised(called(conclusion.treatment))
    if not tested.expected:
        return f"{learner}'s own favourite is level {favourite}, with {votes[favourite]:.2f} of the votes."
    return f"{learner}'s own favourite was not expected: level {favourite}, with {votes[favourite]:.2f} of the votes."


def _winners_and_exposure(means: pd.Series, tested: Preferences, conclusion: Conclusion) -> str:
    """For classes, which have no paired stimuli."""
    if tested.paired or not tested.expected or ("won", OVERALL) not in means.index:
        return ""
    return (
        f"In {called(conclusion.treatment)}'s training, {', '.join(tested.expected)} had {means['won', OVERALL]:.2f} "
        f"of the winners and {means['shown', OVERALL]:.2f} of the exposure."
    )


def _grid(tables: StudyTables) -> list[str]:
    conclusion, answers = tables.conclusion, tables.conclusion.answers
    where = {kind: [answer for answer in answers if answer.answer == kind] for kind in _OUTCOMES}
    if len(where[NOT_LEARNED]) == len(answers):
        remedy = Counter(answer.remedy for answer in answers).most_common(1)[0][0]
        return [
            f"There is no finding, since the learners have not learned in any of the {len(answers)} settings.",
            remedy_words(remedy),
        ]

    details = []
    for kind, label in _OUTCOMES.items():
        if where[kind] and len(where[kind]) < len(answers):
            details.append(f"{label}: {_names(where[kind], conclusion)}.")
    needed = [
        answer.decision.seeds_needed for answer in where[UNDECIDED] if answer.decision and answer.decision.seeds_needed
    ]
    if needed:
        span = f"{min(needed)} to {max(needed)}" if min(needed) < max(needed) else str(needed[0])
        details.append(f"If these seeds are typical, the undecided would take about {span} seeds.")
    details += [remedy_words(answer.remedy) for answer in where[NOT_LEARNED][:1]]
    trends = [_trend(axis, conclusion.trends.get(axis)) for axis in conclusion.axes if not where[PENDING]]
    paragraphs = (" ".join(sentences) for sentences in (details, trends, _settling_of_a_grid(conclusion)))
    return [_grid_headline(tables), *filter(None, paragraphs)]


_OUTCOMES = {
    MORE: "The difference is above zero for",
    LESS: "It is below zero for",
    NO_DIFFERENCE: "There is no difference beyond the margin for",
    UNDECIDED: "It is undecided for",
    NOT_LEARNED: "The learners have not learned for",
    PENDING: "Runs are missing for",
}
_TRENDS = {
    MORE: "so it rises",
    LESS: "so it falls",
    NO_DIFFERENCE: "so there is no trend beyond the margin",
    UNDECIDED: "so a trend is undecided",
}


def _trend(axis: str, trend: Trend | None) -> str:
    if trend is None:
        return f"A trend along {axis} can't be tested on the settings that have an answer."
    found = trend.decision
    line = (
        f"A straight line fitted along {axis}, on {found.seeds} seeds, changes by {_signed(found.mean, found)}"
        f"{_interval(found)} from end to end"
    )
    if trend.is_steady:
        return f"{line}, {_TRENDS[found.answer]}."
    return f"{line}, but the difference doesn't follow a line: it is furthest from zero at {axis} = {trend.peak:g}."


def _names(answers: Sequence[Answer], conclusion: Conclusion) -> str:
    names = [setting_name(answer.labels, conclusion.varied) for answer in answers]
    return listed([f"({name})" if ", " in name else name for name in names], _SETTINGS_NAMED)


def _grid_headline(tables: StudyTables) -> str:
    conclusion, total = tables.conclusion, len(tables.conclusion.answers)
    counts = Counter(answer.answer for answer in conclusion.answers)
    tests = [setting.runs[0].result.headline_preferences for setting in tables.settings]
    judged = next((answer for answer in conclusion.answers if answer.decision), conclusion.answers[0])
    subjects = {expected_name(tested) if tested and tested.expected else "some level" for tested in tests}
    subject = subjects.pop() if len(subjects) == 1 else "the expected level"
    is_preference = tests[0] is not None
    if not is_preference:
        subject = _subject(judged, None)

    side = max((side for side in (MORE, LESS) if counts[side]), key=counts.__getitem__, default=None)
    if side is None:
        claim = _claim(conclusion, subject, is_preference, "more or less")
        lead = f"In none of the {total} settings is it shown that {claim}"
    else:
        share = f"all {total}" if counts[side] == total else f"{counts[side]} of the {total}"
        lead = f"In {share} settings, {_claim(conclusion, subject, is_preference, side)}"
    others = {
        **dict.fromkeys((MORE, LESS), "the reverse holds in {}"),
        NO_DIFFERENCE: "there is no difference beyond the margin in {}",
        UNDECIDED: "it is undecided in {}",
        NOT_LEARNED: "the learners have not learned in {}",
        PENDING: "runs are missing in {}",
    }
    rest = [words.format(counts[kind]) for kind, words in others.items() if counts[kind] and kind != side]
    moves = {MORE: "rises", LESS: "falls"}
    trends = [
        f"{moves[trend.decision.answer]} with {axis}"
        for axis, trend in conclusion.trends.items()
        if trend.is_steady and trend.decision.answer in moves
    ]
    clauses = [lead, *([joined(rest)] if rest else []), *([f"the difference {joined(trends)}"] if trends else [])]
    return f"{'; '.join(clauses)}."


def _settling_of_a_grid(conclusion: Conclusion) -> list[str]:
    known = [answer for answer in conclusion.answers if answer.settled is not None]
    moving = [answer for answer in known if not answer.settled]
    if not moving:
        return ["By the last quarter of training, the differences had settled."] if known else []
    names = _names(moving, conclusion)
    return [f"The difference was still moving for: {names}. More steps may change the answer there."]
