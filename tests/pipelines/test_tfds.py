"""TensorFlow Datasets, against a server on loopback."""

import shutil

import numpy as np
import pytest
import soundfile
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
