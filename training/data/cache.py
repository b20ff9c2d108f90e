"""What is worked out once for each image: its pixels at a model's size, and a frozen backbone's features."""

import hashlib
import math
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from torch import nn

from curvelens.models.errors import ImageError
from curvelens.models.images.decode import DECODER_VERSION, Pixels, load_pixels
from curvelens.models.images.sources import ImageSource
from curvelens.models.nets.extractor import Extractor, Features
from curvelens.models.progress import Eta, ProgressCallback, no_progress
from curvelens.training.data.disk_array import DiskArray
from curvelens.training.engine.device import autocast

Size = tuple[int, int]

_MOST_AT_ONCE, _PIXELS_AT_ONCE = 256, 400_000
_WORK = {"decoding": "Reading", "features": "Working out the features of", "teaching": "Asking the teacher about"}


def fingerprint(paths: Iterable[Path], *settings: object) -> str:
    """A short name that changes whenever one of the files or settings does, or the way that images are decoded."""
    digest = hashlib.sha256(repr((DECODER_VERSION, *settings)).encode())
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            digest.update(os.fsencode(f"{path}|{status.st_size}|{status.st_mtime_ns}"))
            continue
        digest.update(os.fsencode(path))
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Cache:
    """Each method gives a row for each readable image. The rows' `indices` are those of their images in `paths`."""

    folder: Path
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    report: ProgressCallback = no_progress
    _remembered: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def _pixels_at_once(self) -> int:
        return _PIXELS_AT_ONCE * (16 if self.device.type == "cuda" else 1)

    def memoise[Kept](self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """For as long as the process lives, so that the runs of an experiment list their folders once."""
        if key not in self._remembered:
            self._remembered[key] = make()
        return cast(Kept, self._remembered[key])

    def pixels(self, paths: Sequence[Path], size: Size) -> DiskArray:
        return self.derived("decoding", paths, size, lambda pixels: pixels, None)

    def inputs(self, paths: Sequence[Path], extractor: Extractor, *, frozen: bool) -> DiskArray:
        if frozen:
            return self.features(paths, extractor.input_size, extractor, extractor.settings)
        return self.pixels(paths, extractor.input_size)

    def frozen(self, features: Features) -> Extractor:
        """One for all runs. If its weights are random, they are always the same."""
        torch.manual_seed(0)
        return self.memoise(features.model_dump_json(include=set(Features.model_fields)), lambda: Extractor(features))

    def features(self, paths: Sequence[Path], size: Size, backbone: nn.Module, settings: Hashable) -> DiskArray:
        """`settings` are whatever decides the features, other than the weights."""

        @torch.no_grad()
        def work(pixels: Pixels) -> NDArray[np.float32]:
            with autocast(self.device):
                return np.asarray(backbone(torch.tensor(pixels, device=self.device)).float().numpy(force=True))

        backbone.eval().to(self.device)
        some_weights = tuple(weight.flatten()[0].item() for weight in backbone.parameters())
        return self.derived("features", paths, size, work, (settings, some_weights))

    def derived(
        self, doing: str, paths: Sequence[Path], size: Size, work: Callable[[Pixels], NDArray[Any]], settings: Hashable
    ) -> DiskArray:
        """Made in small steps, so that a kill loses little, and by one process at a time."""

        def make() -> DiskArray:
            blank = work(np.zeros((1, *size, 3), np.uint8))[0]
            self.folder.mkdir(parents=True, exist_ok=True)
            file = self.folder / f"{doing}-{fingerprint(paths, size, settings)}.rows"
            flags = file.with_suffix(".readable")
            with FileLock(file.with_suffix(".lock")), file.open("ab") as rows, flags.open("ab") as marks:
                done = min(marks.tell(), rows.tell() // blank.nbytes)
                rows.truncate(done * blank.nbytes)
                marks.truncate(done)
                starts = range(
                    done, len(paths), count := min(_MOST_AT_ONCE, self._pixels_at_once // math.prod(size) + 1)
                )
                forecast = Eta(f"{_WORK[doing]} {len(paths) - done:,} images", len(starts))
                for start in starts:
                    pixels, read = _decoded(paths[start : start + count], size)
                    rows.write(work(pixels).tobytes())
                    rows.flush()
                    marks.write(read.tobytes())
                    marks.flush()
                    forecast.advance()
                    self.report(doing, start + len(read), len(paths))
            return DiskArray(file, blank.dtype, blank.shape, np.flatnonzero(np.fromfile(flags, np.bool_)))

        return self.memoise((doing, tuple(paths), size, settings), make)


def _decoded(paths: Sequence[Path], size: Size) -> tuple[Pixels, NDArray[np.bool_]]:
    pixels = np.zeros((len(paths), *size, 3), np.uint8)

    def read(place: int) -> bool:
        try:
            pixels[place] = load_pixels(ImageSource.from_path(paths[place]).read(), size)
        except ImageError:
            return False
        return True

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return pixels, np.array(list(pool.map(read, range(len(paths)))))
