"""The report of one bandit run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from prl_keras.core import files
from prl_keras.report import plots
from prl_keras.report.frame import Section, settings_section, write_page
from prl_keras.report.run_page import Result, audit_section, example_section, level_section, preference_finding
from prl_keras.report.style import caption, method_name, method_style, panels, styled


def information_matrix(ax: Axes, information: np.ndarray, factors: Sequence[str]) -> None:
    """White is high, as in the paper."""
    extent = (0.5, len(information) + 0.5, len(factors) - 0.5, -0.5)
    image = ax.imshow(information.T, cmap="gray", vmin=0, aspect="auto", interpolation="nearest", extent=extent)
    ax.set_yticks(range(len(factors)), factors)
    plots.whole_numbers(ax, "unit of the code")
    ax.figure.colorbar(image, ax=ax, label="MI / H(factor)")


def _choices(history: pd.DataFrame, result: Result, scale: str) -> Section:
    arms, rounds = list(result["share_by_arm"]), history.iloc[:-1]
    figure, axes = panels(width=4.6, height=2.8)
    plots.stacked_shares(axes[0, 0], rounds["round"], rounds[[f"share_{arm}" for arm in arms]].to_numpy(), arms, "arm")
    plots.whole_numbers(axes[0, 0], "round")
    axes[0, 0].set_ylabel("share of the pulls")
    values = [rounds[f"value_{arm}"].iloc[-1] for arm in arms]
    table = pd.DataFrame({"arm": arms, "share of the pulls": result["share_by_arm"].values(), "mean reward": values})
    units = "standardised over the buffer" if result["standardised"] else "in its own units"
    text = f"The reward is {result['reward']}, {units}."
    return Section("What the agent chose", text, {"arms over time": caption(figure, scale)}, table)


def _code(folder: Path, history: pd.DataFrame, result: Result, scale: str) -> Section:
    arrays = files.read_arrays(folder / "code.npz")
    figure, axes = panels(width=4.4, height=2.8)
    information_matrix(axes[0, 0], arrays["information"], result["factors"])
    figures = {"mutual information": caption(figure, scale)}
    if "mir" in history:
        figure, axes = panels(width=4.4, height=2.8)
        axes[0, 0].plot(history["round"], history["mir"], **method_style(result["agent"]))
        axes[0, 0].set(ylabel="MIR after learning", ylim=(0, 1.02))
        plots.whole_numbers(axes[0, 0], "round")
        figures["MIR over time"] = caption(figure, scale)
    if "traversals" in arrays:
        rows = arrays["traversals"][:16]
        figure, axes = panels(width=4.4, height=0.4 * len(rows) + 0.4)
        plots.picture_grid(axes[0, 0], rows, [f"latent {index + 1}" for index in range(len(rows))])
        axes[0, 0].set_title("each latent moved through its range")
        figures["traversals"] = caption(figure, scale)
    scores = {
        "MIR": "mir",
        "MIG": "mig",
        **{f"DCI {name}": f"dci_{name}" for name in ("disentanglement", "completeness", "informativeness")},
    }
    table = pd.DataFrame([(name, result[key]) for name, key in scores.items()], columns=["score", "value"])
    return Section("How the code is organised", "Measured on fresh disentangled samples.", figures, table)


@styled()
def write_explore_page(folder: Path, config: Mapping[str, Any]) -> None:
    result, history = files.read_json(folder / "result.json"), files.read_table(folder / "history.csv")
    scale = (
        f"{result['data']}; {result['pulls']:,} pulls, {result['steps']:,} steps; seed {config['settings']['seed']}."
    )
    shares = result["share_by_arm"]
    favourite = max(shares, key=shares.get)
    headline = f"The agent took {shares[favourite]:.0%} of its samples from the arm {favourite}"
    headline += f" (chance {1 / len(shares):.0%})."
    if "mir" in result:
        headline += f" Its code has a mutual information ratio of {result['mir']:.2f}, where 1 is fully disentangled."
    finding = [headline, "One run is not a finding: compare it with the random agent over five seeds or more."]

    sections = [_choices(history, result, scale)] if result["pulls"] else []
    if "mir" in result:
        sections.append(_code(folder, history, result, scale))
    if "levels" in result:
        finding.insert(1, preference_finding(result)[0])
        sections += [
            level_section(result, "bandit", scale),
            example_section(folder, result, scale),
            audit_section(result),
        ]
    elif (stimuli := files.read_arrays(folder / "examples.npz")["stimuli"]).ndim == 5:
        figure, axes = panels(width=5.5, height=0.6 * len(stimuli) + 0.2)
        plots.picture_grid(axes[0, 0], stimuli, list(shares))
        sections.append(Section("What each arm gives", figures={"samples of each arm": caption(figure, scale)}))
    agent = f"bandit rewarded by {result['reward']}" if result["agent"] == "novelty" else method_name(result["agent"])
    title = f"{result.get('task', result['data'])}: {agent}"
    write_page(folder / "report.html", title, scale, finding, [*sections, settings_section(config)])
