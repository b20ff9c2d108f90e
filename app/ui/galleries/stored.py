"""Look-ups of what a gallery holds now, which may differ from what a page last showed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from curvelens.app.client import CurvelensError, Gallery, GallerySettings, Item, ItemPage, ItemPaging, LabelPaging
from curvelens.app.ui.common import client

_LONGEST_PAGE, _FIRST = 1000, slice(0, 1)


def gallery(shown: Gallery) -> Gallery:
    """Read a gallery again, and raise if it has been replaced by another of the same name."""
    if (now := client().galleries.get(shown.name)).id != shown.id:
        raise CurvelensError(
            f"“{shown.name}” was erased, and another has taken its name. Nothing was done to that one."
        )
    return now


def configure(shown: Gallery, changes: Mapping[str, Any]) -> None:
    client().galleries.configure(gallery(shown).name, GallerySettings(**changes))


def labelled(name: str, label: str | None, shown: slice = _FIRST) -> ItemPage:
    """Return a slice of a label's items, oldest first. With None, these are the items that have no label."""
    paging = ItemPaging(filter={"label": label}, limit=max(shown.stop - shown.start, 1), offset=shown.start)
    return client().items.page(name, paging)


def size(name: str, label: str | None) -> int:
    """Count the gallery's items that have this label or, with None, that have no label."""
    return labelled(name, label).total


def label_sizes(name: str, limit: int = _LONGEST_PAGE, offset: int = 0) -> dict[str, int]:
    """Return some of a gallery's labels in order, each with its number of items."""
    return {
        each.label: each.size for each in client().labels.page(name, LabelPaging(limit=limit, offset=offset)).labels
    }


def label_count(name: str) -> int:
    return client().labels.page(name, LabelPaging(limit=1)).total


def every_item(name: str, labels: Sequence[str | None]) -> Iterator[Item]:
    """Yield all the items of these labels."""
    for label in labels:
        paging = ItemPaging(filter={"label": label}, limit=_LONGEST_PAGE)
        while True:
            yield from (page := client().items.page(name, paging)).items
            if not page.next:
                break
            paging = paging.model_copy(update={"after": page.next})
