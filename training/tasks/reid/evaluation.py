"""How well a model finds people again."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from PIL import Image

from curvelens.models.errors import DataError
from curvelens.models.geometry.kernels import Kernel
from curvelens.serving.results import Failure
from curvelens.training.engine.evaluation import Embed, Evaluation, EvaluationRequest, Evaluator, embed_files
from curvelens.training.tasks.reid.data import Crop, Identities, caveat_note, read_people
from curvelens.training.tasks.reid.picture import ranked_sheet
from curvelens.training.tasks.reid.ranking import Embedded, ranking_figures, rankings

_ROWS_PICTURED = 12


class PeopleEvaluation(Evaluation):
    """`caveat` is set where the figures are not cross-camera ones. `notes` say so too, and how the data was read."""

    caveat: str | None
    notes: list[str]


@dataclass
class _Part:
    crops: list[Crop]
    embedded: Embedded
    unread: list[Failure]


class PeopleTrial:
    """`query` against `gallery` where the data has them, and otherwise each crop against all the others."""

    def __init__(self, data: Path, kernel: Kernel, embed: Embed, *, rerank: bool) -> None:
        parts, self._notes = read_people(data)
        if not (gallery := parts.get("gallery") or parts.get(None)):
            raise DataError(f"{data} has no gallery or test part. To score one of its folders, name that folder.")
        self._kernel, self._rerank = kernel, rerank
        self._gallery = _embedded(gallery, embed)
        self._queries = _embedded(parts["query"], embed) if "query" in parts else self._gallery

    def evaluation(self) -> PeopleEvaluation:
        queries, gallery = self._queries, self._gallery
        caveat = Identities.of(gallery.crops + ([] if queries is gallery else queries.crops)).caveat
        return PeopleEvaluation(
            caveat=caveat,
            notes=self._notes + ([caveat_note(caveat)] if caveat else []),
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
    embeddings, indices, unread = embed_files([crop.path for crop in crops], embed)
    read = [crops[place] for place in indices]
    return _Part(read, Embedded(embeddings, Identities.of(read)), unread)


def _evaluate(request: EvaluationRequest) -> Evaluation:
    trial = PeopleTrial(request.data, request.model.build_kernel(), request.embed, rerank=request.rerank)
    if request.picture:
        trial.picture().save(request.picture, "PNG")
    return trial.evaluation()


EVALUATOR = Evaluator(lambda request: not request.model.labels, _evaluate, ranks=True)
