"""Lay the public sets out as the data folder of the recipe `malaria`, in links.

python -m benchmarks.labs.layout SHARED_DATA SETS OUT
"""

import csv
import sys
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image

PARTS = ("train", "val", "test")
SET_ASIDE = tomllib.loads(Path(__file__).with_name("set-aside.toml").read_text(encoding="utf-8"))

_TXL_LABELS = ("white cell", "uninfected", "platelet")
_TXL_LABS = {575: "txl-575", 360: "txl-360"}  # By width. Its other photos are BCCD's.
_RUN = 10


def link(files: Iterable[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        (folder / file.name).symlink_to(file.resolve())


def write_marks(rows: Iterable[Sequence[object]], folder: Path) -> None:
    with (folder / "cells.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "x", "y", "diameter", "label"), *rows])


def marked_lab(source: Path, out: Path) -> None:
    aside = {number for numbers in SET_ASIDE.get(source.name, {}).values() for number in numbers}
    first = 0
    for part in PARTS:
        link((each for each in (source / part).iterdir() if each.suffix != ".csv"), out / part)
        rows = list(csv.reader((source / part / "cells.csv").read_text().splitlines()))[1:]
        write_marks(([*row[:4], "difficult"] if at in aside else row for at, row in enumerate(rows, first)), out / part)
        first += len(rows)


def txl(source: Path, out: Path) -> None:
    for part in PARTS:
        rows: dict[str, list[Sequence[object]]] = {lab: [] for lab in _TXL_LABS.values()}
        for photo in sorted((source / "images" / part).iterdir()):
            width, height = Image.open(photo).size
            if lab := _TXL_LABS.get(width):
                link([photo], out / lab / part)
                for line in (source / "labels" / part / f"{photo.stem}.txt").read_text().splitlines():
                    label, x, y, across, down = map(float, line.split())
                    diameter = max(across * width, down * height)  # The edge cuts many boxes short.
                    rows[lab].append((photo.name, x * width, y * height, diameter, _TXL_LABELS[int(label)]))
        for lab, marks in rows.items():
            write_marks(marks, out / lab / part)


def in_runs(photos: Sequence[Path], out: Path, *, without: Sequence[int] = ()) -> None:
    """Split a set that names no slides. Neighbouring files often show one, so runs of them stay together."""
    for at, photo in enumerate(photos):
        if at not in without:
            link([photo], out / ("train", "test", "train", "test", "val")[at // _RUN % 5])


def main(shared: Path, sets: Path, out: Path) -> None:
    for lab in ("iml", "bccd", "abbas", "bbbc041"):
        marked_lab(shared / "fields" / lab, out / "fields" / lab)
    txl(sets / "txl-pbc", out / "fields")
    in_runs(sorted((sets / "uganda-phone").glob("*.jpg")), out / "fields" / "uganda")
    in_runs(sorted((sets / "thick-films" / "images").iterdir()), out / "thick", without=SET_ASIDE["thick"]["thin"])
    link((sets / "nih-malaria").iterdir(), out / "cells")
    (out / "cells" / "splits.csv").symlink_to((shared / "nih_patients.csv").resolve())
    (out / "other").symlink_to((sets / "cifar100" / "train").resolve())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
