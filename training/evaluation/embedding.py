"""Many files through a backend's `embed`, as one array."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from curvelens.models.errors import DataError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.inference.results import Embedding
from curvelens.serving.results import Failure

Embed = Callable[[list[ImageSource]], Sequence[Embedding | Failure]]

_IMAGES_AT_ONCE = 4096


class EmbeddedFiles(NamedTuple):
    """`places` are those of the readable files."""

    embeddings: NDArray[np.float32]
    places: list[int]
    unread: list[Failure]


def embed_files(paths: Sequence[Path], embed: Embed) -> EmbeddedFiles:
    vectors, places, unread = [], [], []
    for start in range(0, len(paths), _IMAGES_AT_ONCE):
        results = embed([ImageSource.from_path(path) for path in paths[start : start + _IMAGES_AT_ONCE]])
        for place, result in enumerate(results, start):
            if isinstance(result, Failure):
                unread.append(result)
            else:
                places.append(place)
                vectors.append(np.array(result.embedding, np.float32))
    if not places:
        raise DataError("None of the images could be read.")
    return EmbeddedFiles(np.stack(vectors), places, unread)
