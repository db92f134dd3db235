"""Does a learner that grew up on speech, or on single tones, like the chords that people find consonant?

    python pipelines/consonance.py RATINGS_FOLDER FSDD_FOLDER runs/consonance [key=value ...]

The manual's page "Against real people" says where to get the ratings, and how their folder is laid out. The study
is tested on the chords of Bowling et al. Its finished runs then score every set, and `consonance.csv` has the result.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

import prl_keras as prl
from prl_keras.settings.reading import parse_assignments

SECONDS, FRONT_END = 0.5, {"hop": 3000}
# Semitones above the bass.
TRIADS = {"Major": ("0 4 7", "0 3 8", "0 5 9"), "Minor": ("0 3 7", "0 4 9", "0 5 8")}
LARGER_CHORDS = {
    **{"Add6": "0 4 7 9", "m7": "0 3 7 10", "Dom9": "0 4 7 10 14", "m9": "0 3 7 10 14", "M9": "0 4 7 11 14"},
    **{"Pent.": "0 2 4 7 9", "Neap.": "0 1 4 6 9", "Dom7#11": "0 4 7 10 14 18", "Hex.": "0 2 4 5 7 9"},
}


def in_hertz(pitches, bass=0):
    return " ".join(f"{440 * 2 ** ((bass + float(pitch) - 69) / 12):.2f}" for pitch in pitches.split())


def bowling(folder):
    table = pd.concat(pd.read_csv(folder / "bowling2018" / f"{size}.csv") for size in ("dyads", "triads", "tetrads"))
    hertz = [" ".join(map(str, row.dropna())) for _, row in table.filter(regex=r"^f_\d").iterrows()]
    return pd.DataFrame(
        {"hertz": hertz, "rating": table["rating_mean"].array, "authors' model": table["bowling_harm_sim"].array}
    )


def lahdelma_2016(folder):
    """Each trial was transposed at random, which wasn't recorded, so the bass is put on the register's C."""
    table = pd.read_csv(folder / "lahdelma2016" / "chord_data.tab", sep="\t")
    hertz = []
    for row in table.itertuples():
        pitches = LARGER_CHORDS.get(row.chord) or TRIADS[row.chord][["Root", "Third", "Fifth"].index(row.inversion)]
        hertz.append(in_hertz(pitches, bass={"Low": 60, "High": 72}[row.register]))
    return pd.DataFrame({"hertz": hertz, "rating": table["consonance"], "participant": table["ID"]})


def rated_chords(folder):
    """Each set as a table of `hertz` and `rating`, where higher is more consonant."""

    def of_pitches(names, pitches, rating, sign):
        table = pd.concat(pd.read_csv(folder / name) for name in names)
        return pd.DataFrame({"hertz": table[pitches].map(in_hertz), "rating": sign * table[rating]})

    figures = ["johnson_laird2012/figure-2.csv", "johnson_laird2012/figure-3.csv"]
    return {
        "Bowling 2018": bowling(folder),
        "Johnson-Laird 2012, triads": of_pitches(figures[:1], "midi", "mean_rating", -1),
        "Johnson-Laird 2012, tetrads": of_pitches(figures[1:], "midi", "mean_rating", -1),
        "Lahdelma 2016": lahdelma_2016(folder),
        "Lahdelma 2020a": of_pitches(["incon_more/lah20a.csv"], "pi_chord", "rating", 1),
        "Lahdelma 2020b": of_pitches(["incon_more/lah20b.csv"], "pi_chord", "rating", 1),
        "Popescu 2019": of_pitches(["incon_more/pop19.csv"], "pi_chord", "rating", -1),
    }


def write_set(table, folder):
    """Write a set's tables and its chords as a lab would have them, and return its numbers that need no learning."""
    (folder / "sounds").mkdir(parents=True, exist_ok=True)
    table = table.assign(file=[f"chord{number:03}.wav" for number in pd.factorize(table["hertz"])[0]])
    table.to_csv(folder / "ratings.csv", index=False)
    chords = table.drop_duplicates("file").set_index("file")
    chords[["hertz"]].to_csv(folder / "chords.csv", index_label="name")
    source = prl.sources.like(prl.sources.tones(6, seconds=SECONDS), folder / "chords.csv")
    for name, wave in zip(source.test.names, source.test.take(slice(None)), strict=True):
        soundfile.write(folder / "sounds" / name, wave, source.rate, "FLOAT")
    simple = prl.analysis.baselines(prl.Task.plain(source, spectrogram=prl.LogSpectrogram(**FRONT_END)))
    return simple.join(chords.filter(["authors' model"])).assign(notes=chords["hertz"].str.split().str.len())


def agreements(study, folder, simple):
    """Each predictor's agreement with one set, given the number of notes, and then given the baselines too."""
    scores = prl.score(study, folder / "sounds").assign(error=lambda table: -table["error"])
    predictors = {("", name, "baseline"): simple[name] for name in simple.columns.drop("notes")}
    for (diet, method), runs in scores.groupby(["condition", "method"], sort=False):
        for by in ("error", "priority"):
            predictors[diet, method, by] = runs.pivot(index="file", columns="seed", values=by)
    baselines = simple.drop(columns="authors' model", errors="ignore")
    for (diet, name, by), values in predictors.items():
        found = prl.analysis.item_agreement(values, folder / "ratings.csv", given=simple[["notes"]])
        row = {"diet": diet, "predictor": name, "by": by, "chords": found.units, "ceiling": found.ceiling}
        row.update(r=found.r, low=found.low, high=found.high)
        if by != "baseline":
            beyond = prl.analysis.item_agreement(values, folder / "ratings.csv", given=baselines)
            row.update(beyond=beyond.r, beyond_low=beyond.low, beyond_high=beyond.high)
            likeness = baselines.drop(columns="notes").corrwith(values.mean(axis="columns"), method="spearman")
            row.update(most_like=likeness.abs().idxmax(), likeness=likeness.iloc[np.argmax(likeness.abs())])
        yield row


if __name__ == "__main__":
    prl.configure(threads=1)
    ratings, speech, out = map(Path, sys.argv[1:4])
    sets = rated_chords(ratings)
    folders = {name: out / "sets" / str(number) for number, name in enumerate(sets)}
    simple = {name: write_set(table, folders[name]) for name, table in sets.items()}
    first = folders["Bowling 2018"]
    settings = {
        "conditions": {"speech": {"data": str(speech), "source.mono": True}, "tones": {"data": "tones"}},
        "source": {"seconds": SECONDS},
        "spectrogram": {"scale": "log", **FRONT_END},
        "model": "SparseAutoencoder",
        "test_data": first / "sounds",
        "behaviour": first / "ratings.csv",
        "methods": ["prl", "uniform", "untrained"],
        "seeds": list(range(20, 26)),
    }
    table = prl.Study(settings, **parse_assignments(sys.argv[4:])).run(out / "study")
    print(table.groupby(["condition", "method"])[["learned", "gain"]].mean())
    rows = [{"set": name, **row} for name in sets for row in agreements(out / "study", folders[name], simple[name])]
    result = pd.DataFrame(rows).round(3)
    result.to_csv(out / "consonance.csv", index=False)
    print(result.pivot_table("r", ["diet", "predictor", "by"], "set", sort=False).to_string())
