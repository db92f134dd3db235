"""3D Shapes (Burgess and Kim, 2018), from TensorFlow Datasets or from `3dshapes.h5`."""

import hashlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from prl_keras.core.errors import UserError
from prl_keras.exploration.scenes import SceneFactors
from prl_keras.pipelines.sources.disk import cached
from prl_keras.pipelines.sources.reading import as_float
from prl_keras.pipelines.sources.tfds_preparation import prepared_builder

__all__ = ["Shapes3D"]

Blocks = Callable[[], Iterator[np.ndarray]]
_TFDS_FACTORS = [f"label_{name}" for name in ("floor_hue", "wall_hue", "object_hue", "scale", "shape", "orientation")]


class Shapes3D(SceneFactors):
    """The images are shrunk to `size` and cached on disk, a block at a time; they are never all in memory.

    Args:
        data: "tfds:shapes3d", or the path of an HDF5 file with `images` and `labels`.
        size: 8, 16, 32 or 64.

    Raises:
        UserError: If the data can't be read, or doesn't hold each combination of its factors once.
    """

    def __init__(self, data: str | Path = "tfds:shapes3d", size: int = 16) -> None:
        super().__init__(size)
        path, labels, blocks = _from_tfds() if data == "tfds:shapes3d" else _from_file(Path(data).expanduser())
        columns = [np.unique(column, return_inverse=True) for column in labels.T]
        self.counts = tuple(len(values) for values, _ in columns)
        positions = np.ravel_multi_index([indices for _, indices in columns], self.counts)
        if (
            len(np.unique(positions)) != len(labels)
            or len(labels) != math.prod(self.counts)
            or len(set(self.counts[:3])) > 1
        ):
            raise UserError(f"{data} must hold each combination of its six factors once, and as many of each hue.")
        self.rows = np.argsort(positions)

        def shrunk() -> Iterator[np.ndarray]:
            for block in blocks():
                for part in np.array_split(block, math.ceil(len(block) / 500)):
                    yield np.rint(part.reshape(-1, size, 64 // size, size, 64 // size, 3).mean((2, 4), np.float32))

        info = path.stat()
        state = (info.st_size, info.st_mtime_ns, info.st_ctime_ns)
        self.store = cached(str(path.resolve()), state, (len(labels), *self.shape), np.uint8, shrunk)
        self.name = (
            f"3D Shapes, {size}×{size}"
            if len(labels) == 480_000
            else f"{path.name} ({len(labels):,} scenes), {size}×{size}"
        )
        digest = hashlib.sha256(repr(self.counts).encode())
        for start in range(0, len(self.rows), 1000):
            digest.update(self.store[self.rows[start : start + 1000]].data)
        self.fingerprint = digest.hexdigest()[:32]

    def render(self, factors: np.ndarray) -> np.ndarray:
        """Return the pictures of the scenes with these `factors`."""
        return as_float(self.store[self.rows[np.ravel_multi_index(factors.T, self.counts)]])  # type: ignore[arg-type]


def _from_file(path: Path) -> tuple[Path, np.ndarray, Blocks]:
    import h5py

    try:
        with h5py.File(path, "r") as file:
            images, labels = file["images"], file["labels"]
            if images.shape[1:] != (64, 64, 3) or images.dtype != np.uint8 or labels.shape != (len(images), 6):
                raise UserError(f"{path} needs images (N, 64, 64, 3) of uint8 and labels (N, 6).")
            # The file is compressed in chunks of many images, so reading fewer would unpack each again and again.
            block, values = int(np.clip((images.chunks or (0,))[0], 1000, 20_000)), labels[:]
    except (OSError, KeyError) as error:
        raise UserError(f"Cannot read {path} as 3D Shapes, an HDF5 file with images and labels: {error}") from error

    def blocks() -> Iterator[np.ndarray]:
        with h5py.File(path, "r") as file:
            for start in range(0, len(values), block):
                yield file["images"][start : start + block]

    return path, values, blocks


def _from_tfds() -> tuple[Path, np.ndarray, Blocks]:
    route = "Pass the path of 3dshapes.h5 as the data, or leave the data out for rendered scenes."
    builder = prepared_builder("shapes3d", None, route)
    examples = builder.as_dataset(split="train")
    factors = examples.map(lambda example: [example[name] for name in _TFDS_FACTORS]).batch(1000)
    labels = np.concatenate([np.column_stack(block) for block in factors.as_numpy_iterator()])
    images = examples.map(lambda example: example["image"]).batch(1000)
    return Path(builder.data_dir) / "dataset_info.json", labels, images.as_numpy_iterator
