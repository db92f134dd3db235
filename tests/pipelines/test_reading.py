"""Under default settings, a stimulus loses nothing but resolution."""

import json
import pickle
import struct
import zlib

import numpy as np
import pytest
import soundfile
from helpers import run_settings
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import prl_keras as prl
from prl_keras import sources
from prl_keras.pipelines.sources import disk
from prl_keras.pipelines.sources.picture_decoding import Picture
from prl_keras.pipelines.sources.picture_reading import choose_picture_reading
from prl_keras.runs.make_task import make_task

RNG = np.random.default_rng(0)
GREY = RNG.integers(256, size=(8, 8), dtype=np.uint8)
RED = np.dstack([GREY, 0 * GREY, 0 * GREY])
INK = GREY > 127
NOISE = RNG.uniform(-0.5, 0.5, 24000).astype(np.float32)


def folder_of(root, stimuli):
    """Write pictures, and recordings at 12 kHz, from a dict by name."""
    for name, values in stimuli.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".wav"):
            soundfile.write(root / name, values, 12000, "FLOAT")
        else:
            Image.fromarray(values).save(root / name)
    return root


def by_name(source):
    splits = (source.train, source.test)
    return {name: x for split in splits for name, x in zip(split.identifiers, split.take(slice(None)), strict=True)}


def png(samples, depth, colour_type, **chunks):
    """Write the file by hand, since Pillow can't write every kind."""
    bits = (samples.reshape(len(samples), -1, 1) >> np.arange(depth)[::-1]) & 1
    rows = b"".join(b"\0" + np.packbits(row).tobytes() for row in bits)
    header = struct.pack(">IIBBBBB", *samples.shape[1::-1], depth, colour_type, 0, 0, 0)
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    bodies = [name.encode() + data for name, data in parts.items()]
    framed = [struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body)) for body in bodies]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def black_drawings():
    ink, ground = INK.astype(int), (~INK).astype(int)
    # The transparent value is 1, which at 16 bits has the same upper byte as the ink.
    for depth in (1, 2, 4, 8, 16):
        yield f"grey key {depth}", png(ground, depth, 0, tRNS=b"\0\1")
    for depth in (1, 2, 4, 8):
        yield f"palette {depth}", png(ground, depth, 3, PLTE=b"\0\0\0\xff\0\0", tRNS=b"\xff\0")
    for depth in (8, 16):
        opacity = ink * (2**depth - 1)
        yield f"colour key {depth}", png(np.dstack([ground, 0 * ink, 0 * ink]), depth, 2, tRNS=b"\0\1\0\0\0\0")
        yield f"grey and alpha {depth}", png(np.dstack([0 * ink, opacity]), depth, 4)
        yield f"rgba {depth}", png(np.dstack([ground * (2**depth - 1), 0 * ink, 0 * ink, opacity]), depth, 6)
    turn = Image.Exif()
    turn[0x0112] = 6
    yield "turned key", png(np.rot90(ground), 8, 0, tRNS=b"\0\1", eXIf=turn.tobytes()[6:])


@pytest.mark.parametrize(("background", "expected"), [(None, [0.5]), ("white", [1]), ([0, 0.2, 1], [0, 0.2, 1])])
def test_every_kind_of_transparent_png_lies_on_the_background(background, expected, tmp_path):
    for name, content in black_drawings():
        (tmp_path / f"{name}.png").write_bytes(content)
    source = sources.load(tmp_path, size=8, **({} if background is None else {"background": background}))
    assert source.version == 2 and len(by_name(source)) == 16
    for name, shown in by_name(source).items():
        np.testing.assert_allclose(shown, ~INK[..., None] * expected, atol=1e-4, err_msg=name)


def test_partial_transparency_blends(tmp_path):
    folder_of(tmp_path, {"a.png": np.dstack([0 * GREY, GREY]), "b.png": GREY})
    np.testing.assert_allclose(by_name(sources.images(tmp_path, 8))["a.png"][..., 0], 0.5 - GREY / 510, atol=1e-4)


