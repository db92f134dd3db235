import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import prl_keras as prl
from prl_keras.analysis import item_agreement
from prl_keras.analysis.item_statistics import _correlations, _Ranks
from prl_keras.analysis.simple_measures import harmonicity

FILES = [f"{level}/item{item}.png" for level in ("round", "sharp") for item in range(4)]
SCORES = pd.Series([0.9, 0.1, 0.5, 0.7, 0.3, 0.2, 0.8, 0.4], FILES)
RATINGS = pd.DataFrame(
    [
        (f"p{who}", file, int(rating))
        for who, row in enumerate(np.random.default_rng(0).integers(1, 8, (5, 8)))
        for file, rating in zip(FILES, row, strict=True)
    ],
    columns=["participant", "file", "rating"],
)


def saved(table, folder, name="table.csv", **options):
    table.to_csv(folder / name, index=False, **options)
    return folder / name


def twin(table):
    standardised = table.groupby("participant")["rating"].transform(lambda own: stats.zscore(own, ddof=1))
    means = standardised.groupby(table["file"]).mean()
    return stats.spearmanr(means, SCORES[means.index]).statistic


VARIANTS = {
    "clean": (lambda table: table, {}),
    "upper case": (lambda table: table.rename(columns=str.upper), {}),
    "no extension": (lambda table: table.assign(file=table["file"].str[:-4]), {}),
    "windows": (lambda table: table.assign(file="C:\\stim\\" + table["file"].str.replace("/", "\\")), {}),
    "html": (lambda table: table.assign(file='<img src="img/' + table["file"] + '">'), {}),
    "keys": (lambda table: table.assign(rating="['" + table["rating"].astype(str) + "']"), {}),
    "survey": (lambda table: table.assign(rating='{"Q0":' + table["rating"].astype(str) + "}"), {}),
    "two tasks": (
        lambda table: pd.concat([table.assign(trial_type="slider"), table.assign(trial_type="button", rating=0)]),
        {"where": {"trial_type": "slider"}},
    ),
    "by condition": (lambda table: table.assign(condition=table["file"].str[:5], file=table["file"].str[6:]), {}),
    "reversed": (lambda table: table.assign(rating=8 - table["rating"]), {"reversed": True}),
    "mapped": (
        lambda table: table.set_axis(["subject", "stimulus", "slider.response"], axis=1),
        {"columns": {"participant": "subject", "file": "stimulus", "rating": "slider.response"}},
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_ratings_as_programs_write_them_give_the_twins_correlation(variant, tmp_path):
    change, options = VARIANTS[variant]
    found = item_agreement(SCORES, saved(change(RATINGS), tmp_path, sep=";", encoding="utf-8-sig"), **options)
    assert found.r == pytest.approx(twin(RATINGS)) and found.low < found.r < found.high


def test_a_folder_of_participants_with_fillers_counts_and_names_what_it_leaves_out(tmp_path):
    extra = pd.DataFrame({"file": ["", "practice/item0.png", FILES[0]], "rating": ["space", 3, "None"]})
    for participant, own in RATINGS.groupby("participant"):
        saved(pd.concat([extra, own.assign(participant="001")]), tmp_path, f"{participant}.csv")
    found = item_agreement(SCORES, tmp_path)
    assert found.r == pytest.approx(twin(RATINGS)) and found.unmatched == {"practice/item0.png": 5}
    assert re.search(r"5 rows that name nothing .* 5 without a response", " ".join(found.remarks))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.assign(file=table["file"].str[6:]), "line 2: 'item0.png' could be any of round/item0.png"),
        (lambda table: table.assign(trial_type=table.index % 2), "several kinds of trial"),
        (
            lambda table: table.assign(file=f'<img src="{FILES[0]}"><img src="' + table["file"] + '">'),
            "which was rated",
        ),
        (lambda table: table.assign(rating="good"), "line 2: expected a number"),
        (lambda table: table.rename(columns={"file": "stimulus"}), "lacks file.*other names"),
        (lambda table: table.assign(file="other.png"), "No row.*other.png"),
        (lambda table: table.assign(file=table["participant"] + "/" + table["file"]), "in different folders"),
    ],
)
def test_what_could_be_misread_is_refused(change, message, tmp_path):
    with pytest.raises(prl.UserError, match=message):
        item_agreement(SCORES, saved(change(RATINGS), tmp_path))


