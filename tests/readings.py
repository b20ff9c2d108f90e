"""Made-up readings of fields, so that the tests of reviews and labs depend on no model's scores."""

import numpy as np
from PIL import Image
from scipy.special import expit

from curvelens.models.images.sources import ImageSource
from curvelens.serving.malaria.diagnosis import Basis
from curvelens.serving.malaria.evidence import NEW_LAB_TESTS
from curvelens.serving.malaria.fields.features import CellFeatures
from curvelens.serving.malaria.fields.reader import FieldReader, ReadField
from curvelens.serving.malaria.queue import QUEUE_SIZE
from curvelens.serving.malaria.results import Cell, FieldReading

RELEASED = {"read_at": 0, "model": "malaria", "model_hash": "made up", "flag_threshold": 0.5}
RELEASED |= {"near_miss_threshold": 0.02, "near_miss_rate": 0.01, "sensitivity": 0.8, "false_alarm_rate": 0.0025}
"""A basis as releases up to 0.4 stored it."""
BASIS = Basis(**RELEASED | {"near_miss_rate": None, "queue_size": QUEUE_SIZE, "tests": NEW_LAB_TESTS})

CELLS, SUSPECTS, SIDE = 200, 20, 400
_KINDS = dict(zip(("healthy", "parasite", "dirt"), np.eye(3, 128), strict=True))


def reading(probabilities, seed=0, **more):
    """A field whose cells lie at random, so that only fields of one seed overlap. A flagged cell is a ring."""
    centres = np.random.default_rng(seed).uniform(0, SIDE, (len(probabilities), 2)).tolist()
    cells = [
        Cell(
            x=x,
            y=y,
            diameter=12,
            probability=p,
            flagged=p >= 0.5,
            infected=p >= 0.5,
            stage="ring" if p >= 0.5 else None,
        )
        for (x, y), p in zip(centres, probabilities, strict=True)
    ]
    return FieldReading(name=f"field {seed}", width=SIDE, height=SIDE, cells=cells, **more)


def photos(seeds, parasites=0, dirt=0, *, alike=False):
    """Photos for `use_made_up_model`. Their first cells are parasites, and the next are dirt.

    The model scores those two alike, but its embeddings tell them apart unless `alike`.
    """
    return [ImageSource.from_bytes(f"{seed} {parasites} {dirt} {alike:d}".encode(), f"{seed}.jpg") for seed in seeds]


def use_made_up_model(monkeypatch):
    monkeypatch.setattr(FieldReader, "read", lambda _, source: _read(*map(int, source.read().split())))
    monkeypatch.setattr(Basis, "of", lambda model: BASIS.model_copy(update={"model_hash": model.bundle.hash}))


def _read(seed, parasites, dirt, alike):
    rng, marks = np.random.default_rng([seed, 1]), parasites + dirt
    odds = np.concatenate([rng.normal(0.3, 1, marks), np.sort(rng.normal(-9, 1, CELLS - marks))[::-1]])
    kinds = ["parasite"] * parasites + ["parasite" if alike else "dirt"] * dirt + ["healthy"] * (SUSPECTS - marks)
    points = np.array([_KINDS[kind] for kind in kinds]) + rng.normal(0, 0.03, (SUSPECTS, 128))
    embeddings = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    image = Image.new("RGB", (SIDE, SIDE), "pink")
    return ReadField(reading(expit(odds).tolist(), seed), image, CellFeatures(np.arange(SUSPECTS), embeddings))


def clear(backend, slide):
    """Say that none of the queue's undecided cells is a parasite."""
    return backend.slides.decide_sheet(slide.id, list(map(slide.address, slide.cells_to_check())), "healthy")


def review(backend, slide, parasites):
    """Decide the whole queue truly, on a slide of `photos` with this many parasites each."""
    while slide.queue_remaining:
        if found := [
            slide.address(each) for each in slide.cells_to_check() if each.place < parasites and not each.cell.decision
        ]:
            slide = backend.slides.decide_sheet(slide.id, found, "infected")
        else:
            slide = clear(backend, slide)
    return slide
