"""Writing labels and renders as tiled, compressed TIFF."""

from __future__ import annotations

import math
from typing import Any, BinaryIO

import numpy as np
import tifffile

from meanseg.blocks import TILE, Raster, TiledArray, compress
from meanseg.image import Calibration, Metadata
from meanseg.io.options import StrPath
from meanseg.measure.display import Colours

_NO_METADATA = Metadata()
_ZERO_IS_NODATA = (42113, tifffile.DATATYPE.ASCII, 0, "0", True)
# Offsets of a classic TIFF end at 4 GiB, and the fastest Deflate can grow noise by an eighth.
_CLASSIC_BYTES = 3 << 30


def write_tiff(
    target: StrPath | BinaryIO,
    array: Raster,
    metadata: Metadata = _NO_METADATA,
    colour_map: Colours | None = None,
) -> None:
    """Write H x W labels with 0 as no-data, or an H x W x 3 or 4 render, in the image's place.

    A `colour_map` makes labels of 8 or 16 bits a render. The tiles of a streamed array are copied
    as they are, which tifffile allows and GDAL does not.
    """
    is_render, colours = len(array.shape) == 3, None
    if colour_map is not None:
        colours = np.zeros((3, 256**array.dtype.itemsize), np.uint16)
        colours[:, : len(colour_map)] = colour_map[:, :3].T * np.uint16(257)
    tags = [] if is_render else [_ZERO_IS_NODATA]
    if metadata.georeference:
        from meanseg.io.georeference import geotiff_tags

        tags += geotiff_tags(metadata.georeference)
    stored = [-(-side // TILE) * TILE for side in array.shape[:2]]
    tifffile.imwrite(
        target,
        array.tiles() if isinstance(array, TiledArray) else iter(compress(array)),
        shape=array.shape,
        dtype=array.dtype,
        bigtiff=math.prod([*stored, *array.shape[2:], array.dtype.itemsize]) > _CLASSIC_BYTES,
        photometric="rgb" if is_render else "minisblack" if colours is None else "palette",
        extrasamples=["unassalpha"] if array.shape[2:] == (4,) else None,
        colormap=colours,
        tile=(TILE, TILE),
        compression="adobe_deflate",
        extratags=tags,
        software="meanseg",
        **_calibrated(metadata.calibration if colours is None else None),
    )


def _calibrated(size: Calibration | None) -> dict[str, Any]:
    """What makes tifffile keep a micrograph's pixel size, as OME and as the resolution."""
    if size is None or size.unit != "µm":
        return {"metadata": None, "ome": False}
    sizes = zip("XYZ", (size.width, size.height, size.depth), strict=True)
    return {
        "ome": True,
        "metadata": {f"PhysicalSize{axis}": value for axis, value in sizes if value},
        "resolution": (1e4 / size.width, 1e4 / size.height),
        "resolutionunit": "CENTIMETER",
    }
