"""A store that is missing or damaged is never taken for a new one, and the doctor says where SQLite is at risk."""

import json
import os
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import PurePosixPath, PureWindowsPath
from types import SimpleNamespace

import httpx
import psutil
import pytest
from sqlalchemy import func, select

from curvelens.app.cli.commands import operate
from curvelens.models.errors import CurvelensError, InputError, NotFoundError, StoreError
from curvelens.serving import doctor as checkup
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.serving.store import database as databases
from curvelens.serving.store.database import Database
from curvelens.serving.store.mounts import network_file_system
from curvelens.serving.store.tables import SlideRow
from tests.bundles import tiny_bundle
from tests.processes import COMMAND, answers, free_port, wait_until
from tests.stores import add_slides

PAGE = 8192


@pytest.fixture
def store(tmp_path):
    with closing(Database(file := Settings(home=tmp_path / "home").store)) as database:
        add_slides(database, ["x" * 2000] * 40)
    return file


@pytest.fixture
def doctor(monkeypatch, capsys):
    """Gives each subject's verdict and finding. It looks at no model, which would take seconds."""
    monkeypatch.setattr(checkup, "_models", lambda _: ())

    def run(**options):
        try:
            operate.doctor(as_json=True, **options)
        except CurvelensError as error:
            if "Look into" not in error.message:
                raise
        return {
            each["subject"]: (each["ok"], each["finding"]) for each in json.loads(capsys.readouterr().out)["checks"]
        }

    return run


