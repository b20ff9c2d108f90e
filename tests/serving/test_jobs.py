"""Jobs: progress, cancelling, restarts, leases and erasure, on both databases."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import httpx
import pytest
from sqlalchemy import func, select, update

from curvelens.app.client import Client, ImageCaptions, ImageSource, SmearOptions
from curvelens.models.bundle.backbones import Backbones
from curvelens.models.errors import ConflictError, NotFoundError
from curvelens.models.progress import no_progress
from curvelens.serving.api.routes.jobs import BULK_BYTES, BULK_IMAGES, BULK_PHOTOS
from curvelens.serving.jobs import inputs, kinds, rows
from curvelens.serving.jobs.run import Run, SuspendedError
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.serving.store.backup import restore_backup, write_backup
from curvelens.serving.store.tables import JobInputRow, JobRow
from tests.people import as_items, on_the_sphere
from tests.pictures import cell, field
from tests.processes import curvelens, free_port, running, wait_until
from tests.stores import on_disk

SECRET = "Zq0123456789ab"
TEXT = ImageSource.from_bytes(b"text", "notes.png")


def cells(count):
    return [ImageSource.from_bytes(cell(number), f"{number}.png") for number in range(count)]


def count(service, table):
    with service.database().reading() as session:
        return session.scalar(select(func.count()).select_from(table))


def change(service, **values):
    with service.database().writing() as session:
        session.execute(update(JobRow).values(values))


@pytest.fixture
def gallery(service, monkeypatch):
    """A service with the gallery `g`, whose loads take two images a step."""
    monkeypatch.setattr(kinds, "_IMAGES_PER_STEP", 2)
    service.galleries.create("g", "malaria")
    return service


@contextmanager
def paused(monkeypatch, done):
    """Holds the first job that reports `done` steps, until the block ends. Gives a function that waits for that."""
    reached, released, report = threading.Event(), threading.Event(), Run.report

    def pausing(run, doing, steps, total):
        if steps == done and total and not reached.is_set():
            reached.set()
            released.wait()
        report(run, doing, steps, total)

    monkeypatch.setattr(Run, "report", pausing)
    try:
        yield lambda: wait_until(reached.is_set)
    finally:
        released.set()


def submit(service, images, label=None):
    """A job whose process has stored it, and does not run it."""
    return service.jobs.submit(kinds.add_images, ImageCaptions(label=label), images, gallery="g")


def test_a_load_counts_its_items_and_names_each_failure(either_store, gallery):
    images = [*cells(3), TEXT, ImageSource.failing("gone.png", "It is gone."), *cells(1), ImageSource.from_bytes(b"")]
    job = gallery.jobs.wait(gallery.jobs.add_images("g", images, ImageCaptions(label="Ada")).id)
    assert (job.state, job.gallery, job.done, job.total) == ("done", "g", 7, 7)
    assert job.counts == {"added": 3, "existing": 1, "failed": 3}
    assert [(each.position, each.name, each.error.code) for each in job.failures] == [
        (3, "notes.png", "not_an_image"),
        (4, "gone.png", "unreadable_image"),
        (6, "image", "empty_image"),
    ]
    assert (gallery.galleries.get("g").size, count(gallery, JobInputRow)) == (3, 0)


def test_cancelling_stops_a_running_job_at_its_next_step(either_store, gallery, monkeypatch):
    with paused(monkeypatch, 2) as reach:
        job = gallery.jobs.add_images("g", cells(6), ImageCaptions())
        reach()
        assert (gallery.jobs.get(job.id).counts["added"], gallery.jobs.cancel(job.id).state) == (2, "cancelling")
    assert gallery.jobs.wait(job.id).state == gallery.jobs.cancel(job.id).state == "cancelled"
    assert (gallery.galleries.get("g").size, count(gallery, JobInputRow)) == (2, 0)


def test_a_caller_who_waits_learns_of_a_cancellation_and_no_slide_is_kept(service, monkeypatch):
    with ThreadPoolExecutor() as pool, paused(monkeypatch, 1) as reach:
        waiting = pool.submit(service.jobs.run, kinds.create_slide, SmearOptions(), [field(1)])
        reach()
        service.jobs.cancel(service.jobs.find(unfinished=True).jobs[0].id)
    assert (waiting.exception().code, service.slides.find().total) == ("cancelled", 0)


def test_a_stopped_server_requeues_its_job_and_the_next_resumes_it(either_store, gallery, monkeypatch):
    with Service(gallery.settings) as first, paused(monkeypatch, 4) as reach:
        job = first.jobs.add_images("g", [TEXT, *cells(5)], ImageCaptions())
        reach()
        first.jobs.worker.stopping.set()
    assert gallery.jobs.get(job.id).state == "queued"
    with Service(gallery.settings, serving=True):
        wait_until(lambda: gallery.jobs.get(job.id).ended_at)
    assert gallery.jobs.get(job.id).counts == {"added": 5, "existing": 0, "failed": 1}


def test_an_expired_lease_is_taken_over_and_its_old_holder_writes_nothing(either_store, gallery):
    stalled = submit(gallery, cells(3))
    change(gallery, state="running", lease_until=0)
    with Service(gallery.settings) as replica:
        assert (ended := replica.jobs.wait(stalled.id)).counts["added"] == 3
    with pytest.raises(SuspendedError, match="taken over"):
        gallery.jobs.finish(stalled, kinds.add_images)
    assert gallery.jobs.get(stalled.id) == ended


def test_a_heartbeat_renews_the_lease_and_stores_the_progress(either_store, gallery, monkeypatch):
    def lease_until():
        with gallery.database().reading() as session:
            return session.scalar(select(JobRow.lease_until))

    with paused(monkeypatch, 2) as reach:
        job = gallery.jobs.add_images("g", cells(4), ImageCaptions())
        reach()
        change(gallery, lease_until=0, total=0)
        wait_until(lease_until)
        assert gallery.jobs.get(job.id).total == 4


def test_replicas_run_each_job_once(either_store, gallery):
    for run in (runs := [submit(gallery, cells(2), str(label)) for label in range(6)]):
        run.release()
    with Service(gallery.settings, serving=True), Service(gallery.settings, serving=True):
        assert [gallery.jobs.wait(run.id).counts["added"] for run in runs] == [2] * 6


@pytest.mark.parametrize(
    ("left", "state"),
    [({}, "failed"), ({"state": "running", "takeovers": 3}, "failed"), ({"state": "cancelling"}, "cancelled")],
)
def test_an_abandoned_job_that_must_not_run_again_ends(gallery, left, state):
    run = submit(gallery, cells(1))
    change(gallery, lease_until=0, **left)
    assert (gallery.jobs.wait(run.id).state, gallery.galleries.get("g").size) == (state, 0)
    assert count(gallery, JobInputRow) == 0


def test_photos_are_never_stored_twice_after_a_kill(service):
    run = service.jobs.submit(kinds.create_slide, SmearOptions(), [field(1)])
    kinds.create_slide(service, run)  # The process dies before it can end the job.
    change(service, state="running", lease_until=0)
    assert (service.jobs.wait(run.id).error.code, service.slides.find().total) == ("interrupted", 1)


def test_a_killed_servers_job_is_finished_after_a_restart(either_store, gallery):
    home, images = gallery.settings.home, [ImageSource.from_bytes(cell() + bytes(number)) for number in range(700)]
    with (
        running("serve", "--port", port := free_port(), "--home", home, port=port) as server,
        Client(server.url) as api,
    ):
        job = api.jobs.add_images("g", images)
        wait_until(lambda: gallery.jobs.get(job.id).counts)
        server.process.kill()
    change(gallery, lease_until=0)
    assert "done" in curvelens("jobs", "wait", job.id, "--home", home).stdout
    assert gallery.galleries.get("g").size == 700


def test_an_archive_is_read_across_its_pieces_and_a_bad_one_fails_the_job(either_store, gallery, monkeypatch):
    monkeypatch.setattr(inputs, "_BYTES_PER_PIECE", 100_003)
    gallery.items.add("g", cells(3), ImageCaptions())
    gallery.galleries.export_archive("g", archive := io.BytesIO())
    job = gallery.jobs.wait(gallery.jobs.import_archive("copy", archive).id)
    assert (job.state, job.gallery, gallery.galleries.get("copy").size) == ("done", "copy", 3)
    for content in (b"", b"PK", archive.getvalue()[1000:]):
        failed = gallery.jobs.wait(gallery.jobs.import_archive("bad", io.BytesIO(content)).id)
        assert (failed.state, failed.error.code) == ("failed", "invalid_archive")


def test_a_large_archive_is_imported_as_a_job_that_the_route_waits_for(client, gallery):
    (archive := io.BytesIO()).write(bytes(BULK_BYTES))  # A ZIP file may have anything before it.
    gallery.galleries.export_archive("g", archive)
    name, job = client.galleries.import_archive("large", archive).name, client.jobs.find().jobs[0]
    assert (name, job.kind, job.state, job.gallery) == ("large", "import_archive", "done", "large")
    client.galleries.delete(name)


def test_a_download_can_be_cancelled_and_its_failure_is_recorded(tmp_path, monkeypatch):
    reached, released, weights = threading.Event(), threading.Event(), Backbones.weights
    monkeypatch.setattr(Backbones, "weights", lambda *given: (reached.set(), released.wait(), weights(*given)))
    with Service(Settings(home=tmp_path / "home", backbones=tmp_path / "empty")) as service:
        job = service.jobs.fetch_model("fewshot")
        wait_until(reached.is_set)
        assert service.jobs.wait(service.jobs.cancel(job.id).id).state == "cancelled"
        released.set()
        error = service.jobs.wait(service.jobs.fetch_model("fewshot").id).error
    assert (error.code, "holds no whole copy" in error.message) == ("download_failed", True)


def test_an_unexpected_failure_is_recorded_without_its_message(gallery, monkeypatch):
    monkeypatch.setattr(type(gallery.items), "add", lambda *_: {}[SECRET])
    job = gallery.jobs.wait(gallery.jobs.add_images("g", cells(1), ImageCaptions()).id)
    assert (job.error.code, SECRET in job.model_dump_json()) == ("internal_error", False)


@pytest.mark.parametrize("how", ["cancelled", "gallery erased", "label erased", "expired"])
def test_a_jobs_names_and_photos_leave_the_disk(gallery, how):
    images = [ImageSource.from_bytes(cell() + SECRET.encode() * 500, SECRET)]
    run = submit(gallery, [ImageSource.from_bytes(b"text", SECRET)] if how == "expired" else images, SECRET)
    run.release()
    assert on_disk(folder := gallery.settings.store.parent)
    if how == "cancelled":
        assert gallery.jobs.cancel(run.id).state == "cancelled"
    elif how == "gallery erased":
        gallery.galleries.delete("g")
    elif gallery.jobs.wait(run.id).counts["added"]:
        gallery.labels.delete("g", SECRET)
    else:
        change(gallery, ended_at=rows.now() - timedelta(days=2))
        wait_until(lambda: not gallery.jobs.find().total)
    gallery.jobs.worker.close()
    assert not on_disk(folder)


def test_erasing_a_slide_erases_its_jobs_even_while_one_runs(either_store, service, monkeypatch):
    made = service.jobs.wait(service.jobs.create_slide([field(1), TEXT], SmearOptions(patient=SECRET)).id)
    assert [each.position for each in made.failures] == [1]
    with paused(monkeypatch, 1) as reach:
        adding = service.jobs.add_fields(made.slide, [field(2)])
        reach()
        service.slides.delete(made.slide)
    with pytest.raises(NotFoundError, match="no job"):
        service.jobs.wait(adding.id)
    assert (count(service, JobRow), count(service, JobInputRow)) == (0, 0)


def test_a_backup_holds_no_job(either_store, gallery, tmp_path, monkeypatch):
    submit(gallery, cells(1), SECRET)
    write_backup(gallery.database(), gallery.catalogue, file := tmp_path / "backup", no_progress)
    assert SECRET.encode() not in file.read_bytes()
    with Service(Settings(home=tmp_path / "new", database=None)) as new:
        restore_backup(new.database(), new.catalogue, file, tmp_path, no_progress)
        assert (new.galleries.get("g").size, new.jobs.find().total) == (0, 0)


def test_only_large_blocking_requests_become_jobs_and_they_answer_as_small_ones(url, client):
    def post(path, count, **options):
        files = [("images", (f"{number}.png", b"text")) for number in range(count)]
        return httpx.post(f"{url}/v1/{path}", files=files, trust_env=False, timeout=120, **options)

    client.galleries.create("blocking", "malaria")
    for path, most, status in (("galleries/blocking/items", BULK_IMAGES, 200), ("slides", BULK_PHOTOS, 201)):
        before = client.jobs.find().total
        small, large = post(path, most), post(path, most + 1)
        assert (small.status_code, large.status_code, client.jobs.find().total) == (status, status, before + 1)
        assert (small.json().keys(), len(large.json()["results"])) == (large.json().keys(), most + 1)
    started = post("galleries/blocking/items", 1, headers={"Prefer": "wait=0, Respond-Async"})
    assert (started.status_code, started.headers["Location"]) == (202, f"/v1/jobs/{started.json()['id']}")
    assert "0.png" in curvelens("jobs", "wait", started.json()["id"], "--url", url).stdout
    assert "add_images" in curvelens("jobs", "list", "--url", url).stdout
    client.items.add_vectors("blocking", as_items(on_the_sphere(1, 1)))
    with pytest.raises(ConflictError, match="cannot read"):
        client.galleries.reembed("blocking", "reid")
    assert client.jobs.find().jobs[0].error.code == "cannot_reembed"
    client.galleries.delete("blocking")
    for answer in (small, large):
        client.slides.delete(answer.json()["id"])
