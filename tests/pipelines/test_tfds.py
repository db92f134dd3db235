"""TensorFlow Datasets, against a server on loopback."""

import importlib.util
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import tensorflow_datasets as tfds
from helpers import write_idx
from tensorflow_datasets.image_classification import mnist

import prl_keras as prl
from prl_keras.pipelines.sources.audiomnist_builder import AudioMnist

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::DeprecationWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


def test_mnist_is_downloaded_once_and_keeps_its_labels(served, tmp_path, monkeypatch):
    folder, address = served
    labels = np.arange(20) % 10
    for split in ("train", "t10k"):
        write_idx(folder, np.ones((20, 28, 28)) * labels[:, None, None] * 20, labels, split)
    monkeypatch.setattr(mnist.MNIST, "URL", f"{address}/")
    monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 20)
    monkeypatch.setattr(mnist, "_TEST_EXAMPLES", 20)
    source = prl.sources.load("mnist", data_dir=tmp_path / "tfds")
    assert (source.name, source.shape, len(source.test)) == ("MNIST", (28, 28, 1), 20)
    np.testing.assert_allclose(source.train.take(slice(None))[:, 0, 0, 0] * 255, source.train.labels * 20, atol=1e-3)
    shutil.rmtree(folder)
    assert prl.sources.load("tfds:mnist", data_dir=tmp_path / "tfds").fingerprint == source.fingerprint


def test_a_source_that_cannot_be_had_names_the_local_route(served, tmp_path, monkeypatch):
    monkeypatch.setattr(mnist.MNIST, "URL", f"{served[1]}/")
    with pytest.raises(prl.UserError, match=r"could not provide 'mnist'.*pass its path"):
        prl.sources.load("mnist", data_dir=tmp_path / "tfds")


def test_an_unknown_name_gets_the_nearest_one():
    with pytest.raises(prl.UserError, match="Did you mean 'fashion_mnist'"):
        prl.sources.load("tfds:fashon_mnist")


def test_audiomnist_from_our_builder_equals_the_folder(served, tmp_path, monkeypatch):
    folder, address = served
    data = tmp_path / "archive" / "AudioMNIST-master" / "data"
    for speaker, digit in np.ndindex(5, 10):
        (data / f"0{speaker}").mkdir(parents=True, exist_ok=True)
        soundfile.write(
            data / f"0{speaker}" / f"{digit}_0{speaker}_0.wav", np.full(99, (10 * speaker + digit) / 64), 12000
        )
    shutil.make_archive(folder / "master", "zip", tmp_path / "archive")
    monkeypatch.setattr(AudioMnist, "URL", f"{address}/master.zip")
    built, local = prl.sources.load("audiomnist", data_dir=tmp_path / "tfds"), prl.sources.load(data)

    def content(split):
        return sorted(zip(split.take(slice(None))[:, 0] * 64, split.labels, strict=True))

    assert (built.name, built.rate, local.name) == ("AudioMNIST", 12000, "AudioMNIST")
    assert content(built.test) == content(local.test) and content(built.train) == content(local.train)
    assert len({value // 10 for value, _ in content(built.test)}) == 1
    assert all(value % 10 == label for value, label in content(built.train))


class Made(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    """A data set of the `columns` that a test gives it: for each name, a feature and its values."""

    VERSION = tfds.core.Version("1.0.0")
    columns = {}

    def _info(self):
        features = {name: feature for name, (feature, _) in self.columns.items()}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        for key, row in enumerate(zip(*(values for _, values in self.columns.values()), strict=True)):
            yield key, dict(zip(self.columns, row, strict=True))


@pytest.fixture
def made(tmp_path, monkeypatch):
    monkeypatch.setattr(tfds, "builder", lambda name, data_dir: Made(data_dir=tmp_path))
    return lambda **columns: monkeypatch.setattr(Made, "columns", columns)


def test_binary_images_are_black_and_white_and_several_labels_are_no_class(made):
    pictures = np.tile(np.eye(4, 8, dtype=np.uint8)[..., None], (5, 1, 1, 1))
    several = tfds.features.Sequence(tfds.features.ClassLabel(num_classes=3))
    made(image=(tfds.features.Image(shape=(4, 8, 1)), pictures), label=(several, [[0, 2]] * 5))
    source = prl.sources.tfds("made")
    np.testing.assert_array_equal(source.train.take(slice(None)), pictures[:4])
    assert (source.classes, source.train.labels, source.version) == ((), None, 2)
    assert prl.sources.tfds("made", size=4).shape == (2, 4, 1)
    with pytest.raises(prl.UserError, match="several labels"):
        prl.sources.tfds("made", column="label")


def test_transparent_images_lie_on_the_background(made):
    made(image=(tfds.features.Image(shape=(2, 2, 4)), np.zeros((5, 2, 2, 4), np.uint8)))
    np.testing.assert_allclose(prl.sources.tfds("made").test.take([0]), 0.5, atol=1e-4)


def test_audio_keeps_its_length_and_channels(made):
    waves = [np.full((length, 2), [0.5, -0.5], np.float32) for length in (100, 13000)]
    made(audio=(tfds.features.Audio(shape=(None, 2), dtype=np.float32, sample_rate=12000), waves))
    source = prl.sources.tfds("made")
    sums = sorted(split.take([0])[0].sum(0).tolist() for split in (source.train, source.test))
    assert (source.shape, sums) == ((13000, 2), [[50, -50], [6500, -6500]])


@pytest.mark.skipif(importlib.util.find_spec("pydub") is not None, reason="pydub is installed")
def test_a_missing_decoder_is_named(made, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(9), 8000)
    made(audio=(tfds.features.Audio(file_format="wav", sample_rate=8000), [tmp_path / "a.wav"]))
    with pytest.raises(prl.UserError, match="needs the Python module pydub"):
        prl.sources.tfds("made")


def test_parallel_first_uses_prepare_once(made, monkeypatch):
    made(image=(tfds.features.Image(shape=(2, 2, 1)), np.full((5, 2, 2, 1), 9, np.uint8)))
    preparations, split_generators = [], Made._split_generators

    def slowly(self, dl_manager):
        preparations.append(self)
        time.sleep(0.3)
        return split_generators(self, dl_manager)

    monkeypatch.setattr(Made, "_split_generators", slowly)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(prl.sources.tfds, ["made"] * 2)
    assert len(preparations) == 1 and first.fingerprint == second.fingerprint