def test_conditions_that_share_no_participants_keep_their_difference(tmp_path):
    is_round = RATINGS["file"].str.startswith("round")
    between = RATINGS.assign(
        participant=RATINGS["participant"] + is_round.astype(str), rating=RATINGS["rating"] + 9 * is_round
    )
    with_a_pilot = pd.concat([between, between.head(8).assign(participant="pilot")])
    found = item_agreement(pd.Series([1] * 4 + [0] * 4, FILES), saved(with_a_pilot, tmp_path))
    assert found.r > 0.85 and "not standardised" in found.remarks[-1]


@pytest.mark.parametrize("seen", [600, 150])
def test_simulated_raters_give_their_known_ceiling_also_when_each_saw_only_some_items(seen, tmp_path):
    rng, raters, noise = np.random.default_rng(0), 24, 3
    truth = pd.Series(stats.zscore(rng.normal(size=600)), [f"{item}.png" for item in range(600)])
    parts = []
    for rater in range(raters):
        own = truth.iloc[(rater * seen + np.arange(seen)) % 600]
        ratings = rng.uniform(0, 5) + rng.uniform(0.5, 2) * (own + rng.normal(0, noise, seen))
        parts.append(pd.DataFrame({"participant": rater, "file": own.index, "rating": ratings}))
    found = item_agreement(truth, saved(pd.concat(parts), tmp_path))
    expected = (1 + noise**2 / (raters * seen / 600)) ** -0.5
    assert found.ceiling == pytest.approx(expected, abs=0.05) and found.r == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("keys", [None, ["f", "j"]])
def test_choices_are_correlated_by_pair_and_predicted_by_trial(keys, tmp_path):
    for_round = [4, 1, 0, 3]  # of five participants
    rows = []
    for who, item in np.ndindex(5, 4):
        pair = [FILES[item], FILES[item + 4]][:: (-1) ** who]
        chosen = FILES[item + 4 * (who >= for_round[item])]
        rows.append((who, *pair, chosen if keys is None else keys[pair.index(chosen)]))
    table = pd.DataFrame(rows, columns=["participant", "left", "right", "chosen"])
    found = item_agreement(SCORES, saved(table, tmp_path), keys=keys)
    assert (found.r, found.predicted, found.units) == pytest.approx((1, (4 + 4 + 5 + 3) / 20, 4))


def test_agreement_on_choices_does_not_depend_on_the_files_names(tmp_path):
    rng = np.random.default_rng(0)
    pairs = np.array([rng.choice(8, 2, replace=False) for _ in range(200)])
    chosen = np.where(rng.random(200) < 0.5 + np.diff(SCORES.to_numpy()[pairs])[:, 0] / 2, "right", "left")
    found = []
    for names in (np.array(list("abcdefgh")), np.array(list("hcfbagde"))):
        table = pd.DataFrame({"left": names[pairs[:, 0]], "right": names[pairs[:, 1]], "chosen": chosen})
        found.append(item_agreement(SCORES.set_axis(names), saved(table, tmp_path)))
    assert found[0].r == pytest.approx(found[1].r) and found[0].r > 0.5 and found[0].units == 28


@given(st.integers(0, 10**6))
def test_a_weighted_partial_correlation_equals_that_of_the_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    columns, weights = rng.integers(6, size=(30, 4)), rng.integers(3, size=30)
    ranks = stats.rankdata(columns.repeat(weights, 0), axis=0)
    design = np.column_stack([ranks[:, 1:3], np.ones(len(ranks))])
    left = ranks - design @ np.linalg.lstsq(design, ranks)[0]
    assert _correlations(_Ranks(columns), weights[None], 2)[0, 0] == pytest.approx(
        np.corrcoef(left[:, 0], left[:, 3])[0, 1]
    )


def test_a_score_that_is_a_baseline_adds_nothing_beyond_it(tmp_path):
    assert item_agreement(SCORES, saved(RATINGS, tmp_path), given=SCORES.to_frame() ** 3).r == 0


def test_nothing_is_partialled_out_where_that_would_leave_next_to_no_stimuli(tmp_path):
    measures = pd.DataFrame(np.random.default_rng(0).random((8, 5)), FILES)
    assert item_agreement(SCORES, saved(RATINGS, tmp_path), given=measures.iloc[:, :4]).units == 8
    with pytest.raises(prl.UserError, match="takes responses to 9 stimuli"):
        item_agreement(SCORES, saved(RATINGS, tmp_path), given=measures)


def test_a_fifth_is_more_harmonic_than_a_tritone():
    def dyad(ratio):
        return sum(np.sin(2 * np.pi * 200 * each * np.arange(8000) / 8000) for each in (1, ratio))

    assert harmonicity(dyad(1.5), 8000) == pytest.approx(0.99, abs=0.002) and harmonicity(dyad(2**0.5), 8000) < 0.98
