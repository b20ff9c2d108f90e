"""Telling a JPEG that lacks only its end marker from one that has lost pixels."""

import io
import re

from PIL import Image

SIGNATURE = b"\xff\xd8\xff"
_END = b"\xff\xd9"
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])")
_FRAMES, _SCAN = (b"\xc0", b"\xc1", b"\xc2", b"\xc9", b"\xca"), b"\xda"
_COEFFICIENTS = 64
_FILLERS = (bytes(64), bytes(range(0xA5, 0x25, -2)))


def with_end(data: bytes) -> bytes | None:
    """Return the file with an end marker appended, or None if pixel data is missing too.

    libjpeg silently fills in whatever is missing before an end marker. So the data is padded in two different ways,
    and counts as complete only if both decode to the same pixels.
    """
    if not _has_every_scan(data):
        return None
    if data.endswith(b"\xff"):  # Half of the marker, or half of an escaped byte.
        data += b"\0"
    first, second = (_pixels(data + _continuation(filler)) for filler in _FILLERS)
    return data + _END if first == second else None


def _continuation(filler: bytes) -> bytes:
    """Build padding with every restart marker in it, so that a decoder that waits for one reads it too."""
    return filler + b"".join(bytes([0xFF, restart]) + filler for restart in range(0xD0, 0xD8)) + _END


def _pixels(data: bytes) -> bytes:
    return Image.open(io.BytesIO(data), formats=("JPEG",)).tobytes()


def _has_every_scan(data: bytes) -> bool:
    """Say whether the final scan of every DCT coefficient is present. A progressive file may end between two scans."""
    missing, start = None, 0
    while found := _SEGMENT.search(data, start):
        start = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        body = data[found.end() + 2 : start]
        if start > len(data):
            break
        if found[1] in _FRAMES and missing is None:
            missing = {(component, place) for component in body[6::3] for place in range(_COEFFICIENTS)}
        elif found[1] == _SCAN and missing and not body[-1] & 0x0F:
            missing -= {(component, place) for component in body[1:-3:2] for place in range(body[-3], body[-2] + 1)}
    return missing == set()
