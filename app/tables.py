"""Classifications and embeddings as tables, for the terminal and for download."""

from collections.abc import Sequence

from curvelens.serving.results import Classification, Embedding, Failure
from curvelens.serving.spreadsheet import Table, Value

REFUSED = "This is not the kind of image that the model knows."


def classification_table(labels: Sequence[str], results: Sequence[Classification | Failure]) -> Table:
    def row(result: Classification | Failure) -> Sequence[Value]:
        if isinstance(result, Failure) or result.label is None:
            reason = result.error.message if isinstance(result, Failure) else REFUSED
            return result.name, *[None] * (2 + len(labels)), reason
        return result.name, result.label, result.confidence, *result.probabilities.values(), None

    return Table(("image", "label", "confidence", *(f"p({label})" for label in labels), "note"), map(row, results))


def embedding_table(results: Sequence[Embedding | Failure]) -> Table:
    size = max((len(result.embedding) for result in results if isinstance(result, Embedding)), default=0)

    def row(result: Embedding | Failure) -> Sequence[Value]:
        if isinstance(result, Failure):
            return result.name, *[None] * size, result.error.message
        return result.name, *result.embedding, None

    return Table(("image", *(f"e{place}" for place in range(size)), "note"), map(row, results))
