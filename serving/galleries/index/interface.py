"""What a kind of index must provide. Add one by writing both classes, and listing the kind in `kinds.KINDS`."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from sqlalchemy.orm import Session

from curvelens.models.geometry.kernels import Kernel
from curvelens.models.progress import ProgressCallback
from curvelens.serving.galleries.index.columns import Mask, Positions
from curvelens.serving.galleries.storage.rows import Keys, Vectors
from curvelens.serving.store.database import Database
from curvelens.serving.store.tables import GalleryRow

MOST_EXACT = 50_000  # No index is built for a gallery up to this size. A judgement: 512-d vectors then take 100 MB.


class Index(Protocol):
    """Proposes candidates for exact rescoring. Searches run side by side, but never during an `add`."""

    nbytes: int

    @abstractmethod
    def add(self, vectors: Vectors, positions: Positions) -> None:
        """Add items at rising positions, past all earlier ones. A skipped position is a deleted item."""

    @abstractmethod
    def search(self, queries: Vectors, k: int, allowed: Mask | None, share: float = 1, wide: bool = False) -> Positions:
        """Return k or more allowed positions for each query, padded with −1. They are a `share` of the gallery."""

    def needs_wide_search(self, scores: NDArray[np.float64], k: int) -> bool:
        """Say, from the exact scores of a query's candidates in falling order, whether to search again with `wide`."""
        return False


class IndexSource(NamedTuple):
    """A gallery as one transaction sees it. An item's position is the place of its key in `keys`."""

    session: Session
    gallery: GalleryRow
    kernel: Kernel
    keys: Keys
    alive: Mask
    use_gpu: bool


class Plan(NamedTuple):
    """The index that serves a gallery. It is loaded again when the plan changes."""

    kind: IndexKind
    stored_id: int = 0
    recall: float = 1.0


class IndexKind:
    """Decides which galleries an index serves, loads it, and looks after whatever it keeps in the store."""

    exact: bool

    @abstractmethod
    def plan(self, session: Session, gallery: GalleryRow) -> Plan | None:
        """Return a plan if this kind can serve the gallery now."""

    @abstractmethod
    def load(self, source: IndexSource, plan: Plan) -> tuple[Index, int] | None:
        """Return the index and how many positions it covers, or None if it is damaged. The caller adds the rest."""

    def needs_build(self, session: Session, gallery: GalleryRow) -> bool:
        return False

    def maintain(self, database: Database, gallery: GalleryRow, kernel: Kernel, report: ProgressCallback) -> None:
        """Build, extend or drop the stored index. Only one thread of all processes does so at a time."""

    def replace(self, session: Session, gallery: GalleryRow, kernel: Kernel, vectors: Mapping[int, Vectors]) -> None:
        """Update the stored index within the transaction that gives these keys new vectors."""
