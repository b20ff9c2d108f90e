"""How well a model finds people again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from curvelens.models.errors import DataError
from curvelens.models.geometry.kernels import Kernel
from curvelens.models.images.sources import ImageSource
from curvelens.serving.results import Embedding, Failure
from curvelens.training.evaluation.classification import Evaluation
from curvelens.training.reid.people import Crop, Identities, part_folders, read_crops
from curvelens.training.reid.picture import ranked_sheet
from curvelens.training.reid.ranking import Embedded, ranking_figures, rankings

Embed = Callable[[list[ImageSource]], Sequence[Embedding | Failure]]

_ROWS_PICTURED = 12
_IMAGES_AT_ONCE = 4096


@dataclass
class _Part:
    crops: list[Crop]
    embedded: Embedded
    unread: list[Failure] = field(default_factory=list)


class PeopleTrial:
    """`query` against `gallery` where the data has them, and otherwise each crop against all the others."""

    def __init__(self, data: Path, kernel: Kernel, embed: Embed, *, rerank: bool) -> None:
        parts = part_folders(data)
        if parts and "gallery" not in parts:
            raise DataError(f"{data} has no gallery or test part. To score one of its folders, name that folder.")
        self._kernel, self._rerank = kernel, rerank
        self._gallery = _embedded(read_crops(parts.get("gallery", data)), embed)
        self._queries = _embedded(read_crops(parts["query"]), embed) if "query" in parts else self._gallery

    def evaluation(self) -> Evaluation:
        queries, gallery = self._queries, self._gallery
        return Evaluation(
            images=len(queries.crops),
            groups=len({crop.person for crop in queries.crops}),
            figures=tuple(ranking_figures(self._kernel, queries.embedded, gallery.embedded, rerank=self._rerank)),
            unread=gallery.unread + ([] if queries is gallery else queries.unread),
        )

    def picture(self) -> Image.Image:
        """Of queries at even steps, neither the best nor the worst."""
        found = rankings(self._kernel, self._queries.embedded, self._gallery.embedded, rerank=self._rerank)
        spaced = islice(found, 0, None, -(-len(self._queries.crops) // _ROWS_PICTURED))
        return ranked_sheet(spaced, self._queries.crops, self._gallery.crops)


def _embedded(crops: list[Crop], embed: Embed) -> _Part:
    read, vectors, unread = [], [], []
    for start in range(0, len(crops), _IMAGES_AT_ONCE):
        some = crops[start : start + _IMAGES_AT_ONCE]
        for crop, result in zip(some, embed([ImageSource.from_path(crop.path) for crop in some]), strict=True):
            if isinstance(result, Failure):
                unread.append(result)
            else:
                read.append(crop)
                vectors.append(np.array(result.embedding, np.float32))
    if not read:
        raise DataError("None of the images could be read.")
    return _Part(read, Embedded(np.stack(vectors), Identities.of(read)), unread)
