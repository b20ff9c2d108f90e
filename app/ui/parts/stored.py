"""Look-ups of what a gallery holds now, which may differ from what a page last showed."""

from collections.abc import Iterator, Sequence

from curvelens.app.client import CurvelensError, Gallery, Item, ItemPage, ItemPaging
from curvelens.app.ui.common import client

_LONGEST_PAGE = 1000


def gallery(shown: Gallery) -> Gallery:
    """Reads a gallery again, and refuses a namesake that has taken its place."""
    if (now := client().galleries.get(shown.name)).id != shown.id:
        raise CurvelensError(
            f"“{shown.name}” was erased, and another has taken its name. Nothing was done to that one."
        )
    return now


def labelled(name: str, label: str | None, shown: slice) -> ItemPage:
    """Returns a slice of a label's items, oldest first. With None, these are the items that have no label."""
    start = shown.start or 0
    return client().items.page(
        name, ItemPaging(filter={"label": label}, limit=max(shown.stop - start, 1), offset=start)
    )


def size(name: str, label: str | None) -> int:
    """Counts a label's items."""
    return labelled(name, label, slice(1)).total


def every_item(name: str, labels: Sequence[str | None]) -> Iterator[Item]:
    """Yields all the items of these labels."""
    for label in labels:
        paging = ItemPaging(filter={"label": label}, limit=_LONGEST_PAGE)
        while True:
            yield from (page := client().items.page(name, paging)).items
            if not page.next:
                break
            paging = paging.model_copy(update={"after": page.next})
