"""A TFDS builder for AudioMNIST (Becker et al., 2024), which TFDS lacks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from prl_keras.pipelines.sources.sound_files import sounds
from prl_keras.pipelines.sources.sound_reading import RATE
from prl_keras.pipelines.sources.source import Split


class AudioMnist(tfds.core.GeneratorBasedBuilder):
    """Spoken digits as one second at 12 kHz. The test speakers are those that `sounds` holds out."""

    VERSION = tfds.core.Version("1.0.0")
    URL = "https://github.com/soerenab/AudioMNIST/archive/refs/heads/master.zip"

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "audio": tfds.features.Audio(shape=(RATE,), dtype=np.float32, sample_rate=RATE),
            "label": tfds.features.ClassLabel(num_classes=10),
            "speaker": tfds.features.Text(),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description="Spoken digits from 60 speakers (Becker et al., 2024).",
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("audio", "label"),
            homepage="https://github.com/soerenab/AudioMNIST",
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        source = sounds(next(Path(dl_manager.download_and_extract(self.URL)).glob("*/data")), seconds=1, mono=True)
        return {"train": self._generate_examples(source.train), "test": self._generate_examples(source.test)}

    def _generate_examples(self, split: Split) -> Iterator[tuple[str, dict[str, Any]]]:
        assert split.names is not None
        for index, name in enumerate(split.names):
            digit, speaker, _ = Path(name).stem.split("_")
            yield name, {"audio": split.take([index])[0], "label": int(digit), "speaker": speaker}
