"""Items in several conditions, diets, and test stimuli that are read like a diet."""

import numpy as np
import pytest
import soundfile
import tensorflow as tf
from helpers import images, request
from PIL import Image
from scipy import signal

import prl_keras as prl
from prl_keras import analysis, sources

LAYOUTS = {
    "folders": ("{level}/{item}.png", {"matched": True}),
    "pattern": ("{item}_{level}.png", {"pattern": "{item}_{level}"}),
    "level first": ("set/{level}_{item}.png", {"pattern": "{level}_{item}.png"}),
    "both": ("{level}/{item}_{level}.png", {"pattern": "{item}_{level}"}),
    "table": ("{number}.png", {"matched": True, "table": "items.csv"}),
}
MIRRORS = prl.manipulations.Symmetry(["left-right", "none"])


def save(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.rint(255 * picture).astype("u1").squeeze()).save(path)


def render(folder, layout="folders", count=10):
    """Pictures whose two versions are those of a manipulation."""
    originals, rows = np.rint(255 * images(count)) / 255, ["File;Item;Condition"]
    for index, level in enumerate(("mirrored", "plain")):
        for item, picture in enumerate(np.asarray(MIRRORS(originals, index, [0] * count))):
            name = LAYOUTS[layout][0].format(level=level, item=f"shape_{item}", number=len(rows))
            save(folder / name, picture)
            rows.append(f"{name};shape_{item};{level}")
    (folder / "items.csv").write_text("\n".join(rows))
    return originals


@pytest.mark.parametrize("layout", LAYOUTS)
def test_conditions_rendered_from_a_manipulation_give_its_errors_and_are_split_by_item(layout, tmp_path):
    originals = render(tmp_path, layout)
    source = sources.images(tmp_path, 8, **LAYOUTS[layout][1])
    assert (source.train.item_count, source.test.item_count) == (8, 2)
    assert not set(source.train.items) & set(source.test.items) and source.limited(3, 1).train.item_count == 3
    network, task = prl.models.LinearAutoencoder(source.shape), prl.Task(source, expected="mirrored")
    found = analysis.preference(network, task)
    tested = originals[[int(item[-1]) for item in source.test.items[found.rows]]]
    shown = [np.asarray(MIRRORS(tested, level, [0, 0])) for level in (0, 1)]
    np.testing.assert_allclose(found.errors.T, [np.square(network(x) - x).mean((1, 2, 3)) for x in shown], rtol=1e-4)
    assert found.paired and analysis.preference(network, task, limit=1).errors.shape == (1, 2)


def test_missing_doubled_and_identical_versions_are_named(tmp_path):
    render(tmp_path)
    for level in ("mirrored", "plain"):
        save(tmp_path / level / "twin.png", images(1, seed=5)[0])
    task = prl.Task(sources.images(tmp_path, 8, matched=True))
    assert "1 of the 11 items are the same in two conditions: twin." in analysis.audit(task).findings
    save(tmp_path / "plain" / "Twin.bmp", images(1)[0])
    with pytest.raises(prl.UserError, match=r"same item in the same condition: plain/Twin\.bmp and plain/twin\.png"):
        sources.images(tmp_path, matched=True)
    for name in ("plain/Twin.bmp", "plain/shape_3.png"):
        (tmp_path / name).unlink()
    with pytest.raises(prl.UserError, match="lacks: shape_3 in plain"):
        sources.images(tmp_path, matched=True)


def test_classes_with_the_same_file_names_are_ambiguous_and_both_ways_on_work(tmp_path):
    render(tmp_path)
    with pytest.raises(prl.UserError, match=r'"conditions".*source\.matched = false'):
        request("categories", {"data": tmp_path}).load_task()
    assert request("conditions", {"data": tmp_path}).load_task().name == "conditions"
    assert request("categories", {"data": tmp_path, "source.matched": False}).load_task().name == "categories"
    (tmp_path / "plain" / "shape_0.png").unlink()
    with pytest.raises(prl.UserError, match="ambiguous"):
        request("categories", {"data": tmp_path}).load_task()
    with pytest.raises(prl.UserError, match="would share files"):
        request(None, {"data": tmp_path, "source.patches": 50, "test_data": tmp_path / "plain"}).load_task()


