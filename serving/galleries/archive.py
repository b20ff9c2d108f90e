"""A gallery as one ZIP file, with its model. Only entries with known names are read, and it is never extracted."""

import errno
import itertools
import operator
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated
from zipfile import BadZipFile, ZipFile

from pydantic import Field, NonNegativeInt, TypeAdapter, ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from curvelens.models.bundle.folder import Bundle
from curvelens.models.errors import ConflictError, InputError, StoreError
from curvelens.models.images.decode import DECODER_VERSION
from curvelens.models.images.limits import MAX_IMAGE_BYTES
from curvelens.models.progress import ProgressCallback
from curvelens.models.validation import Strict, describe
from curvelens.serving.galleries.fields import checked_name
from curvelens.serving.galleries.options import Caption, GallerySettings
from curvelens.serving.galleries.registry import GalleryRegistry
from curvelens.serving.galleries.results import Source
from curvelens.serving.galleries.storage import lifetime, rows, writes
from curvelens.serving.galleries.storage.bundles import bundle_files
from curvelens.serving.inference.model import Model
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import GalleryRow, ItemRow

FORMAT_VERSION = 1
_HEADER = "gallery.json"
_ENTRY = re.compile(r"gallery\.json|(model|parts)/|model/\w[\w.-]*|parts/\d+\.(json|vectors|originals)")
_DECODER = re.compile(rb"decoder (\d{1,4})")
"""The decoder's version is in the ZIP file's comment, because older releases refuse a header with an unknown field."""
_LARGEST_HEADER, _LARGEST_LIST = 1_000_000, 100_000_000

Number = Annotated[int, Field(ge=0, lt=1 << rows.NUMBER_BITS)]


class _Header(Strict):
    format_version: int = FORMAT_VERSION
    name: str
    tag: str = Field(pattern=r"^[a-z]{1,16}$")
    created_at: datetime
    model: str
    model_hash: str
    settings: GallerySettings
    last_number: Number
    size: NonNegativeInt
    parts: NonNegativeInt


class _Entry(Caption):
    """An item in a part's list. Its vector and its `original_size` bytes lie, in order, in the other two files."""

    number: Number
    name: str
    source: Source
    original_size: NonNegativeInt
    first_caption: str = Field(pattern=r"^[0-9a-f]{16}$")
    merged_from: str | None = Field(None, pattern=r"^[0-9a-f]{16}$", exclude_if=operator.not_)


_ENTRIES = TypeAdapter(list[_Entry])


def write(database: Database, name: str, file: IO[bytes], report: ProgressCallback) -> None:
    """Write an archive with one transaction for each part, so that no erasure waits for the whole export."""
    with database.reading() as session:
        gallery = rows.gallery_named(session, name)
        model_files = bundle_files(session, gallery.model_hash)
    with ZipFile(file, "w") as archive:
        archive.comment = f"decoder {gallery.decoder_version}".encode()
        for file_name, content in model_files.items():
            archive.writestr(f"model/{file_name}", content)
        size = after = 0
        for part in itertools.count():
            with database.reading() as session:
                if (now := rows.still_there(session, gallery)).model_hash != gallery.model_hash:
                    raise ConflictError("The gallery was re-embedded during its export. Export it again.")
                keys = rows.next_part(session, now, after)
                if not keys or after >= rows.key_of(gallery, gallery.last_number):
                    break
                files = _part_files(session, now, keys)
            for suffix, content in files.items():
                archive.writestr(f"parts/{part}.{suffix}", content)
            size, after = size + len(keys), keys[-1]
            report("Exporting", size, now.size)
        kept = {key: getattr(now, key) for key in ("tag", "created_at", "model_hash", "settings", "last_number")}
        header = _Header(name=name, model=now.model_name, size=size, parts=part, **kept)
        archive.writestr(_HEADER, header.model_dump_json(indent=2, exclude={"settings": {"expires_at"}}))


def restore(registry: GalleryRegistry, name: str | None, file: IO[bytes], report: ProgressCallback) -> str:
    """Import an archive. The gallery gets its name, and so becomes visible, only once it is complete."""
    database = registry.database
    with _faults_as_refusal(), ZipFile(file) as archive, ExitStack() as importing:
        header = _read_header(archive, registry.scratch)
        name = checked_name(name or header.name)
        with tempfile.TemporaryDirectory(dir=registry.scratch) as scratch, database.writing() as session:
            _check_free(session, name)
            model = _read_model(archive, header, Path(scratch))
            gallery = lifetime.new_gallery(session, None, model)
            gallery.tag, gallery.model_name = header.tag, header.model
            decoder = _DECODER.fullmatch(archive.comment)
            gallery.decoder_version = min(int(decoder[1]), DECODER_VERSION) if decoder else 1
            # The expiry time is dropped, since the gallery could otherwise expire as soon as it was imported.
            gallery.settings = header.settings.model_dump(exclude={"expires_at"})
            if not registry.engine.settings.gallery_days:
                gallery.created_at = header.created_at
            importing.enter_context(database.try_lock("import", gallery.id))
        try:
            _fill(database, gallery, model, archive, header, report)
            with database.writing() as session:
                _check_free(session, name)
                whole = session.get_one(GalleryRow, gallery.id)
                whole.name, whole.last_number = name, max(whole.last_number, header.last_number)
        except BaseException:
            with suppress(StoreError):
                lifetime.erase(database, gallery)
            raise
    return name


