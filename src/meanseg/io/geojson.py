"""Segments as GeoJSON polygons, traced and projected by rasterio."""

from __future__ import annotations

import io
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from meanseg.errors import InputError, UsageError, needs_extra

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from meanseg.image import TiffTag

Ring = list[tuple[float, float]]
Polygon = list[Ring]
"""The outer ring, then the holes."""

DEGREE_DECIMALS = 9
"""A tenth of a millimetre on the ground, which keeps a drone's pixels apart."""
# A straight edge on the map is a curve in WGS 84, so it gets a point every so many pixels.
_EDGE_PIXELS = 32
_WGS84 = "EPSG:4326"
# Longitude and latitude around the 180th meridian, as a projection whose edge is at Greenwich.
_PACIFIC = "+proj=eqc +lon_0=180 +datum=WGS84"
_METRES_PER_DEGREE = math.radians(6378137)


def require_rasterio() -> None:
    """Refuse if the geo extra is missing. It imports nothing, so call it before any work."""
    if find_spec("rasterio") is None:
        raise UsageError(needs_extra("--save geojson", "geo"))


def feature_collection(
    labels: NDArray[Any],
    properties_by_label: Mapping[int, Mapping[str, Any]],
    georeference: Sequence[TiffTag] = (),
) -> dict[str, Any]:
    """One Polygon or MultiPolygon feature for each label above 0, in order.

    Coordinates are longitude and latitude, as RFC 7946 has them, if the georeference places the
    picture on Earth. Otherwise they are the x and y of pixel corners, from the top left.
    """
    require_rasterio()
    place = _place(georeference, labels.shape) if georeference else None
    features = [
        {
            "type": "Feature",
            "id": label,
            "properties": {"label": label, **properties_by_label.get(label, {})},
            "geometry": _geometry(_in_degrees(polygons, *place) if place else polygons),
        }
        for label, polygons in sorted(_trace(labels).items())
    ]
    return {"type": "FeatureCollection", "features": features}


def _trace(labels: NDArray[Any]) -> dict[int, list[Polygon]]:
    """The 4-connected parts of each label, in pixel coordinates."""
    from rasterio.features import shapes

    traceable = labels if labels.itemsize <= 2 else labels.astype("int32")
    polygons = defaultdict(list)
    for geometry, label in shapes(traceable, mask=labels != 0):
        polygons[int(label)].append(geometry["coordinates"])
    return polygons


def _place(georeference: Sequence[TiffTag], shape: tuple[int, ...]) -> tuple[Any, Any] | None:
    """The coordinate system and six affine coefficients of GeoTIFF tags, if they name a place."""
    import numpy as np
    import rasterio

    from meanseg.io.formats.guard import silence
    from meanseg.io.write_tiff import write_tiff

    file = io.BytesIO()
    write_tiff(file, np.zeros((1, 1), np.uint8), georeference)
    with silence(), rasterio.MemoryFile(file.getvalue()) as memory, memory.open() as dataset:
        crs, transform = dataset.crs, dataset.transform
        if dataset.gcps[0]:
            crs, transform = dataset.gcps[1], rasterio.transform.from_gcps(dataset.gcps[0])
    if not crs or not (crs.is_projected or crs.is_geographic) or transform.is_identity:
        return None
    west, east = sorted((transform.c, transform.c + transform.a * shape[1]))
    if crs.is_geographic and east > 180 + abs(transform.a) and west > -abs(transform.a):
        # GDAL would leave such longitudes past 180, where it wraps and cuts projected ones.
        from_centre = np.subtract(transform[:6], [0, 0, 180, 0, 0, 0])
        return _PACIFIC, (from_centre * _METRES_PER_DEGREE).tolist()
    return crs, transform[:6]


def _in_degrees(polygons: list[Polygon], crs: Any, transform: Sequence[float]) -> list[Polygon]:
    """Project pixel coordinates to WGS 84, with a cut along the 180th meridian."""
    from rasterio.warp import transform_geom

    a, b, c, d, e, f = transform
    mapped = [
        [[(a * x + b * y + c, d * x + e * y + f) for x, y in _densified(ring)] for ring in polygon]
        for polygon in polygons
    ]
    try:
        geometry = transform_geom(
            crs, _WGS84, {"type": "MultiPolygon", "coordinates": mapped}, precision=DEGREE_DECIMALS
        )
    except Exception as error:  # rasterio keeps the classes of GDAL's errors private.
        raise InputError(f"the segments cannot be projected to WGS 84 ({error})") from error
    parts = geometry.get("geometries", [geometry])
    return [
        polygon
        for part in parts
        if part["type"].endswith("Polygon")
        for polygon in ([part["coordinates"]] if part["type"] == "Polygon" else part["coordinates"])
    ]


def _densified(ring: Ring) -> Ring:
    """A ring with a point wherever it crosses a grid line, so that neighbours get the same ones."""
    points = ring[:1]
    for (x0, y0), (x1, y1) in itertools.pairwise(ring):
        if abs(x1 - x0) > _EDGE_PIXELS:
            points += [(x, y0) for x in _grid_lines(x0, x1)]
        elif abs(y1 - y0) > _EDGE_PIXELS:
            points += [(x0, y) for y in _grid_lines(y0, y1)]
        points.append((x1, y1))
    return points


def _grid_lines(start: float, stop: float) -> range:
    low, high = sorted((int(start), int(stop)))
    lines = range((low // _EDGE_PIXELS + 1) * _EDGE_PIXELS, high, _EDGE_PIXELS)
    return lines if start < stop else lines[::-1]


def _geometry(polygons: list[Polygon]) -> dict[str, Any]:
    """A GeoJSON geometry whose outer rings run anticlockwise, and whose holes run clockwise."""
    wound = [
        [
            ring if _is_anticlockwise(ring) == (i == 0) else ring[::-1]
            for i, ring in enumerate(rings)
        ]
        for rings in polygons
    ]
    if len(wound) == 1:
        return {"type": "Polygon", "coordinates": wound[0]}
    return {"type": "MultiPolygon", "coordinates": wound}


def _is_anticlockwise(ring: Ring) -> bool:
    level = ring[0][1]
    edges = itertools.pairwise(ring)
    return sum((x0 - x1) * (y0 + y1 - 2 * level) for (x0, y0), (x1, y1) in edges) > 0
