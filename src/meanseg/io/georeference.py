"""Between `Georeference` and rasterio: reading one, measuring pixels by it, and writing it."""

from __future__ import annotations

import io
import math
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS

from meanseg.errors import InputError
from meanseg.image import Calibration, ControlPoint, Georeference, Window
from meanseg.io.formats.guard import silence

GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
"""Pixel scale, tie points, transformation, the three tags of geo keys, and RPC coefficients."""


def georeference_of(dataset: Any) -> Georeference | None:
    """The place of a rasterio dataset, if it has one."""
    points, points_crs = dataset.gcps
    has_transform = not dataset.transform.is_identity
    crs = points_crs if points and not has_transform else dataset.crs
    place = Georeference(
        crs.to_wkt(version="WKT2_2019") if crs else None,
        tuple(dataset.transform)[:6] if has_transform else None,
        () if has_transform else tuple(ControlPoint(p.row, p.col, p.x, p.y, p.z) for p in points),
        tuple(dataset.tags(ns="RPC").items()),
    )
    return None if place == Georeference() else place


def geotiff_tags(place: Georeference) -> list[Any]:
    """The tags in which GDAL stores a place, as tifffile's `extratags` takes them."""
    import tifffile

    profile = {
        "crs": CRS.from_wkt(place.crs) if place.crs else CRS(),
        "transform": place.transform and rasterio.Affine(*place.transform),
        "gcps": [GroundControlPoint(*point) for point in place.control_points],
        "rpcs": dict(place.rpcs),
    }
    with silence(), rasterio.MemoryFile() as memory:
        memory.open("GTiff", 1, 1, 1, dtype="uint8", **profile).close()
        with tifffile.TiffFile(io.BytesIO(memory.read())) as file:
            return [tag.astuple() for tag in file.pages.first.tags if tag.code in GEO_TAGS]


def affine_of(place: Georeference) -> NDArray[np.float64] | None:
    """The 2 x 3 matrix from column, row and 1 to x and y. Control points are fitted by one."""
    if not place.control_points:
        return None if place.transform is None else np.reshape(place.transform, (2, 3))
    rows, columns, x, y, _ = np.array(place.control_points).T
    if place.crs and CRS.from_wkt(place.crs).is_geographic:
        x = _unwrapped(x, columns, rows)
    pixels = np.column_stack([columns, rows, np.ones_like(rows)])
    matrix, _, rank, _ = np.linalg.lstsq(pixels, np.column_stack([x, y]), rcond=1e-9)
    if rank < 3 or np.linalg.matrix_rank(matrix[:2], rtol=1e-9) < 2:
        raise InputError("the control points lie on one line, so they do not place the picture")
    return np.asarray(matrix.T, np.float64)


def _unwrapped(longitudes: NDArray[Any], *pixels: NDArray[Any]) -> NDArray[Any]:
    """Longitudes that go on past 180, if the points lie on both sides of that meridian."""
    onward = np.where(longitudes < 0, longitudes + 360, longitudes)
    design = np.column_stack([*pixels, np.ones_like(longitudes)])

    def misfit(x: NDArray[Any]) -> float:
        return float(np.abs(design @ np.linalg.lstsq(design, x)[0] - x).max())

    is_narrow = np.ptp(onward) < 180 < np.ptp(longitudes) < 360
    return onward if is_narrow and misfit(onward) < misfit(longitudes) + 1 else longitudes


def calibration_of(place: Georeference, shape: tuple[int, int]) -> Calibration | None:
    """The size in metres of the middle pixel of a map."""
    try:
        steps = _ground_steps(place, np.array(shape[0] / 2), np.array(shape[1] / 2))
    except InputError:
        return None
    if steps is None:
        return None
    width, height = np.hypot(*steps).tolist()
    return Calibration(width, height, "m") if 0 < width * height < math.inf else None


def pixel_areas(place: Georeference, window: Window) -> NDArray[np.float64]:
    """The area in m² of each pixel of a calibrated map, in an array that broadcasts to H x W."""
    rows, columns = (axis + 0.5 for axis in np.ogrid[window.slices])
    steps = _ground_steps(place, rows, columns)
    if steps is None:
        raise InputError("the picture has no coordinate system")
    (a, b), (d, e) = steps
    return np.atleast_2d(np.abs(a * e - b * d))


def _ground_steps(
    place: Georeference, rows: NDArray[Any], columns: NDArray[Any]
) -> NDArray[np.float64] | None:
    """Metres along x and y (first axis) for a step of one column and one row (second axis).

    A projected map is measured in its own units, as a GIS does. Longitude-latitude and Mercator
    grids, whose scale changes greatly from row to row, are measured on the WGS 84 ellipsoid.
    """
    matrix = affine_of(place)
    if matrix is None or not place.crs:
        return None
    crs = CRS.from_wkt(place.crs)
    (a, b, _), (d, e, f) = matrix
    y = e * rows + f + (d * columns if d else 0)
    unit = crs.units_factor[1]
    if crs.is_geographic:
        along, across = _radii(y * unit) * unit
    elif crs.is_projected and crs.to_dict().get("proj") in ("merc", "webmerc"):
        along, across = _mercator_scale(crs, y)
    else:
        along = across = unit
    return np.array([[a * along, b * along], [d * across, e * across]])


def _radii(latitude: NDArray[Any]) -> NDArray[np.float64]:
    """Metres in a radian of longitude, and of latitude."""
    radius, eccentricity2 = 6378137.0, 0.00669437999014
    w = np.sqrt(1 - eccentricity2 * np.sin(latitude) ** 2)
    return np.array([radius * np.abs(np.cos(latitude)) / w, radius * (1 - eccentricity2) / w**3])


def _mercator_scale(crs: Any, y: NDArray[Any]) -> NDArray[np.float64]:
    """Metres on the ground in one unit of x, and of y."""
    from rasterio.warp import transform

    ys = np.ravel(y)
    ends = [transform(crs, "EPSG:4326", np.full_like(ys, step), ys + step) for step in (-0.5, 0.5)]
    before, after = np.radians(ends)
    return np.reshape(_radii((before + after)[1] / 2) * (after - before), (2, *y.shape))