def _part_files(session: Session, gallery: GalleryRow, keys: list[int]) -> dict[str, bytes]:
    fields, originals = rows.read_fields(session, gallery, keys), rows.read_originals(session, keys)
    digests = select(ItemRow.key, ItemRow.caption, ItemRow.merged_from).where(ItemRow.key.in_(keys))
    entries = [
        _Entry.model_construct(
            number=rows.number_of(key),
            original_size=len(originals.get(key, b"")),
            first_caption=first.hex(),
            merged_from=merged.hex() if merged else None,
            **each,
        )
        for each, (key, first, merged) in zip(fields, session.execute(digests.order_by(ItemRow.key)), strict=True)
    ]
    return {
        "json": _ENTRIES.dump_json(entries),
        "vectors": rows.as_bytes(rows.read_vectors(session, keys)),
        "originals": b"".join(originals.get(key, b"") for key in keys),
    }


def _read_header(archive: ZipFile, scratch: Path) -> _Header:
    for entry in archive.infolist():
        if not _ENTRY.fullmatch(entry.filename) or entry.file_size > _largest(entry.filename):
            raise _refusal(f"it holds {entry.filename[:200]!r}, which no gallery's archive does")
    content = TypeAdapter(dict[str, object]).validate_json(archive.read(_HEADER))
    if isinstance(version := content.get("format_version"), int) and version > FORMAT_VERSION:
        raise _refusal("a newer curvelens wrote it, so upgrade curvelens")
    if (needed := sum(entry.file_size for entry in archive.infolist())) > shutil.disk_usage(scratch).free:
        raise StoreError(f"The disk is too full for this gallery, which needs {needed / 1e9:.1f} GB.")
    return _Header.model_validate(content)


def _largest(entry: str) -> int:
    """Return an entry's size limit. It is read whole, and a few kilobytes can inflate to a gigabyte."""
    return _LARGEST_HEADER if entry == _HEADER else _LARGEST_LIST if entry.endswith(".json") else MAX_IMAGE_BYTES


def _read_model(archive: ZipFile, header: _Header, folder: Path) -> Model:
    for entry in archive.namelist():
        if entry.startswith("model/") and not entry.endswith("/"):
            (folder / entry.removeprefix("model/")).write_bytes(archive.read(entry))
    try:
        if (bundle := Bundle.open(folder)).hash == header.model_hash:
            return Model(bundle, "cpu")
    except Exception as error:  # ONNX Runtime's failures have no common type.
        raise _refusal("its model is damaged, or needs a newer curvelens") from error
    raise _refusal("its model is not the one that made its vectors")


def _fill(
    database: Database, gallery: GalleryRow, model: Model, archive: ZipFile, header: _Header, report: ProgressCallback
) -> None:
    size = 0
    for part in range(header.parts):
        report("Importing", size, header.size)
        entries = _ENTRIES.validate_json(archive.read(f"parts/{part}.json"))
        vectors, originals = (archive.read(f"parts/{part}.{suffix}") for suffix in ("vectors", "originals"))
        ends = list(itertools.accumulate(entry.original_size for entry in entries))
        if not entries or len(vectors) != 4 * gallery.dimensions * len(entries) or len(originals) != ends[-1]:
            raise _refusal(f"the files of its part {part} do not agree")
        matrix = rows.checked_vectors(gallery, model.kernel, rows.as_matrix([vectors]).reshape(len(entries), -1))
        with database.writing() as session:
            now, new = session.get_one(GalleryRow, gallery.id), []
            previous = now.last_number
            for entry, vector, end in zip(entries, matrix, ends, strict=True):
                if entry.number <= previous or (entry.source == "vector") != (entry.original_size == 0):
                    raise _refusal(f"its item {entry.number} is out of order, or lacks its image")
                item = writes.NewItem.of_vector(entry.source, entry, vector, originals[end - entry.original_size : end])
                item.name = entry.name
                row = writes.item_row(now, rows.key_of(now, previous := entry.number), item, entry.label)
                merged_from = bytes.fromhex(entry.merged_from) if entry.merged_from else None
                new.append((item, row | {"caption": bytes.fromhex(entry.first_caption), "merged_from": merged_from}))
            writes.insert_rows(session, now, new)
        size += len(entries)
    if size != header.size:
        raise _refusal(f"it holds {size:,} of its {header.size:,} items")


def _check_free(session: Session, name: str) -> None:
    if rows.find_gallery(session, name):
        raise ConflictError(f"There is a gallery {name!r} already. Give another name, or remove it first.")


@contextmanager
def _faults_as_refusal() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise _refusal(describe(error.errors()[:1])) from error
    except (BadZipFile, zlib.error, EOFError, LookupError, ValueError, RuntimeError, OverflowError) as error:
        raise _refusal("it is damaged, cut off, or no gallery's archive") from error
    except OSError as error:
        if error.errno != errno.EINVAL:  # A damaged offset makes zipfile seek before the file's start.
            raise
        raise _refusal("it is damaged") from error


def _refusal(why: str) -> InputError:
    return InputError(f"Nothing was imported from the archive: {why}.", code="invalid_archive")
