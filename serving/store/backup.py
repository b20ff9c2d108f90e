"""Backups. Each is a SQLite store that also holds the added models, and restores into SQLite or PostgreSQL."""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.orm import Session

from curvelens.models.bundle.catalogue import Catalogue
from curvelens.models.bundle.folder import MANIFEST
from curvelens.models.errors import ConflictError, InputError, NotFoundError
from curvelens.models.files import atomic_write
from curvelens.models.progress import ProgressCallback
from curvelens.serving.galleries.storage import lifetime
from curvelens.serving.store.database import Database
from curvelens.serving.store.integrity import DamagedStoreError
from curvelens.serving.store.tables import Base, GalleryRow, IndexRow, JobInputRow, JobRow

_TABLES = [table for table in Base.metadata.sorted_tables if table not in (JobRow.__table__, JobInputRow.__table__)]
"""Jobs are left out: their inputs must not outlive them, and a restore must not run them again."""
_ADDED = sa.Table(
    "added_models",
    sa.MetaData(),
    sa.Column("model", sa.String),
    sa.Column("file", sa.String),
    sa.Column("content", sa.LargeBinary),
)
_WITH_FILES = {"fields", "indexes", "model_files", "originals"}
_FILES_AT_ONCE, _ROWS_AT_ONCE = 16, 2_000


def write_backup(database: Database, catalogue: Catalogue, file: Path, report: ProgressCallback) -> None:
    """Write a consistent snapshot of the store, atomically, while other processes may go on writing.

    It copies rows instead of pages, so no remnant of erased data is copied.
    """
    if file.exists():
        raise ConflictError(f"{file} exists. Name a new file.")
    if not file.absolute().parent.is_dir():
        raise NotFoundError(f"The folder {file.parent} does not exist.")
    with atomic_write(file) as draft, closing(Database(draft)) as backup:
        with database.reading() as source, backup.writing() as target:
            _copy(source, target, report)
            _back_up_models(catalogue, target)
            nameless = target.scalars(sa.select(GalleryRow).where(GalleryRow.name.is_(None))).all()
        for gallery in nameless:  # It was being erased, or not yet imported.
            lifetime.erase(backup, gallery)
        backup.finish_erasing()


def restore_backup(
    database: Database, catalogue: Catalogue, file: Path, scratch: Path, report: ProgressCallback
) -> None:
    """Restore a backup into an empty store, in one transaction."""
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        # Opening an older backup migrates it, which must not change the user's own file.
        closing(_opened(shutil.copyfile(file, Path(folder, "backup")), file)) as backup,
        backup.reading() as source,
        database.writing() as target,
    ):
        if any(target.scalar(sa.select(sa.exists().select_from(table))) for table in _TABLES):
            raise ConflictError("The store is not empty. Restore into a new --home or a new --database.")
        _copy(source, target, report)
        _advance_sequences(target)
        _restore_models(source, catalogue, Path(folder, "models"))


def _opened(copy: Path, file: Path) -> Database:
    try:
        with (backup := Database(copy)).reading() as session:
            is_sound = session.scalar(sa.text("PRAGMA quick_check(1)")) == "ok"
            if is_sound and sa.inspect(session.connection()).has_table(_ADDED.name):
                return backup
        backup.close()
    except DamagedStoreError:
        pass
    raise InputError(f"{file} is damaged, cut off, or no backup of curvelens. Nothing was restored.")


def _copy(source: Session, target: Session, report: ProgressCallback) -> None:
    for done, table in enumerate(_TABLES):
        report(f"Copying {table.name}", done, len(_TABLES))
        size = _FILES_AT_ONCE if table.name in _WITH_FILES else _ROWS_AT_ONCE
        for rows in source.execute(sa.select(table), execution_options={"yield_per": size}).mappings().partitions():
            target.execute(sa.insert(table), list(map(dict, rows)))


def _advance_sequences(session: Session) -> None:
    """Move PostgreSQL's sequences past the restored ids, which inserting explicit ids does not do."""
    if session.connection().dialect.name == "postgresql":
        for table in (GalleryRow, IndexRow):
            counter = sa.func.pg_get_serial_sequence(table.__tablename__, "id")
            session.execute(sa.select(sa.func.setval(counter, sa.func.max(table.id))))


def _back_up_models(catalogue: Catalogue, target: Session) -> None:
    _ADDED.create(target.connection())
    for bundle in map(catalogue.open, catalogue.added_names()):
        for name in (MANIFEST, *bundle.manifest.files):
            content = (bundle.folder / name).read_bytes()
            target.execute(sa.insert(_ADDED).values(model=bundle.name, file=name, content=content))


def _restore_models(source: Session, catalogue: Catalogue, folder: Path) -> None:
    folder.mkdir()
    for model, name, content in source.execute(sa.select(_ADDED)):
        if not (path := (folder / model / name).resolve()).parent.parent.samefile(folder):
            raise InputError("The backup names a file outside its models. Nothing was restored.")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    for bundle in folder.iterdir():
        if bundle.name not in catalogue.names():
            catalogue.add(bundle)
