"""Segments as Shapely polygons: in pixels, on their map, or in longitude and latitude."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
import shapely.affinity
from numpy.typing import NDArray

from meanseg.errors import InputError
from meanseg.image import Georeference
from meanseg.kernels import outlines
from meanseg.spatial.runs import connect

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Geometries = NDArray[np.object_]

DEGREE_DECIMALS = 9
"""A tenth of a millimetre on the ground, which keeps a drone's pixels apart."""
# A straight edge on a map is curved in WGS 84, so it gets a point every so many pixels and degrees.
_EDGE_PIXELS, _EDGE_DEGREES = 32, 1
_MOST_HALVINGS = 16
_WGS84 = "EPSG:4326"


@dataclass(frozen=True)
class Outlines:
    """The rings of each label's 4-connected parts, as Shapely's ragged arrays."""

    labels: NDArray[Any]
    """Those above 0 that occur, in order."""
    points: Floats
    ring_starts: Indices
    part_starts: Indices
    label_starts: Indices
    """Where each ring starts among the points, each part among the rings, and so on."""

    def parts(self) -> Geometries:
        offsets = self.ring_starts, self.part_starts
        return np.asarray(
            shapely.from_ragged_array(shapely.GeometryType.POLYGON, self.points, offsets)
        )

    def polygons(self) -> Geometries:
        """For each label, a valid Polygon, or a MultiPolygon if it has several parts."""
        return _by_label(self.parts(), np.diff(self.label_starts))

    def transformed(self, matrix: Floats) -> Outlines:
        """The outlines under a 2 x 3 affine matrix, such as `georeference.affine_of` gives."""
        x, y = self.points.T
        return replace(self, points=np.column_stack([a * x + b * y + c for a, b, c in matrix]))


def trace(labels: NDArray[Any], step: int = 0) -> Outlines:
    """The outlines of H x W labels, in the x and y of pixel corners from the top left.

    With a `step`, neighbours share all their points, which are at most that many pixels apart.
    """
    components, label_of = connect(labels)
    contacts = sum(np.count_nonzero(c[1:] != c[:-1]) for c in (components, components.T))
    points, ends, owners = outlines.rings(components, 2 * (contacts + sum(labels.shape)), step)
    order = np.lexsort((owners, label_of[owners]))
    sizes = np.diff(ends, prepend=0)[order]
    ring_starts = np.cumsum(np.r_[0, sizes])
    moved = np.repeat(ends[order] - ring_starts[1:], sizes) + np.arange(len(points))
    parts, part_starts = _runs(owners[order])
    present, label_starts = _runs(label_of[parts])
    points = points.take(moved, axis=0).astype(np.float64)
    return Outlines(present, points, ring_starts, part_starts, label_starts)


def in_degrees(labels: NDArray[Any], place: Georeference) -> tuple[NDArray[Any], Geometries] | None:
    """The labels that occur, and their polygons in WGS 84, cut along the 180th meridian.

    None if the georeference does not place the picture on Earth.
    """
    from rasterio.crs import CRS

    from meanseg.io.georeference import affine_of

    crs, matrix = CRS.from_wkt(place.crs) if place.crs else CRS(), affine_of(place)
    if matrix is None or not (crs.is_projected or crs.is_geographic):
        return None
    mapped = trace(labels, _EDGE_PIXELS).transformed(matrix)
    if crs.is_geographic:
        traced, pole = replace(mapped, points=_shifted(mapped.points, crs)), 90.0
    else:
        traced = _projected(mapped, crs)
        pole = np.copysign(90, traced.points[:, 1].mean())
    traced.points.round(DEGREE_DECIMALS, out=traced.points)
    return traced.labels, _on_the_globe(traced, pole, wrapped=not crs.is_geographic)


