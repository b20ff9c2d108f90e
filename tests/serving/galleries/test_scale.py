"""Galleries past the size of exact search, and the contract that every kind of index must meet on them."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from curvelens.models.progress import no_progress
from curvelens.serving.galleries.index import kinds
from curvelens.serving.galleries.options import Query
from curvelens.serving.galleries.registry import GalleryRegistry
from curvelens.serving.galleries.storage.rows import gallery_named
from curvelens.serving.galleries.storage.writes import drop_indexes
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.serving.store.backup import restore_backup, write_backup
from tests.people import as_items, on_the_sphere
from tests.processes import wait_until

VECTORS = on_the_sphere(2_700, 20)
ENROLLED, QUERIES = VECTORS[:52_000], VECTORS[:52_000:260]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with Service(Settings(home=(home := tmp_path_factory.mktemp("large"))), serving=True) as service:
        service.galleries.create("g", "malaria")
        service.items.add_vectors("g", as_items(ENROLLED[:26_000], 20))
        assert service.galleries.get("g").index.kind == "exact"
        service.items.add_vectors("g", as_items(ENROLLED[26_000:], 20, 26_000))
        wait_until(lambda: service.galleries.get("g").index.kind == "compressed")
    return home


@pytest.fixture
def large(built, tmp_path):
    with Service(Settings(home=shutil.copytree(built, tmp_path / "copy"))) as service:
        yield service


@pytest.fixture(params=kinds.KINDS, ids=lambda kind: type(kind).__name__)
def kind(request, large, monkeypatch):
    monkeypatch.setattr(kinds, "KINDS", [request.param])
    large.galleries.finish_upkeep("g")
    return request.param


def recall(service, passing=None, **options):
    results = service.search.by_query("g", Query(vectors=list(QUERIES), **options)).results
    distances = (ENROLLED**2).sum(axis=1) - 2 * QUERIES @ ENROLLED.T
    truth = np.where(True if passing is None else passing, distances, np.inf).argsort(axis=1)[:, : options.get("k", 10)]
    assert {len(found.hits) for found in results} == {truth.shape[1]}
    return np.mean(
        [np.isin([hit.metadata["row"] for hit in found.hits], best) for found, best in zip(results, truth, strict=True)]
    )


def test_every_index_finds_what_exact_search_does_with_and_without_filters(large, kind):
    rows = np.arange(len(ENROLLED))
    assert large.galleries.get("g").index.kind == ("exact" if kind.exact else "compressed")
    assert large.galleries.get("g").index.recall >= 0.99
    assert recall(large) >= 0.99
    assert recall(large, k=100) >= 0.98
    assert recall(large, rows % 6 != 3, filter={"camera": {"$ne": 3}}) >= 0.99
    assert recall(large, rows >= 49_000, filter={"row": {"$gte": 49_000}}) >= 0.99
    assert recall(large, rows < 50, filter={"row": {"$lt": 50}}) == 1


def test_every_index_proposes_only_allowed_positions_and_counts_its_bytes(large, kind):
    with GalleryRegistry(large, large.database(), large.scratch).snapshot("g") as snapshot:
        index, size = snapshot.load_index(), len(ENROLLED)
    allowed, before = np.arange(size) % 3 == 0, index.nbytes
    for wide in (False, True):
        found = index.search(QUERIES[:9], 10, allowed, 1 / 3, wide)
        assert allowed[found[found >= 0]].all()
        assert (found >= 0).sum(axis=1).min() >= 10
    assert set(index.search(QUERIES[:1], 10, np.arange(size) == 0, 1 / size)[0]) == {0, -1}
    index.add(VECTORS[-1:], np.array([size + 5]))
    assert size + 5 in index.search(VECTORS[-1:], 10, np.arange(size + 6) != size, 1)[0]
    assert index.nbytes > before > size


def test_every_index_shows_writes_at_once_while_searches_go_on(large, kind):
    def churn(row):
        (item,) = large.items.add_vectors("g", as_items([VECTORS[row]], 20, row))
        before = large.search.by_query("g", Query(vectors=[VECTORS[row]], k=3)).results[0].hits
        large.items.delete("g", [item.id])
        after = large.search.by_query("g", Query(vectors=[VECTORS[row]], k=3)).results[0].hits
        return before[0].id == item.id and len(after) == 3 and item.id not in [hit.id for hit in after]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(churn, range(52_000, 52_060)))


def test_a_deleted_person_leaves_no_code_and_a_shrunken_gallery_no_index(large, tmp_path):
    def count(table):
        with closing(sqlite3.connect(tmp_path / "copy" / "store" / "curvelens.sqlite")) as store:
            return store.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    large.labels.delete("g", "p7")
    assert count("codes") == count("vectors") == 51_980
    tag = large.search.by_query("g", Query(vectors=[ENROLLED[0]], k=1)).results[0].hits[0].id.removesuffix("-1")
    for numbers in np.array_split(np.arange(21_001, 52_001), 4):
        large.items.delete("g", [f"{tag}-{number}" for number in numbers])
    large.galleries.finish_upkeep("g")
    assert (count("codes"), count("indexes"), large.galleries.get("g").index.kind) == (0, 0, "exact")
    rows = np.arange(len(ENROLLED))
    assert recall(large, (rows < 21_000) & (rows // 20 != 7)) == 1


@pytest.mark.parametrize(
    "damage",
    ["UPDATE indexes SET quantiser = substr(quantiser, 1, 999)", "DELETE FROM codes WHERE key % 3 = 0"],
)
def test_a_damaged_index_costs_no_hit_and_is_built_again(large, tmp_path, damage):
    with closing(sqlite3.connect(tmp_path / "copy" / "store" / "curvelens.sqlite")) as store:
        with store:
            store.execute(damage)
        assert recall(large) == 1
        large.galleries.finish_upkeep("g")
        assert store.execute("SELECT index_id, count(*) FROM codes GROUP BY index_id").fetchall() == [(2, 52_000)]


def test_a_backup_takes_a_large_gallery_to_postgresql(large, postgres_url, tmp_path):
    write_backup(large.database(), large.catalogue, tmp_path / "backup", no_progress)
    with Service(Settings(home=tmp_path / "other", database=postgres_url)) as other:
        restore_backup(other.database(), other.catalogue, tmp_path / "backup", tmp_path, no_progress)
        assert other.galleries.get("g") == large.galleries.get("g")
        assert recall(other) >= 0.99
        with other.database().writing() as session:
            drop_indexes(session, gallery_named(session, "g"))
        other.galleries.finish_upkeep("g")
        assert other.galleries.get("g").index.kind == "compressed"
