"""What is erased leaves the store's files, and writes never meet checkpoints."""

import random
import shutil
import subprocess
from contextlib import closing, contextmanager
from itertools import batched
from types import SimpleNamespace

import pytest
import sqlalchemy
from filelock import FileLock, Timeout
from sqlalchemy import delete, select, update

from curvelens.models.errors import StoreError
from curvelens.models.progress import silently
from curvelens.serving.checkup import check_up
from curvelens.serving.galleries.options import VectorItem
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.serving.store import remnants, sqlite
from curvelens.serving.store.backup import write_backup
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import GalleryRow, SlideRow, VectorRow
from tests.people import on_the_sphere
from tests.processes import wait_until
from tests.stores import add_slides


def found(secrets, folder):
    """Another process reads the files, since closing one of them here would drop SQLite's locks."""
    files = [path for path in folder.iterdir() if path.suffix != ".unwiped"]
    content = subprocess.run(["cat", *files], capture_output=True).stdout.lower()
    return [secret for secret in secrets if secret.lower().encode() in content]


def names(chance, count):
    return [f"Zq{chance.getrandbits(48):012x}" + "n" * chance.randrange(40) for _ in range(count)]


def enrol(service, seed, labels=60):
    """Gives the labels, whose items are added in no order, so that pages split everywhere."""
    chance, vectors = random.Random(seed), on_the_sphere(labels, 10, seed)
    given = names(chance, labels)
    items = [VectorItem(vector=vector, label=given[row // 10]) for row, vector in enumerate(vectors)]
    chance.shuffle(items)
    service.galleries.create("g", "malaria")
    service.items.add_vectors("g", items)
    return given


def rename(transaction, patients):
    with transaction as session:
        for slide, patient in patients.items():
            session.execute(update(SlideRow).where(SlideRow.id == str(slide)).values(patient=patient))


def leave_remnants(database, transaction, seed=0):
    """Corrects 150 patients' names to longer ones, which moves rows between pages. Gives the old names."""
    chance = random.Random(seed)
    add_slides(database, old := names(chance, 150))
    for slides in batched(chance.sample(range(len(old)), len(old)), 50, strict=True):
        rename(transaction(), {slide: "x" * chance.randrange(400) for slide in slides})
    return old


@pytest.fixture
def large_tables(monkeypatch):
    """Every table with a row counts as too large to rewrite at once."""
    monkeypatch.setattr(remnants, "_MOST_TABLE_BYTES", 0)


@pytest.mark.parametrize("seed", range(3))
def test_erased_labels_leave_no_trace_and_the_rest_is_as_it_was(service, seed):
    labels = enrol(service, seed)
    gone = random.Random(seed).sample(labels, 45)
    for label in gone:
        service.labels.delete("g", label)
    assert set(found(labels, service.settings.store.parent)) == set(labels) - set(gone)
    assert not service.database().owes_vacuum()
    with service.database().reading() as session:
        assert len(session.scalars(select(VectorRow.key)).all()) == service.galleries.get("g").size == 150
        run = session.connection().exec_driver_sql
        assert (run("PRAGMA integrity_check").all(), run("PRAGMA foreign_key_check").all()) == ([("ok",)], [])


@pytest.mark.parametrize("seed", range(3))
def test_corrected_names_leave_no_trace(tmp_path, seed):
    with closing(Database(tmp_path / "store")) as database:
        assert found(leave_remnants(database, database.erasing, seed), tmp_path) == []


def test_an_erasure_that_fails_changes_nothing_and_leaves_foreign_keys_on(service, monkeypatch):
    labels, rewrite = enrol(service, 0, 2), remnants._rewrite
    with monkeypatch.context() as patch:
        patch.setattr(remnants, "_rewrite", lambda connection, table: (rewrite(connection, table), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            service.labels.delete("g", labels[0])
    assert service.labels.delete("g", labels[0]) == 10
    with service.database().reading() as session:
        assert len(session.scalars(select(VectorRow.key)).all()) == 10


def test_a_name_is_corrected_at_once_beside_large_tables(service, monkeypatch):
    enrol(service, 0)
    add_slides(database := service.database(), ["Ada"])
    monkeypatch.setattr(remnants, "_MOST_TABLE_BYTES", 10_000)
    rename(database.erasing(), {0: "Bo"})
    assert not database.owes_vacuum()
    service.galleries.create("h", "malaria")
    service.items.add_vectors("h", [VectorItem(vector=on_the_sphere(1, 1)[0])])
    service.galleries.delete("h")  # Its items shared pages with those of the other gallery.
    assert database.owes_vacuum()


def test_large_tables_share_one_vacuum_which_closing_makes(tmp_path, large_tables, monkeypatch):
    vacuums, vacuum = [], remnants.vacuum
    monkeypatch.setattr(remnants, "vacuum", lambda connection: vacuums.append(vacuum(connection)))
    with closing(Database(tmp_path / "store")) as database:
        old = leave_remnants(database, database.erasing)
        assert (database.owes_vacuum(), vacuums) == (True, [])
    assert (found(old, tmp_path), len(vacuums)) == ([], 1)


@pytest.mark.parametrize("by", ["server", "doctor"])
def test_a_vacuum_stays_owed_until_it_is_made(tmp_path, large_tables, monkeypatch, caplog, by):
    monkeypatch.setattr(sqlite, "_MOST_BYTES_AT_CLOSE", 0)
    settings = Settings(home=tmp_path)
    with closing(Database(settings.store)) as database, caplog.at_level("INFO", sqlite.logger.name):
        old = leave_remnants(database, database.erasing)
        database.close()
    assert "doctor --vacuum" in caplog.text
    if by == "doctor":
        assert "stray copies" in check_up(settings).checks[-1].finding
        assert "stray copies" not in check_up(settings, vacuum=True).checks[-1].finding
    else:
        with Service(settings, serving=True) as service:
            wait_until(lambda: not service.database().owes_vacuum())
    assert found(old, settings.store.parent) == []


def test_a_server_puts_a_vacuum_off_by_the_stores_size(tmp_path, large_tables, monkeypatch):
    now = 2e9
    monkeypatch.setattr(remnants, "time", SimpleNamespace(time=lambda: now))
    with closing(Database(tmp_path / "store")) as database:
        add_slides(database, ["Ada"])
        for later, owed in ((0, True), (60, False)):
            rename(database.erasing(), {0: "Bo"})
            now += later
            database.finish_erasing(now=False)
            assert database.owes_vacuum() == owed


def test_a_vacuum_that_lacks_room_or_is_cancelled_stays_owed(service, large_tables, monkeypatch):
    service.labels.delete("g", enrol(service, 0, 2)[0])
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
        with pytest.raises(StoreError, match="free disk"):
            service.database().finish_erasing()
    monkeypatch.setattr(sqlite, "_STEPS_BETWEEN_LOOKS", 1)
    service.database().finish_erasing(lambda: True)
    assert (service.database().owes_vacuum(), service.galleries.get("g").size) == (True, 10)


def test_the_remnants_of_an_earlier_release_are_in_no_backup_and_a_server_removes_them(service, tmp_path):
    database, folder = service.database(), service.settings.store.parent
    old = leave_remnants(database, database.writing)
    with database.writing() as session:
        session.connection().exec_driver_sql("PRAGMA user_version = 0")
    old += enrol(service, 0, 2)
    with database.writing() as session:  # An erasure that was cut off.
        session.execute(update(GalleryRow).values(name=None))
    (tmp_path / "backups").mkdir()
    write_backup(database, service.catalogue, tmp_path / "backups" / "backup", silently)
    assert found(old, folder)
    assert found(old, tmp_path / "backups") == []
    with Service(service.settings, serving=True):
        wait_until(lambda: not found(old, folder))


def test_any_process_wipes_the_log_that_a_reader_held_back(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_SECONDS_FOR_READERS", 0)
    with closing(Database(tmp_path / "store")) as first, closing(Database(tmp_path / "store")) as second:
        add_slides(first, ["Zebedee"])
        with second.reading() as held:
            held.scalar(select(SlideRow.id))
            rename(first.erasing(), {0: "Bo"})
        assert found(["Zebedee"], tmp_path)
        second.finish_erasing()
        assert not found(["Zebedee"], tmp_path)


def is_held(lock):
    try:
        with FileLock(lock, timeout=0):
            return False
    except Timeout:
        return True


@contextmanager
def traced(note):
    def trace(connection, _):
        connection.set_trace_callback(note)

    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", trace)
    try:
        yield
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "connect", trace)


def test_every_write_and_checkpoint_holds_the_lock(tmp_path, large_tables):
    """An automatic checkpoint is part of a writer's COMMIT."""
    Database(tmp_path / "store").close()
    seen = []
    with (
        traced(lambda statement: seen.append((statement, is_held(tmp_path / "store.writing.lock")))),
        closing(Database(tmp_path / "store")) as database,
    ):
        seen.clear()
        add_slides(database, ["Ada", "Bo"])
        with database.erasing() as session:
            session.execute(delete(SlideRow).where(SlideRow.id == "0"))
    for part in ("BEGIN IMMEDIATE", "COMMIT", "wal_checkpoint", "VACUUM", "user_version ="):
        assert {held for statement, held in seen if part in statement} == {True}, part


def test_a_reader_neither_waits_for_the_lock_nor_makes_a_checkpoint_without_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_SECONDS_FOR_WRITERS", 0.01)
    add_slides(database := Database(tmp_path / "store"), ["Ada"])
    with FileLock(tmp_path / "store.writing.lock"):
        Database(tmp_path / "store").close()
        for wait in (True, False):
            with pytest.raises(StoreError, match="Another writer"), database.writing(wait=wait):
                pass
        database.close()
        assert (tmp_path / "store-wal").stat().st_size
    Database(tmp_path / "store").close()
    assert not (tmp_path / "store-wal").exists()


def test_a_writer_outwaits_a_vacuum(tmp_path, monkeypatch):
    with closing(Database(tmp_path / "store")) as database, FileLock(tmp_path / "vacuum.lock"):
        take, misses = sqlite.Sqlite._take_turn, [False] * 3
        monkeypatch.setattr(sqlite.Sqlite, "_take_turn", lambda *given: misses.pop() if misses else take(*given))
        add_slides(database, ["Ada"])
