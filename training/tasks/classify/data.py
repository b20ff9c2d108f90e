"""Loads a classifier's data: audits it, splits it, and reads the training and validation images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curvelens.models.errors import DataError
from curvelens.training.data.audit import Audit, audit
from curvelens.training.data.cache import Cache
from curvelens.training.data.disk_array import DiskArray
from curvelens.training.data.examples import Example, Parts, hold_out
from curvelens.training.data.folders import example_group, given_parts, read_classes, read_data, unused_notes
from curvelens.training.tasks.classify.settings import ClassifyRecipe

Reader = Callable[[Sequence[Path]], DiskArray]
"""Returns the model's inputs for some files: their pixels, or a frozen backbone's features."""


@dataclass(frozen=True)
class LabelledImages:
    paths: list[Path]
    inputs: DiskArray
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def of(
        cls, examples: Sequence[Example], names: Sequence[str], pool: Sequence[Path], rows: DiskArray
    ) -> LabelledImages:
        """Select the examples' rows from `rows`, which were read from the files in `pool`."""
        row_of = {pool[index]: row for row, index in enumerate(rows.indices.tolist())}
        label_of, group_of = {name: index for index, name in enumerate(names)}, dict[str, int]()
        kept = [example for example in examples if example.path in row_of]
        return cls(
            [example.path for example in kept],
            rows.subset(np.array([row_of[example.path] for example in kept], np.intp)),
            np.array([label_of[example.label] for example in kept], np.int64),
            np.array([group_of.setdefault(example.group, len(group_of)) for example in kept], np.int64),
        )

    def joined(self, other: LabelledImages) -> LabelledImages:
        """Concatenate two parts that were read from the same pool."""
        inputs = replace(self.inputs, indices=np.r_[self.inputs.indices, other.inputs.indices])
        groups = np.r_[self.groups, other.groups + len(self)]
        return LabelledImages(self.paths + other.paths, inputs, np.r_[self.labels, other.labels], groups)


@dataclass(frozen=True)
class LabelledData:
    names: tuple[str, ...]
    train: LabelledImages
    val: LabelledImages


def audit_classes(recipe: ClassifyRecipe, root: Path, cache: Cache) -> Audit:
    data, source = recipe.data, root / recipe.data.classes

    def run_audit() -> Audit:
        parts = given_parts(source, data.group_pattern, data.splits and root / data.splits)
        if parts is not None and "train" not in parts:
            raise DataError(f"{source} has no training part.")
        if parts is None and recipe.task == "distil":  # A teacher needs no labels.
            examples = [
                Example(each.path, each.label or each.path.parent.name, example_group(each, data.group_pattern))
                for each in read_data(source).samples
            ]
            return audit({"train": examples}, cache)
        return audit(parts or {"train": read_classes(source, data.group_pattern)}, cache, unused_notes(source))

    return cache.memoise((source, data.group_pattern, data.splits, recipe.task), run_audit)


def split(recipe: ClassifyRecipe, found: Audit) -> Parts:
    """Keep the data's own split, and draw any missing part by group from the recipe's seed."""
    parts = dict(found.parts)
    seed = recipe.data.split_seed(recipe.seed)
    if set(parts) == {"train"}:
        parts["train"], parts["test"] = hold_out(parts["train"], recipe.data.test_share, seed)
    if not parts.get("val"):
        parts["train"], parts["val"] = hold_out(parts["train"], recipe.data.val_share, seed)
    return parts


def class_names(found: Audit) -> tuple[str, ...]:
    return tuple(sorted({example.label for example in found.parts["train"]}, key=lambda name: (name.casefold(), name)))


def load_classes(recipe: ClassifyRecipe, found: Audit, read: Reader, *, fewest: int = 2) -> LabelledData:
    parts = split(recipe, found)
    names = class_names(found)
    if len(names) < fewest:
        raise DataError(f"Training needs at least two classes with readable images, and the data has {len(names)}.")
    if unseen := {example.label for example in parts["val"]} - set(names):
        raise DataError(f"The class {min(unseen)} is in the validation part but not in the training part.")
    if not parts["val"] or len(parts["train"]) < 2:
        raise DataError("The data has too few different images, or groups, to hold some out for validation.")
    rows = read(found.pool)
    return LabelledData(names, *(LabelledImages.of(parts[part], names, found.pool, rows) for part in ("train", "val")))
