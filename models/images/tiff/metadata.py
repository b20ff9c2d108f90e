"""Reading the names and colours of a TIFF's channels from OME and ImageJ metadata."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from xml.etree import ElementTree

from tifffile import TiffFile, TiffPageSeries

Tint = tuple[float, float, float]
"""A channel's display colour, as weights from 0 to 1 for red, green and blue."""

PRIMARIES: tuple[Tint, ...] = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
_NAMED = dict(zip(("red", "green", "blue", "r", "g", "b"), 2 * PRIMARIES, strict=True))


def channel_tints(tiff: TiffFile, series: TiffPageSeries, count: int) -> list[Tint | None]:
    """Return each channel's colour, or None for one that is grey or has none.

    Channel names win if they name all three primaries, since software assigns display colours by position.
    """
    names, colours = _ome_channels(tiff, series) if series.kind == "ome" else _imagej_channels(tiff)
    padding = [None] * count
    named = [*map(named_tint, [*names, *series.coords.get("C", ())]), *padding][:count]
    tints = [*map(_tint, colours), *padding][:count]
    return named if set(PRIMARIES) <= set(named) or len(set(tints)) == 1 else tints


def named_tint(name: object) -> Tint | None:
    """Return the primary that a name such as `Red`, `R` or `TL green` stands for."""
    words = re.findall(r"[a-z]+", str(name).lower())
    tints = {_NAMED[word] for word in words if word in _NAMED}
    return tints.pop() if len(tints) == 1 else None


def imagej_labels(tiff: TiffFile) -> list[str]:
    """List the names of an ImageJ stack's planes."""
    labels = (tiff.imagej_metadata or {}).get("Labels", [])
    return [label.partition("\n")[0] for label in ([labels] if isinstance(labels, str) else labels)]


def declared_planes(tiff: TiffFile) -> int:
    """Count the planes that the OME metadata claims, of which the file may hold fewer."""
    planes = 0
    for pixels in _ome_pixels(tiff.ome_metadata):
        samples = math.prod(_number(pixels, f"Size{axis}") for axis in "XYZCT")
        entries = pixels.findall("{*}TiffData")
        first = tiff.pages[min(_number(entries[0], "IFD"), len(tiff.pages) - 1)].aspage()
        counts = [_number(entry, name) for entry in entries for name in ("PlaneCount", "NumPlanes")]
        planes += max(samples // max(first.size, 1), *counts)
    return planes


def _ome_channels(tiff: TiffFile, series: TiffPageSeries) -> tuple[list[str], list[Sequence[int]]]:
    channels = _ome_pixels(tiff.ome_metadata)[list(tiff.series).index(series)].findall("{*}Channel")
    colours = [(_number(channel, "Color") % 2**32).to_bytes(4)[:3] for channel in channels]
    return [channel.get("Name", "") for channel in channels], [*colours]


def _imagej_channels(tiff: TiffFile) -> tuple[list[str], list[Sequence[int]]]:
    tables = (tiff.imagej_metadata or {}).get("LUTs", [])
    return [], [table[:, -1].tolist() for table in tables] if isinstance(tables, list) else []


def _ome_pixels(xml: str | None) -> list[ElementTree.Element]:
    """List the `Pixels` element of each image that has planes."""
    with suppress(ElementTree.ParseError):
        return ElementTree.fromstring(xml or "").findall("{*}Image/{*}Pixels/{*}TiffData/..")
    return []


def _number(element: ElementTree.Element, attribute: str) -> int:
    with suppress(ValueError):
        return int(element.get(attribute, ""))
    return 0


def _tint(colour: Sequence[int]) -> Tint | None:
    red, green, blue = colour
    return None if red == green == blue else (red / max(colour), green / max(colour), blue / max(colour))
