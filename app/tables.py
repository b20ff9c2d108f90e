"""Results formatted as tables and sentences, which the command line and the pages share."""

import json
from collections.abc import Iterable, Sequence

import numpy as np

from curvelens.serving.csv_export import Table, Value
from curvelens.serving.galleries.results import Calibration, ClassReview, Doubt, Hit, Hits, IndexStatus, Item, Labelling
from curvelens.serving.inference.results import Classification, Embedding
from curvelens.serving.results import Failure, Warned

REFUSED = "This is not the kind of image that the model knows."


def classification_table(labels: Sequence[str], results: Sequence[Classification | Failure]) -> Table:
    def row(result: Classification | Failure) -> Sequence[Value]:
        if isinstance(result, Failure) or result.label is None:
            reason = result.error.message if isinstance(result, Failure) else REFUSED
            return result.name, *[None] * (2 + len(labels)), _note(result, reason)
        return result.name, result.label, result.confidence, *result.probabilities.values(), _note(result)

    return Table(("image", "label", "confidence", *(f"p({label})" for label in labels), "note"), map(row, results))


def embedding_table(results: Sequence[Embedding | Failure]) -> Table:
    size = max((len(result.embedding) for result in results if isinstance(result, Embedding)), default=0)

    def row(result: Embedding | Failure) -> Sequence[Value]:
        if isinstance(result, Failure):
            return result.name, *[None] * size, result.error.message
        return result.name, *result.embedding, _note(result)

    return Table(("image", *(f"e{place}" for place in range(size)), "note"), map(row, results))


def item_table(items: Sequence[Item]) -> Table:
    columns = _metadata_columns(items)
    return Table(("id", "label", "image", *columns), [_item_row(item, columns) for item in items])


def hit_table(results: Sequence[Hits | Failure]) -> Table:
    columns = _metadata_columns(hit for result in results if isinstance(result, Hits) for hit in result.hits)
    header = ("query", "rank", "score", "match", "id", "label", "image", *columns, "note")

    def rows(result: Hits | Failure) -> list[Sequence[Value]]:
        hits: list[Hit] = [] if isinstance(result, Failure) else result.hits
        return [
            (
                result.name,
                rank,
                hit.score,
                "yes" if hit.match else "no",
                *_item_row(hit, columns),
                _note(result) if rank == 1 else None,
            )
            for rank, hit in enumerate(hits, 1)
        ] or [(result.name, *[None] * (len(header) - 2), verdict(result))]

    return Table(header, [row for result in results for row in rows(result)])


def labelling_table(results: Sequence[Labelling | Failure]) -> Table:
    def row(result: Labelling | Failure) -> Sequence[Value]:
        if isinstance(result, Failure):
            return result.name, *[None] * 5, result.error.message
        best: list[Value] = [value for each in result.candidates[:2] for value in (each.label, each.score)]
        note = _note(result, "" if result.label else "None of these.")
        return result.name, result.label, *best, *[None] * (4 - len(best)), note

    return Table(("image", "label", "best", "score", "runner-up", "its score", "note"), map(row, results))


def advice(taught: ClassReview) -> str:
    confused = f"Taken for {', '.join(list(taught.confused_with)[:3])}. " * bool(taught.confused_with)
    return (confused + "Needs more photos." * taught.needs_more).strip()


def describe_doubt(doubt: Doubt) -> str:
    return f"It repeats {doubt.twin}." if doubt.twin else f"It looks more like {doubt.looks_like}."


def verdict(result: Hits | Failure) -> str:
    if isinstance(result, Failure):
        return result.error.message
    if result.found:
        text = f"Matches {result.hits[0].label or 'an item with no label'}."
    else:
        text = "Not in this gallery." if result.hits else "The gallery is empty, or no item passes the filter."
    return _note(result, text) or text


def describe_index(index: IndexStatus) -> str:
    kind = "exact" if index.kind == "exact" else f"compressed, finds {index.recall:.1%} of exact search's hits"
    return kind + "; an index is being built" * index.building


def describe_calibration(calibration: Calibration) -> str:
    if (threshold := calibration.threshold) is None:
        return "Nothing counts as a match yet: the gallery needs more labels, or a threshold set by hand."
    rate = f"for at most {100 * calibration.false_match_rate:.3g}% of searches for strangers to match"
    origin = {
        "override": "set by hand",
        "labels": f"fitted to {calibration.labels:,} of the gallery's labels {rate}",
        "model": f"the model's cautious guess {rate}. With more labels it is fitted to the gallery",
    }
    text = f"A match scores {threshold:.4f} or more: {origin[calibration.basis]}."
    if calibration.own_scores and calibration.stranger_scores:
        genuine, impostor = (
            np.mean(np.array(each) >= threshold) for each in (calibration.own_scores, calibration.stranger_scores)
        )
        text += f" Of the sampled items, {genuine:.0%} match their own label, and {impostor:.0%} a stranger."
    return text


def score_histogram(calibration: Calibration, bins: int) -> list[tuple[float, int, int]]:
    """List each bin's lower edge, and its counts of genuine (same label) and impostor scores."""
    if not (scores := [*calibration.own_scores, *calibration.stranger_scores]):
        return []
    edges = np.histogram_bin_edges(scores, bins)
    genuine, impostor = (
        np.histogram(each, edges)[0].tolist() for each in (calibration.own_scores, calibration.stranger_scores)
    )
    return list(zip(edges[:-1].tolist(), genuine, impostor, strict=True))


def _note(result: Warned | Failure, text: str = "") -> str | None:
    warnings = [] if isinstance(result, Failure) else [notice.message for notice in result.warnings]
    return " ".join([text, *warnings]).strip() or None


def _metadata_columns(items: Iterable[Item]) -> list[str]:
    return list(dict.fromkeys(key for item in items for key in item.metadata))


def _item_row(item: Item, columns: Sequence[str]) -> Sequence[Value]:
    values = (item.metadata.get(column) for column in columns)
    plain = (
        json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list | bool) else value for value in values
    )
    return item.id, item.label, item.name, *plain
