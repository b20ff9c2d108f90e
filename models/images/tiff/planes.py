"""Listing a TIFF's stored planes, and reading their samples within the size limits."""

import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import TiffFile, TiffPage, TiffPageSeries

from curvelens.models.errors import ImageError
from curvelens.models.images.limits import MAX_PIXELS, MAX_TIFF_PLANES, too_many_pixels
from curvelens.models.images.tiff import metadata

_MOST_SAMPLES = 4 * MAX_PIXELS
_SIDE_IMAGES = {"thumbnail", "label", "macro", "map", "overview"}


@dataclass(frozen=True)
class Plane:
    """One image of a series, with one or more samples for each pixel. `index` counts along the `outer_axes`."""

    series: TiffPageSeries
    index: int

    @property
    def tags(self) -> TiffPage:
        """The image file directory (IFD) that describes this plane."""
        if not _is_read_whole(self.series) and (page := self.series[self._directory]) and page.keyframe:
            return page.keyframe
        return self.series.keyframe

    @property
    def shape(self) -> tuple[int, int, int]:
        """The plane's height, width and samples per pixel."""
        if _has_a_page_for_each_row(self.series):
            height, width, samples = self.series.shape[-3:]
            return height, width, samples
        separate, _, height, width, contiguous = self.series.keyframe.shaped
        return height, width, separate * contiguous

    def check_size(self) -> None:
        """Raise if reading this plane would take more memory than the largest allowed image does."""
        held = self.series.size if _is_read_whole(self.series) else self.tags.size
        if math.prod(self.shape[:2]) > MAX_PIXELS or max(held, math.prod(self.tags.chunks)) > _MOST_SAMPLES:
            raise too_many_pixels()

    def read(self) -> NDArray[Any]:
        """Read the plane's samples as an array of its `shape`."""
        self.check_size()
        if _is_read_whole(self.series):
            stack = self.series.asarray(maxworkers=1)
            if _has_a_page_for_each_row(self.series):
                return np.asarray(stack.reshape(-1, *self.shape)[self.index])
            stored = stack.reshape(-1, *self.tags.shaped)[self._directory]
        else:
            # tifffile would fill in whatever is missing.
            if (page := self.series[self._directory]) is None:
                raise OSError("a plane is missing")
            if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > page.parent.filehandle.size:
                raise OSError("a plane is cut off")
            stored = page.asarray(maxworkers=1).reshape(self.tags.shaped)
        return np.asarray(np.moveaxis(stored[:, self.index % self.tags.imagedepth], 0, -1).reshape(self.shape))

    @property
    def _directory(self) -> int:
        return self.index // self.series.keyframe.imagedepth


def open_tiff(data: bytes) -> TiffFile:
    """Open a TIFF without ever looking for the companion files that its metadata may name."""
    # tifffile guesses `is_uniform` from a few pages, and then gives all the first one's palette and orientation.
    return TiffFile(io.BytesIO(data), _multifile=False, is_mmstack=False, is_ndtiff=False, is_uniform=False)


def main_series(tiff: TiffFile) -> list[TiffPageSeries]:
    """List the series, without thumbnails, masks, slide labels and the lower levels of pyramids."""
    _check_planes(len(tiff.pages))
    _check_planes(metadata.declared_planes(tiff))  # tifffile allocates for every declared plane.
    every = list(tiff.series)
    main = [series for series in every if not _is_side_image(series)] or [every[0]]
    _check_planes(sum(math.prod(outer_axes(series)[1]) for series in main))
    return main


def outer_axes(series: TiffPageSeries) -> tuple[str, tuple[int, ...]]:
    """Return the codes and lengths of the axes along which a series has more than one plane."""
    remaining = series.size // math.prod(Plane(series, 0).shape)
    axes, lengths = "", list[int]()
    for axis, length in zip(series.axes, series.shape, strict=True):
        if length > 1 and remaining > 1:
            axes, lengths, remaining = axes + axis, [*lengths, length], remaining // length
    return axes, tuple(lengths)


def is_cut_off(tiff: TiffFile) -> bool:
    """Say whether the file ends before its last directory, or within the planes that follow ImageJ's single one."""
    first, size = tiff.pages.first, tiff.filehandle.size
    if tiff.imagej_metadata and len(tiff.pages) == 1 and first.is_contiguous and first.offset < first.dataoffsets[0]:
        declared = tiff.imagej_metadata.get("images", 1) * first.nbytes // first.shaped[0]
        if first.nbytes < size - first.dataoffsets[0] < declared:
            return True
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    following = int.from_bytes(tiff.filehandle.read(tiff.tiff.offsetsize), "big" if tiff.byteorder == ">" else "little")
    return following >= size


def _check_planes(count: int) -> None:
    if count > MAX_TIFF_PLANES:
        raise ImageError(f"The file has more than {MAX_TIFF_PLANES:,} pages.", code="image_too_large")


def _is_side_image(series: TiffPageSeries) -> bool:
    page = series.keyframe
    return page.is_reduced or page.is_mask or page.is_subifd or series.name.lower() in _SIDE_IMAGES


def _is_read_whole(series: TiffPageSeries) -> bool:
    return series.is_truncated or _has_a_page_for_each_row(series)


def _has_a_page_for_each_row(series: TiffPageSeries) -> bool:
    """Detect an RGB array that was saved as grey, and so became a stack of pages that are three pixels wide."""
    page = series.keyframe
    return series.kind == "shaped" and series.ndim > 2 and page.ndim == 2 and series.shape[-1] == page.imagewidth == 3
