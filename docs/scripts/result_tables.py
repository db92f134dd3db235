"""The manual's other tables of results, each from the file that a command wrote."""

from pathlib import Path

from claim_tables import FOLDER
from markdown_tables import listed, table, with_interval

from prl_keras.core import files

BENCHMARKS = Path(__file__).parents[2] / "benchmarks" / "results"


def benchmark(name):
    return (BENCHMARKS / f"{name}.md").read_text(encoding="utf-8").strip()


def read(name):
    return files.read_table(FOLDER / f"{name}.csv")


def priorities():
    runs = read("priorities")
    controls = runs[runs["method"] == "uniform"]
    named = {
        **dict(list(runs[runs["method"] == "prl"].groupby("priority", sort=False))),
        "uniform control": controls[controls["priority"] == "compression"],
        "uniform control (VAE)": controls[controls["priority"].str.contains("VAE")],
    }
    rows = [
        (name, listed(own["bias"]), f"{own['winners_at_zero'].mean():.2f}", f"{own['error_all'].mean():.3f}")
        for name, own in named.items()
    ]
    header = ("priority", "bias of each seed", "share of the winners at zero disparity", "error over all levels")
    return table(header, rows)


def bias_by_steps():
    history, rows = read("bias-by-steps"), []
    for batch, epoch in ((250, 1), (2000, 8), (250, 4), (2000, 30), (250, 30)):
        then = history.query("batch_size == @batch and epoch == @epoch")
        biases = [listed(then.loc[then["method"] == method, "test_bias"]) for method in ("prl", "uniform", "full")]
        rows.append((f"{batch:,}", epoch, f"{then['steps'].iloc[0]:,}", *biases))
    return table(("batch", "epoch", "steps", "PRL", "uniform", "full"), rows)


def room_for_novelty():
    rows = []
    for name, runs in read("room-for-novelty").groupby("condition", sort=False):
        mir = runs.pivot(index="seed", columns="method", values="mir")
        gains = [listed(mir[method] - mir["random"]) for method in ("fixed", "novelty")]
        shares = runs.loc[runs["method"] == "novelty", "disentangled_share"]
        rows.append((name, f"{mir['random'].mean():.2f}", *gains, listed(shares)))
    header = ("network", "the random agent's MIR", "room", "the novelty agent's gain", "its share of disentangled data")
    return table(header, rows)


def binocular():
    runs = read("binocular")
    return table(
        ("seed", *runs["seed"]), [(name, *(f"{x:.2f}" for x in runs[name])) for name in ("final_error", "bias")]
    )


def oblique():
    rows = []
    for found in read("oblique-comparisons").query("measure in ('bias', 'priority_bias')").itertuples():
        by = "error" if found.measure == "bias" else "priority"
        difference = with_interval(found.difference, found.low, found.high)
        rows.append((found.control, by, f"{found.prl:.2f}", f"{found.control_mean:.2f}", difference))
    return table(("control", "votes by", "PRL's bias", "the control's", "difference, with its 95% interval"), rows)


def consonance():
    learners = {
        "tones: uniform": ("tones", "uniform", "error"),
        "speech: PRL": ("speech", "prl", "error"),
        "speech: uniform": ("speech", "uniform", "error"),
        "untrained": ("tones", "untrained", "priority"),
        "roughness": ("", "roughness", "baseline"),
        "harmonicity": ("", "harmonicity", "baseline"),
    }
    rows = []
    for name, found in read("consonance").fillna({"diet": ""}).groupby("set", sort=False):
        found = found.set_index(["diet", "predictor", "by"]).sort_index()
        ours = found.loc["tones", "prl", "error"]
        others = [f"{found.loc[key, 'r']:.2f}" for key in learners.values()]
        rows.append((name, ours["chords"], with_interval(*ours[["r", "low", "high"]]), *others))
    return table(("ratings", "chords", "tones: PRL, with its 95% interval", *learners), rows)


def search_winner():
    settings = read("search-confirm").groupby("condition", sort=False)
    rows = [(name, listed(runs["bias"]), f"{runs['error_all'].mean():.3f}") for name, runs in settings]
    return table(("setting", "bias of each seed", "error over all levels"), rows)
