"""An on-disk cache of what is computed once per image: its resized pixels, and a frozen backbone's features."""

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
    """Return a short hash of the files' paths, sizes and times, the settings, and the decoder's version."""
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
    """The on-disk cache. Its arrays have a row per readable image, and their `indices` are positions in `paths`."""

    folder: Path
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    report: ProgressCallback = no_progress
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    def memoise[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Keep a result in memory, so that the runs of an experiment share work such as listing folders."""
        if key not in self._memo:
            self._memo[key] = make()
        return cast(Value, self._memo[key])

    def pixels(self, paths: Sequence[Path], size: Size) -> DiskArray:
        return self.derived("decoding", paths, size, lambda pixels: pixels, None)

    def inputs(self, paths: Sequence[Path], extractor: Extractor, *, frozen: bool) -> DiskArray:
        if frozen:
            return self.features(paths, extractor.input_size, extractor, extractor.settings)
        return self.pixels(paths, extractor.input_size)

    def frozen(self, features: Features) -> Extractor:
        """Return a frozen extractor that all runs share. It is seeded, so even random weights are reproducible."""
        torch.manual_seed(0)
        return self.memoise(features.model_dump_json(include=set(Features.model_fields)), lambda: Extractor(features))

    def features(self, paths: Sequence[Path], size: Size, backbone: nn.Module, settings: Hashable) -> DiskArray:
        """Return the backbone's features. `settings` is the cache key for all but its weights."""

        @torch.no_grad()
        def work(pixels: Pixels) -> NDArray[np.float32]:
            with autocast(self.device):
                return np.asarray(backbone(torch.tensor(pixels, device=self.device)).float().numpy(force=True))

        backbone.eval().to(self.device)
        weight_sample = tuple(weight.flatten()[0].item() for weight in backbone.parameters())
        return self.derived("features", paths, size, work, (settings, weight_sample))

    def derived(
        self, doing: str, paths: Sequence[Path], size: Size, work: Callable[[Pixels], NDArray[Any]], settings: Hashable
    ) -> DiskArray:
        """Cache `work` of each image. Rows are appended in batches under a lock, so a killed process resumes."""

        def make() -> DiskArray:
            blank = work(np.zeros((1, *size, 3), np.uint8))[0]
            self.folder.mkdir(parents=True, exist_ok=True)
            file = self.folder / f"{doing}-{fingerprint(paths, size, settings)}.rows"
            flags_file = file.with_suffix(".readable")
            with FileLock(file.with_suffix(".lock")), file.open("ab") as rows, flags_file.open("ab") as flags:
                done = min(flags.tell(), rows.tell() // blank.nbytes)
                rows.truncate(done * blank.nbytes)
                flags.truncate(done)
                budget = _PIXELS_AT_ONCE * (16 if self.device.type == "cuda" else 1)
                count = min(_MOST_AT_ONCE, budget // math.prod(size) + 1)
                starts = range(done, len(paths), count)
                eta = Eta(f"{_WORK[doing]} {len(paths) - done:,} images", len(starts))
                for start in starts:
                    pixels, read = _decode_batch(paths[start : start + count], size)
                    rows.write(work(pixels).tobytes())
                    rows.flush()
                    flags.write(read.tobytes())
                    flags.flush()
                    eta.advance()
                    self.report(doing, start + len(read), len(paths))
            return DiskArray(file, blank.dtype, blank.shape, np.flatnonzero(np.fromfile(flags_file, np.bool_)))

        return self.memoise((doing, tuple(paths), size, settings), make)


def _decode_batch(paths: Sequence[Path], size: Size) -> tuple[Pixels, NDArray[np.bool_]]:
    pixels = np.zeros((len(paths), *size, 3), np.uint8)

    def read(index: int) -> bool:
        try:
            pixels[index] = load_pixels(ImageSource.from_path(paths[index]).read(), size)
        except ImageError:
            return False
        return True

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return pixels, np.array(list(pool.map(read, range(len(paths)))))