def test_all_test_stimuli_are_read_like_the_diet_and_count_towards_a_runs_identity(tmp_path):
    render(tmp_path, "pattern")
    diet = {"data": "dead-leaves", "source": {"count": 60, "size": 16, "colour": True, "pattern": "{item}_{level}"}}
    asked = request("conditions", {**diet, "test_data": tmp_path})
    task = asked.load_task()
    assert (task.levels, task.test_task.levels, task.test_task.shape) == (("all",), ("mirrored", "plain"), (16, 16, 3))
    assert analysis.preference(task.autoencoder(), task).errors.shape == (10, 2)
    assert "resized from up to 8×8 pixels to 16×16, given three equal" in " ".join(analysis.audit(task).findings)
    before = task.data_facts()["fingerprint"]
    for path in tmp_path.glob("*.png"):
        save(path, images(1)[0] / 20)
    assert asked.load_task().data_facts()["fingerprint"] != before
    assert "100% of the test stimuli lie far outside the diet in mean intensity" in str(
        analysis.audit(asked.load_task())
    )
    assert asked.changed(validation=0.2).load_task().test_task.levels == ("all",)  # a search never sees them


def test_patches_are_regions_of_photographs_and_are_split_by_photograph(tmp_path):
    photographs = np.rint(255 * images(5, 20)) / 255
    for index, photograph in enumerate(photographs):
        save(tmp_path / f"{index}.png", photograph)
    source = sources.load(tmp_path, patches=23, size=4, zoom=1)
    assert len(source.train) + len(source.test) == 23 and not set(source.train.groups) & set(source.test.groups)
    for name, patch in zip(source.test.names, source.test.take(slice(None)), strict=True):
        regions = np.lib.stride_tricks.sliding_window_view(photographs[int(name[0]), ..., 0], (4, 4))
        assert np.abs(regions - patch[..., 0]).max((2, 3)).min() < 1e-4
    with pytest.raises(prl.UserError, match="smaller than a patch"):
        sources.patches(tmp_path, size=21)


def test_excerpts_are_stretches_of_recordings_and_are_split_by_recording(tmp_path):
    for index in range(3):
        soundfile.write(tmp_path / f"{index}.wav", (index + np.arange(4000) / 4000) / 4, 2000, "FLOAT")
    source = sources.load(tmp_path, excerpts=9, seconds=0.5, rate=2000)
    waves = source.test.take(slice(None))
    assert waves.shape == (3, 1000) and {str(int(4 * wave[0])) for wave in waves} == {source.test.names[0][0]}
    np.testing.assert_allclose(np.diff(waves), 1 / 16_000, atol=1e-6)


def test_a_folder_with_the_name_of_a_bundled_diet_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert sources.load("vowels").name == "synthetic vowels"
    render(tmp_path / "vowels")
    assert sources.load("vowels").shape == (28, 28, 1)


@pytest.mark.parametrize("lower", [45, 60, 84])
def test_the_log_front_end_resolves_the_notes_of_a_semitone(lower, tmp_path):
    (tmp_path / "chords.csv").write_text(f"name,pitches\nsecond,{lower} {lower + 1}\nnote,{lower}")
    source = sources.like(sources.tones(6), tmp_path / "chords.csv", harmonics=1)
    waves, front_end = tf.constant(source.test.take([0])), prl.LogSpectrogram()
    spectrum = front_end(waves[..., None], waves, source.rate)[0, :, 3, 0].numpy()
    peaks = signal.find_peaks(spectrum, height=0.8, prominence=0.02)[0]
    np.testing.assert_allclose(69 + 12 * np.log2(front_end.frequencies[peaks] / 440), [lower, lower + 1], atol=0.34)
