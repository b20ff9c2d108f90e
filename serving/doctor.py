"""The checks of `curvelens doctor`: the machine, the data folder, the packages, the models and the store."""

import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import func, inspect, select, text

from curvelens.models.bundle.runtime import providers
from curvelens.models.errors import CurvelensError, NotFoundError
from curvelens.models.hardware import available_cores
from curvelens.serving.galleries.storage.rows import within
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.serving.store.database import Database
from curvelens.serving.store.mounts import network_file_system
from curvelens.serving.store.sqlite import has_wal_reset_bug
from curvelens.serving.store.tables import Base, GalleryRow, SlideRow, VectorRow

_CONFLICTING_BUILDS = (
    ("onnxruntime", "onnxruntime-gpu"),
    ("faiss-cpu", "faiss-gpu"),
    ("opencv-python-headless", "opencv-python", "opencv-contrib-python"),
)
_LEAST_FREE_BYTES = 500e6  # This is a judgement.


@dataclass
class Check:
    subject: str
    finding: str
    ok: bool = True


class DoctorReport(BaseModel):
    checks: list[Check]


def run_checks(settings: Settings, *, must_exist: bool = False, vacuum: bool = False) -> DoctorReport:
    """Run every check, without creating a data folder or a store. With `must_exist`, their absence is a fault."""
    with ExitStack() as stack:
        unused = {} if settings.has_home else {"home": Path(stack.enter_context(tempfile.TemporaryDirectory()))}
        service = stack.enter_context(Service(settings.model_copy(update=unused)))
        checks = [*_machine(settings), _data_folder(settings, must_exist=must_exist and not settings.database)]
        if not settings.database:
            checks += [_sqlite_version(), _file_system(settings.store_file.parent.resolve())]
        checks += [*_packages(), *_models(service), _store(service, must_exist=must_exist, vacuum=vacuum)]
    return DoctorReport(checks=checks)


def _machine(settings: Settings) -> Iterator[Check]:
    yield Check("curvelens", f"{metadata.version('curvelens')}, on Python {sys.version.split()[0]}")
    yield Check("device", f"{settings.device} was asked for; {available_cores()} cores may be used")
    yield Check("providers", ", ".join(providers()))


def _data_folder(settings: Settings, *, must_exist: bool) -> Check:
    try:
        settings.check_home()
    except NotFoundError as error:
        finding = error.message if must_exist else f"{settings.home}, not used yet"
        return Check("data folder", finding, ok=not must_exist)
    home = (folder := settings.store_file.parent).parent
    free = shutil.disk_usage(folder if folder.exists() else home).free
    private = sys.platform == "win32" or not folder.exists() or not folder.stat().st_mode & 0o077
    finding = f"{home}, {free / 1e9:,.1f} GB free" + ("" if private else f"; others can read {folder}")
    return Check("data folder", finding, ok=private and free > _LEAST_FREE_BYTES)


def _sqlite_version() -> Check:
    """Report SQLite's version. The WAL-reset bug is no fault, since the store locks around writes and checkpoints."""
    finding = ".".join(map(str, sqlite3.sqlite_version_info))
    if has_wal_reset_bug(sqlite3.sqlite_version_info):
        finding += (
            ", which can lose commits when a checkpoint meets a write; 3.51.3 cannot. curvelens keeps its own apart, "
            "so let no other program, and no curvelens up to 0.4, open the store while it runs"
        )
    return Check("SQLite", finding)


def _file_system(folder: Path) -> Check:
    if kind := network_file_system(folder):
        finding = (
            f"{folder} is on a network file system ({kind}), where SQLite's locks do not hold and the store can be "
            "corrupted. Put --home on a local disk, or use PostgreSQL with --database."
        )
        return Check("file system", finding, ok=False)
    return Check("file system", "local")


def _packages() -> Iterator[Check]:
    installed = {str(each.name).lower().replace("_", "-"): each.version for each in metadata.distributions()}
    for builds in _CONFLICTING_BUILDS:
        found = [f"{name} {installed[name]}" for name in builds if name in installed]
        clash = " clash. Uninstall them all, and then install one." * (len(found) > 1)
        yield Check("package", " and ".join(found or [f"no {builds[0]}"]) + clash, ok=len(found) == 1)


def _models(service: Service) -> Iterator[Check]:
    for name in service.catalogue.names():
        try:
            info = service.describe(name)
        except CurvelensError as error:
            yield Check(f"model {name}", error.message, ok=False)
            continue
        not_loaded = "its backbone is downloaded at its first use" if info.reads_images else "it reads no images"
        yield Check(f"model {name}", f"{info.precision} on {info.provider}" if info.provider else not_loaded)


def _store(service: Service, *, must_exist: bool, vacuum: bool) -> Check:
    try:
        faults, contents = _examine(database := service.database(create=False))
        if vacuum and not faults:
            database.finish_erasing()
        if not faults and database.owes_vacuum():
            contents += "; it may hold stray copies of what was erased, until a server or `doctor --vacuum` rewrites it"
    except NotFoundError as error:
        if must_exist and service.settings.database:
            return Check("store", error.message, ok=False)
        return Check("store", "there is none yet")
    except CurvelensError as error:
        return Check("store", error.message, ok=False)
    if faults:
        return Check("store", f"It is damaged, so restore a backup: {'; '.join(faults)}", ok=False)
    return Check("store", contents)


def _examine(database: Database) -> tuple[list[str], str]:
    """Return the store's integrity faults, and a summary of its contents."""
    with database.reading() as session:
        kind = session.connection().dialect.name
        galleries = session.scalars(select(GalleryRow).where(GalleryRow.name.is_not(None))).all()
        faults = list(session.scalars(text("PRAGMA quick_check(3)"))) if kind == "sqlite" else []
        present = inspect(session.connection()).get_table_names()
        faults += [f"it lacks the table {name}" for name in Base.metadata.tables if name not in present]
        for gallery in galleries:
            if session.scalar(select(func.count()).where(within(gallery, VectorRow.key))) != gallery.size:
                faults.append(f"the gallery {gallery.name!r} lacks vectors")
        slides = session.scalar(select(func.count(SlideRow.id)))
    items = sum(gallery.size for gallery in galleries)
    contents = f"{kind}, sound: {len(galleries):,} galleries, {items:,} items, {slides:,} slides"
    return [fault for fault in faults if fault != "ok"], contents
