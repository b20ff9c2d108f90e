"""Reading a PNG's header and chunk list without decoding its pixels."""

import struct
from collections.abc import Iterator
from itertools import takewhile

SIGNATURE = b"\x89PNG"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_FIRST_CHUNK, _CHUNK_OVERHEAD, _BIT_DEPTH, _COLOUR_TYPE, _ALPHA_BIT = 8, 12, 24, 25, 4


def size(data: bytes) -> tuple[int, int]:
    """Return a PNG's width and height."""
    return struct.unpack_from(">II", data, _FIRST_CHUNK + 8)


def is_deep(data: bytes) -> bool:
    """Say whether a PNG's samples have 16 bits."""
    return data[_BIT_DEPTH] == 16


def is_animated(data: bytes) -> bool:
    """Say whether a PNG is an APNG, with several frames."""
    return b"acTL" in _header_chunks(data)


def is_plain(head: bytes) -> bool:
    """Say whether a file's first bytes prove that it is opaque and no deeper than eight bits."""
    header = _header_chunks(head)
    reaches_pixels = 0 < len(header) < len(list(_chunks(head)))
    return reaches_pixels and b"tRNS" not in header and not (is_deep(head) or head[_COLOUR_TYPE] & _ALPHA_BIT)


def with_end(data: bytes) -> bytes:
    """Return the file with its IEND chunk restored, if that is missing or cut short."""
    if data.endswith(_END):
        return data
    return data[: max((end for kind, end in _chunks(data) if kind == b"IDAT"), default=0)] + _END


def _header_chunks(data: bytes) -> list[bytes]:
    return list(takewhile(lambda kind: kind != b"IDAT", (kind for kind, _ in _chunks(data))))


def _chunks(data: bytes) -> Iterator[tuple[bytes, int]]:
    """Yield each chunk's type and the offset of its end."""
    start = _FIRST_CHUNK
    while (kind := data[start + 4 : start + 8]).isalpha():
        start += _CHUNK_OVERHEAD + int.from_bytes(data[start : start + 4])
        yield kind, start
