"""What is erased leaves the store's files, and writes never meet checkpoints."""

import random
import shutil
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
import sqlalchemy
from filelock import FileLock, Timeout
from sqlalchemy import delete, select, update

from curvelens.models.errors import StoreError
from curvelens.models.progress import no_progress
from curvelens.serving.doctor import run_checks
from curvelens.serving.galleries.options import VectorItem
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.serving.store import remnants, sqlite
from curvelens.serving.store.backup import write_backup
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import GalleryRow, SlideRow, VectorRow
from tests.people import on_the_sphere
from tests.processes import wait_until
from tests.stores import add_slides, on_disk, words


def names(chance, count, longest):
    """Each repeats a word of its own, so that even a part of it is found."""
    return [f"Zq{chance.getrandbits(48):012x}" * chance.randint(1, longest) for _ in range(count)]


def enrol(service, count, seed=0):
    """Gives each item's label by its id."""
    labels, vectors = names(random.Random(seed), count, 10), on_the_sphere(count, 1)
    service.galleries.create("g", "malaria")
    items = [VectorItem(vector=vector, label=label) for vector, label in zip(vectors, labels, strict=True)]
    return {item.id: label for item, label in zip(service.items.add_vectors("g", items), labels, strict=True)}


def rename(transaction, patients):
    with transaction as session:
        session.execute(update(SlideRow), [{"id": str(slide), "patient": name} for slide, name in patients.items()])


def erase_every_name(database, transaction, seed=0):
    """Deletes most slides, which moves rows between pages, and corrects the rest. By itself, SQLite keeps a few."""
    chance = random.Random(seed)
    add_slides(database, names(chance, 1500, 50))
    slides = chance.sample(range(1500), 1500)
    with transaction() as session:
        session.execute(delete(SlideRow).where(SlideRow.id.in_(map(str, slides[:1000]))))
    rename(transaction(), dict.fromkeys(slides[1000:], "Bo"))


@pytest.fixture
def large_tables(monkeypatch):
    """Every table with a row counts as too large to rewrite at once."""
    monkeypatch.setattr(remnants, "_MOST_TABLE_BYTES", 0)


@pytest.mark.parametrize("seed", range(3))
def test_erased_labels_leave_no_trace_and_the_rest_is_as_it_was(service, seed):
    kept, chance = enrol(service, 2000, seed), random.Random(seed)
    for _ in range(6):
        service.items.delete("g", gone := chance.sample(list(kept), 300))
        kept = {item: label for item, label in kept.items() if item not in gone}
        assert on_disk(service.settings.store.parent) == words("".join(kept.values()).encode())
    assert not service.database().owes_vacuum()
    with service.database().reading() as session:
        assert len(session.scalars(select(VectorRow.key)).all()) == service.galleries.get("g").size == 200
        run = session.connection().exec_driver_sql
        assert (run("PRAGMA integrity_check").all(), run("PRAGMA foreign_key_check").all()) == ([("ok",)], [])


@pytest.mark.parametrize("seed", range(3))
def test_corrected_names_leave_no_trace(tmp_path, seed):
    with closing(Database(tmp_path / "store")) as database:
        erase_every_name(database, database.erasing, seed)
        assert not on_disk(tmp_path)


def test_an_erasure_that_fails_changes_nothing_and_leaves_foreign_keys_on(service, monkeypatch):
    (label, _), rewrite = enrol(service, 2).values(), remnants._rewrite
    with monkeypatch.context() as patch:
        patch.setattr(remnants, "_rewrite", lambda connection, table: (rewrite(connection, table), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            service.labels.delete("g", label)
    assert service.labels.delete("g", label) == 1
    with service.database().reading() as session:
        assert len(session.scalars(select(VectorRow.key)).all()) == 1


def test_a_name_is_corrected_at_once_beside_large_tables(service, monkeypatch):
    enrol(service, 200)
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
        erase_every_name(database, database.erasing)
        assert (database.owes_vacuum(), vacuums) == (True, [])
    assert (on_disk(tmp_path), len(vacuums)) == (set(), 1)


@pytest.mark.parametrize("by", ["server", "doctor"])
def test_a_vacuum_stays_owed_until_it_is_made(tmp_path, large_tables, monkeypatch, caplog, by):
    monkeypatch.setattr(sqlite, "_MOST_BYTES_AT_CLOSE", 0)
    settings = Settings(home=tmp_path)
    with closing(Database(settings.store)) as database, caplog.at_level("INFO", sqlite.logger.name):
        erase_every_name(database, database.erasing)
        database.close()
    assert "doctor --vacuum" in caplog.text
    if by == "doctor":
        assert "stray copies" in run_checks(settings).checks[-1].finding
        assert "stray copies" not in run_checks(settings, vacuum=True).checks[-1].finding
    else:
        with Service(settings, serving=True) as service:
            wait_until(lambda: not service.database().owes_vacuum())
    assert not on_disk(settings.store.parent)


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
    service.items.delete("g", [min(enrol(service, 2))])
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
        with pytest.raises(StoreError, match="free disk"):
            service.database().finish_erasing()
    monkeypatch.setattr(sqlite, "_STEPS_BETWEEN_CANCEL_CHECKS", 1)
    service.database().finish_erasing(lambda: True)
    assert (service.database().owes_vacuum(), service.galleries.get("g").size) == (True, 1)


def test_the_remnants_of_an_earlier_release_are_in_no_backup_and_a_server_removes_them(service, tmp_path):
    database, folder = service.database(), service.settings.store.parent
    erase_every_name(database, database.writing)
    with database.writing() as session:
        session.connection().exec_driver_sql("PRAGMA user_version = 0")
    database.close()
    assert on_disk(folder)
    write_backup(database, service.catalogue, tmp_path / "backup", no_progress)
    assert not words((tmp_path / "backup").read_bytes())
    with Service(service.settings, serving=True):
        wait_until(lambda: not database.owes_vacuum())
    assert not on_disk(folder)


def test_a_gallery_whose_erasure_was_cut_off_is_in_no_backup(service, tmp_path):
    enrol(service, 2)
    with service.database().writing() as session:
        session.execute(update(GalleryRow).values(name=None))
    write_backup(service.database(), service.catalogue, tmp_path / "backup", no_progress)
    assert not words((tmp_path / "backup").read_bytes())


def test_any_process_wipes_the_log_that_a_reader_held_back(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_SECONDS_FOR_READERS", 0)
    with closing(Database(tmp_path / "store")) as first, closing(Database(tmp_path / "store")) as second:
        add_slides(first, names(random.Random(0), 1, 1))
        with second.reading() as held:
            held.scalar(select(SlideRow.id))
            rename(first.erasing(), {0: "Bo"})
        assert on_disk(tmp_path)
        second.finish_erasing()
        assert not on_disk(tmp_path)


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
        take, misses = sqlite.Sqlite._acquire_write_lock, [False] * 3
        monkeypatch.setattr(
            sqlite.Sqlite, "_acquire_write_lock", lambda *given: misses.pop() if misses else take(*given)
        )
        add_slides(database, ["Ada"])
