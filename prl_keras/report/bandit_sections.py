"""The sections of a page on a bandit's choices and on a code's factors. `scale` is what their figures carry."""

import pandas as pd

from prl_keras.report import plots
from prl_keras.report.frame import Section
from prl_keras.report.style import caption, method_style, panels
from prl_keras.storage.results import Choices, CodeScores
from prl_keras.storage.stored_run import StoredRun

_LATENTS_DRAWN = 16


def choice_finding(choices: Choices) -> str:
    """Return the agent's favourite arm in words."""
    shares = choices.share_by_arm
    favourite = max(shares, key=shares.__getitem__)
    return (
        f"The agent took {shares[favourite]:.0%} of its samples from the arm {favourite} "
        f"(chance {1 / len(shares):.0%})."
    )


def choice_sections(run: StoredRun, choices: Choices, scale: str) -> list[Section]:
    """Return the sections on what the agent pulled, if it pulled, and on what the arms give, if that is pictures."""
    sections = [_pulls_section(run, choices, scale)] if choices.pulls else []
    stimuli = run.arrays("examples")["stimuli"]
    if run.result.preferences is None and stimuli.ndim == 5:
        figure, axes = panels(width=5.5, height=0.6 * len(stimuli) + 0.2)
        plots.picture_grid(axes[0, 0], stimuli, list(choices.share_by_arm))
        sections.append(Section("What each arm gives", figures={"samples of each arm": caption(figure, scale)}))
    return sections


def _pulls_section(run: StoredRun, choices: Choices, scale: str) -> Section:
    # The last round only learns.
    shares, values = (run.history.by_level(measure).iloc[:-1] for measure in ("share", "value"))
    figure, axes = panels(width=4.6, height=2.8)
    plots.stacked_shares(axes[0, 0], shares.index + 1, shares.to_numpy(), list(shares), "arm")
    plots.whole_numbers(axes[0, 0], "round")
    axes[0, 0].set_ylabel("share of the pulls")
    table = pd.DataFrame({"share of the pulls": choices.share_by_arm, "mean reward": values.iloc[-1].to_dict()})
    units = "standardised over the buffer" if choices.standardised else "in its own units"
    text = f"The reward is {choices.reward}, {units}."
    figures = {"arms over time": caption(figure, scale)}
    return Section("What the agent chose", text, figures, table.reset_index(names="arm"))


def code_section(run: StoredRun, scores: CodeScores, scale: str) -> Section:
    """Return the section on how well the code's units follow the world's factors."""
    arrays, history = run.arrays("code"), run.history.overall()
    figure, axes = panels(width=4.4, height=2.8)
    plots.information_matrix(axes[0, 0], arrays["information"], scores.factors)
    figures = {"mutual information": caption(figure, scale)}
    if "mir" in history:
        figure, axes = panels(width=4.4, height=2.8)
        axes[0, 0].plot(history["round"], history["mir"], **method_style(run.result.method))
        axes[0, 0].set(ylabel="MIR after learning", ylim=(0, 1.02))
        plots.whole_numbers(axes[0, 0], "round")
        figures["MIR over time"] = caption(figure, scale)
    if "traversals" in arrays:
        rows = arrays["traversals"][:_LATENTS_DRAWN]
        figure, axes = panels(width=4.4, height=0.4 * len(rows) + 0.4)
        plots.picture_grid(axes[0, 0], rows, [f"latent {index + 1}" for index in range(len(rows))])
        axes[0, 0].set_title("each latent moved through its range")
        figures["traversals"] = caption(figure, scale)
    values = {
        "MIR": scores.mir,
        "MIG": scores.mig,
        "DCI disentanglement": scores.dci_disentanglement,
        "DCI completeness": scores.dci_completeness,
        "DCI informativeness": scores.dci_informativeness,
    }
    table = pd.DataFrame(values.items(), columns=["score", "value"])
    return Section("How the code is organised", "Measured on fresh disentangled samples.", figures, table)
