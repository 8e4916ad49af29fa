"""PNG files, at the fastest settings: flat regions compress well as mere runs."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

_HEADER, _COLOUR_TYPE, _PALETTE = slice(8, 33), 25, b"\3"


def encode(pixels: NDArray[Any]) -> bytes:
    """The file of H x W pixels of 8 or 16 bits, or H x W x 3 or 4 of 8."""
    import imagecodecs

    # Runs of wider pixels only become runs of bytes as differences.
    kind = imagecodecs.PNG.FILTER["UP" if pixels[0, 0].nbytes > 1 else "NONE"]
    packed = np.ascontiguousarray(pixels)
    return bytes(imagecodecs.png_encode(packed, 1, strategy=zlib.Z_RLE, filter=kind))


def with_palette(grey: bytes, colours: NDArray[np.uint8], *, transparent_zero: bool) -> bytes:
    """An 8-bit grey file whose values now index `colours`, with no need to compress it again."""
    fields = grey[_HEADER.start + 8 : _COLOUR_TYPE] + _PALETTE + bytes(3)
    chunks = [_chunk(b"IHDR", fields), _chunk(b"PLTE", colours[:, :3].tobytes())]
    if transparent_zero:
        chunks.append(_chunk(b"tRNS", b"\0"))
    return b"".join([grey[: _HEADER.start], *chunks, grey[_HEADER.stop :]])


def _chunk(name: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4)
