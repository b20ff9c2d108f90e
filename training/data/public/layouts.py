"""Converts each publisher's format to a folder per class."""

import gzip
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def move_folder(inner: str, unpacked: Path, out: Path) -> None:
    (unpacked / inner).rename(out)


def cifar(inner: str, names_file: str, label_bytes: int, unpacked: Path, out: Path) -> None:
    """Convert CIFAR's binary records: label bytes, the finest last, and then three 32 × 32 colour planes."""
    names = (unpacked / inner / names_file).read_text(encoding="ascii").split()
    for file in sorted((unpacked / inner).glob("*.bin")):
        records = np.fromfile(file, np.uint8).reshape(-1, label_bytes + 3 * 32 * 32)
        images = records[:, label_bytes:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        part = "test" if file.stem.startswith("test") else "train"
        _write(out / part, file.stem, images, [names[label] for label in records[:, label_bytes - 1]])


def mnist(unpacked: Path, out: Path) -> None:
    for part, stem in (("train", "train"), ("test", "t10k")):
        pixels, labels = (
            np.frombuffer(gzip.decompress((unpacked / f"{stem}-{kind}-ubyte.gz").read_bytes()), np.uint8, offset=header)
            for kind, header in (("images-idx3", 16), ("labels-idx1", 8))
        )
        _write(out / part, stem, pixels.reshape(-1, 28, 28), list(map(str, labels)))


def _write(folder: Path, stem: str, images: NDArray[np.uint8], labels: Sequence[str]) -> None:
    for label in set(labels):
        (folder / label).mkdir(parents=True, exist_ok=True)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Image.fromarray(image).save(folder / label / f"{stem}_{number:05}.png", compress_level=1)
