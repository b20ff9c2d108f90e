"""What `curvelens evaluate` gives a task's evaluator, and gets back. Nothing here needs torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from curvelens.models.bundle.manifest import Metric
from curvelens.models.errors import DataError, InputError
from curvelens.models.images.sources import ImageSource
from curvelens.serving.contract import Inference
from curvelens.serving.inference.results import Embedding, ModelInfo
from curvelens.serving.results import Failure
from curvelens.training.data.examples import Part
from curvelens.training.tasks.registry import evaluators

Embed = Callable[[list[ImageSource]], Sequence[Embedding | Failure]]

_IMAGES_AT_ONCE = 4096


class Evaluation(BaseModel):
    """The metrics of one evaluation. Their intervals resample `groups` groups of images."""

    images: int
    groups: int
    figures: tuple[Metric, ...]
    confusion: dict[str, dict[str, int]] = {}
    unread: list[Failure] = []
    caveat: str | None = Field(None, exclude=True, description="Why the metrics do not follow the usual protocol.")
    notes: list[str] = Field([], exclude=True, description="Warnings on how the data was read.")


class Runner(Protocol):
    """Applies `work` to the images in chunks, and shows the progress."""

    def __call__[R](
        self, work: Callable[[list[ImageSource]], Sequence[R]], images: Sequence[ImageSource]
    ) -> list[R]: ...


@dataclass(frozen=True, kw_only=True)
class EvaluationRequest:
    """A served model, the data to score it on, and the options of `curvelens evaluate`."""

    backend: Inference
    run: Runner
    name: str
    model: ModelInfo
    data: Path
    split: Part
    splits: Path | None
    group_pattern: str | None
    shots: int | None
    episodes: int
    per_class: int | None
    rerank: bool
    picture: Path | None

    def embed(self, images: list[ImageSource]) -> Sequence[Embedding | Failure]:
        return self.run(lambda some: self.backend.embed(self.name, some).results, images)


class Evaluator(NamedTuple):
    """A task's way to measure a served model. `ranks` says that it accepts `--rerank` and `--picture`."""

    applies: Callable[[EvaluationRequest], bool]
    evaluate: Callable[[EvaluationRequest], Evaluation]
    ranks: bool = False


def evaluate_model(request: EvaluationRequest) -> Evaluation:
    """Run the first evaluator in the registry that applies to this model and data."""
    evaluator = next(each for each in evaluators() if each.applies(request))
    if (request.rerank or request.picture) and not evaluator.ranks:
        raise InputError("--rerank and --picture are for models that find people.")
    return evaluator.evaluate(request)


class EmbeddedFiles(NamedTuple):
    """The embeddings of the readable files, their positions in the input, and the failures of the others."""

    embeddings: NDArray[np.float32]
    indices: list[int]
    unread: list[Failure]


def embed_files(paths: Sequence[Path], embed: Embed) -> EmbeddedFiles:
    vectors, indices, unread = [], [], []
    for start in range(0, len(paths), _IMAGES_AT_ONCE):
        results = embed([ImageSource.from_path(path) for path in paths[start : start + _IMAGES_AT_ONCE]])
        for index, result in enumerate(results, start):
            if isinstance(result, Failure):
                unread.append(result)
            else:
                indices.append(index)
                vectors.append(np.array(result.embedding, np.float32))
    if not indices:
        raise DataError("None of the images could be read.")
    return EmbeddedFiles(np.stack(vectors), indices, unread)
