"""What an operator relies on."""

import itertools
import os
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil

from curvelens.app.client import Client, GallerySettings, ImageCaptions, ImageSearch, ItemPaging, SmearOptions
from curvelens.serving.api.bodies import MOST_BODY_BYTES
from curvelens.serving.doctor import run_checks
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from tests.bundles import tiny_bundle
from tests.people import crop
from tests.pictures import cell, field
from tests.processes import answers, curvelens, free_port, running, wait_until

CLASSIFY = "/v1/models/malaria/classify"
PATIENTLY = {"trust_env": False, "timeout": 120}


def serving(home, *options):
    return running("serve", "--port", port := free_port(), "--home", home, *options, port=port)


def announced(url, path, length):
    """A request that has sent its head, and asks to be told when the server waits for its body."""
    connection = socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=120)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\nExpect: 100-continue\r\n\r\n"
    connection.sendall(head.encode())
    return connection


def status(connection):
    """Reads the head of one answer, and no further."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        byte = connection.recv(1)
        assert byte, "the server hung up"
        head += byte
    return int(head.split()[1])


def begun(url):
    """A request that the server has admitted, and that has yet to send its cell."""
    connection = announced(url, CLASSIFY, len(cell()))
    assert status(connection) == 100
    return connection


def finished(connection):
    connection.sendall(cell())
    return status(connection)


def test_a_full_server_says_when_to_come_back_and_the_client_does(tmp_path, monkeypatch):
    with serving(tmp_path, "--max-requests", 2, "--upload-timeout", 600) as server, ExitStack() as stack:
        stalled = [stack.enter_context(begun(server.url)) for _ in range(2)]
        refusal = httpx.post(server.url + CLASSIFY, content=cell(), **PATIENTLY)
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        assert httpx.get(f"{server.url}/v2/health/ready", **PATIENTLY).is_success
        with Client(server.url) as client, monkeypatch.context() as patch:
            patch.setattr("time.sleep", lambda _: stalled and finished(stalled.pop()))
            assert client.classify("malaria", [cell()])[0].label == "uninfected"
        assert len(stalled) < 2


def test_a_stalled_upload_is_let_go(tmp_path):
    with serving(tmp_path, "--upload-timeout", 0.01) as server, begun(server.url) as connection:
        assert status(connection) == 408
        counted = 'curvelens_errors_total{cause="request_timeout"} 1.0'
        wait_until(lambda: counted in httpx.get(f"{server.url}/metrics", **PATIENTLY).text)


def test_too_long_a_json_body_is_refused_before_it_is_sent(url):
    with announced(url, "/v1/galleries/g/query", MOST_BODY_BYTES + 1) as connection:
        assert status(connection) == 413


def test_sigterm_lets_a_request_finish(tmp_path):
    with serving(tmp_path, "--upload-timeout", 600) as server, begun(server.url) as connection:
        server.process.terminate()
        wait_until(lambda: not answers(f"{server.url}/v2/health/ready"))
        assert finished(connection) == 200
        server.process.wait(120)


def workers_of(process):
    workers = set()
    for child in psutil.Process(process.pid).children():
        with suppress(psutil.NoSuchProcess):  # One that was killed may go at any moment.
            workers |= {child.pid} if "spawn_main" in " ".join(child.cmdline()) else set()
    return workers


def listens(worker):
    """The sockets that a process listens on, as the kernel names them."""
    listening = (each for each in psutil.Process(worker).net_connections() if each.status == psutil.CONN_LISTEN)
    return frozenset(Path(f"/proc/{worker}/fd/{each.fd}").readlink() if psutil.LINUX else each for each in listening)


def test_metrics_add_up_over_workers_and_outlive_one_that_is_replaced(tmp_path):
    with serving(tmp_path, "--workers", 2) as server:
        for _ in range(10):
            httpx.post(server.url + CLASSIFY, content=cell(), **PATIENTLY).raise_for_status()
        with Client(server.url) as client:
            client.galleries.create("g")
            client.items.add("g", [crop(1), crop(2)])
        # One that is killed while it starts would leave its supervisor waiting a minute for its answer.
        wait_until(lambda: all(map(listens, workers_of(server.process))))
        # This relies on how uvicorn's supervisor hands sockets to its workers, which is not documented.
        assert len(set(map(listens, workers_of(server.process)))) == 2 or not psutil.LINUX
        os.kill(victim := min(workers_of(server.process)), signal.SIGKILL)
        wait_until(lambda: len(workers_of(server.process) - {victim}) == 2)
        metrics = httpx.get(f"{server.url}/metrics", **PATIENTLY).text
        server.process.kill()
        wait_until(lambda: not answers(f"{server.url}/v2/health/live"))
    for line in (
        'curvelens_request_seconds_count{route="classify",status="200"} 10.0',
        "curvelens_batch_size_sum 12.0",
        "curvelens_queue_seconds_count 11.0",
        "curvelens_compute_seconds_count 11.0",
        'curvelens_gallery_items{gallery="g"} 2.0',
        'curvelens_index_recall{gallery="g"} 1.0',
    ):
        assert line in metrics


def contents(service):
    items = service.items.page("g", ItemPaging(label="Ada")).items
    hits = service.search.by_images("g", [crop(1)], ImageSearch(filter={"label": "Ada"})).results[0].hits
    slides = [service.slides.get(each.id) for each in service.slides.find().slides]
    return items, [service.items.original("g", each.id) for each in items], [each.id for each in hits], slides


def test_a_backup_made_under_writes_restores_whole(tmp_path, either_store, monkeypatch):
    first, second, file = tmp_path / "first", tmp_path / "second", tmp_path / "backup"
    curvelens("models", "add", tiny_bundle(tmp_path / "tiny", "rbf").folder, "--home", first)
    with serving(first) as server, Client(server.url) as client, ThreadPoolExecutor() as pool:
        client.galleries.create("g", "tiny")
        client.items.add("g", [crop(1), crop(2)], ImageCaptions(label="Ada"))
        slide = client.slides.create([field(1, 4)], SmearOptions(patient="Bo"))
        client.slides.decide(slide.id, slide.results[0].id, 0, "healthy")
        expected, backup = contents(client), pool.submit(curvelens, "backup", file, "--home", first)
        for number in itertools.takewhile(lambda _: not backup.done(), itertools.count()):
            client.items.add("g", [crop(3)], ImageCaptions(metadata={"number": number}))
        backup.result()
    assert "not empty" in curvelens("restore", file, "--home", first, fails=True).stderr

    monkeypatch.delenv("CURVELENS_DATABASE", raising=False)
    (tmp_path / "cut").write_bytes(file.read_bytes()[:-20_000])
    assert "damaged" in curvelens("restore", tmp_path / "cut", "--home", second, fails=True).stderr
    curvelens("restore", file, "--home", second)
    with Service(Settings(home=second)) as restored:
        assert contents(restored) == expected
        assert "tiny" in restored.catalogue.names()
    faults = {each.subject for each in run_checks(Settings(home=second)).checks if not each.ok}
    assert faults <= {"data folder", "file system"}  # Those are about this machine's disk.


def test_the_doctor_finds_a_damaged_store_and_a_clash(service, tmp_path, monkeypatch):
    service.galleries.create("g")
    service.items.add("g", [crop(1)], ImageCaptions())
    with closing(sqlite3.connect(service.settings.store)) as store, store:
        store.execute("DELETE FROM vectors")
    (tmp_path / "faiss_gpu-1.dist-info").mkdir()
    (tmp_path / "faiss_gpu-1.dist-info" / "METADATA").write_text("Name: faiss-gpu\nVersion: 1\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    told = curvelens("doctor", "--home", service.settings.home, fails=True).stdout
    assert all(words in told for words in ("lacks vectors", "faiss-gpu 1", "CPUExecutionProvider"))


def test_galleries_and_slides_expire(tmp_path, either_store):
    with Service(Settings(home=tmp_path)) as service:
        for name, days in (("spared", 1), ("early", -1), ("usual", None)):
            service.galleries.create(name, "malaria")
            service.galleries.configure(name, GallerySettings(expires_at=days and datetime.now(UTC) + timedelta(days)))
        service.slides.create([field(1)], SmearOptions())
    with Service(Settings(home=tmp_path, slide_days=1e-9, gallery_days=1e-9), serving=True) as service:
        wait_until(lambda: len(service.galleries.all().galleries) == 1 and not service.slides.find().total)
        assert service.galleries.get("spared").settings.expires_at > datetime.now(UTC)
