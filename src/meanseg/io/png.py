"""Writing PNG files.

A label picture and its palette render differ only in their headers. Encoders offer no way to share
the compressed rows, or to compress in threads, and the two save most of a run's writing time.
"""

from __future__ import annotations

import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg.parallel import Executor

_GREY, _RGB, _PALETTE, _RGBA = 0, 2, 3, 6
_FILTER_UP = 2
_BAND_BYTES = 2**20
_ZLIB_HEADER, _LAST_BLOCK = b"\x78\x01", b"\x03\x00"


class Png:
    """Compressed pixels: H x W of 8 or 16 bits, or H x W x 3 or 4 of 8."""

    def __init__(self, pixels: NDArray[Any], executor: Executor) -> None:
        self._pixels = pixels
        self._step = max(1, _BAND_BYTES // pixels[0].nbytes)
        tops = range(0, len(pixels), self._step)
        blocks, checksum = [_ZLIB_HEADER], 1
        for rows, block in executor.map(self._compress, tops) if tops[1:] else [self._compress(0)]:
            blocks.append(block)
            checksum = zlib.adler32(rows, checksum)
        blocks.append(_LAST_BLOCK + struct.pack(">I", checksum))
        self._data = [_chunk(b"IDAT", block) for block in blocks]

    def plain(self) -> list[bytes]:
        """The parts of a file that holds the pixels as they are."""
        channels = self._pixels[0, 0].size
        return self._file({1: _GREY, 3: _RGB, 4: _RGBA}[channels])

    def indexed(self, colours: NDArray[np.uint8], *, transparent_zero: bool) -> list[bytes]:
        """The parts of a file in which 8-bit pixels index `colours`."""
        alpha = [_chunk(b"tRNS", b"\0")] if transparent_zero else []
        return self._file(_PALETTE, _chunk(b"PLTE", colours[:, :3].tobytes()), *alpha)

    def _file(self, kind: int, *chunks: bytes) -> list[bytes]:
        height, width = self._pixels.shape[:2]
        header = struct.pack(">IIBBxxx", width, height, 8 * self._pixels.itemsize, kind)
        return [
            b"\x89PNG\r\n\x1a\n",
            _chunk(b"IHDR", header),
            *chunks,
            *self._data,
            _chunk(b"IEND"),
        ]

    def _compress(self, top: int) -> tuple[memoryview, bytes]:
        """A band of filtered rows, and Deflate blocks of it that can follow any others."""
        first = max(top - 1, 0)
        band = self._pixels[first : top + self._step]
        stored = np.ascontiguousarray(band, band.dtype.newbyteorder(">"))
        stored = stored.reshape(len(band), -1).view(np.uint8)
        rows = np.zeros((len(band), 1 + stored.shape[1]), np.uint8)
        rows[:, 1:] = stored
        if band[0, 0].nbytes > 1:  # Runs of wider pixels only become runs of bytes as differences.
            rows[1:, 0] = _FILTER_UP
            rows[1:, 1:] -= stored[:-1]
        data = rows[top - first :].data
        packer = zlib.compressobj(1, wbits=-15, strategy=zlib.Z_RLE)
        return data, packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH)


def _chunk(kind: bytes, data: bytes = b"") -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
