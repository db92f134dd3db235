"""A study's primary comparison in each setting, its trends, and the corrections for their number."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from prl_keras.analysis.deciding import LOOKS, Decision, decide
from prl_keras.core.verdicts import LESS, MORE, NO_DIFFERENCE, NOT_LEARNED, PENDING, UNDECIDED
from prl_keras.settings.study import DEFAULT_MARGIN
from prl_keras.storage.answers import Answer, Conclusion, Trend
from prl_keras.storage.listed_runs import OVERALL, ListedRun, long_table
from prl_keras.studies.outcomes import outcomes_of, widest_difference
from prl_keras.studies.time_course import late_changes

_TELLING_FIRST = (MORE, LESS, UNDECIDED, NO_DIFFERENCE)


class _Rule(NamedTuple):
    margin: float
    comparisons: int
    sequential: bool

    def margin_of(self, measure: str) -> float:
        """The margin means nothing in a measure's own units."""
        return self.margin if math.isfinite(widest_difference(measure)) else 0.0

    def decide(self, differences: pd.Series, measure: str, picked_among: int = 1) -> Decision:
        widest, margin = widest_difference(measure), self.margin_of(measure)
        found = decide(
            differences, margin=margin, comparisons=self.comparisons * picked_among, sequential=self.sequential
        )
        return replace(found, low=float(np.maximum(found.low, -widest)), high=float(np.minimum(found.high, widest)))


def primary_control(ranking: Sequence[str], methods: Sequence[str]) -> str | None:
    """Return the first control of a learner's `ranking` among a study's `methods`, if the treatment is there too."""
    controls = [name for name in ranking[1:] if name in methods]
    return controls[0] if controls and ranking[0] in methods else None


def by_setting(runs: Sequence[ListedRun], keys: Sequence[str]) -> list[list[ListedRun]]:
    """Return the `runs` of each setting, which their labels under `keys` tell apart."""
    groups: dict[str, list[ListedRun]] = {}
    for run in runs:
        groups.setdefault(json.dumps([run.labels[key] for key in keys]), []).append(run)
    return list(groups.values())


def conclude(runs: Sequence[ListedRun], config: Mapping[str, Any]) -> Conclusion:
    """Return what a study's `runs` show so far, under the rule in its `config`."""
    keys, ranking, stated = config["keys"], config["ranking"], config.get("rule", {})
    values = {key: {run.labels[key] for run in runs} for key in keys}
    varied = [key for key in keys if len(values[key]) > 1]
    are_numbers = all(type(value) in (int, float) for key in varied for value in values[key])
    axes = varied if are_numbers and len(varied) <= 2 else []
    treatment, control = ranking[0], primary_control(ranking, [run.labels["method"] for run in runs])
    tests = [run.result.preferences for run in runs if run.is_finished]
    if tests and all(tested and not tested.has_levels for tested in tests) and not config.get("people_by_item"):
        control = None  # there is nothing to compare them in
    settings = by_setting(runs, keys)
    rule = _Rule(stated.get("margin", DEFAULT_MARGIN), len(settings) + len(axes), stated.get("is_sequential", False))
    found = Conclusion(treatment, control, rule.margin, rule.sequential, varied, axes)
    if control is None:
        return found

    pairs = [[run for run in setting if run.labels["method"] in (treatment, control)] for setting in settings]
    answers = [_answer(pair, {key: pair[0].labels[key] for key in keys}, treatment, control, rule) for pair in pairs]
    judged = [answer for answer in answers if answer.decision and answer.level == OVERALL]
    is_ready = len({answer.measure for answer in judged}) == 1 and PENDING not in {answer.answer for answer in answers}
    return replace(
        found, answers=answers, trends=_trends(judged, axes, rule, _tolerance(runs, rule)) if is_ready else {}
    )


