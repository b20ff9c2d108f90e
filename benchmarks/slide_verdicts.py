"""Verdicts on runs of marked fields, and how far a count moves when a photo is turned, halved or recompressed.

python -m benchmarks.slide_verdicts FOLDER...
"""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import server
from curvelens.app.client import Client, FieldReading
from curvelens.models.images.decode import decode
from curvelens.training.tasks.malaria.data.marks import Marks, read_marks

FIELDS_PER_SLIDE = 15
CHANGES = ("turned", "mirrored", "halved", "JPEG 50")


def print_verdicts(client: Client, marks: dict[Path, Marks]) -> None:
    photos = list(marks)
    for start in range(0, len(photos), FIELDS_PER_SLIDE):
        run = photos[start : start + FIELDS_PER_SLIDE]
        truth = 100 * sum(marks[photo].infected.sum() for photo in run) / sum(marks[photo].red.sum() for photo in run)
        slide = client.diagnose(run)
        read = "{percent:.2f}% ({low:.2f} to {high:.2f})".format(**dict(slide.parasitaemia))
        print(f"  {len(run)} fields marked {truth:.2f}%: {slide.verdict}, {read} of {slide.cells_counted:,} cells")


def print_steadiness(client: Client, photos: list[Path]) -> None:
    counts = np.array([_counts(client, photo) for photo in photos])
    for name, changed in zip(CHANGES, counts[:, 1:].T, strict=True):
        moved = np.abs(changed / counts[:, 0] - 1)
        within = f"{np.sum(moved <= 0.03)} of {len(moved)} fields within 3%"
        print(f"  {name}: count moves {np.median(moved):.1%} at the median, {moved.max():.1%} at most; {within}")


def _counts(client: Client, photo: Path) -> list[int]:
    image = decode(photo.read_bytes()).image
    turned, mirrored = image.transpose(Image.Transpose.ROTATE_90), image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    copies = [_jpeg(turned, 95), _jpeg(mirrored, 95), _jpeg(image.reduce(2), 95), _jpeg(image, 50)]
    results = client.diagnose([photo, *copies]).results
    return [len(result.cells) if isinstance(result, FieldReading) else 0 for result in results]


def _jpeg(image: Image.Image, quality: int) -> bytes:
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return buffer.getvalue()


def main() -> None:
    with server() as running:
        for folder in sys.argv[1:]:
            print(folder)
            print_verdicts(running.client, marks := read_marks(Path(folder)))
            print_steadiness(running.client, list(marks))


if __name__ == "__main__":
    main()
