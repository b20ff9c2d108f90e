"""The registry of index kinds, and the steps that apply to all of them."""

import faiss
from sqlalchemy.orm import Session

from curvelens.serving.galleries.index.flat import Flat
from curvelens.serving.galleries.index.interface import IndexKind, Plan
from curvelens.serving.galleries.index.ivfpq.kind import IvfPq
from curvelens.serving.galleries.results import IndexStatus
from curvelens.serving.store.tables import GalleryRow

KINDS: list[IndexKind] = [IvfPq(), Flat()]
"""The first kind that has a plan for a gallery serves it. If none has, a search scans the store."""


def choose_plan(session: Session, gallery: GalleryRow) -> Plan | None:
    return next((plan for kind in KINDS if (plan := kind.plan(session, gallery))), None)


def index_status(session: Session, gallery: GalleryRow) -> IndexStatus:
    building = any(kind.needs_build(session, gallery) for kind in KINDS)
    if (plan := choose_plan(session, gallery)) and not plan.kind.exact:
        return IndexStatus(kind="compressed", recall=plan.recall, building=building)
    return IndexStatus(kind="exact", recall=1.0, building=building)


def use_threads(count: int) -> None:
    """Set the number of threads that FAISS uses for calls from this thread."""
    faiss.omp_set_num_threads(count)