def _answer(runs: Sequence[ListedRun], labels: dict[str, Any], treatment: str, control: str, rule: _Rule) -> Answer:
    """The primary comparison, from the runs of its two methods in one setting."""
    finished = [run for run in runs if run.is_finished]
    is_paired = any(count == 2 for count in Counter(run.seed for run in finished).values())
    # Judging whichever runs happen to have ended would be one more look.
    seeds = list(dict.fromkeys(run.seed for run in runs))
    first_look = seeds[: LOOKS[0]] if rule.sequential else seeds
    if not is_paired or any(run.status == "pending" and run.seed in first_look for run in runs):
        return Answer(labels, PENDING)
    not_learned = {}
    for method in (treatment, control):
        failures = [run.result.failed_to_learn for run in finished if run.labels["method"] == method]
        not_learned[method] = (sum(failures), len(failures))
    if any(failed > total / 2 for failed, total in not_learned.values()):
        remedies = Counter(
            run.result.learning.remedy for run in finished if run.result.learning and run.result.failed_to_learn
        )
        return Answer(labels, NOT_LEARNED, not_learned=not_learned, remedy=remedies.most_common(1)[0][0])

    if rule.sequential:  # its looks take the seeds in order, whichever run ends first
        waited_for = [seeds.index(run.seed) for run in runs if run.status == "pending"]
        seeds = seeds[: min(waited_for, default=len(seeds))]
    measure, by_level = _primary_measure(finished)
    picked_among = len(by_level) if len(by_level) > 2 else 1  # of two levels, one gains what the other loses
    candidates = []
    for level, table in by_level.items():
        pair = table.reindex(index=seeds, columns=[treatment, control]).dropna()
        if len(pair):
            differences = pair[treatment] - pair[control]
            decision = rule.decide(differences, measure, picked_among)
            means = pair.head(decision.seeds).mean()
            found = Answer(
                labels, decision.answer, decision, measure, level, differences.head(decision.seeds).to_dict()
            )
            candidates.append(replace(found, treatment_mean=means[treatment], control_mean=means[control]))
    if not candidates:
        return Answer(labels, PENDING)
    picked = min(candidates, key=_how_telling)
    changes = late_changes([run for run in finished if run.seed in picked.differences], treatment, control)
    return replace(picked, not_learned=not_learned, **_settling(changes, _tolerance(finished, rule)))


def _tolerance(runs: Sequence[ListedRun], rule: _Rule) -> float:
    """How far a difference may wander and still be steady: the margin, for agents as a share of staying put."""
    steering = next((run.result.steering for run in runs if run.is_finished), None)
    return rule.margin * (steering.error_by_move[0] if steering else 1)


def _primary_measure(runs: Sequence[ListedRun]) -> tuple[str, dict[str, pd.DataFrame]]:
    """Its name, and for each level that it has, a row for each seed and a column for each method."""
    outcomes, tested = outcomes_of(long_table(runs), runs), runs[0].result.preferences
    measure = next(iter(outcomes["measure"]), "")
    if runs[0].result.steering:
        measure = "final_error"
    elif tested is not None and not tested.has_levels:
        measure = "agreement"
    elif tested is not None:
        measure = "bias" if tested.expected else "share"
    rows = outcomes[outcomes["measure"] == measure].groupby("level", sort=False)
    return measure, {str(level): part.pivot(index="seed", columns="method", values="value") for level, part in rows}


def _how_telling(answer: Answer) -> tuple[int, float]:
    assert answer.decision is not None
    return _TELLING_FIRST.index(answer.answer), answer.decision.mean * (1 if answer.answer == LESS else -1)


def _settling(changes: pd.Series, margin: float) -> dict[str, Any]:
    """Seeds that move in opposite directions haven't settled either, and one or two that stand still show nothing."""
    if changes.empty:
        return {}
    found = decide(changes, margin=margin, sequential=False)
    is_beyond_doubt = found.answer in (MORE, LESS) and max(abs(found.low), abs(found.high)) > margin
    is_moving = is_beyond_doubt or changes.abs().mean() > margin
    settled = None if len(changes) < 3 and not is_moving else not is_moving
    return {"late_change": found.mean, "late_movement": changes.abs().mean(), "settled": settled}


def _trends(answers: Sequence[Answer], axes: Sequence[str], rule: _Rule, tolerance: float) -> dict[str, Trend]:
    """Each seed's slope against the ranks of each axis's values, scaled to the way from the first to the last."""
    differences = pd.DataFrame([answer.differences for answer in answers]).dropna(axis="columns")
    values = pd.DataFrame([answer.labels for answer in answers])
    axes = [axis for axis in axes if values[axis].nunique() > 1]
    ranks = values[axes].rank(method="dense") - 1
    design = np.column_stack([ranks / ranks.max(), np.ones(len(ranks))])
    if differences.empty or np.linalg.matrix_rank(design) <= len(axes):
        return {}
    slopes, trends = np.linalg.lstsq(design, differences)[0].round(12), {}
    margin = rule.margin_of(answers[0].measure)
    for axis, by_seed in zip(axes, slopes, strict=False):
        decision = decide(by_seed, margin=margin, comparisons=rule.comparisons, sequential=rule.sequential)
        means = differences.mean(axis="columns").groupby(values[axis]).mean()
        along = means * np.sign(decision.mean)
        is_steady = bool((along.cummax() - along).max() <= tolerance)
        trends[axis] = Trend(decision, is_steady, means.abs().idxmax())
    return trends
