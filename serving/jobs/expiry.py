"""Erasing the galleries and slides that have expired."""

import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from sqlalchemy import delete, select

from curvelens.models.errors import NotFoundError
from curvelens.serving.galleries.options import GallerySettings
from curvelens.serving.galleries.registry import GalleryRegistry
from curvelens.serving.galleries.storage import lifetime
from curvelens.serving.galleries.storage.rows import still_there
from curvelens.serving.store.tables import GalleryRow, SlideRow

_SLIDES_AT_ONCE = 20

logger = logging.getLogger(__name__)


def expire(registry: GalleryRegistry) -> None:
    settings, database, now = registry.engine.settings, registry.database, datetime.now(UTC)
    with database.reading() as session:
        named = session.scalars(select(GalleryRow).where(GalleryRow.name.is_not(None)))
        galleries = [gallery for gallery in named if _is_due(gallery, settings.gallery_days, now)]
        oldest = now.replace(tzinfo=None) - timedelta(settings.slide_days or 0)
        old = select(SlideRow.id).where(SlideRow.created_at < oldest).limit(_SLIDES_AT_ONCE)
        slides = session.scalars(old).all() if settings.slide_days else []
    if slides:
        with database.erasing() as session:
            session.execute(delete(SlideRow).where(SlideRow.id.in_(slides)))
        logger.info("%d slides have expired.", len(slides))
    for gallery in galleries:
        with suppress(NotFoundError):
            with database.writing() as session:
                if not _is_due(current := still_there(session, gallery), settings.gallery_days, now):
                    continue
                current.name = None
            registry.forget(str(gallery.name))
            lifetime.erase(database, gallery)
            logger.info("A gallery of %d items has expired.", gallery.size)


def _is_due(gallery: GalleryRow, days: float | None, now: datetime) -> bool:
    """Say whether a gallery has expired. Its own `expires_at` overrides the server's `gallery_days`."""
    if expires_at := GallerySettings(**gallery.settings).expires_at:
        return expires_at <= now
    return days is not None and gallery.created_at.replace(tzinfo=UTC) + timedelta(days) <= now
