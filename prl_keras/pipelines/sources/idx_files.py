"""MNIST, and data sets of the same form, from their four IDX files."""

import gzip
import hashlib
import math
import re
import zlib
from pathlib import Path

import numpy as np

from prl_keras.core.errors import UserError
from prl_keras.pipelines.sources.folders import as_folder
from prl_keras.pipelines.sources.labels import encode_labels
from prl_keras.pipelines.sources.source import Source, Split

__all__ = ["idx"]

IDX_NAME = re.compile(r"(train|t10k)-(images|labels)[-.]idx[13]-ubyte(\.gz)?", re.IGNORECASE)
_MNIST_MD5 = "6bbc9ace898e44ae57da46a324031adb"  # of its training images


def idx(path: str | Path) -> Source:
    """Read a data set in the form of MNIST.

    Args:
        path: A folder with `train-images-idx3-ubyte` and its three companions, gzipped or not.

    Returns:
        The images, in the files' own splits.

    Raises:
        UserError: If a file is missing or damaged, or images and labels differ in number.
    """
    folder = as_folder(path)
    files = {
        (match[1].lower(), match[2].lower()): file
        for file in sorted(folder.iterdir())
        if (match := IDX_NAME.fullmatch(file.name)) and file.is_file()
    }
    arrays, problems, name = {}, [], folder.resolve().name
    for split in ("train", "t10k"):
        for kind, axes in (("images", 3), ("labels", 1)):
            file = files.get((split, kind))
            try:
                if file is None:
                    raise UserError("it is missing")
                raw = gzip.decompress(file.read_bytes()) if file.suffix.lower() == ".gz" else file.read_bytes()
                arrays[split, kind] = _parse(raw, axes)
                if hashlib.md5(raw, usedforsecurity=False).hexdigest() == _MNIST_MD5:
                    name = "MNIST"
            except (UserError, OSError, EOFError, zlib.error) as error:
                problems.append(f"{file.name if file else f'{split}-{kind}-idx{axes}-ubyte'} ({error})")
    if problems:
        raise UserError(f"These IDX files in {folder} can't be used: {'; '.join(problems)}.")
    for split in ("train", "t10k"):
        if len(arrays[split, "images"]) != len(arrays[split, "labels"]):
            raise UserError(f"The {split} files in {folder} hold different numbers of images and labels.")
    labels, classes = encode_labels(np.concatenate([arrays["train", "labels"], arrays["t10k", "labels"]]))
    train_labels, test_labels = np.split(labels, [len(arrays["train", "labels"])])
    train = Split.whole(arrays["train", "images"][..., None], train_labels)
    return Source(name, train, Split.whole(arrays["t10k", "images"][..., None], test_labels), classes)


def _parse(raw: bytes, axes: int) -> np.ndarray:
    header = 4 + 4 * axes
    if len(raw) < header or raw[:4] != bytes([0, 0, 8, axes]):
        raise UserError("it has no IDX header")
    shape = np.frombuffer(raw, ">u4", axes, 4).tolist()
    if len(raw) != header + math.prod(shape):
        raise UserError("it is truncated, or longer than its header says")
    return np.frombuffer(raw, np.uint8, offset=header).reshape(shape)