def test_one_coloured_picture_keeps_the_folder_in_colour(tmp_path):
    grey = sources.images(folder_of(tmp_path, {"a.png": GREY, "b.png": np.dstack([GREY] * 3)}), 8)
    assert (grey.shape, grey.version) == ((8, 8, 1), 1)
    coloured = sources.images(folder_of(tmp_path, {"z.png": RED}), 8)
    np.testing.assert_allclose(by_name(coloured)["z.png"], RED / 255, atol=1e-6)
    np.testing.assert_allclose(by_name(coloured)["a.png"], np.dstack([GREY] * 3) / 255, atol=1e-6)
    assert [sources.images(tmp_path, 8, colour).version for colour in (None, False, True)] == [2, 1, 1]


def test_a_folder_keeps_its_aspect_and_mixed_aspects_are_padded(tmp_path):
    wide = sources.images(folder_of(tmp_path, {"a.png": GREY[:4], "b.png": GREY[4:]}), 8)
    np.testing.assert_allclose(by_name(wide)["a.png"][..., 0], GREY[:4] / 255, atol=1e-6)
    assert (wide.version, sources.images(tmp_path, (4, 8)).version) == (2, 1)
    mixed = by_name(sources.images(folder_of(tmp_path, {"c.png": GREY[:, :2]}), 8))
    for name, inner, margins in (("a.png", GREY[:4], ((2, 2), (0, 0))), ("c.png", GREY[:, :2], ((0, 0), (3, 3)))):
        np.testing.assert_allclose(mixed[name][..., 0], np.pad(inner / 255, margins, constant_values=0.5), atol=1e-5)


@given(st.lists(st.tuples(st.integers(1, 99), st.integers(1, 99)), min_size=1, max_size=3), st.integers(1, 40))
def test_any_picture_is_whole_and_keeps_its_aspect_to_a_pixel(sizes, side):
    reading = choose_picture_reading(lambda: np.array([(*size, 0) for size in sizes]), side, None, 0, False)
    for size in sizes:
        stimulus, note = reading.fit(Picture(np.ones((*size, 1), np.float32)))
        inner = stimulus.any(1).sum(), stimulus.any(0).sum()
        assert max(inner) == side and (len(sizes) > 1 or stimulus.all())
        np.testing.assert_allclose(inner, np.maximum(1, np.array(size) * side / max(size)), atol=0.501)
        assert note["padding"] == pytest.approx(np.mean(stimulus == 0))


def test_recordings_are_padded_to_the_longest_and_keep_channels_that_differ(tmp_path):
    short = NOISE[:12000]
    mono = sources.sounds(folder_of(tmp_path, {"a.wav": short, "b.wav": np.column_stack([short, short])[:99]}))
    assert (mono.shape, mono.version) == ((12000,), 1)
    opposed = np.column_stack([NOISE, -NOISE])
    stereo = sources.sounds(folder_of(tmp_path, {"c.wav": opposed}))
    np.testing.assert_array_equal(by_name(stereo)["c.wav"], opposed)
    np.testing.assert_array_equal(by_name(stereo)["a.wav"], np.pad(short, (0, 12000))[:, None] * [1, 1])
    cut = sources.sounds(tmp_path, seconds=0.5, mono=True)
    np.testing.assert_array_equal(by_name(cut)["a.wav"], NOISE[:6000])
    assert (stereo.version, sources.sounds(tmp_path, mono=True).version, cut.version) == (2, 2, 1)
    with pytest.raises(prl.UserError, match=r"c\.wav \(it has 2 channels where others have 3"):
        sources.sounds(folder_of(tmp_path, {"d.wav": NOISE.reshape(-1, 3)}))


def test_past_the_limits_the_error_asks_for_seconds(tmp_path):
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.wav", np.zeros(31_000), 1000)
    with pytest.raises(prl.UserError, match=r"lasts 31 s.*seconds="):
        sources.sounds(tmp_path)
    with pytest.raises(prl.UserError, match=r"limit is 512.*seconds=18\.31 "):
        prl.Task(sources.sounds(tmp_path, seconds=20), prl.manipulations.TimeMask([0, 9]))


def test_arrays_keep_channels_that_differ_in_either_layout():
    waves = NOISE.reshape(10, 1200, 2)
    for given_waves in (waves, waves.transpose(0, 2, 1)):
        np.testing.assert_array_equal(by_name(sources.arrays(given_waves, rate=8000))[3], waves[3])
    np.testing.assert_array_equal(by_name(sources.arrays(waves[..., [0, 0]], rate=8000))[3], waves[3, :, 0])
    np.testing.assert_array_equal(by_name(sources.arrays(waves, rate=8000, mono=True))[3], waves[3].mean(1))


