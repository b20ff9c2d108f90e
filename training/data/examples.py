"""Labelled examples, and their split into training, validation and test parts."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from curvelens.models.errors import DataError

Part = Literal["train", "val", "test"]


@dataclass(frozen=True, slots=True)
class Example:
    """A labelled image. `group` is its patient, slide or the like, or else the image's own path."""

    path: Path
    label: str
    group: str


Parts = dict[Part, list[Example]]


def hold_out(examples: list[Example], share: float, seed: int) -> tuple[list[Example], list[Example]]:
    """Return (kept, held out): a split by group, stratified by each group's set of labels."""
    labels_of: dict[str, set[str]] = defaultdict(set)
    for example in examples:
        labels_of[example.group].add(example.label)
    strata: dict[frozenset[str], list[str]] = defaultdict(list)
    for group, labels in labels_of.items():
        strata[frozenset(labels)].append(group)

    rng = np.random.default_rng(seed)
    held: set[str] = set()
    for groups in strata.values():
        count = min(max(round(share * len(groups)), share > 0), len(groups) - 1)
        held.update(groups[index] for index in rng.permutation(len(groups))[:count])
    if share and not held:  # Every stratum has one group. Hold out one whose labels all remain in training.
        groups_with = Counter(label for mix in strata for label in mix)
        held.update([groups[0] for mix, groups in strata.items() if all(groups_with[each] > 1 for each in mix)][:1])
    return [each for each in examples if each.group not in held], [each for each in examples if each.group in held]


def check_no_overlap(parts: Parts) -> None:
    part_of: dict[str, Part] = {}
    for part, examples in parts.items():
        for example in examples:
            if (first := part_of.setdefault(example.group, part)) != part:
                group = "image" if example.group == str(example.path) else f"group {example.group} of"
                raise DataError(f"The {group} {example.path.name} is in both {first} and {part}. Keep it in one.")
