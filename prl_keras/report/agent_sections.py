"""The sections of a page on where an agent steers. `scale` is what their figures carry."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from prl_keras.report import plots
from prl_keras.report.frame import Section
from prl_keras.report.style import GREY, caption, method_style, panels
from prl_keras.storage.results import Steering
from prl_keras.storage.stored_run import StoredRun

Arrays = Mapping[str, np.ndarray]
_MOVES_DRAWN = 12


def steering_finding(steering: Steering) -> str:
    """Return where the agent ends, in words."""
    words = (
        f"After {len(steering.error_by_move) - 1} moves, the agent is {steering.final_error:.3g} {steering.unit} from "
        f"zero on average, where staying put gives {steering.error_by_move[0]:.3g}."
    )
    if steering.final_error_as_reared is None:
        return words
    return f"{words} That is with healthy eyes; as it was reared, it ends at {steering.final_error_as_reared:.3g}."


def steering_sections(run: StoredRun, steering: Steering, scale: str) -> list[Section]:
    """Return the sections on the agent's error, its policy, and some of its episodes."""
    arrays = run.arrays("steering")
    tested = f"{scale} Greedy moves with healthy eyes, on {steering.n_steered:,} test stimuli from every start."
    errors = {
        "error over training": caption(_over_training(run, steering), f"{scale} Measured on up to 50 test stimuli."),
        "error within an episode": caption(_within_an_episode(run, steering), tested),
    }
    policy = {
        "policy": caption(_policy_map(arrays, steering.unit), f"{tested} The line marks the move that leads to zero."),
        "reconstruction by offset": caption(_by_offset(run, arrays, steering), scale),
    }
    return [
        Section("How far from zero it ends", "The offset is the agent's true error, which it is never told.", errors),
        Section("What it does at each offset", figures=policy),
        Section(
            "Some episodes",
            "Each row is a test stimulus, from the start on the left, with the offset above each view. Two eyes or "
            "ears are red and cyan, so the picture is grey where they agree.",
            {"episodes": caption(_strips(run, arrays), scale)},
        ),
    ]


def _over_training(run: StoredRun, steering: Steering) -> Figure:
    history, rearing = run.history.overall(), run.config["settings"]["rearing"]
    figure, axes = panels(width=4.4, height=2.8)
    ax, style = axes[0, 0], method_style(run.result.method)
    ax.plot(history["step"], history["final_error"], **style | {"label": "test, at an episode's end"}, clip_on=False)
    ax.plot(history["step"], history["training_error"], ":", color=style["color"], label="training, over all moves")
    plots.chance_line(ax, steering.error_by_move[0], "staying put")
    if rearing:
        stop = min(rearing["stop"] or run.result.steps, run.result.steps)
        ax.axvspan(rearing["start"], stop, color="#EDEDED", zorder=0, lw=0, label="impaired")
    plots.whole_numbers(ax, "step")
    plots.from_zero(ax, f"distance from zero ({steering.unit})")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def _within_an_episode(run: StoredRun, steering: Steering) -> Figure:
    figure, axes = panels(width=4.4, height=2.8)
    axes[0, 0].plot(steering.error_by_move, **method_style(run.result.method), clip_on=False)
    plots.whole_numbers(axes[0, 0], "moves made")
    plots.from_zero(axes[0, 0], f"distance from zero ({steering.unit})")
    return figure


def _policy_map(arrays: Arrays, unit: str) -> Figure:
    order = np.argsort(arrays["moves"])
    offsets, moves, places = arrays["offsets"], arrays["moves"][order], np.arange(len(order))
    figure, axes = panels(width=4.4, height=2.8)
    ax = axes[0, 0]
    image = ax.pcolormesh(offsets, places, arrays["choices"][:, order].T, cmap="Blues", vmin=0, vmax=1)
    ax.plot(-moves, places, ".-", color=GREY, linewidth=0.8, scalex=False)
    ax.set_yticks(places, [f"{move:+g}" if move else "0" for move in moves])
    ax.set(xlabel=f"offset ({unit})", ylabel=f"move ({unit})")
    figure.colorbar(image, ax=ax, label="share of the stimuli")
    return figure


def _by_offset(run: StoredRun, arrays: Arrays, steering: Steering) -> Figure:
    figure, axes = panels(width=4.4, height=2.8)
    ax, style = axes[0, 0], method_style(run.result.method)
    ax.plot(arrays["offsets"], arrays["errors"], **style | {"label": "healthy eyes"})
    if steering.final_error_as_reared is not None:
        ax.plot(arrays["offsets"], arrays["errors_as_reared"], "--", color=style["color"], label="as reared")
        ax.legend()
    ax.set_xlabel(f"offset ({steering.unit})")
    plots.from_zero(ax, "the network's mean test error")
    return figure


def _strips(run: StoredRun, arrays: Arrays) -> Figure:
    views, offsets = (arrays[name][:, :_MOVES_DRAWN] for name in ("episode_views", "episode_offsets"))
    figure, axes = panels(len(views), 1, width=8, height=1.05)
    for ax, strip, path in zip(axes[:, 0], views, offsets, strict=True):
        plots.picture_grid(ax, strip[None], upward=bool(run.result.preferences and run.result.preferences.sound))
        for move, offset in enumerate(path):
            ax.text((move + 0.5) / len(path), 1.03, f"{offset:g}", transform=ax.transAxes, ha="center", fontsize=8)
    return figure
