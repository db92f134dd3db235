"""Files as people have them give what their clean twins give."""

import os
import pickle
import struct
import unicodedata

import numpy as np
import pytest
import soundfile
from helpers import write_idx
from PIL import Image

import prl_keras as prl
from prl_keras import sources

RNG = np.random.default_rng(0)
GREY = RNG.integers(256, size=(12, 16), dtype=np.uint8)
RGB = np.array([[255, 0, 0], [10, 200, 30], [0, 0, 255], [90, 90, 90]], np.uint8)[GREY % 4]
SMOOTH = np.add.outer(np.arange(12) * 9, np.arange(16) * 7).astype(np.uint8)


def stimulus(folder, name, save, read):
    folder.mkdir()
    for copy in "ab":
        save(folder / f"{copy}{name}")
    return read(folder).train.take([0])[0]


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(SMOOTH)).save(path, exif=exif, quality=100)


PICTURES = {
    "bmp": (".BMP", RGB, Image.fromarray(RGB).save, 0),
    "tiff": (".tif", RGB, Image.fromarray(RGB).save, 0),
    "webp": (".webp", RGB, lambda path: Image.fromarray(RGB).save(path, lossless=True), 0),
    "jpeg": (".JPG", SMOOTH, lambda path: Image.fromarray(SMOOTH).save(path, quality=100), 0.01),
    "grey as rgb": (".png", GREY, Image.fromarray(GREY).convert("RGB").save, 0),
    "rgba": (".png", RGB, Image.fromarray(RGB).convert("RGBA").save, 0),
    "transparent": (
        ".png",
        np.where((GREY > 99)[..., None], RGB, np.uint8(128)),
        Image.fromarray(np.dstack([RGB, (GREY > 99) * np.uint8(255)])).save,
        1 / 500,
    ),
    "gif": (".gif", RGB, Image.fromarray(RGB).save, 0),
    "pgm": (".pgm", GREY, Image.fromarray(GREY).save, 0),
    "16-bit pgm": (".pgm", GREY, Image.fromarray(GREY.astype(np.uint16) * 257).save, 0),
    "avif": (".avif", SMOOTH, lambda path: Image.fromarray(SMOOTH).save(path, quality=100), 0.01),
    "jpeg 2000": (".jp2", RGB, Image.fromarray(RGB).save, 0),
    "tga": (".tga", RGB, Image.fromarray(RGB).save, 0),
    "gif under another extension": (".happy", GREY, lambda path: Image.fromarray(GREY).save(path, "GIF"), 0),
    "palette": (".png", RGB, Image.fromarray(RGB).quantize(4).save, 0),
    "cmyk": (".tiff", RGB, Image.fromarray(RGB).convert("CMYK").save, 0),
    "16-bit png": (".png", GREY, Image.fromarray(GREY.astype(np.uint16) * 257).save, 0),
    "16-bit tiff": (".tif", GREY, Image.fromarray(GREY.astype(np.uint16) * 257).save, 0),
    "exif png": (".png", SMOOTH, turned, 0),
    "exif jpeg": (".jpg", SMOOTH, turned, 0.01),
    "exif tiff": (".tif", SMOOTH, turned, 0),
    "larger": (".png", SMOOTH, Image.fromarray(SMOOTH.repeat(3, 0).repeat(3, 1)).save, 0.02),
}


@pytest.mark.parametrize("colour", [False, None])
@pytest.mark.parametrize("case", PICTURES)
def test_pictures(case, colour, tmp_path):
    name, clean, save, tolerance = PICTURES[case]

    def read(folder):
        return sources.images(folder, 8, colour)

    twin = stimulus(tmp_path / "clean", ".png", Image.fromarray(clean).save, read)
    np.testing.assert_allclose(stimulus(tmp_path / "real", name, save, read), twin, rtol=0, atol=tolerance)