def test_each_ear_of_a_stereo_sound_is_manipulated_like_a_mono_one_and_keeps_its_level():
    left = NOISE.reshape(4, 6000)
    stereo = sources.arrays(np.dstack([left / 10, left]), rate=12000)
    m = prl.manipulations
    everything = m.Crossed(m.Interval([0, 7]), m.Crossed(m.TimeMask([0, 50]), m.FrequencyMask([0, 900])))
    both, one = (prl.Task(each, everything).examples(2) for each in (stereo, sources.arrays(left, rate=12000)))
    np.testing.assert_allclose(both[..., 1], one[..., 0], atol=1e-3)
    np.testing.assert_allclose(both[..., 0], (one[..., 0] - 20 / 60).clip(0), atol=1e-3)
    for two_ears in (m.ITD(), m.Crossed(m.TimeMask([0, 50]), m.LevelDifference([0, 6]))):
        with pytest.raises(prl.UserError, match="mono=True"):
            prl.Task(stereo, two_ears)


@pytest.mark.slow
def test_the_papers_presets_ask_for_what_they_need_unless_told_otherwise(tmp_path, monkeypatch):
    monkeypatch.setattr(prl.Task, "examples", lambda *_: np.zeros((2, 2, 8, 8, 1)))  # which saves compiling
    sounds = folder_of(tmp_path / "s", dict.fromkeys(["a.wav", "b.wav"], np.column_stack([NOISE, NOISE / 2])))
    pictures = folder_of(tmp_path / "p", dict.fromkeys(["a.png", "b.png"], RED))
    for name, data, shape in (("itd", sounds, (12000,)), ("onset", pictures, (28, 28, 1))):
        for task in (getattr(prl.tasks, name)(data), make_task(run_settings(name, {"data": data}))):
            assert (task.source.shape, task.source.version) == (shape, 1)
    assert make_task(run_settings("itd", {"data": sounds, "source.seconds": 0.5})).source.shape == (6000,)


@pytest.mark.parametrize(
    "stimuli", [{"a.png": RED[:4], "b.png": GREY}, {"a.wav": NOISE.reshape(-1, 2), "b.wav": NOISE}]
)
def test_a_reading_is_a_value_that_reads_any_file_as_the_source_did(stimuli, tmp_path):
    source = sources.load(folder_of(tmp_path, {f"{n}{name}": x for name, x in stimuli.items() for n in range(3)}))
    restored = sources.Reading.from_json(json.loads(json.dumps(source.reading.as_json())))
    derived = pickle.loads(pickle.dumps(source.limited(4, 1).for_validation(0.5)))
    assert restored == source.reading == derived.reading and derived.version == 2
    for name, stimulus in by_name(derived).items():
        np.testing.assert_array_equal(restored.read(tmp_path / name), stimulus)
    with pytest.raises(prl.UserError, match=r"absent\.png can't be used"):
        restored.read(tmp_path / "absent.png")


@pytest.mark.parametrize("setting", [{"background": 128}, {"background": "gery"}, {"crop": "no"}, {"colour": 1}])
def test_a_bad_setting_is_named(setting, tmp_path):
    with pytest.raises(prl.UserError, match=f"Received: {next(iter(setting))}="):
        sources.images(folder_of(tmp_path, {"a.png": GREY}), **setting)


@pytest.mark.parametrize("name", ["owl/1.HEIC", "cat/1.svg", "cat/1.eps", "cat/1.pdf", "owl/1.m4a", "cat/eps.png"])
def test_a_stimulus_that_cannot_be_read_is_named_and_never_run(name, tmp_path):
    is_sound = name.endswith("m4a")
    folder_of(tmp_path, dict.fromkeys(["cat/a.wav", "cat/b.wav"], NOISE) if is_sound else {"cat/a.png": GREY})
    (tmp_path / name).parent.mkdir(exist_ok=True)
    Image.fromarray(GREY).save(tmp_path / name, "EPS")
    with pytest.raises(prl.UserError, match=f"{name}.*(can't be read|Convert them)"):
        sources.load(tmp_path)


