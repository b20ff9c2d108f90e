"""Which of a folder's images an evaluation scores."""

import re
from pathlib import Path

from curvelens.models.errors import DataError
from curvelens.models.images.sources import find_images
from curvelens.serving.inference.results import ModelInfo
from curvelens.training.data.examples import Example, Part
from curvelens.training.data.folders import given_parts, read_classes
from curvelens.training.evaluation.classification import true_labels
from curvelens.training.smears.marks import MARKS_FILE


def marked_fields(data: Path, part: Part) -> Path | None:
    return next((folder for folder in (data, data / part) if (folder / MARKS_FILE).is_file()), None)


def examples_to_score(
    data: Path, model: ModelInfo, part: Part, *, splits: Path | None, group_pattern: str | None
) -> list[Example]:
    """One part of data that comes in parts, and all of data that does not."""
    try:
        pattern = re.compile(group_pattern) if group_pattern else _own_pattern(model, data)
    except re.error as error:
        raise DataError(f"The group pattern {group_pattern} is no regular expression: {error}.") from error
    parts = given_parts(data, pattern, splits) or {part: read_classes(data, pattern)}
    if part not in parts:
        raise DataError(f"{data} has no {part} part. Choose one of {', '.join(parts)} with --split.")
    true_labels(model.labels, parts[part])  # Refuses a stray folder before the work is done.
    return parts[part]


def _own_pattern(model: ModelInfo, data: Path) -> re.Pattern[str] | None:
    """The pattern that the model was trained with, if these files are named that way."""
    pattern = model.recipe.get("data", {}).get("group_pattern")
    if pattern and any(re.search(pattern, path.name) for path in find_images([data])):
        return re.compile(pattern)
    return None
