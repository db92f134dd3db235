"""`methods.md`: a paragraph for a paper, from what a study's runs stored."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from prl_keras.core import files
from prl_keras.report.frame import seed_names
from prl_keras.report.learning_words import yardstick_words
from prl_keras.report.study_words import MAIN_MEASURES, called, in_words, joined, percent, setting_name
from prl_keras.report.task_sections import expected_name
from prl_keras.storage.listed_runs import ListedRun
from prl_keras.storage.results import Preferences
from prl_keras.storage.study_tables import StudyTables

_CONTROLS = {
    "uniform": "dealt the same weights to random samples",
    "full": "trained on every sample",
    "yoked": "trained on random samples, as many of each of the diet's levels as PRL chose",
    "untrained": "was tested with its initial weights",
    "random": "chose its arms at random",
    "fixed": "always chose one arm",
}
_CONTROLS_OF_AN_AGENT = {
    "random": "moved at random, while its policy learnt on the side",
    "untrained": "kept its network's initial weights, and learnt only the policy",
    "frozen-active": "learnt only the policy, on a frozen network that the active agent had raised",
    "frozen-prl": "learnt only the policy, on a frozen network that PRL had raised",
    "frozen-uniform": "learnt only the policy, on a frozen network that the uniform learner had raised",
}
_LIBRARIES = {"prl_keras": "prl_keras", "python": "Python", "tensorflow": "TensorFlow", "keras": "Keras"}


def write_methods(root: Path, tables: StudyTables) -> None:
    """Write `methods.md` into the folder `root` of the study with these `tables`."""
    runs = [run for run in tables.runs if run.is_finished]
    if not runs:
        files.remove(root / "methods.md")
        return
    example = min(runs, key=lambda run: run.labels["method"] != tables.conclusion.treatment)
    sentences = [
        *_variation(tables, example),
        *_data(example),
        *_network(example),
        *_training(example),
        *_controls(runs, tables),
        *_rule(example, tables),
        *_people(tables),
        _versions(runs),
    ]
    # Names come from the user's files, and must stay text wherever the Markdown is shown.
    paragraph = re.sub(r"[\\`*\[\]<>$&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(" ".join(sentences).split()))
    files.write_text(root / "methods.md", f"# Methods\n\n{paragraph}\n")


def _variation(tables: StudyTables, example: ListedRun) -> list[str]:
    varied = tables.conclusion.varied
    if not varied:
        return []
    values = {key: dict.fromkeys(in_words(run.labels[key]) for run in tables.runs) for key in varied}
    factors = [f"{'the condition' if key == 'condition' else key} ({'; '.join(values[key])})" for key in varied]
    return [
        f"We varied {joined(factors)}{', in every combination' if len(varied) > 1 else ''}.",
        f"The figures that follow are those of the setting {setting_name(example.labels, varied)}.",
    ]


def _data(run: ListedRun) -> list[str]:
    tested, config = run.result.preferences, run.stored.config
    if tested is None:
        return [f"The stimuli came from the {run.result.data}."]
    data, settings = config["data"], config["settings"]
    expected = f"{expected_name(tested)} expected" if tested.expected else "none expected"
    sentences = _stimuli(run.result.data, data, tested)
    if tested.task == "conditions":
        sentences.append("Each item had a version in every condition, and these counts are of items.")
    if "spectrogram" in data:
        sentences.append(f"The network got each sound as a spectrogram ({in_words(data['spectrogram'])}).")
    if tested.has_levels:
        sentences.append(f"The task, {tested.task}, had the levels {joined(tested.levels)}, with {expected}.")
    named = ("manipulation", "options", "schedule", "exposure_share", "onset_time")
    given = [f"{name} = {in_words(settings[name])}" for name in named if settings.get(name) not in (None, {})]
    return [*sentences, f"It was set up with {joined(given)}."] if given else sentences


def _stimuli(name: str, data: Mapping[str, Any], tested: Preferences) -> list[str]:
    read = [data["reading"]["sentence"]] if data.get("reading") else []
    if "test_reading" not in data:
        counts = f"{tested.n_train:,} for training and {tested.n_test:,} held out for test"
        return [f"The stimuli were {name}: {counts}.", *read]
    diet, _, test = name.partition(", tested on ")
    return [
        f'The learners were trained on {tested.n_train:,} stimuli of the set "{diet}".',
        *read,
        f'They were tested on {tested.n_test:,} of another set, "{test}".',
        data["test_reading"]["sentence"],
    ]


def _part(config: Any) -> Any:
    """A Keras config as a name with its plain arguments."""
    if not isinstance(config, Mapping) or "class_name" not in config:
        return config
    arguments = config["config"]
    if not isinstance(arguments, Mapping):  # a function is known by its name
        return str(arguments).rpartition(">")[2]
    if config["class_name"] == "__tuple__":
        return arguments["value"]
    if config["class_name"] == "Function":
        return f"{_part(arguments['function'])}, a function of our own"
    hidden = (
        "name",
        "seed",
        "kernels",
        "trainable",
        "dtype",
        "layers",
        "build_input_shape",
        "input_layers",
        "output_layers",
    )
    return {"name": config["class_name"], **{key: _part(item) for key, item in arguments.items() if key not in hidden}}


def _network(run: ListedRun) -> list[str]:
    parts = run.stored.model_config().get("config", {})
    if not {"model", "priority"} <= set(parts):
        return []
    network, priority, selector = (in_words(_part(parts.get(name))) for name in ("model", "priority", "selector"))
    acting = f"Samples were ranked by the priority {priority}, and weighted by the selector {selector}."
    if run.result.choices:
        acting = f"The agent's reward was the priority {priority}."
    if run.result.steering:
        acting = (
            f"The agent's reward was the change in the priority {priority}, and its policy saw the {parts['sees']}."
        )
    return [f"The network was a {network}.", acting]


def _training(run: ListedRun) -> list[str]:
    result, settings = run.result, run.stored.config["settings"]
    words = f"Each run trained for {result.steps:,} steps"
    if result.choices:
        return [f"{words} on {result.choices.trained_on:,} samples in all, and made {result.choices.pulls:,} pulls."]
    if result.steering:
        return [words + _closed_loop(settings)]
    if result.weighting is None or result.preferences is None:
        return [f"{words}."]
    words += (
        f" of up to {min(settings['batch_size'], result.preferences.n_train)} samples, with Adam (learning rate "
        f"{settings['learning_rate']:g}, weight decay {settings['weight_decay']:g})"
    )
    if settings["loss"] is not None:
        words += f" on the loss {in_words(settings['loss'])}"
    return [f"{words}, in the winners-only step." if result.weighting.winners_only else f"{words}."]


def _closed_loop(settings: Mapping[str, Any]) -> str:
    rearing = {name: value for name, value in (settings["rearing"] or {}).items() if value is not False}
    return (
        f". In each, it moved in {settings['environments']} episodes, took a step of Q-learning (discount "
        f"{settings['discount']:g}, learning rate {settings['policy_learning_rate']:g}), and trained its network on "
        f"{settings['batch_size']} of its last {settings['memory']:,} views (learning rate "
        f"{settings['learning_rate']:g}, weight decay {settings['weight_decay']:g}). The share of random moves fell "
        f"from 1 to {settings['exploration']:g} in {settings['exploration_steps']:,} steps."
        + (f" It was reared with {in_words(rearing)}." if rearing else "")
    )


def _controls(runs: Sequence[ListedRun], tables: StudyTables) -> list[str]:
    seeds: dict[str, list[int]] = {}
    for run in runs:
        seeds.setdefault(run.labels["method"], []).append(run.seed)
    sentences, controls = [], _CONTROLS_OF_AN_AGENT if runs[0].result.steering else _CONTROLS
    for method, used in seeds.items():
        if method == tables.conclusion.treatment:
            sentences.append(f"We ran {called(method)} on {seed_names(used)}.")
        else:
            sentences.append(f"The {method} control ({seed_names(used)}) {controls.get(method, 'was our own')}.")
    return [*sentences, "Runs with the same seed shared their initial weights."] if len(seeds) > 1 else sentences


def _rule(run: ListedRun, tables: StudyTables) -> list[str]:
    conclusion, tested, learning = tables.conclusion, run.result.headline_preferences, run.result.learning
    judged = [answer for answer in conclusion.answers if answer.decision]
    sentences = []
    if learning:
        sentences.append(
            "A run counted as having learned if, at one level or more, its error on held-out stimuli was at least 10% "
            f"below that of {yardstick_words(learning.yardstick)}. A setting got no verdict if over half the runs of "
            "either method had not."
        )
    if not judged or judged[0].decision is None:
        return sentences
    measure = MAIN_MEASURES.get(judged[0].measure, judged[0].measure)
    if tested is not None:
        where = "an expected level" if tested.expected else "each level"
        measure = f"the share of test stimuli whose {tested.measure} was lowest at {where}"
        if not tested.paired:
            measure = f"the probability that, of one stimulus per class, that of {where} had the least {tested.measure}"
            measure = measure if tested.by_ranks else f"the share of {where} among the best fifth of the test stimuli"
    no_difference = f", and none if it lay within ±{conclusion.margin:g}"
    if run.result.steering:
        measure, no_difference = "the mean distance from zero after an episode of greedy moves, from every start", ""
    looks = "We used a fixed number of seeds, and"
    if conclusion.is_sequential:
        looks = "We looked after 6, 12 and 24 seeds, added seeds only while the answer was open, and at each look"
    is_corrected = len(conclusion.answers) > 1 or (tested is not None and not tested.expected)
    return [
        *sentences,
        f"The primary comparison was {called(conclusion.treatment)} minus its {conclusion.control} control, paired by "
        f"seed, in {measure}.",
        f"{looks} took Student's {percent(judged[0].decision.confidence)} interval"
        f"{', which is corrected for the number of comparisons (Bonferroni)' if is_corrected else ''}.",
        f"It showed a difference if it excluded zero{no_difference}; equal differences were "
        "judged by an exact sign test.",
        *(
            ["Trends were tested likewise, on each seed's slope against the ranks of a setting's values."]
            * bool(conclusion.trends)
        ),
    ]


def _people(tables: StudyTables) -> list[str]:
    if not tables.agreements:
        return []
    rated = tables.agreements[0][1].rated
    what = (
        "each pair's share of people's choices and its difference in score"
        if rated.people.chose
        else "people's mean ratings and the scores"
    )
    ceiling = ["The noise ceiling is the square root of the split-half reliability after Spearman-Brown."]
    return [
        f"Agreement is Spearman's correlation between {what}, averaged over seeds, with a 95% interval from 1,000 "
        f"resamples of items and seeds; we also partialled out {joined(list(rated.baselines))}.",
        *rated.people.remarks,
        *(ceiling if rated.people.ceiling is not None else []),
    ]


def _versions(runs: Sequence[ListedRun]) -> str:
    environments = [
        environment
        for run in runs
        for environment in (run.stored.config["environment"], *run.stored.config.get("resumed_under", []))
    ]
    used = {
        name: dict.fromkeys(each["versions"].get(key, "?") for each in environments) for key, name in _LIBRARIES.items()
    }
    named = [f"{name} {' or '.join(versions)}" for name, versions in used.items()]
    return f"The runs used {joined(named)}."