@pytest.mark.parametrize("name", ["owl", "cat/c.png"])
def test_a_link_that_leads_nowhere_is_named(name, tmp_path):
    (folder_of(tmp_path, {"cat/a.png": GREY, "cat/b.png": GREY}) / name).symlink_to(tmp_path / "unplugged")
    with pytest.raises(prl.UserError, match=f"{name}.*link that leads nowhere"):
        sources.load(tmp_path)


def test_a_table_cannot_list_what_is_not_read_and_long_lists_are_cut(tmp_path):
    (folder_of(tmp_path, {"a.png": GREY}) / "b.xyz").write_text("?")
    (tmp_path / "t.csv").write_text("file,label\na.png,x\nb.xyz,x\n" + "".join(f"{n}.png,x\n" for n in range(500)))
    with pytest.raises(prl.UserError, match=r"and 490 more\. .* can be read: b\.xyz\.$"):
        sources.images(tmp_path, table="t.csv")


def test_spellings_of_one_label_or_group_are_one(tmp_path):
    clean = ["café", "café", "café", "45", "45", "4_5", "4_5"]
    typed = ["café", "Café", "cafe\u0301", "45.0", "45", "4_5", "4_5"]
    folder_of(tmp_path, {f"{n}.png": GREY + n for n in range(7)})
    for name, labels in (("clean", clean), ("typed", typed)):
        rows = "".join(f"{n}.png,{label}\n" for n, label in enumerate(labels))
        (tmp_path / f"{name}.csv").write_text(f"file,label\n{rows}", encoding="utf-8")
    pixels = np.stack([GREY + n for n in range(7)])
    for first, second in (
        [sources.images(tmp_path, table=f"{name}.csv") for name in ("clean", "typed")],
        [sources.images(tmp_path, table=f"{name}.csv", group_by="label") for name in ("clean", "typed")],
        [sources.arrays(pixels, labels, groups=labels) for labels in (clean, typed)],
    ):
        assert second.classes == ("45", "4_5", "café") and second.fingerprint == first.fingerprint
        assert (first.version, second.version) == (1, 2)
    with pytest.raises(prl.UserError, match="missing, the first in row 6"):
        sources.arrays(pixels, [0, 1, 0, 1, 0, 1, np.nan])


def test_sources_of_other_aspects_and_colours_are_padded_as_arms(tmp_path):
    wide = sources.images(folder_of(tmp_path, {"a.png": RED[:4], "b.png": RED[:4]}), 8)
    joined = prl.exploration.SourceWorld({"wide": wide, "grey": sources.arrays(np.stack([GREY] * 2))}).task.source
    padded = np.pad(RED[:4] / 255, ((2, 2), (0, 0), (0, 0)), constant_values=0.5)
    np.testing.assert_allclose(by_name(joined)["wide/a.png"], padded, atol=1e-6)
    np.testing.assert_allclose(by_name(joined)["grey/1"], np.dstack([GREY] * 3) / 255, atol=1e-6)
    assert joined.test.notes["padding"].tolist() == [0.5, 0]
    with pytest.raises(prl.UserError, match="one kind, size and rate"):
        prl.exploration.SourceWorld({"small": wide, "large": sources.images(tmp_path, 16)})


def test_a_cut_cache_is_rebuilt_and_a_whole_one_is_only_read(tmp_path, monkeypatch):
    monkeypatch.setenv("PRL_CACHE", str(tmp_path / "cache"))
    data = folder_of(tmp_path / "data", {"a.png": GREY, "b.png": RED})
    fingerprint = sources.load(data).fingerprint
    for file in (tmp_path / "cache").glob("*/*.raw"):
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert sources.load(data).fingerprint == fingerprint

    def refuse(*_):  # permissions wouldn't bind a test that runs as root
        raise PermissionError("Read-only file system")

    monkeypatch.setattr(disk, "FileLock", refuse)
    monkeypatch.setattr(Image, "open", refuse)
    assert sources.load(data).fingerprint == fingerprint
    with pytest.raises(prl.UserError, match="Set PRL_CACHE"):
        sources.load(data, size=9)