@pytest.mark.parametrize("length", [0, 1, 99, 100, 600, PAGE, PAGE + 1, 5 * PAGE, -PAGE, -PAGE // 2, -1])
def test_a_store_cut_to_any_length_is_refused_and_left_alone(store, length):
    store.write_bytes(left := store.read_bytes()[:length])
    for _ in range(2):
        with pytest.raises(StoreError, match=r"cut short.*Restore a backup"):
            Database(store)
    assert store.read_bytes() == left


@pytest.mark.parametrize("damage", ["none", "deleted", "emptied", "cut"])
def test_after_a_kill_the_log_is_kept_and_the_pages_in_it_count(store, tmp_path, damage):
    with closing(sqlite3.connect(store)) as writer:
        with writer:
            writer.execute("CREATE TABLE more AS SELECT * FROM slides")
        killed = shutil.copytree(store.parent, tmp_path / "killed") / store.name
    log = (killed.parent / f"{store.name}-wal").read_bytes()
    if damage == "none":
        with closing(Database(killed)) as database, database.reading() as session:
            assert session.connection().exec_driver_sql("SELECT count(*) FROM more").scalar() == 40
        return
    killed.unlink() if damage == "deleted" else os.truncate(killed, (damage == "cut") * (killed.stat().st_size - PAGE))
    for _ in range(2):
        with pytest.raises(StoreError, match="Restore a backup"):
            Database(killed)
    assert (killed.parent / f"{store.name}-wal").read_bytes() == log


def test_another_programs_database_and_a_broken_link_are_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE notes (text)")
    (tmp_path / "link").symlink_to(tmp_path / "unmounted" / "store")
    for name, fault in (("other", "none of curvelens's tables"), ("link", "is missing")):
        with pytest.raises(StoreError, match=fault):
            Database(tmp_path / name)


def test_a_creation_that_was_cut_off_leaves_no_store_and_many_may_create_at_once(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(databases, "_migrate", lambda connection: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            Database(tmp_path / "store")
    (tmp_path / "store.draft").write_bytes(b"half a page")

    def count(_):
        with closing(Database(tmp_path / "store")) as database, database.writing() as session:
            return session.scalar(select(func.count(SlideRow.id)))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(4))) == [0] * 4


def test_a_server_on_an_emptied_store_logs_it_and_is_not_ready(store, tmp_path, doctor):
    store.write_bytes(b"")
    log, url = tmp_path / "log", f"http://127.0.0.1:{(port := free_port())}"
    command = [*COMMAND, "serve", "--port", str(port), "--home", tmp_path / "home"]
    with log.open("w") as stream, subprocess.Popen(command, stderr=stream) as server:
        try:
            wait_until(lambda: "Restore a backup" in log.read_text() and answers(f"{url}/v2/health/live"))
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as http:
                assert [http.get(path).status_code for path in ("/v2/health/ready", "/v1/slides")] == [503, 503]
        finally:
            server.terminate()
    ok, finding = doctor(home=tmp_path / "home")["store"]
    assert (ok, "Restore a backup" in finding, store.read_bytes()) == (False, True, b"")
    with pytest.raises(StoreError, match="cut short"):
        operate.backup(tmp_path / "backup", tmp_path / "home")


def test_a_store_that_goes_while_in_use_fails_readiness(service):
    service.database()
    service.settings.store.unlink()
    with pytest.raises(StoreError, match="is missing"):
        service.check_store()


@pytest.mark.parametrize(("name", "fault"), [("hmoe", "does not exist"), (".", "holds nothing of curvelens's")])
def test_a_mistyped_data_folder_is_named_and_nothing_is_made(tmp_path, doctor, name, fault):
    with pytest.raises(NotFoundError, match=fault):
        operate.backup(tmp_path / "backup", tmp_path / name)
    with pytest.raises(NotFoundError, match="no backup file"):
        operate.restore(tmp_path / "backup", tmp_path / name)
    ok, finding = doctor(home=tmp_path / name)["data folder"]
    assert (ok, fault in finding, list(tmp_path.iterdir())) == (False, True, [])


def test_before_the_first_start_the_doctor_finds_no_fault_and_makes_nothing(tmp_path, doctor, monkeypatch):
    monkeypatch.setenv("CURVELENS_HOME", str(tmp_path / "new"))
    told = doctor()
    assert (told["data folder"][0], told["store"], list(tmp_path.iterdir())) == (True, (True, "there is none yet"), [])


def test_a_backup_needs_a_store_or_a_model(service, tmp_path):
    with pytest.raises(NotFoundError, match="no store"):
        operate.backup(tmp_path / "backup", service.settings.home)
    assert not service.has_store
    service.catalogue.add(tiny_bundle(tmp_path / "tiny", "rbf").folder)
    with pytest.raises(NotFoundError, match="nowhere does not exist"):
        operate.backup(tmp_path / "nowhere" / "backup", service.settings.home)
    operate.backup(tmp_path / "backup", service.settings.home)


def test_an_empty_postgresql_database_is_neither_backed_up_nor_called_sound(postgres_url, tmp_path, doctor):
    with pytest.raises(NotFoundError, match="no store"):
        operate.backup(tmp_path / "backup", database=postgres_url)
    assert doctor(database=postgres_url)["store"] == (False, "There is no store in this PostgreSQL database.")
    Database(postgres_url).close()
    assert doctor(database=postgres_url)["store"][0]


def test_an_empty_file_is_no_backup(tmp_path):
    (tmp_path / "full").touch()
    with pytest.raises(InputError, match="no backup of curvelens"):
        operate.restore(tmp_path / "full", tmp_path / "home")


@pytest.mark.parametrize(
    ("version", "at_risk"),
    [
        *((each, True) for each in ("3.40.1", "3.44.5", "3.45.0", "3.46.1", "3.50.6", "3.51.0", "3.51.2")),
        *((each, False) for each in ("3.44.6", "3.50.7", "3.51.3", "3.53.0")),
    ],
)
def test_the_doctor_names_a_sqlite_that_can_lose_commits(doctor, monkeypatch, version, at_risk):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", tuple(map(int, version.split("."))))
    ok, finding = doctor()["SQLite"]
    assert (ok, finding.startswith(version), "can lose commits" in finding) == (True, True, at_risk)


def mounted(monkeypatch, *mounts):
    rows = [SimpleNamespace(**dict(zip(("device", "mountpoint", "fstype", "opts"), m, strict=True))) for m in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all=False: rows if all else rows[:1])


@pytest.mark.parametrize(
    ("folder", "kind"),
    [
        *(("/home/ada", None), ("/mnt/lab/a", "nfs4"), ("/mnt/lab/local/a", None), ("/mnt/laboratory", None)),
        *(("/mnt/ssh", "sshfs"), ("/mnt/c/a", "9p"), ("/mnt/share", "cifs"), ("/Volumes/ssh", "macfuse")),
        ("/mnt/usb", None),
    ],
)
def test_the_nearest_mount_says_whether_a_folder_is_on_the_network(monkeypatch, folder, kind):
    mounted(
        monkeypatch,
        ("/dev/sda", "/", "ext4", "rw"),
        ("systemd-1", "/mnt/lab", "autofs", "rw"),
        ("nas:/lab", "/mnt/lab", "nfs4", "rw"),
        ("/dev/sdb", "/mnt/lab/local", "xfs", "rw"),
        ("ada@nas:", "/mnt/ssh", "fuse.sshfs", "rw"),
        ("ada@nas:", "/Volumes/ssh", "macfuse", "rw"),
        ("C:", "/mnt/c", "9p", "rw"),
        ("//nas/share", "/mnt/share", "cifs", "rw"),
        ("/dev/sdc", "/mnt/usb", "fuseblk", "rw"),
    )
    assert network_file_system(PurePosixPath(folder)) == kind


def test_windows_shares_are_on_the_network(monkeypatch):
    mounted(monkeypatch, ("C:\\", "C:\\", "NTFS", "rw,fixed"), ("Z:\\", "Z:\\", "NTFS", "rw,remote"))
    folders = (r"C:\data", r"z:\data", r"\\nas\lab\data")
    assert [network_file_system(PureWindowsPath(each)) for each in folders] == [None, "SMB", "SMB"]


def test_the_doctor_faults_a_store_that_a_link_puts_on_the_network(tmp_path, doctor, monkeypatch):
    mounted(monkeypatch, ("/dev/sda", "/", "ext4", "rw"), ("nas:/", str((tmp_path / "nas").resolve()), "nfs", "rw"))
    with Service(Settings(home=tmp_path / "nas")):
        (tmp_path / "home").symlink_to(tmp_path / "nas")
    ok, finding = doctor(home=tmp_path / "home")["file system"]
    assert (ok, "nfs" in finding, doctor()["file system"]) == (False, True, (True, "local"))
