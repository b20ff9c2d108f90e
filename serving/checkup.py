"""What `curvelens doctor` looks at."""

import shutil
import sys
from collections.abc import Iterator
from importlib import metadata

from pydantic import BaseModel
from sqlalchemy import func, select, text

from curvelens.models.bundle.runtime import providers
from curvelens.models.errors import CurvelensError
from curvelens.models.hardware import available_cores
from curvelens.serving.galleries.storage.rows import within
from curvelens.serving.service import Service
from curvelens.serving.settings import Settings
from curvelens.serving.store.tables import GalleryRow, SlideRow, VectorRow

_RIVAL_BUILDS = (
    ("onnxruntime", "onnxruntime-gpu"),
    ("faiss-cpu", "faiss-gpu"),
    ("opencv-python-headless", "opencv-python", "opencv-contrib-python"),
)
_LEAST_FREE_BYTES = 500e6


class Check(BaseModel):
    subject: str
    finding: str
    ok: bool = True


class Checkup(BaseModel):
    checks: list[Check]


def check_up(settings: Settings) -> Checkup:
    with Service(settings) as service:
        return Checkup(checks=[*_machine(settings), *_packages(), *_models(service), _store(service)])


def _machine(settings: Settings) -> Iterator[Check]:
    yield Check(subject="curvelens", finding=f"{metadata.version('curvelens')}, on Python {sys.version.split()[0]}")
    yield Check(subject="device", finding=f"{settings.device} was asked for; {available_cores()} cores may be used")
    yield Check(subject="providers", finding=", ".join(providers()))
    folder = settings.folder("store")
    free, private = shutil.disk_usage(folder).free, sys.platform == "win32" or not folder.stat().st_mode & 0o077
    finding = f"{folder.parent}, {free / 1e9:,.1f} GB free" + ("" if private else f"; others can read {folder}")
    yield Check(subject="data folder", finding=finding, ok=private and free > _LEAST_FREE_BYTES)


def _packages() -> Iterator[Check]:
    installed = {str(each.name).lower().replace("_", "-"): each.version for each in metadata.distributions()}
    for rivals in _RIVAL_BUILDS:
        found = [f"{name} {installed[name]}" for name in rivals if name in installed]
        clash = " clash. Uninstall them all, and then install one." * (len(found) > 1)
        yield Check(subject="package", finding=" and ".join(found or [f"no {rivals[0]}"]) + clash, ok=len(found) == 1)


def _models(service: Service) -> Iterator[Check]:
    for name in service.catalogue.names():
        try:
            info = service.describe(name)
        except CurvelensError as error:
            yield Check(subject=f"model {name}", finding=error.message, ok=False)
            continue
        waiting = "its backbone is downloaded at its first use" if info.reads_images else "it reads no images"
        yield Check(
            subject=f"model {name}", finding=f"{info.precision} on {info.provider}" if info.provider else waiting
        )


def _store(service: Service) -> Check:
    if not service.has_store:
        return Check(subject="store", finding="nothing is stored yet")
    try:
        with service.database().reading() as session:
            kind, galleries = (
                session.connection().dialect.name,
                session.scalars(select(GalleryRow).where(GalleryRow.name.is_not(None))).all(),
            )
            faults = list(session.scalars(text("PRAGMA quick_check(3)"))) if kind == "sqlite" else []
            for gallery in galleries:
                if session.scalar(select(func.count()).where(within(gallery, VectorRow.key))) != gallery.size:
                    faults.append(f"the gallery {gallery.name!r} lacks vectors")
            slides = session.scalar(select(func.count(SlideRow.id)))
    except CurvelensError as error:
        return Check(subject="store", finding=error.message, ok=False)
    if faults := [fault for fault in faults if fault != "ok"]:
        return Check(subject="store", finding=f"It is damaged, so restore a backup: {'; '.join(faults)}", ok=False)
    items = sum(gallery.size for gallery in galleries)
    return Check(
        subject="store", finding=f"{kind}, sound: {len(galleries):,} galleries, {items:,} items, {slides:,} slides"
    )
