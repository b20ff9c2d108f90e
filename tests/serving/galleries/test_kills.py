"""A real server that is killed, or whose disk fills."""

import itertools
import resource
import sqlite3
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest

from curvelens.app.client import Client, CurvelensError, ImageCaptions, ItemPaging, Query
from curvelens.models.errors import ServerError
from tests.people import as_items, crop, on_the_sphere
from tests.processes import free_port, running, wait_until


@contextmanager
def serving(home):
    port = free_port()
    with running("serve", "--port", port, "--home", home, port=port) as server, Client(server.url) as client:
        yield server.process, client


def count(home, rows):
    with closing(sqlite3.connect(home / "store" / "curvelens.sqlite")) as store:
        return store.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def test_no_confirmed_write_is_lost_and_no_deleted_item_returns(tmp_path):
    vectors, rows = on_the_sphere(3_000, 20), itertools.count(50_500)
    kept, gone = {}, {}

    def churn(client):
        with suppress(ServerError):
            for row in rows:
                kept[client.items.add_vectors("g", as_items([vectors[row]], 20, row))[0].id] = row
                if row % 3 == 0:
                    item, its_row = kept.popitem()  # Until the answer comes, it may be there or not.
                    client.items.delete("g", [item])
                    gone[item] = its_row

    with serving(tmp_path) as (process, client):
        client.galleries.create("g", "malaria")
        client.items.add_vectors("g", as_items(vectors[:50_500], 20))
        process.kill()
    moments = (
        lambda: len(gone) > 3,
        lambda: count(tmp_path, "indexes"),
        lambda: count(tmp_path, "codes") > 10_000,
        lambda: count(tmp_path, "codes") >= 50_500,
        lambda: count(tmp_path, "indexes WHERE tuning IS NOT NULL"),
    )
    for moment in moments:
        with serving(tmp_path) as (process, client):
            (writer := threading.Thread(target=churn, args=[client])).start()
            wait_until(moment)
            time.sleep(0.05)
            process.kill()
            writer.join()

    with serving(tmp_path) as (_, client):
        gallery, written = client.galleries.get("g"), list((kept | gone).items())[-1000:]
        assert (gallery.index.kind, gallery.size) == ("compressed", count(tmp_path, "vectors"))
        results = client.search.by_query("g", Query(vectors=[vectors[row] for _, row in written], k=1)).results
        assert [found.hits[0].id == item for found, (item, _) in zip(results, written, strict=True)] == [
            item in kept for item, _ in written
        ]
        assert client.items.page("g", ItemPaging(filter={"row": {"$lt": 50_500}})).total == 50_500


def test_an_erasure_that_was_cut_off_is_finished(tmp_path):
    with serving(tmp_path) as (process, client):
        client.galleries.create("g")
        client.items.add("g", [crop(1)])
        process.kill()
    with closing(sqlite3.connect(tmp_path / "store" / "curvelens.sqlite")) as store, store:
        store.execute("UPDATE galleries SET name = NULL")
    with serving(tmp_path):
        wait_until(lambda: count(tmp_path, "originals") + count(tmp_path, "model_files") == 0)


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process")
def test_a_full_disk_is_said_plainly_and_changes_nothing(tmp_path):
    with serving(tmp_path) as (process, client):
        client.galleries.create("g")
        (item,) = client.items.add("g", [crop(1)], ImageCaptions(label="Ada"))
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
        for write in (
            lambda: client.items.add("g", [crop(2)]),
            lambda: client.items.add("g", [bytes(9_000_000)]),
            lambda: client.items.delete("g", [item.id]),
        ):
            with pytest.raises(CurvelensError, match="disk is full"):
                write()
        assert [hit.id for hit in client.search.by_images("g", [crop(1)]).results[0].hits] == [item.id]
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        assert client.items.add("g", [crop(2)])[0].added
