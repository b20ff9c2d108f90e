"""Audits person crops, and splits them by identity into training and validation parts."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from curvelens.models.errors import DataError
from curvelens.training.data.audit import Audit, audit
from curvelens.training.data.cache import Cache
from curvelens.training.data.examples import Example, Parts
from curvelens.training.tasks.reid.data import NOBODY, UNKNOWN_CAMERA, Crop, Identities, caveat_note, read_people

_MOST_VALIDATION_CROPS = 1500  # Bounds the cost of validating each epoch. A judgement.


def audit_people(data: Path, cache: Cache) -> tuple[Audit, list[Crop]]:
    """Return the audit, and the readable crops of known people outside the test part."""

    def run_audit() -> tuple[Audit, list[Crop]]:
        given, notes = read_people(data)
        if not given.keys() & {"train", None}:
            raise DataError(f"{data} has no training part.")
        usable = (crop for part in (None, "train", "val") for crop in given.get(part, ()))
        crops = {crop.path: crop for crop in usable if crop.person != NOBODY}
        parts: Parts = {"train": [Example(path, crop.person, str(path)) for path, crop in crops.items()]}
        if tested := [*given.get("gallery", ()), *given.get("query", ())]:
            parts["test"] = [Example(crop.path, "", str(crop.path)) for crop in tested]
        if caveat := Identities.of(list(crops.values())).caveat:
            notes.append(caveat_note(caveat))
        found = audit(parts, cache, notes, classes="people")
        return found, [crops[example.path] for example in found.parts["train"]]

    return cache.memoise(("people", data), run_audit)


def training_crops(crops: Sequence[Crop], val_share: float, seed: int) -> tuple[list[Crop], list[Crop]]:
    """Return training and validation crops of different people. A validation person must have a true match."""
    cameras_of = defaultdict(list)
    for crop in crops:
        cameras_of[crop.person].append(crop.camera)
    twice = sorted(
        person
        for person, cameras in cameras_of.items()
        if len(set(cameras)) > 1 or (len(cameras) > 1 and cameras[0] == UNKNOWN_CAMERA)
    )
    if len(cameras_of) < 4 or len(twice) < 2:
        found = f"The data has {len(cameras_of)}, and {len(twice)} such."
        raise DataError(f"Training needs at least four people, two of them seen twice, in two cameras. {found}")
    most = _MOST_VALIDATION_CROPS * len(cameras_of) // len(crops)
    count = min(max(2, min(round(val_share * len(cameras_of)), most)), len(cameras_of) - 2)
    held = set(np.random.default_rng(seed).permutation(twice)[:count])
    return [crop for crop in crops if crop.person not in held], [crop for crop in crops if crop.person in held]
