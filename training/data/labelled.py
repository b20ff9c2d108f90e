"""The training and validation images that a recipe names, decoded and labelled."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from curvelens.models.errors import DataError
from curvelens.models.images.decode import Pixels
from curvelens.training.data.arrays import decoded
from curvelens.training.data.folders import Example, Parts, given_parts, hold_out, read_classes
from curvelens.training.settings.classify import ClassifyRecipe


@dataclass(frozen=True)
class LabelledImages:
    pixels: Pixels
    labels: NDArray[np.int64]
    groups: NDArray[np.str_]

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    train: LabelledImages
    val: LabelledImages


def split(recipe: ClassifyRecipe, root: Path) -> Parts:
    """The data's own split where it has one. What is missing is drawn by group, from the recipe's seed."""
    data, folder = recipe.data, root / recipe.data.classes
    parts = given_parts(folder, data.group_pattern, data.splits and root / data.splits)
    if parts is None:
        rest, test = hold_out(read_classes(folder, data.group_pattern), data.test_share, recipe.seed)
        parts = {"train": rest, "test": test}
    if "train" not in parts:
        raise DataError(f"{folder} has no training part.")
    if "val" not in parts:
        parts["train"], parts["val"] = hold_out(parts["train"], data.val_share, recipe.seed)
    return parts


def load_classes(recipe: ClassifyRecipe, root: Path, cache: Path) -> Classes:
    parts = split(recipe, root)
    names = tuple(sorted({example.label for example in parts["train"]}, key=str.casefold))
    if len(names) < 2:
        raise DataError(f"Training needs at least two classes, and {root} has only {names[0]}.")
    if unseen := {example.label for example in parts["val"]} - set(names):
        raise DataError(f"The class {min(unseen)} is in the validation part but not in the training part.")

    def load(examples: list[Example]) -> LabelledImages:
        pixels, places = decoded([example.path for example in examples], recipe.model.input_size, cache)
        kept = [examples[place] for place in places]
        labels = np.array([names.index(example.label) for example in kept], dtype=np.int64)
        return LabelledImages(pixels, labels, np.array([example.group for example in kept]))

    if not parts["val"] or not len(val := load(parts["val"])) or len(train := load(parts["train"])) < 2:
        raise DataError(f"{root} has too few readable images, or groups, to hold some out for validation.")
    return Classes(names, train, val)
