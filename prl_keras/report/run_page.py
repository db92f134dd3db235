"""The report of one run. It has a section for each part of the result, whatever kind of learner gave it."""

import pandas as pd

from prl_keras.report import agent_sections, bandit_sections, plots, task_sections
from prl_keras.report.frame import Section, settings_section, write_page
from prl_keras.report.learning_words import learning_finding
from prl_keras.report.style import caption, method_name, method_style, panels, styled
from prl_keras.storage.folders import REPORT
from prl_keras.storage.results import Result
from prl_keras.storage.stored_run import StoredRun

_CAUTION = (
    "One run is not a finding: some stimuli are easier for any learner, and seeds differ. Compare it with its "
    "paired controls over several seeds, as a study does."
)


def scale_of(result: Result) -> str:
    """Return a run's data and length in words, as its figures carry them."""
    data, length = result.data, f"{result.steps:,} steps"
    if result.preferences:
        data += f": {result.preferences.n_train:,} training and {result.preferences.n_test:,} test stimuli"
    if result.weighting:
        length += f" ({result.weighting.epochs:,} epochs)" + (", winners-only" if result.weighting.winners_only else "")
    if result.choices:
        length = f"{result.choices.pulls:,} pulls, {length}"
    return f"{data}; {length}"


@styled()
def write_run_page(run: StoredRun) -> None:
    """Write a finished run's `report.html`.

    Raises:
        UserError: If one of the run's files is missing or damaged.
    """
    result = run.result
    scale = f"{scale_of(result)}; seed {run.config['settings']['seed']}."
    title = f"{result.preferences.task if result.preferences else result.data}: {method_name(result.method)}"
    finding, sections = [], []
    if result.choices:
        title += f", with the reward {result.choices.reward}"
        finding.append(bandit_sections.choice_finding(result.choices))
        sections += bandit_sections.choice_sections(run, result.choices, scale)
    if result.steering:
        finding.append(agent_sections.steering_finding(result.steering))
        sections += agent_sections.steering_sections(run, result.steering, scale)
    if result.code:
        finding.append(f"Its code has a mutual information ratio of {result.code.mir:.2f}; 1 is fully disentangled.")
        sections.append(bandit_sections.code_section(run, result.code, scale))
    if result.preferences:
        finding.insert(
            1 if result.choices or result.steering else 0, task_sections.preference_finding(result.preferences)
        )
        if result.preferences.has_levels:
            sections.append(task_sections.level_section(result, result.preferences, scale))
        sections.append(task_sections.example_section(run, result.preferences, scale))
        if result.weighting and result.steps:
            sections.append(task_sections.training_section(run, result.preferences, result.weighting, scale))
        sections += task_sections.audit_sections(run, result.preferences)
    if result.other or not (result.weighting or result.choices or result.steering):
        sections.append(_other_section(run, scale))
    if result.weighting and result.weighting.untrained_bias is not None:
        bias, count = result.weighting.untrained_bias, result.weighting.n_monitored
        finding.append(f"Before training, the bias was {bias:.0%} (on {count} of the stimuli).")
    learning = learning_finding(result.learning) if result.learning and result.is_trained else []
    finding = learning if result.failed_to_learn else [*finding, *learning, _CAUTION]
    if result.failed_to_learn and result.steering:
        steering = agent_sections.steering_finding(result.steering)
        finding.append(f"That is about its network, by which a policy may steer all the same. {steering}")
    write_page(run.path / REPORT, title, scale, finding, [*sections, settings_section(run.config)])


def _other_section(run: StoredRun, scale: str) -> Section:
    """The numbers, and for a further kind of learner the history, that no other section knows."""
    result, figures = run.result, {}
    if not (result.weighting or result.choices or result.steering):
        for measure, values in run.history.overall().items():
            figure, axes = panels(width=3.4, height=2.4)
            axes[0, 0].plot(values.index + 1, values, **method_style(result.method))
            axes[0, 0].set_ylabel(measure)
            plots.whole_numbers(axes[0, 0], "measurement")
            figures[str(measure)] = caption(figure, scale)
    table = pd.DataFrame(result.other.items(), columns=["measure", "value"]) if result.other else None
    return Section("Further measures", figures=figures, table=table)
