"""Two servers with a data folder each, and one PostgreSQL between them."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from curvelens.app.client import Caption, Client, CurvelensError, ImageCaptions, RequestError, SmearOptions
from tests.bundles import tiny_bundle
from tests.people import crop
from tests.pictures import cell, field
from tests.postgres import Postgres
from tests.processes import answers, curvelens, free_port, running, wait_until


@pytest.fixture
def pair(postgres, tmp_path):
    with ExitStack() as stack:
        database = stack.enter_context(Postgres(stack.enter_context(tempfile.TemporaryDirectory())))
        servers = []
        for home in ("a", "b"):
            options = ("--port", port := free_port(), "--home", tmp_path / home, "--database", database.url())
            servers.append(server := stack.enter_context(running("serve", *options, port=port)))
            server.client = stack.enter_context(Client(server.url))
        yield database, servers


def labels_found(client):
    return sorted(hit.label for hit in client.search.by_images("g", [crop(1)]).results[0].hits)


def test_replicas_share_every_write_and_outlive_each_other_and_the_database(pair, tmp_path):
    database, (first, second) = pair
    a, b = first.client, second.client
    curvelens("models", "add", tiny_bundle(tmp_path / "tiny", "rbf").folder, "--home", tmp_path / "a")
    a.galleries.create("g", "tiny")
    for writer, reader in ((a, b), (b, a)):
        (item,) = writer.items.add("g", [crop(1)], ImageCaptions(label="Ada"))
        assert labels_found(reader) == ["Ada"]
        reader.items.update("g", item.id, Caption(label="Bo"))
        assert labels_found(writer) == ["Bo"]
        writer.items.delete("g", [item.id])
        assert labels_found(reader) == []
    slide = a.slides.create([field(1, 3)], SmearOptions())
    assert b.slides.decide(slide.id, slide.results[0].id, 0, "not_a_cell") == a.slides.get(slide.id)

    def add(number):
        return (a, b)[number % 2].items.add("g", [crop(number // 2)], ImageCaptions(label=str(number // 2)))[0].id

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(add, range(16)))) == 8

    database.stop("immediate")
    with pytest.raises(RequestError, match="PostgreSQL") as refusal:
        labels_found(a)
    assert (refusal.value.status, answers(f"{first.url}/v2/health/ready")) == (503, False)
    assert a.classify("malaria", [cell()])[0].label == "uninfected"
    database.start()
    wait_until(lambda: answers(f"{first.url}/v2/health/ready"))
    a.items.add("g", [crop(8)], ImageCaptions(label="8"))
    first.process.kill()
    assert labels_found(b) == list("012345678")
    with pytest.raises(CurvelensError, match="NUL"):
        b.slides.create([field(1)], SmearOptions(patient="a\0b"))


def test_a_database_that_is_away_is_one_line_without_its_password(tmp_path):
    url = f"postgresql://user:hunter2@127.0.0.1:{free_port()}/store"
    done = curvelens("backup", tmp_path / "backup", "--database", url, fails=True)
    assert "PostgreSQL" in done.stderr
    assert "hunter2" not in done.stderr
