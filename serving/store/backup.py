"""A backup is a store of its own in one SQLite file, with the added models. It restores into either kind of store."""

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
from curvelens.serving.store.tables import Base, GalleryRow, IndexRow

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
    """Of one moment, whatever is written meanwhile. The file appears whole or not at all.

    Rows are copied and not pages, so nothing that was erased comes along.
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
    """Into an empty store, in one transaction."""
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        # Opening it brings an older one up to date, which must not change the user's own copy.
        closing(_opened(shutil.copyfile(file, Path(folder, "backup")), file)) as backup,
        backup.reading() as source,
        database.writing() as target,
    ):
        if any(target.scalar(sa.select(sa.exists().select_from(table))) for table in Base.metadata.sorted_tables):
            raise ConflictError("The store is not empty. Restore into a new --home or a new --database.")
        _copy(source, target, report)
        _count_on(target)
        _restore_models(source, catalogue, Path(folder, "models"))


def _opened(copy: Path, file: Path) -> Database:
    try:
        with (backup := Database(copy)).reading() as session:
            if session.scalar(sa.text("PRAGMA quick_check(1)")) == "ok" and sa.inspect(session.connection()).has_table(
                _ADDED.name
            ):
                return backup
        backup.close()
    except DamagedStoreError:
        pass
    raise InputError(f"{file} is damaged, cut off, or no backup of curvelens. Nothing was restored.")


def _copy(source: Session, target: Session, report: ProgressCallback) -> None:
    for done, table in enumerate(tables := Base.metadata.sorted_tables):
        report(f"Copying {table.name}", done, len(tables))
        size = _FILES_AT_ONCE if table.name in _WITH_FILES else _ROWS_AT_ONCE
        for rows in source.execute(sa.select(table), execution_options={"yield_per": size}).mappings().partitions():
            target.execute(sa.insert(table), list(map(dict, rows)))


def _count_on(session: Session) -> None:
    """PostgreSQL's counters do not notice ids that were given."""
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
