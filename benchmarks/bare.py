"""The ceiling: Pillow and ONNX Runtime with nothing around them, on a thread for each core."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from curvelens.models.bundle.catalogue import BUILT_IN
from curvelens.models.bundle.folder import Bundle
from curvelens.models.bundle.runtime import Session
from curvelens.models.hardware import available_cores


def bare_seconds(model: str, images: Sequence[Path]) -> float:
    bundle = Bundle.open(BUILT_IN / model)
    session, size = Session(bundle.path("encoder.int8.onnx")), bundle.manifest.input_size[::-1]

    def batch(start: int) -> None:
        opened = map(Image.open, images[start : start + 32])
        session.run(np.stack([each.convert("RGB").resize(size, Image.Resampling.BILINEAR) for each in opened]))

    began = time.perf_counter()
    with ThreadPoolExecutor(available_cores()) as pool:
        list(pool.map(batch, range(0, len(images), 32)))
    return time.perf_counter() - began
