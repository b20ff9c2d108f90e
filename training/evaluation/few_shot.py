"""How well a model's galleries learn new classes from a few photos, or from none."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curvelens.models.errors import DataError
from curvelens.models.geometry.arrays import unit
from curvelens.serving.inference.results import Embedding, Embeddings, ModelInfo
from curvelens.serving.results import Failure
from curvelens.training.data.examples import Part
from curvelens.training.data.folders import read_classes
from curvelens.training.evaluation.classification import Evaluation
from curvelens.training.evaluation.embedding import Embed, embed_files
from curvelens.training.evaluation.intervals import share
from curvelens.training.fewshot import sets
from curvelens.training.fewshot.episodes import Episode, accuracies, as_a_gallery, episodes, mean_figure
from curvelens.training.zeroshot.measures import zero_shot_figures
from curvelens.training.zeroshot.sets import read_zero_shot

_WAYS, _DRAWS_OF_ALL = 5, 20


class FewShotSet:
    """Where the data has `enrol` and `query` folders, all classes at once is that one split."""

    def __init__(self, data: Path, splits: Path | None, part: Part, per_class: int | None = None) -> None:
        given = (data / "enrol").is_dir() and (data / "query").is_dir()
        examples = [*read_classes(data / "enrol"), *read_classes(data / "query")] if given else []
        classes = sets.at_most(sets.by_class(examples) if given else sets.read_part(data, splits, part), per_class)
        self.paths = [path for each in classes.values() for path in each]
        self.classes = np.arange(len(classes)).repeat(list(map(len, classes.values())))
        self._enrolled = np.array([path.is_relative_to(data / "enrol") for path in self.paths]) if given else None

    def keep(self, places: list[int]) -> None:
        self.paths, self.classes = [self.paths[place] for place in places], self.classes[places]
        self._enrolled = None if self._enrolled is None else self._enrolled[places]

    def all_at_once(self, shots: int) -> list[Episode]:
        if self._enrolled is None:
            return list(episodes(self.classes, ways=None, shots=shots, count=_DRAWS_OF_ALL))
        taught, own = np.unique(self.classes[self._enrolled], return_inverse=True)
        asked = np.flatnonzero(~self._enrolled & np.isin(self.classes, taught))
        return [Episode(np.flatnonzero(self._enrolled), own, asked, np.searchsorted(taught, self.classes[asked]))]

    def trials(self, shots: int, count: int) -> dict[str, list[Episode]]:
        ways = min(_WAYS, len(np.unique(self.classes)))
        return {f"all {len(np.unique(self.classes))} classes at once": self.all_at_once(shots)} | {
            f"{ways}-way {each}-shot": list(episodes(self.classes, ways=ways, shots=each, count=count))
            for each in sorted({1, shots})
        }


def evaluate_few_shot(model: ModelInfo, data: FewShotSet, embed: Embed, *, shots: int, count: int) -> Evaluation:
    embedded, kernel = embed_files(data.paths, embed), model.build_kernel()
    data.keep(embedded.places)
    scorer, points, figures = as_a_gallery(kernel, model.detail_from), kernel.restore(embedded.embeddings), []
    for name, drawn in data.trials(shots, count).items():
        if len(drawn) > 1:
            figures.append(mean_figure(name, accuracies(scorer, points, drawn)))
        else:
            support, classes, queries, truth = drawn[0]
            right = scorer(points[support], classes, points[queries]).argmax(axis=1) == truth
            figures += share(name, np.bincount(truth, right), np.bincount(truth))
    return Evaluation(images=len(points), groups=0, figures=tuple(figures), unread=embedded.unread)


def evaluate_zero_shot(
    model: ModelInfo,
    data: Path,
    lists: Path | None,
    embed: Embed,
    place: Callable[[list[dict[str, float]]], Embeddings],
) -> Evaluation:
    """Every class competes by its attributes alone."""
    source, kernel = read_zero_shot(data, lists), model.build_kernel()
    if model.attributes is None or set(model.attributes.seen) & set(
        np.array(source.class_names)[~source.seen].tolist()
    ):
        raise DataError(f"The model {model.name} was trained on a class that {data} counts as unseen.")
    samples, truth, unread = source.samples[source.in_test], source.classes[source.in_test], list[Failure]()
    if source.has_images:
        embeddings, readable, unread = embed_files(samples.tolist(), embed)
        points: NDArray[np.float32] = kernel.restore(embeddings)
        truth = truth[readable]
    elif model.reads_images:
        raise DataError(f"The model {model.name} was trained on images, and cannot read another backbone's features.")
    else:
        points = kernel.points(unit(samples))
    placed = place([dict(zip(source.attribute_names, row, strict=True)) for row in source.attributes.tolist()])
    described = np.array([each.embedding for each in placed.results if isinstance(each, Embedding)], np.float32)
    seen = np.isin(source.class_names, model.attributes.seen)
    figures = zero_shot_figures(
        kernel.logits(points, kernel.restore(described)), truth, seen, model.attributes.seen_bias
    )
    return Evaluation(images=len(truth), groups=len(np.unique(truth)), figures=figures, unread=unread)
