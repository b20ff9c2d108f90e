"""Grouping a TIFF's stored planes into pages, each of which is one picture."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, TiffFile, TiffPageSeries

from curvelens.models.images.depth import to_eight_bits
from curvelens.models.images.tiff import metadata
from curvelens.models.images.tiff.metadata import PRIMARIES, Tint
from curvelens.models.images.tiff.planes import Plane, is_cut_off, main_series, outer_axes

_UNNAMED_AXES = set("IQ")
_SIDE_FOR_CORRELATION = 256
# On 104 fields from five data sets, the edges of one field's channels correlated by 0.33 or more, and those of two
# different fields by at most 0.14.
_LEAST_CORRELATION = 0.25


class PagePlanes(NamedTuple):
    """The planes of one page: a single plane, or channels with a tint each. A page lost to truncation has none."""

    planes: Sequence[Plane]
    tints: Sequence[Tint] = ()


def find_pages(tiff: TiffFile) -> list[PagePlanes]:
    """List the pictures, in the order of the file."""
    cut_off = is_cut_off(tiff)
    if cut_off and (tiff.is_imagej or tiff.is_ome):  # What is left may be one channel of several.
        raise OSError("the file is cut off")
    every = main_series(tiff)
    pages = [page for series in every for page in _pages_of(tiff, series)]
    if every[0].kind == "generic":  # tifffile groups such series by size, so restore the file's order.
        pages.sort(key=lambda page: page.planes[0].tags.treeindex)
    runs = itertools.groupby(pages, _grey_format)
    joined = [page for grey, run in runs for page in (_joined(tiff, list(run)) if grey else run)]
    return joined + [PagePlanes(())] * cut_off


def _default_tints(tints: Sequence[Tint | None]) -> Sequence[Tint | None]:
    """Take the first three channels for red, green and blue, if nothing gives any of them a colour."""
    return tints if any(tints) or len(tints) < len(PRIMARIES) else [*PRIMARIES, *tints[len(PRIMARIES) :]]


def _pages_of(tiff: TiffFile, series: TiffPageSeries) -> Iterator[PagePlanes]:
    """Join the coloured channels at each position. Every other plane is a picture of its own."""
    axes, lengths = outer_axes(series)
    indices = np.arange(math.prod(lengths)).reshape(lengths)
    channel_axis = max(axes.find("C"), axes.find("S"))
    if channel_axis < 0 or Plane(series, 0).shape[2] > 1:
        yield from (PagePlanes([Plane(series, index)]) for index in range(indices.size))
        return
    tints = _default_tints(metadata.channel_tints(tiff, series, lengths[channel_axis]))
    for row in np.moveaxis(indices, channel_axis, -1).reshape(-1, len(tints)).tolist():
        channels = [(Plane(series, index), tint) for index, tint in zip(row, tints, strict=True)]
        if any(tints):
            yield PagePlanes([plane for plane, tint in channels if tint], [tint for tint in tints if tint])
        yield from (PagePlanes([plane]) for plane, tint in channels if not tint)


def _grey_format(page: PagePlanes) -> tuple[Any, ...] | None:
    """Return a grey page's shape and type, which the channels of one picture share, or None for a colour page."""
    plane = page.planes[0]
    grey = not page.tints and plane.shape[2] == 1 and plane.tags.photometric == PHOTOMETRIC.MINISBLACK
    return (plane.shape, plane.series.dtype) if grey else None


def _joined(tiff: TiffFile, pages: list[PagePlanes]) -> list[PagePlanes]:
    """Join a run of grey pages in threes, if their names or else their content show them to be channels."""
    planes = [page.planes[0] for page in pages]
    if len(planes) % len(PRIMARIES):
        return pages
    tints = [tint for plane in planes[: len(PRIMARIES)] if (tint := metadata.named_tint(_name(tiff, plane)))]
    if set(tints) != set(PRIMARIES):
        tints = list(PRIMARIES)
        if not set(outer_axes(planes[0].series)[0][-1:]) <= _UNNAMED_AXES or not _look_like_channels(planes):
            return pages
    return [PagePlanes(channels, tints) for channels in itertools.batched(planes, len(PRIMARIES), strict=True)]


def _name(tiff: TiffFile, plane: Plane) -> str:
    labels = metadata.imagej_labels(tiff)
    return labels[plane.index] if plane.index < len(labels) else plane.tags.tags.valueof("PageName", plane.series.name)


def _look_like_channels(planes: Sequence[Plane]) -> bool:
    """Say whether three planes show one scene and any fourth shows another, which rules out a film or focus stack."""
    red, green, blue, *fourth = (_edges(plane) for plane in planes[: len(PRIMARIES) + 1])
    pairs = [_are_correlated(red, green), _are_correlated(green, blue), _are_correlated(red, blue)]
    return sum(pairs) > 1 and not any(_are_correlated(red, each) for each in fourth)


def _edges(plane: Plane) -> NDArray[np.float32]:
    """Return the sign of a high-pass filtered plane. Raw brightness would correlate through shared vignetting."""
    grey = to_eight_bits(plane.read()[..., 0]).astype(np.float32)
    size = [min(side, _SIDE_FOR_CORRELATION) for side in reversed(grey.shape)]
    small = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    return np.asarray(np.sign(small - cv2.blur(small, (5, 5))), np.float32).ravel()


def _are_correlated(first: NDArray[np.float32], second: NDArray[np.float32]) -> bool:
    return bool(first @ second > _LEAST_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second))
