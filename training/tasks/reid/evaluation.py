"""Evaluates a re-identification model by its rankings: CMC ranks, mAP and mINP."""

from itertools import islice
from pathlib import Path

from curvelens.models.errors import DataError
from curvelens.models.geometry.kernels import Kernel
from curvelens.serving.results import Failure
from curvelens.training.data.disk_array import stride
from curvelens.training.engine.evaluation import Embed, Evaluation, EvaluationRequest, Evaluator, embed_files
from curvelens.training.tasks.reid.data import Crop, Identities, caveat_note, read_people
from curvelens.training.tasks.reid.picture import draw_rankings
from curvelens.training.tasks.reid.ranking import Embedded, ranking_metrics, rankings

_ROWS_PICTURED = 12


class ReidEvaluation(Evaluation):
    """An evaluation whose JSON includes the `caveat` and the `notes`, which other evaluations leave out."""

    caveat: str | None
    notes: list[str]


def evaluate_reid(
    data: Path, kernel: Kernel, embed: Embed, *, rerank: bool = False, picture: Path | None = None
) -> ReidEvaluation:
    """Rank `gallery` for each `query` if the data has those parts, and otherwise each crop against the rest."""
    (parts, notes), unread = read_people(data), list[Failure]()

    def embed_part(crops: list[Crop]) -> tuple[list[Crop], Embedded]:
        embeddings, indices, failures = embed_files([crop.path for crop in crops], embed)
        unread.extend(failures)
        readable = [crops[index] for index in indices]
        return readable, Embedded(embeddings, Identities.of(readable))

    if not (crops := parts.get("gallery") or parts.get(None)):
        raise DataError(f"{data} has no gallery or test part. To score one of its folders, name that folder.")
    gallery_crops, gallery = embed_part(crops)
    query_crops, queries = embed_part(parts["query"]) if "query" in parts else (gallery_crops, gallery)
    if picture:  # Of evenly spaced queries, so that the examples are not cherry-picked.
        step = stride(len(query_crops), _ROWS_PICTURED).step
        shown = islice(rankings(kernel, queries, gallery, rerank=rerank), 0, None, step)
        draw_rankings(shown, query_crops, gallery_crops).save(picture, "PNG")
    caveat = Identities.of(gallery_crops + ([] if queries is gallery else query_crops)).caveat
    return ReidEvaluation(
        caveat=caveat,
        notes=notes + ([caveat_note(caveat)] if caveat else []),
        images=len(query_crops),
        groups=len({crop.person for crop in query_crops}),
        figures=tuple(ranking_metrics(kernel, queries, gallery, rerank=rerank)),
        unread=unread,
    )


def _evaluate(request: EvaluationRequest) -> Evaluation:
    kernel = request.model.build_kernel()
    return evaluate_reid(request.data, kernel, request.embed, rerank=request.rerank, picture=request.picture)


EVALUATOR = Evaluator(lambda request: not request.model.labels, _evaluate, ranks=True)
