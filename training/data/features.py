"""A frozen backbone's features, worked out once for each image."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from curvelens.models.errors import ImageError
from curvelens.models.images.decode import load_pixels
from curvelens.models.images.sources import ImageSource
from curvelens.models.nets.few_shot import Extractor, Features
from curvelens.training import machine
from curvelens.training.data.arrays import fingerprint

_BATCH, _IMAGES_PER_FILE = 8, 64

logger = logging.getLogger(__name__)


class FeatureCache:
    def __init__(self, extractor: Extractor, features: Features, folder: Path, device: torch.device) -> None:
        self._extractor, self._folder, self._device = extractor.eval(), folder, device
        self._size = features.input_size
        # Random weights differ with the seed, so a few of the weights are part of the key too.
        self._key = (
            features.model_dump(include=set(Features.model_fields)),
            next(extractor.parameters()).flatten()[:8].tolist(),
        )

    def of(self, paths: Sequence[Path]) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
        """Of the readable images, and their places in `paths`. In small files, so that a kill loses little."""
        rows = np.concatenate(
            [self._kept(paths[at : at + _IMAGES_PER_FILE]) for at in range(0, len(paths), _IMAGES_PER_FILE)]
        )
        places = np.flatnonzero(~np.isnan(rows[:, 0]))
        return rows[places], places

    def _kept(self, paths: Sequence[Path]) -> NDArray[np.float32]:
        if not (file := self._folder / f"features-{fingerprint(paths, self._key)}.npy").exists():
            self._extractor.to(self._device)
            rows = np.concatenate([self._features(paths[at : at + _BATCH]) for at in range(0, len(paths), _BATCH)])
            self._folder.mkdir(parents=True, exist_ok=True)
            np.save(draft := file.with_suffix(f".{os.getpid()}.npy"), rows)
            draft.replace(file)
        return np.asarray(np.load(file))

    @torch.no_grad()
    def _features(self, paths: Sequence[Path]) -> NDArray[np.float32]:
        images, rows = {}, np.full((len(paths), self._extractor.size), np.nan, np.float32)
        for place, path in enumerate(paths):
            try:
                images[place] = load_pixels(ImageSource.from_path(path).read(), self._size)
            except ImageError as error:
                logger.warning("Left out %s: %s", path, error.message)
        if images:
            with machine.autocast(self._device):
                batch = torch.tensor(np.stack(list(images.values())), device=self._device)
                rows[list(images)] = self._extractor(batch).numpy(force=True)
        return rows
