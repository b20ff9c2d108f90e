"""Galleries whose vectors version 1 of the decoder made."""

import io
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import insert, select

from curvelens.models.images.sources import ImageSource
from curvelens.models.progress import no_progress
from curvelens.serving.galleries.index.ivfpq.lists import IvfPqIndex, train_quantiser
from curvelens.serving.galleries.options import ImageSearch, ItemPaging
from curvelens.serving.galleries.storage.rows import as_matrix
from curvelens.serving.inference.engine import Engine
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.serving.store.backup import restore_backup
from curvelens.serving.store.tables import CodeRow, GalleryRow, IndexRow, ItemRow, OriginalRow, VectorRow

FROZEN = Path(__file__).with_name("decoder-1")
CHANGED = {"circle", "square", "channels", "hot pixel"}


@pytest.fixture
def old(tmp_path):
    shutil.copyfile(FROZEN / "curvelens.sqlite", (settings := Settings(home=tmp_path / "old", database=None)).store)
    with Service(settings) as service:
        yield service


@pytest.fixture
def embedded(monkeypatch):
    """The bytes of every image that any service embeds."""
    seen, vectors = [], Engine.vectors

    def watched(self, model, images):
        seen.extend(image.read() for image in images)
        return vectors(self, model, images)

    monkeypatch.setattr(Engine, "vectors", watched)
    return seen


def stored(service, column):
    with service.database().reading() as session:
        return dict(session.execute(select(ItemRow.label, column).join(column.class_)).all())


def assert_matches_at_once_and_is_updated_by_maintenance(service):
    before, originals = stored(service, VectorRow.vector), stored(service, OriginalRow.content)
    del originals["cut off"]
    queries = [ImageSource.from_bytes(content) for content in originals.values()]
    best = [found.hits[0] for found in service.search.by_images("g", queries, ImageSearch()).results]
    assert [hit.label for hit in best] == list(originals)
    shown = {hit.label: service.items.get("g", hit.id).vector for hit in best}
    assert stored(service, VectorRow.vector) == before
    service.galleries.finish_upkeep("g")
    after = stored(service, VectorRow.vector)
    vectors = service.embed("tiny", queries).results
    for label, fresh in zip(originals, vectors, strict=True):
        assert as_matrix([after[label]])[0] == pytest.approx(fresh.embedding, abs=1e-4)
        assert shown[label] == pytest.approx(fresh.embedding, abs=1e-4)
    assert {label for label in before if before[label] != after[label]} - {"plain tiff"} == CHANGED


@pytest.fixture(autouse=True)
def _tiny(service, old):
    for each in (service, old):
        each.catalogue.add(FROZEN.with_name("0.3.0") / "tiny")


def test_a_store_matches_from_its_first_answer(old):
    assert old.items.page("g", ItemPaging()).total == 8  # Leaves a cache of the old gallery behind.
    assert_matches_at_once_and_is_updated_by_maintenance(old)


@pytest.mark.parametrize("form", ["backup", "archive", "archive exported again"])
def test_a_backup_and_an_archive_are_updated(form, either_store, service, old, tmp_path):
    if form == "backup":
        restore_backup(service.database(), service.catalogue, FROZEN / "backup", tmp_path, no_progress)
    else:
        archive = io.BytesIO((FROZEN / "gallery.zip").read_bytes())
        if form != "archive":
            old.galleries.export_archive("g", archive := io.BytesIO())
        service.galleries.import_archive(None, archive)
    assert_matches_at_once_and_is_updated_by_maintenance(service)


def test_only_suspect_images_are_embedded_and_only_once(old, service, embedded):
    labels = {content: label for label, content in stored(old, OriginalRow.content).items()}
    old.galleries.finish_upkeep("g")
    old.galleries.export_archive("g", archive := io.BytesIO())
    service.galleries.import_archive(None, archive)
    with Service(old.settings) as later:
        for each in (later, service):
            each.galleries.calibration("g")
    assert sorted(labels[content] for content in embedded) == sorted([*CHANGED, "plain tiff", "cut off"])


def test_it_goes_on_after_an_interruption_while_others_work_at_it(old, embedded, monkeypatch):
    monkeypatch.setattr("curvelens.serving.galleries.redecoding._HEADS_AT_ONCE", 2)
    before, circle = stored(old, VectorRow.vector), stored(old, OriginalRow.content)["circle"]

    def interrupt(doing, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        old.galleries.finish_upkeep("g", interrupt)
    with Service(old.settings) as other, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: each.galleries.calibration("g"), 2 * [old, other]))
    after = stored(old, VectorRow.vector)
    assert {label for label in before if before[label] != after[label]} - {"plain tiff"} == CHANGED
    assert embedded.count(circle) == 1


def test_an_item_that_is_erased_meanwhile_stays_erased(old):
    items = old.items.page("g", ItemPaging(label="circle")).items
    old.galleries.finish_upkeep("g", lambda *_: items and old.items.delete("g", [items.pop().id]))
    assert len(stored(old, VectorRow.vector)) == old.galleries.get("g").size == 7


def test_codes_and_calibration_follow_the_vectors(old):
    kernel = old.model("tiny").kernel
    sample = kernel.embed(np.random.default_rng(0).normal(0, 0.1, (700, 12)).astype(np.float32))
    index = IvfPqIndex(kernel, quantiser := train_quantiser(kernel, sample, 2))

    def codes(session):
        keys, vectors = zip(*session.execute(select(VectorRow.key, VectorRow.vector)), strict=True)
        return dict(zip(keys, index.encode(as_matrix(vectors)), strict=True))

    with old.database().writing() as session:
        gallery = session.scalars(select(GalleryRow)).one()
        session.add(IndexRow(id=1, gallery_id=gallery.id, size=8, last_number=8, quantiser=quantiser))
        before, strangers = codes(session), gallery.calibration["stranger_scores"]
        session.execute(insert(CodeRow), [{"key": key, "index_id": 1, "code": code} for key, code in before.items()])
    assert old.galleries.calibration("g").stranger_scores != strangers
    with old.database().reading() as session:
        assert dict(session.execute(select(CodeRow.key, CodeRow.code)).all()) == codes(session) != before
