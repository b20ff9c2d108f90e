"""What a search may and may not do beside other searches and writers. Events order the threads, never the clock."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import Mock

import pytest
from sqlalchemy import select

from curvelens.models.errors import NotFoundError
from curvelens.models.progress import no_progress
from curvelens.serving.galleries import registry as registry_module
from curvelens.serving.galleries.index.filters import parse
from curvelens.serving.galleries.index.flat import Flat, FlatIndex
from curvelens.serving.galleries.matching import calibration
from curvelens.serving.galleries.options import Caption, ImageCaptions, ImageSearch, Query, VectorsToClassify
from curvelens.serving.galleries.registry import GalleryRegistry
from curvelens.serving.jobs import maintenance
from curvelens.serving.jobs.maintenance import Maintenance
from curvelens.serving.service import Service
from curvelens.serving.store.tables import GalleryRow
from tests.people import as_items, crop, on_the_sphere

VECTORS = on_the_sphere(12, 5)
PATIENCE = 60  # Reached only by a test that fails.


@pytest.fixture
def ids(service):
    service.galleries.create("g", "malaria")
    return [item.id for item in service.items.add_vectors("g", as_items(VECTORS[:50], 5))]


@pytest.fixture
def registry(service):
    return GalleryRegistry(service, service.database(), service.scratch)


def best(service, row, **options):
    return service.search.by_query("g", Query(vectors=[VECTORS[row]], **options)).results[0].hits[0]


def watch(monkeypatch, owner, name):
    calls, original = Mock(), getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls() and original(*arguments))
    return calls


@contextmanager
def another_writer(service):
    with service.database().writing(), ThreadPoolExecutor(1) as pool:
        yield lambda call: pool.submit(call).result(PATIENCE)


def test_searches_of_one_gallery_are_inside_the_index_at_once(service, ids, either_store, monkeypatch):
    best(service, 0)
    meeting, search = threading.Barrier(3, timeout=PATIENCE), FlatIndex.search
    monkeypatch.setattr(FlatIndex, "search", lambda *arguments: (meeting.wait(), search(*arguments))[1])
    with ThreadPoolExecutor(3) as pool:
        assert [hit.id for hit in pool.map(lambda row: best(service, row), range(3))] == ids[:3]


def test_a_first_search_neither_writes_nor_waits_for_a_writer(service, ids, either_store, monkeypatch):
    with another_writer(service) as beside_it:
        monkeypatch.setattr(service.database(), "writing", Mock(side_effect=AssertionError))
        assert beside_it(lambda: best(service, 7)).id == ids[7]
        answer = beside_it(lambda: service.classes.classify_vectors("g", VectorsToClassify(vectors=[VECTORS[7]])))
    assert answer.results[0].label == "p1"


def test_a_filtered_search_by_photo_takes_one_transaction(service, monkeypatch):
    service.galleries.create("g")
    service.items.add("g", [crop(1), crop(2)], ImageCaptions(metadata={"camera": 1}))
    service.search.by_images("g", [crop(1)], ImageSearch())
    service.items.add("g", [crop(3)], ImageCaptions(metadata={"camera": 2}))
    reading, writing = (watch(monkeypatch, service.database(), name) for name in ("reading", "writing"))
    (found,) = service.search.by_images("g", [crop(1)], ImageSearch(filter={"camera": 2})).results
    assert ([hit.name for hit in found.hits], reading.call_count, writing.call_count) == (["3-0.jpg"], 1, 0)


def test_a_photo_is_embedded_again_if_the_gallery_has_changed_its_model(service):
    service.galleries.create("g")
    (item,) = service.items.add("g", [crop(1)], ImageCaptions())
    service.search.by_images("g", [crop(1)], ImageSearch())
    service.galleries.reembed("g", "malaria")
    (hit,) = service.search.by_images("g", [crop(1)], ImageSearch()).results[0].hits
    assert (hit.id, hit.score) == (item.id, pytest.approx(1, abs=1e-3))


@pytest.mark.parametrize("either_store", ["postgresql"], indirect=True)  # A SQLite erasure waits for open readers.
def test_a_snapshot_keeps_its_revision_while_later_ones_share_its_index(service, ids, registry, either_store):
    where = parse({"camera": 2})
    with registry.snapshot("g") as earlier:
        (before,) = earlier.search(VECTORS[50:51], 60, where)
        service.items.add_vectors("g", as_items(VECTORS[50:], 5, 50))
        service.items.update("g", ids[8], Caption(metadata={"camera": 5}))
        service.items.delete("g", [ids[2]])
        with registry.snapshot("g") as later:
            (found,) = later.search(VECTORS[50:51], 60, where)
            assert sorted(item.metadata["row"] for item in later.items(found.keys)) == list(range(14, 60, 6))
            assert later.load_index() is earlier.load_index()
        assert earlier.search(VECTORS[50:51], 60, where)[0].keys.tolist() == before.keys.tolist()
        assert sorted(earlier.search(VECTORS[50:51], 60)[0].keys) == earlier.keys().tolist()


def test_an_addition_that_fails_half_way_leaves_no_trace_in_the_index(service, ids, monkeypatch):
    best(service, 0)
    (item,) = service.items.add_vectors("g", as_items(VECTORS[55:56], 5, 55))
    add = FlatIndex.add
    with monkeypatch.context() as patch:
        patch.setattr(FlatIndex, "add", lambda *arguments: add(*arguments) or 1 / 0)
        with pytest.raises(ZeroDivisionError):
            best(service, 55)
    assert best(service, 55).id == item.id


def test_maintenance_stores_the_calibration_that_a_search_fitted(service, ids, registry, monkeypatch):
    fits = watch(monkeypatch, calibration, "sample_statistics")
    with registry.snapshot("g") as snapshot:
        threshold = calibration.calibrated(snapshot).calibration.threshold
        assert snapshot.session.scalar(select(GalleryRow.calibration)) is None
    Maintenance(registry, no_progress).maintain_changed()
    with Service(service.settings) as other:
        assert other.search.by_query("g", Query(vectors=[VECTORS[0]])).threshold == threshold
    assert (fits.call_count, registry.to_maintain) == (1, set())


def test_closing_stores_the_calibration_unless_a_writer_is_busy(service, ids, either_store, monkeypatch):
    def command():
        with Service(service.settings) as other:
            best(other, 0)

    fits = watch(monkeypatch, calibration, "sample_statistics")
    with another_writer(service) as beside_it:
        beside_it(command)
    for _ in range(2):
        command()
    assert fits.call_count == 2


def test_a_fault_in_saving_does_not_fail_closing(service, ids, monkeypatch):
    monkeypatch.setattr(GalleryRegistry, "save", save := Mock(side_effect=OSError))
    with Service(service.settings) as other:
        best(other, 0)
    save.assert_called_once()


def test_one_gallerys_fault_does_not_stop_the_maintenance_of_the_others(service, monkeypatch):
    registry = fill(service, monkeypatch, 3, room_for=3)
    registry.to_maintain.update("012")
    monkeypatch.setattr(
        Maintenance, "maintain", maintain := Mock(side_effect=[NotFoundError("gone"), MemoryError, True])
    )
    with pytest.raises(MemoryError):
        Maintenance(registry, no_progress).maintain_changed()
    assert maintain.call_count == 3


def fill(service, monkeypatch, count, room_for):
    """Make galleries of one size, and return a registry with memory for `room_for` of them."""
    for name in map(str, range(count)):
        service.galleries.create(name, "malaria")
        service.items.add_vectors(name, as_items(VECTORS[:10], 5))
    monkeypatch.setattr(registry_module, "_OVERHEAD_BYTES", 0)
    monkeypatch.setattr(registry_module, "_MEMORY_SHARE", service.settings.workers)
    monkeypatch.setattr(registry_module, "available_memory", lambda: (room_for + 0.5) * (VECTORS[:10].nbytes + 90))
    return GalleryRegistry(service, service.database(), service.scratch)


@pytest.mark.parametrize(("room_for", "loads_again"), [(20, 0), (3, 17)])
def test_loaded_galleries_are_bounded_by_bytes_and_not_by_count(service, monkeypatch, room_for, loads_again):
    registry, loads = fill(service, monkeypatch, 20, room_for), watch(monkeypatch, Flat, "load")
    for name in map(str, [*range(20), *reversed(range(20))]):
        with registry.snapshot(name) as snapshot:
            snapshot.search(VECTORS[:1], 1)
    assert loads.call_count == 20 + loads_again


def test_an_idle_server_loads_nothing_although_its_galleries_do_not_fit(service, monkeypatch):
    monkeypatch.setattr(maintenance, "MOST_EXACT", 5)
    background = Maintenance(fill(service, monkeypatch, 4, room_for=2), no_progress)
    for _ in range(2):  # The first round stores calibrations, which the second takes for a change.
        background.maintain_changed()
    loads = watch(monkeypatch, Flat, "load")
    background.maintain_changed()
    assert loads.call_count == 0
    service.items.add_vectors("0", as_items(VECTORS[10:11], 5, 10))
    background.maintain_changed()
    assert loads.call_count == 1
