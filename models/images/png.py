"""What a PNG's chunks say, without decoding it."""

import struct
from collections.abc import Iterator

SIGNATURE = b"\x89PNG"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_FIRST_CHUNK, _CHUNK_OVERHEAD, _BIT_DEPTH, _COLOUR_TYPE, _ALPHA_BIT = 8, 12, 24, 25, 4


def size(data: bytes) -> tuple[int, int]:
    """Give its width and height."""
    return struct.unpack_from(">II", data, _FIRST_CHUNK + 8)


def is_deep(data: bytes) -> bool:
    """Say whether its samples have 16 bits."""
    return data[_BIT_DEPTH] == 16


def is_animated(data: bytes) -> bool:
    """Say whether it declares frames."""
    return b"acTL" in _header_chunks(data)


def is_plain(head: bytes) -> bool:
    """Say whether a file's first bytes prove that it is opaque and no deeper than eight bits."""
    chunks = _header_chunks(head)
    return b"IDAT" in chunks[1:] and b"tRNS" not in chunks and not (is_deep(head) or head[_COLOUR_TYPE] & _ALPHA_BIT)


def with_end(data: bytes) -> bytes:
    """Give the file with its closing chunk, if that is missing or cut short."""
    if data.endswith(_END):
        return data
    return data[: max((end for kind, end in _chunks(data) if kind == b"IDAT"), default=0)] + _END


def _header_chunks(data: bytes) -> list[bytes]:
    kinds = []
    for kind, _ in _chunks(data):
        kinds.append(kind)
        if kind == b"IDAT":
            break
    return kinds


def _chunks(data: bytes) -> Iterator[tuple[bytes, int]]:
    """Yield each chunk's type and the offset of its end."""
    start = _FIRST_CHUNK
    while (kind := data[start + 4 : start + 8]).isalpha():
        start += _CHUNK_OVERHEAD + int.from_bytes(data[start : start + 4])
        yield kind, start
