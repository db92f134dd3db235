"""Studies whose runs are made up, so that answers, words and figures can be tested without training."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from prl_keras.storage.history import Entry, History
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.storage.results import Learning, Preferences, Result, Steering, Weighting
from prl_keras.studies.summary import study_tables


def made_up_run(method, seed, shares, labels=None, expected=("a",), learned=True, course=None):
    """`shares` are the votes of the levels a, b and so on, or the bias alone. `course` is the bias in each epoch."""
    shares = [shares, 1 - shares] if np.isscalar(shares) else shares
    levels = tuple("abcdefghij"[: len(shares)])
    votes = dict(zip(levels, map(float, shares), strict=True))
    bias = votes["a"] if expected else None
    tested = Preferences.model_construct(
        bias=bias,
        priority_bias=bias,
        chance=1 / len(levels),
        levels=levels,
        expected=list(expected),
        measure="error",
        paired=True,
        n_train=10,
        n_test=5,
        share_by_level=votes,
        error_by_level=votes,
        priority_share_by_level=None,
        chance_by_level=dict.fromkeys(levels, 1 / len(levels)),
    )
    course = [bias] * 4 if course is None else course
    history = History([[Entry("epoch", epoch), Entry("test_bias", value)] for epoch, value in enumerate(course, 1)])
    weighting = Weighting.model_construct(winners_only=False, n_monitored=5, epochs=len(course))
    learning = Learning(learned=learned, gain=0.5, yardstick="constant", remedy=None if learned else "stimuli")
    result = Result(method, "made up", len(course), tested, weighting, learning=learning)
    stored = SimpleNamespace(result=result, history=history, config={"settings": {"batch_size": 10}, "data": {}})
    return ListedRun({**(labels or {}), "method": method}, seed, stored, "finished")


def made_up_agent(method, seed, error, staying, labels):
    run = made_up_run(method, seed, 0.5, labels)
    steering = Steering.model_construct(final_error=error, error_by_move=[staying, error], unit="pixels", trained_on=1)
    run.stored.result = replace(run.result, weighting=None, steering=steering)
    run.stored.history = History([[Entry("step", 4), Entry("final_error", error)]])
    return run


def made_up_pair(ours, theirs, **options):
    """PRL's and its control's runs, from the votes of each seed."""
    both = {"prl": ours, "uniform": theirs}
    return [made_up_run(method, *each, **options) for method, seeds in both.items() for each in enumerate(seeds)]


def config_of(runs, **rule):
    return {"keys": [key for key in runs[0].labels if key != "method"], "ranking": ["prl", "uniform"], "rule": rule}


def tables_of(runs, **rule):
    return study_tables(runs, config_of(runs, **rule))
