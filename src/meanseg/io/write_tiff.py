"""Writing labels and renders as tiled, compressed TIFF, whole or block by block.

To feed several files in one pass, open a `TiledWriter` for each, call `compress` on each block
wherever there is a core to spare, and hand the results to `TiledWriter.write`.
"""

from __future__ import annotations

import io
import itertools
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, Self

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import DTypeLike, NDArray

from meanseg.image import TiffTag
from meanseg.io.formats.planes import Window
from meanseg.io.formats.tiff import NODATA_TAG
from meanseg.io.options import StrPath

TILE = 256
"""The side of an output tile."""
# Offsets of a classic TIFF end at 4 GiB, and the fastest Deflate can grow noise by an eighth.
_CLASSIC_BYTES = 3 << 30


def write_labels(
    target: StrPath | BinaryIO, labels: NDArray[Any], georeference: Sequence[TiffTag] = ()
) -> None:
    """Write H x W labels of any unsigned type, with 0 as no-data."""
    height, width = labels.shape
    with TiledWriter(target, (height, width), labels.dtype, georeference=georeference) as writer:
        for top in range(0, height, TILE):
            rows = labels[top : top + TILE]
            writer.write((top, 0, len(rows), width), compress(rows))


def compress(block: NDArray[Any]) -> list[bytes]:
    """The tiles of an H x W (x C) block, row by row. A pure function that releases the GIL."""
    tiles = []
    tile = np.empty((TILE, TILE, *block.shape[2:]), block.dtype.newbyteorder("<"))
    for top, left in itertools.product(*(range(0, side, TILE) for side in block.shape[:2])):
        part = block[top : top + TILE, left : left + TILE]
        if part.shape != tile.shape:
            tile.fill(0)
        tile[: part.shape[0], : part.shape[1]] = part
        # zlib-ng's first level is about as fast as Zstandard, and every TIFF reader has Deflate.
        tiles.append(bytes(imagecodecs.zlibng_encode(tile.tobytes(), level=1)))
    return tiles


class TiledWriter:
    """A TIFF, or BigTIFF if it might need to be, that takes compressed blocks in any order.

    The file is complete once the `with` block ends. An open file must be empty and seekable, and
    is left open.
    """

    def __init__(
        self,
        target: StrPath | BinaryIO,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        *,
        palette: NDArray[np.uint8] | None = None,
        georeference: Sequence[TiffTag] = (),
        nodata: bool = True,
    ) -> None:
        """`shape` is H x W for labels, or H x W x 3 or 4 for an RGB or RGBA render.

        A `palette`, with a row of RGB for each label, makes labels of 8 or 16 bits a render.
        `nodata` marks 0 as no-data in an H x W file.
        """
        tags = list(georeference)
        if nodata and len(shape) == 2:
            tags.append((NODATA_TAG, tifffile.DATATYPE.ASCII, 0, "0", True))
        grid = -(-shape[0] // TILE), -(-shape[1] // TILE)
        self._offsets = np.zeros(grid, np.int64)
        self._sizes = np.zeros(grid, np.int64)
        self._head = _empty_tiff(shape, np.dtype(dtype), self._sizes.size, palette, tags)
        self._end = len(self._indexed_head())
        self._closing = ExitStack()
        if isinstance(target, str | os.PathLike):
            target = self._closing.enter_context(Path(target).open("wb"))  # noqa: SIM115
        self._file = target
        self._file.seek(self._end)

    def write(self, window: Window, tiles: Sequence[bytes]) -> None:
        """Add what `compress` made of a block, whose corner must be that of a tile."""
        top, left, height, width = window
        if top % TILE or left % TILE:
            raise ValueError(f"the block at {top}, {left} does not start on a tile")
        cells = np.s_[
            top // TILE : -(-(top + height) // TILE), left // TILE : -(-(left + width) // TILE)
        ]
        sizes = np.reshape([len(tile) for tile in tiles], self._sizes[cells].shape)
        self._file.write(b"".join(tiles))
        self._sizes[cells] = sizes
        self._offsets[cells] = self._end + sizes.cumsum().reshape(sizes.shape) - sizes
        self._end += int(sizes.sum())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._closing:
            if failure is None:
                if not self._sizes.all():
                    raise ValueError("some blocks of the picture were not written")
                self._file.seek(0)
                self._file.write(self._indexed_head())
                self._file.seek(self._end)

    def _indexed_head(self) -> bytes:
        """The start of the file, with the places of the tiles. Its length never changes."""
        head = io.BytesIO(self._head)
        with tifffile.TiffFile(head) as file:
            word = "Q" if file.is_bigtiff else "I"
            tags = file.pages.first.tags
            tags["TileOffsets"].overwrite(self._offsets.ravel().tolist(), dtype=word)
            tags["TileByteCounts"].overwrite(self._sizes.ravel().tolist(), dtype=word)
        return head.getvalue()


def _empty_tiff(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    tiles: int,
    palette: NDArray[np.uint8] | None,
    tags: Sequence[TiffTag],
) -> bytes:
    """A TIFF with all its tags, and no tile yet."""
    channels = shape[2] if len(shape) > 2 else 1
    colormap = None
    if palette is not None:
        colormap = np.zeros((3, 256**dtype.itemsize), np.uint16)
        colormap[:, : len(palette)] = palette[:, :3].T * np.uint16(257)
    head = io.BytesIO()
    tifffile.imwrite(
        head,
        itertools.repeat(b"", tiles),
        shape=shape,
        dtype=dtype,
        byteorder="<",
        bigtiff=tiles * TILE * TILE * channels * dtype.itemsize > _CLASSIC_BYTES,
        photometric="rgb" if channels > 1 else "minisblack" if palette is None else "palette",
        extrasamples=["unassalpha"] if channels == 4 else None,
        colormap=colormap,
        tile=(TILE, TILE),
        compression="adobe_deflate",
        extratags=tags,
        metadata=None,
        software="meanseg",
    )
    return head.getvalue()
