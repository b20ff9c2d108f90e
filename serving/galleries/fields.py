"""Names, labels, metadata and vectors as users give them, checked and made uniform."""

import base64
import json
import unicodedata
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, PlainSerializer, PlainValidator, WithJsonSchema

from curvelens.models.errors import InputError

_LONGEST_NAME, _LONGEST_LABEL, _MOST_METADATA_BYTES = 200, 2_000, 65_536  # Judgements, far above any ordinary use.
_TOO_MUCH = f"metadata, or a filter, holds at most {_MOST_METADATA_BYTES:,} bytes"


def checked_name(name: str) -> str:
    """Check that a gallery's name can be one segment of a URL."""
    has_control = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name[:_LONGEST_NAME])
    if not name.strip(". ") or "/" in name or len(name) > _LONGEST_NAME or has_control:
        rule = f"Use up to {_LONGEST_NAME} characters, not only dots, with no slash and no control character."
        raise InputError(f"{name[:_LONGEST_NAME]!r} cannot name a gallery. {rule}")
    return name


def label_key(label: str) -> str:
    """Normalise a label, so that those that differ only in letter case, outer spaces or Unicode form are equal."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", label.strip()).casefold())


def _tidy_label(label: str) -> str | None:
    if "\0" in label:
        raise ValueError("a label cannot hold the NUL character")
    return label.strip() or None


def _storable(metadata: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if len(json.dumps(metadata, ensure_ascii=False, allow_nan=False).encode()) > _MOST_METADATA_BYTES:
        raise ValueError(_TOO_MUCH)
    return metadata


def from_text(value: object) -> object:
    """Parse JSON that has come as text, as it does in a form or a query string."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise ValueError(f"this is not JSON ({error})") from error


def _from_short_text(value: object) -> object:
    """Refuse long text without parsing it. The factor of 8 leaves room for escapes and spaces."""
    if isinstance(value, str) and len(value) > 8 * _MOST_METADATA_BYTES:
        raise ValueError(_TOO_MUCH)
    return from_text(value)


def _vector(value: Any) -> NDArray[np.float32]:
    try:
        with np.errstate(over="ignore"):
            given = np.frombuffer(base64.b64decode(value, validate=True), "<f4") if isinstance(value, str) else value
            vector = np.asarray(given, np.float32)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError("a vector is a list of numbers, or float32 in base64") from error
    if vector.ndim != 1:
        raise ValueError("a vector is one flat list of numbers")
    return vector


Label = Annotated[str, Field(max_length=_LONGEST_LABEL, coerce_numbers_to_str=True), AfterValidator(_tidy_label)]
Metadata = Annotated[dict[str, JsonValue], AfterValidator(_storable), BeforeValidator(_from_short_text)]
Filter = Metadata
Vector = Annotated[
    Any,
    PlainValidator(_vector),
    PlainSerializer(lambda vector: base64.b64encode(vector.astype("<f4").tobytes()).decode(), when_used="json"),
    WithJsonSchema({"anyOf": [{"type": "array", "items": {"type": "number"}}, {"type": "string", "format": "byte"}]}),
]
AttributeRow = dict[str, Annotated[float, Field(gt=-1e15, lt=1e15)]]
Fraction = Annotated[float, Field(ge=0, le=1)]
