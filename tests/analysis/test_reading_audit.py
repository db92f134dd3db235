"""The audit and the reports say what reading did."""

import numpy as np
import pytest
import soundfile
from PIL import Image

import prl_keras as prl
from prl_keras.analysis.reading_audit import reading_findings
from prl_keras.core import files
from prl_keras.stored import redraw

RNG = np.random.default_rng(0)


def findings(folder, **settings):
    return " ".join(reading_findings(prl.sources.load(folder, **settings)))


def test_what_pictures_lose_is_named_and_an_empty_margin_is_no_loss(tmp_path):
    edge, centre = np.zeros((2, 4, 12), np.uint8)
    edge[1, [0, 5, 6, 11]] = centre[1, 5] = 255
    Image.fromarray(edge).save(tmp_path / "edge.png")
    Image.fromarray(centre).save(tmp_path / "centre.png")
    Image.new("RGB", (4, 4), "red").save(tmp_path / "red.png")
    assert findings(tmp_path) == ""
    assert "Cropping removed up to 50% of the content of 1 of the 3 stimuli (edge.png)" in findings(tmp_path, crop=True)
    grey = findings(tmp_path, colour=False)
    assert "grey removed up to 100% of the content of 1 of the 3 stimuli (red.png)" in grey
    assert "1 of the 3 stimuli are blank, and so easy for any learner: red.png." in grey
    Image.fromarray(edge).save(tmp_path / "film.gif", save_all=True, append_images=[Image.fromarray(centre)])
    assert findings(tmp_path).endswith("reading kept the first: film.gif.")


def test_what_recordings_lose_is_named(tmp_path):
    low, high = np.sin(2 * np.pi * np.outer([400, 9000], np.arange(48000) / 24000)) / 2
    soundfile.write(tmp_path / "long.wav", low, 24000)
    soundfile.write(tmp_path / "opposed.wav", np.column_stack([low, -low])[:9000], 24000, "FLOAT")
    assert findings(tmp_path) == ""
    assert "Cutting removed up to 75% of the content of 1 of the 2 stimuli (long" in findings(tmp_path, seconds=0.5)
    assert "mono removed up to 100% of the content of 1 of the 2 stimuli (opposed" in findings(tmp_path, mono=True)
    soundfile.write(tmp_path / "high.wav", high, 24000)
    assert "Resampling removed up to 100% of the content of 1 of the 3 stimuli (high.wav)" in findings(tmp_path)


def test_classes_that_differ_in_padding_or_duration_are_named(tmp_path):
    for name, height in (("square", 8), ("wide", 2)):
        (tmp_path / name).mkdir()
        for n in range(2):
            Image.fromarray(RNG.integers(256, size=(height, 8), dtype=np.uint8)).save(tmp_path / name / f"{n}.png")
    assert "Level wide is 75.0% padding, and level square 0.0%" in str(
        prl.analysis.audit(prl.Task(prl.sources.images(tmp_path, 8, matched=False)))
    )
    waves = RNG.uniform(-1, 1, (4, 2000))
    waves[2:, 500:] = 0
    audit = prl.analysis.audit(prl.Task(prl.sources.arrays(waves, ["long", "long", "short", "short"], rate=4000)))
    assert audit.table["duration"].tolist() == [0.5, 0.125] and "Duration is 75% lower at level short" in str(audit)


def test_an_aperture_that_hides_most_of_a_wide_picture_is_named():
    task = prl.Task(prl.sources.arrays(RNG.random((5, 9, 28))), prl.manipulations.Rotate([0, 90]))
    assert "Every level cuts off" in str(prl.analysis.audit(task))


@pytest.mark.usefixtures("in_this_process")
def test_a_study_says_how_it_read_and_numbers_an_arrays_stimuli_by_their_rows(tmp_path):
    stimuli = RNG.random((30, 6, 8))
    stimuli[17] = 0
    np.savez(tmp_path / "a.npz", x=stimuli, y=np.arange(30) // 3)
    settings = {"data": str(tmp_path / "a.npz"), "n_test": 6, "model": "LinearAutoencoder"}
    prl.Study("symmetry", **settings, methods=["untrained"], seeds=[0]).run(tmp_path / "study")
    run = next((tmp_path / "study" / "runs").glob("untrained*"))
    table = files.read_table(run / "stimuli.csv")
    assert len(table) == 6 and list(table["stimulus"] // 3) == list(table["label"])
    data = files.read_json(run / "config.json")["data"]
    assert (data["reading"]["width"], data["version"]) == (8, 1)
    for folder in (run, tmp_path / "study"):
        page = redraw(folder).read_text(encoding="utf-8")
        assert "8 pixels wide and 6 high" in page and "learner: row 17." in page
