"""Between `Georeference` and rasterio: reading one, and writing it."""

from __future__ import annotations

import io
from typing import Any

import rasterio
from rasterio.control import GroundControlPoint

from meanseg.image import ControlPoint, Georeference
from meanseg.io.formats.gdal import GEO_TAGS
from meanseg.io.formats.guard import silence
from meanseg.measure.ground import crs_of


def georeference_of(dataset: Any) -> Georeference | None:
    """That of a rasterio dataset, if it has one."""
    points, points_crs = dataset.gcps
    has_transform = not dataset.transform.is_identity
    crs = points_crs if points and not has_transform else dataset.crs
    georef = Georeference(
        crs.to_wkt(version="WKT2_2019") if crs else None,
        tuple(dataset.transform)[:6] if has_transform else None,
        () if has_transform else tuple(ControlPoint(p.row, p.col, p.x, p.y, p.z) for p in points),
        tuple(dataset.tags(ns="RPC").items()),
    )
    return None if georef == Georeference() else georef


def geotiff_tags(georef: Georeference) -> list[Any]:
    """The tags in which GDAL stores a georeference, as tifffile's `extratags` takes them."""
    import tifffile

    profile = {
        "crs": crs_of(georef),
        "transform": georef.transform and rasterio.Affine(*georef.transform),
        "gcps": [GroundControlPoint(*point) for point in georef.control_points],
        "rpcs": dict(georef.rpcs),
    }
    with silence(), rasterio.MemoryFile() as memory:
        memory.open("GTiff", 1, 1, 1, dtype="uint8", **profile).close()
        with tifffile.TiffFile(io.BytesIO(memory.read())) as file:
            return [tag.astuple() for tag in file.pages.first.tags if tag.code in GEO_TAGS]
