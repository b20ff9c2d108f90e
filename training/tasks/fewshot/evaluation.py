"""Evaluates a gallery's few-shot classifier on episodes of a model's embeddings."""

from pathlib import Path

import numpy as np

from curvelens.training.data.examples import Part
from curvelens.training.data.folders import read_classes
from curvelens.training.engine.evaluation import Evaluation, EvaluationRequest, Evaluator, embed_files
from curvelens.training.engine.intervals import share
from curvelens.training.tasks.fewshot.data import at_most, by_class, read_part
from curvelens.training.tasks.fewshot.episodes import Episode, accuracies, episodes, gallery_scorer, mean_metric

_WAYS = 5  # As is customary in few-shot benchmarks.
_ALL_CLASS_EPISODES = 20  # A judgement: each one already queries every image outside its support set.


class FewShotSet:
    """The images to evaluate on. `enrol` and `query` folders, if present, fix the episode with all classes."""

    def __init__(self, data: Path, splits: Path | None, part: Part, per_class: int | None = None) -> None:
        given = (data / "enrol").is_dir() and (data / "query").is_dir()
        examples = [*read_classes(data / "enrol"), *read_classes(data / "query")] if given else []
        classes = at_most(by_class(examples) if given else read_part(data, splits, part), per_class)
        self.paths = [path for each in classes.values() for path in each]
        self.classes = np.arange(len(classes)).repeat(list(map(len, classes.values())))
        self._enrolled = np.array([path.is_relative_to(data / "enrol") for path in self.paths]) if given else None

    def keep(self, indices: list[int]) -> None:
        self.paths, self.classes = [self.paths[index] for index in indices], self.classes[indices]
        self._enrolled = None if self._enrolled is None else self._enrolled[indices]

    def all_at_once(self, shots: int) -> list[Episode]:
        if self._enrolled is None:
            return list(episodes(self.classes, ways=None, shots=shots, count=_ALL_CLASS_EPISODES))
        enrolled, own = np.unique(self.classes[self._enrolled], return_inverse=True)
        queries = np.flatnonzero(~self._enrolled & np.isin(self.classes, enrolled))
        return [Episode(np.flatnonzero(self._enrolled), own, queries, np.searchsorted(enrolled, self.classes[queries]))]

    def trials(self, shots: int, count: int) -> dict[str, list[Episode]]:
        ways = min(_WAYS, len(np.unique(self.classes)))
        return {f"all {len(np.unique(self.classes))} classes at once": self.all_at_once(shots)} | {
            f"{ways}-way {each}-shot": list(episodes(self.classes, ways=ways, shots=each, count=count))
            for each in sorted({1, shots})
        }


def _evaluate(request: EvaluationRequest) -> Evaluation:
    model, data = request.model, FewShotSet(request.data, request.splits, request.split, request.per_class)
    embedded, kernel = embed_files(data.paths, request.embed), model.build_kernel()
    data.keep(embedded.indices)
    scorer, points, metrics = gallery_scorer(kernel, model.detail_from), kernel.restore(embedded.embeddings), []
    for name, drawn in data.trials(request.shots or 5, request.episodes).items():
        if len(drawn) > 1:
            metrics.append(mean_metric(name, accuracies(scorer, points, drawn)))
        else:
            support, classes, queries, truth = drawn[0]
            right = scorer(points[support], classes, points[queries]).argmax(axis=1) == truth
            metrics += share(name, np.bincount(truth, right), np.bincount(truth))
    return Evaluation(images=len(points), groups=0, figures=tuple(metrics), unread=embedded.unread)


EVALUATOR = Evaluator(lambda request: bool(request.shots) or request.model.recipe.get("task") == "fewshot", _evaluate)
