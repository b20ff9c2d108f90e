"""The warnings and failures that any answer about images may hold."""

import operator
from typing import Annotated

from pydantic import BaseModel, Field

from curvelens.models.errors import CurvelensError

Page = Annotated[int | None, Field(exclude_if=operator.not_, description="From 1, in a file that holds several.")]


class Notice(BaseModel):
    code: str
    message: str


NO_COLOUR = Notice(
    code="no_colour",
    message="The picture has no colour, and parasites are told by theirs. Send the camera's own colour photo.",
)


class Warned(BaseModel):
    """The answer for an image that was used, though perhaps not as its sender expects."""

    warnings: list[Notice] = Field([], exclude_if=operator.not_)


def unread_pages(data: bytes) -> list[Notice]:
    """Return a warning that names the pages after the first, if the file has any."""
    from curvelens.models.images.decode import count_pages  # The client shares these types, and decodes nothing.

    if (pages := count_pages(data)) == 1:
        return []
    rest = "Page 2 was" if pages == 2 else f"Pages 2 to {pages:,} were"
    message = f"The file holds {pages:,} pictures. {rest} not read: save each as a file of its own."
    return [Notice(code="unread_pages", message=message)]


class Failure(BaseModel):
    """Stands in the place of an image that could not be used."""

    name: str
    page: Page = None
    error: Notice

    @classmethod
    def of(cls, name: str, error: CurvelensError, page: int | None = None) -> Failure:
        return cls(name=name, page=page, error=Notice(code=error.code, message=error.message))