def test_cropping_takes_the_centre_and_grey_is_luma(tmp_path):
    def read(folder):
        return sources.images(folder, 12, colour=False, crop=True)

    shown = stimulus(tmp_path / "a", ".png", Image.fromarray(RGB).save, read)
    np.testing.assert_allclose(shown[..., 0], RGB[:, 2:14] @ [0.299, 0.587, 0.114] / 255, atol=1e-4)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint16, 4080), (np.int32, 255)])
def test_wide_integers_that_leave_their_range_unused_need_white(dtype, white, tmp_path):
    save = Image.fromarray(GREY.astype(dtype) * (white // 255)).save
    shown = stimulus(tmp_path / "a", ".tif", save, lambda folder: sources.images(folder, (12, 16), white=white))
    np.testing.assert_allclose(shown[..., 0], GREY / 255, atol=1e-5)
    with pytest.raises(prl.UserError, match="white=4095"):
        sources.images(tmp_path / "a")


def tone(rate=12000, seconds=1.0):
    time = np.arange(int(rate * seconds)) / rate
    return 0.5 * np.sin(2 * np.pi * 440 * time) * np.sin(np.pi * np.minimum(time / 0.5, 1)) ** 2


def with_chunk(path):
    soundfile.write(path, tone(), 12000)
    raw = path.read_bytes()
    body = raw[8:36] + b"LIST" + struct.pack("<I", 4) + b"INFO" + raw[36:]
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)


def writer(wave=None, rate=12000, **options):
    return lambda path: soundfile.write(path, tone(rate) if wave is None else wave, rate, **options)


SOUNDS = {
    **{
        kind: (".wav", writer(subtype=kind), 1e-2 if kind == "PCM_U8" else 1e-4)
        for kind in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT")
    },
    "extensible": (".WAV", writer(format="WAVEX"), 1e-4),
    "extra chunk": (".wav", with_chunk, 1e-4),
    "flac": (".flac", writer(), 1e-4),
    "ogg": (".ogg", writer(rate=44100), 0.03),
    "mp3": (".mp3", writer(rate=44100), 0.03),
    "8 kHz": (".wav", writer(rate=8000), 1e-3),
    "stereo": (".wav", writer(np.column_stack([tone(48000)] * 2), 48000), 1e-3),
    **{name: (f".{name}", writer(), 1e-4) for name in ("aiff", "au", "caf", "w64", "rf64")},
    "sphere": (".sph", writer(format="NIST"), 1e-4),
    "opus": (".opus", writer(rate=48000, format="OGG", subtype="OPUS"), 0.03),
    "no extension": ("", writer(format="WAV"), 1e-4),
}


@pytest.mark.parametrize("case", SOUNDS)
def test_sounds(case, tmp_path):
    name, save, tolerance = SOUNDS[case]
    np.testing.assert_allclose(stimulus(tmp_path / "real", name, save, sources.sounds), tone(), atol=tolerance)


def test_an_mp3_without_its_length_is_read_whole_or_refused(tmp_path):
    def headerless(wave, **options):
        def save(path):
            soundfile.write(path, wave, 44100, **options)
            raw = path.read_bytes()
            path.write_bytes(raw[raw.index(b"\xff\xfb", 100) :])

        return save

    constant = headerless(tone(44100, 0.6), bitrate_mode="CONSTANT", compression_level=0.5)
    energy = np.square(stimulus(tmp_path / "a", ".mp3", constant, sources.sounds)).sum()
    assert energy == pytest.approx(np.square(tone()).sum(), rel=0.1)
    loud_then_quiet = np.concatenate([RNG.uniform(-0.5, 0.5, 2000), tone(44100, 2) / 50])
    with pytest.raises(prl.UserError, match="doesn't state its length"):
        stimulus(tmp_path / "b", ".mp3", headerless(loud_then_quiet, bitrate_mode="VARIABLE"), sources.sounds)


@pytest.mark.parametrize(
    ("extensions", "save"),
    [
        (["png", "jpg", "bmp", "tif", "webp"], lambda path: Image.fromarray(np.tile(GREY, (9, 9))).save(path)),
        (["gif", "pgm", "avif", "jp2", "tga"], lambda path: Image.fromarray(np.tile(GREY, (9, 9))).save(path)),
        (["wav", "flac", "ogg", "mp3", "aiff"], writer(RNG.uniform(-0.5, 0.5, 88200), 44100)),
        (["au", "caf", "w64", "rf64", "nist"], writer(RNG.uniform(-0.5, 0.5, 88200), 44100)),
    ],
)
def test_every_empty_or_truncated_file_is_named_at_once(extensions, save, tmp_path):
    for extension in extensions:
        save(tmp_path / f"good.{extension}")
        whole = (tmp_path / f"good.{extension}").read_bytes()
        (tmp_path / f"cut.{extension}").write_bytes(whole[: len(whole) * 2 // 3])
        (tmp_path / f"empty.{extension}").touch()
    with pytest.raises(prl.UserError) as error:
        sources.load(tmp_path)
    for extension in extensions:
        assert f"cut.{extension}" in str(error.value) and f"empty.{extension}" in str(error.value)
    assert "good." not in str(error.value)


def fill(folder, names):
    for index, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((4, 4), index, np.uint8)).save(folder / name, "PNG")
    return folder


def test_layouts_and_what_lies_beside_the_data(tmp_path):
    names = [f"{kind}/{n} x.png" for kind in ("café", "猫") for n in range(5)]
    clean = sources.images(fill(tmp_path / "clean", names), 4)
    assert (clean.classes, len(clean.train), clean.test.labels.tolist()) == (("café", "猫"), 8, [0, 1])
    messy = fill(tmp_path / "messy", [unicodedata.normalize("NFD", name).replace("png", "PNG") for name in names])
    for junk in (".DS_Store", "猫/._0 x.PNG", "notes.txt", "__MACOSX/猫/a.png", ".thumbs/b.png", "猫/Thumbs.db"):
        (messy / junk).parent.mkdir(parents=True, exist_ok=True)
        (messy / junk).write_text("junk")
    assert sources.images(messy, 4).fingerprint == clean.fingerprint
    assert sources.images(tmp_path / "clean", 4, split_seed=1).fingerprint != clean.fingerprint
    assert sources.images(fill(tmp_path / "flat", ["a.png", "b.png"]), 4).train.labels is None
    split = sources.images(fill(tmp_path / "split", ["Train/10/a.png", "Train/9/b.png", "test/10/c.png"]), 4)
    assert (split.classes, split.train.labels.tolist(), list(split.test.names)) == (
        ("9", "10"),
        [1, 0],
        ["test/10/c.png"],
    )
    with pytest.raises(prl.UserError, match=r"stray\.png"):
        sources.images(fill(tmp_path / "clean", ["stray.png"]), 4)


def test_groups_stay_whole_by_pattern_or_by_table(tmp_path):
    names = [f"s{speaker}_{take}.png" for speaker in range(5) for take in range(3)]
    by_pattern = sources.images(fill(tmp_path, names), 4, group_by=r"(s\d)_")
    assert len(by_pattern.test) == 3 and len({name[:2] for name in by_pattern.test.names}) == 1
    rows = "".join(f"{name}; {name[3]} ;{name[:2]}\r\n" for name in names[::-1])
    (tmp_path / "t.csv").write_text(f"\ufeffMy stimuli\r\n\r\nFile;Take;Speaker\r\n{rows};;\r\n", encoding="utf-8")
    by_table = sources.images(tmp_path, 4, table="t.csv", column="take", group_by="speaker")
    assert list(by_table.test.names) == list(by_pattern.test.names) and by_table.test.labels.tolist() == [0, 1, 2]
    with pytest.raises(prl.UserError, match=r"without a row: new\.png"):
        sources.images(fill(tmp_path, ["new.png"]), 4, table="t.csv", column="take")


def test_a_changed_file_is_seen_even_with_its_old_size_and_date(tmp_path):
    for name in ("a.bmp", "b.bmp"):
        Image.fromarray(GREY).save(tmp_path / name)
    before, info = sources.images(tmp_path), (tmp_path / "a.bmp").stat()
    assert pickle.loads(pickle.dumps(before)).fingerprint == before.fingerprint
    Image.fromarray(255 - GREY).save(tmp_path / "a.bmp")
    os.utime(tmp_path / "a.bmp", ns=(info.st_atime_ns, info.st_mtime_ns))
    assert sources.images(tmp_path).fingerprint != before.fingerprint


def test_limits(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    with pytest.raises(prl.UserError, match="64 megapixels"):
        sources.images(tmp_path)
    with pytest.raises(prl.UserError, match="between 1 and 512"):
        sources.images(tmp_path, 513)
    soundfile.write(tmp_path / "long.wav", np.zeros(601_000), 1000)
    with pytest.raises(prl.UserError, match="600 s"):
        sources.sounds(tmp_path)


STACK = RNG.integers(256, size=(10, 6, 6), dtype=np.uint8)
ARRAYS = {
    "channel last": (STACK[..., None], {}),
    "channel first": (STACK[:, None], {}),
    "float32": (STACK / np.float32(255), {}),
    "float64, column-major": (np.asfortranarray(STACK / 255), {}),
    "uint16": (STACK.astype(np.uint16) * 257, {}),
    "int64": (STACK.astype(int), {"value_range": [0, 255]}),
    "centred": (STACK / 127.5 - 1, {"value_range": [-1, 1]}),
}


@pytest.mark.parametrize("case", ARRAYS)
def test_arrays(case, tmp_path):
    values, options = ARRAYS[case]
    np.save(tmp_path / "a.npy", values)
    np.savez(tmp_path / "a.npz", x=values)
    twin = sources.arrays(STACK).train
    np.testing.assert_array_equal(twin.take(slice(None))[..., 0], STACK[twin.rows] / np.float32(255))
    for name in ("a.npy", "a.npz"):
        np.testing.assert_allclose(
            sources.load(tmp_path / name, **options).train.take(slice(None)), twin.take(slice(None)), atol=1e-6
        )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (STACK.astype(float), "value_range"),
        (STACK.astype(int), "value_range"),
        (STACK % 2, "value_range"),
        (STACK.astype(np.uint16), "value_range"),
        (STACK.reshape(10, 36), "layout="),
        (STACK.reshape(10, 3, 4, 3), "layout="),
        (STACK * np.nan, "finite"),
        (np.array([print, print]), "Cannot read"),
    ],
)
def test_an_ambiguous_array_says_what_to_pass(values, message, tmp_path):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(prl.UserError, match=message):
        sources.load(tmp_path / "a.npy")


def test_idx_files_and_npz_with_its_own_split(tmp_path):
    labels = np.arange(10) % 3
    write_idx(tmp_path, STACK[:7], labels[:7], "train")
    with pytest.raises(prl.UserError, match=r"t10k-images.*t10k-labels"):
        sources.load(tmp_path)
    write_idx(tmp_path, STACK[7:], labels[7:], "t10k")
    np.savez(tmp_path / "a.npz", x_train=STACK[:7], y_train=labels[:7], x_test=STACK[7:], y_test=labels[7:])
    assert sources.load(tmp_path).fingerprint == sources.load(tmp_path / "a.npz").fingerprint


def test_the_real_data(real_data):
    mnist, fsdd = sources.load(real_data / "mnist"), sources.load(real_data / "fsdd")
    assert [(s.name, len(s.train), len(s.test), len(s.classes)) for s in (mnist, fsdd)] == [
        ("MNIST", 60000, 10000, 10),
        ("FSDD", 2700, 300, 10),
    ]
    np.testing.assert_array_equal(sources.sample_digits().test.take(slice(None)), mnist.test.take(slice(1500)))