def _runs(values: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """The value of each run of numbers above 0, and where the runs start and end."""
    starts = np.flatnonzero(np.diff(values, prepend=0))
    return values[starts], np.append(starts, len(values))


def _by_label(parts: Geometries, counts: Indices) -> Geometries:
    polygons: Geometries = parts[np.cumsum(counts) - 1]
    several = np.repeat(counts > 1, counts)
    if several.any():
        owners = np.repeat(np.arange(len(counts)), counts)
        shapely.multipolygons(parts[several], indices=owners[several], out=polygons)
    return polygons


def _to_wgs84(points: Floats, crs: Any) -> Floats:
    from rasterio.warp import transform

    try:
        degrees = np.column_stack(transform(crs, _WGS84, *np.ascontiguousarray(points.T)))
    except Exception as error:  # rasterio keeps the classes of GDAL's errors private.
        raise InputError(f"the segments cannot be projected to WGS 84 ({error})") from error
    if not np.isfinite(degrees).all():
        raise InputError("the segments cannot be projected to WGS 84: some lie off the globe")
    return degrees


def _shifted(points: Floats, crs: Any) -> Floats:
    """Longitudes and latitudes of any datum in WGS 84, going on past 180 as the grid's own do."""
    degrees = np.degrees(crs.units_factor[1])
    points = points.clip([-np.inf, -90 / degrees], [np.inf, 90 / degrees])
    if crs == _WGS84:
        return points
    shifted = _to_wgs84(points, crs)
    shifted[:, 0] += 360 * np.rint((points[:, 0] * degrees - shifted[:, 0]) / 360)
    return shifted


def _projected(mapped: Outlines, crs: Any) -> Outlines:
    """The outlines in WGS 84, with long edges halved again and again, as near a pole they must."""
    points, starts = mapped.points, mapped.ring_starts
    distinct, copies = np.unique(points.view(np.complex128), return_inverse=True)
    degrees = _to_wgs84(distinct.view(np.float64).reshape(-1, 2), crs)[copies.ravel()]
    for _ in range(_MOST_HALVINGS):
        east, north = np.abs(np.diff(degrees, axis=0)).T
        is_long = (np.minimum(east, 360 - east) > _EDGE_DEGREES) | (north > _EDGE_DEGREES)
        is_long[starts[1:-1] - 1] = False
        if not len(ends := np.flatnonzero(is_long) + 1):
            break
        middles = (points[ends - 1] + points[ends]) / 2
        points = np.insert(points, ends, middles, axis=0)
        degrees = np.insert(degrees, ends, _to_wgs84(middles, crs), axis=0)
        starts = starts + np.searchsorted(ends, starts)
    return replace(mapped, points=degrees, ring_starts=starts)


def _on_the_globe(traced: Outlines, pole: float, *, wrapped: bool) -> Geometries:
    """Each label's polygon, rebuilt if it crosses the 180th meridian, lies past it, or is polar.

    `wrapped` longitudes jump at that meridian, and others go on past it.
    """
    longitudes, parts = traced.points[:, 0], traced.parts()
    starts = traced.ring_starts[traced.part_starts[:-1]]
    west, east = np.minimum.reduceat(longitudes, starts), np.maximum.reduceat(longitudes, starts)
    is_cut = east - west > 180 if wrapped else (west < -180) | (east > 180)
    is_cut |= np.maximum.reduceat(np.abs(traced.points[:, 1]), starts) >= 90
    for part in np.flatnonzero(is_cut):
        rings = map(shapely.get_coordinates, shapely.get_rings(parts[part]))
        outer, *holes = (_inside(_unwrapped(ring, pole) if wrapped else ring) for ring in rings)
        parts[part] = outer.difference(shapely.union_all(holes)) if holes else outer
    counts = np.diff(traced.label_starts)
    is_joined = np.logical_or.reduceat(is_cut, traced.label_starts[:-1])
    polygons = np.empty(len(counts), object)
    polygons[~is_joined] = _by_label(parts[np.repeat(~is_joined, counts)], counts[~is_joined])
    for label in np.flatnonzero(is_joined):  # The two ends of a grid of the world meet.
        own = parts[traced.label_starts[label] : traced.label_starts[label + 1]]
        polygons[label] = shapely.disjoint_subset_union_all(_valid(own))
    return polygons


def _unwrapped(ring: Floats, pole: float) -> Floats:
    """A ring without jumps in longitude. One that goes round the pole is closed along it."""
    ring = np.roll(ring[:-1], -np.argmax(ring[:-1, 1] * pole), axis=0)
    ring = np.vstack([ring, ring[:1]])
    ring[1:, 0] -= 360 * np.rint(np.diff(ring[:, 0]) / 360).cumsum()
    if abs(ring[-1, 0] - ring[0, 0]) < 180:
        return ring
    return np.vstack([ring, [ring[-1, 0], pole], [ring[0, 0], pole]])


def _inside(ring: Floats) -> Any:
    """What a ring encloses, cut into turns of the globe that are all laid over the first."""
    area = _valid(shapely.polygons(ring))
    first, last = np.floor((np.array([ring[:, 0].min(), ring[:, 0].max()]) + 180) / 360).astype(int)
    turns = [
        shapely.affinity.translate(area & shapely.box(east - 180, -90, east + 180, 90), -east)
        for east in 360 * np.arange(first, last + 1)
    ]
    rounded = shapely.transform(turns, lambda points: points.round(DEGREE_DECIMALS))
    return _valid(shapely.union_all(_valid(rounded)))


def _valid(geometries: Any) -> Any:
    """Valid polygons, without the lines and points that cutting leaves."""
    return shapely.buffer(shapely.make_valid(geometries), 0)
