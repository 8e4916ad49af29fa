"""Segments as GeoJSON features."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

from meanseg.blocks import Raster
from meanseg.image import Georeference
from meanseg.io.columns import fill, json_cells, json_template, json_text
from meanseg.io.outlines import Outlines, trace
from meanseg.measure.table import SegmentTable

_RUNS_AT_A_TIME = 20_000


def write_geojson(
    path: Path, labels: Raster, segments: SegmentTable, georef: Georeference | None
) -> None:
    """Write a feature for each segment, with its fields both as in the record and as in the CSV.

    Coordinates are longitude and latitude, as RFC 7946 has them, if the georeference places the
    picture on Earth. Otherwise they are the x and y of pixel corners, from the top left.
    """
    with path.open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        for index, (outlines, geometries) in enumerate(_traced(labels, segments, georef)):
            rows = segments.rows_of(outlines.labels)
            columns = segments.fields(rows) | segments.scalars(rows)
            feature = b',\n{"type":"Feature","id":%s,"properties":' + json_template(columns)
            cells = [*map(json_cells, (outlines.labels, *columns.values())), geometries]
            text = fill(feature + b',"geometry":%s}', cells)
            file.write(text if index else text[1:])
        file.write(b"\n]}\n")


def _traced(
    labels: Raster, segments: SegmentTable, georef: Georeference | None
) -> Iterator[tuple[Outlines, list[bytes]]]:
    """Some outlines at a time, with the text of their geometries."""
    if georef:
        from meanseg.io import wgs84
    if not (georef and wgs84.is_on_earth(georef)):
        for outlines in trace(labels, segments, batch=_RUNS_AT_A_TIME):
            yield outlines, _geometries(outlines)
        return
    for outlines in trace(labels, segments, batch=_RUNS_AT_A_TIME, step=wgs84.EDGE_PIXELS):
        in_degrees, cut = wgs84.in_degrees(outlines, georef)
        texts = _geometries(in_degrees.oriented())
        for index, polygon in cut.items():
            texts[index] = shapely.to_geojson(shapely.orient_polygons(polygon)).encode()
        yield outlines, texts


def _geometries(outlines: Outlines) -> list[bytes]:
    """Each label's Polygon or MultiPolygon. GEOS takes several times as long to write them.

    All points become text at once, with a marker between two rings that says what ends there.
    """
    markers = np.tile([np.nan, 0], (len(outlines.ring_starts), 1))
    markers[outlines.part_starts, 1] = 1
    markers[outlines.part_starts[outlines.label_starts], 1] = 2
    points = np.insert(outlines.points, outlines.ring_starts[1:-1], markers[1:-1], axis=0)
    text = json_text(points)[1:-1].replace(b",[null,0.0],", b"],[")
    texts = text.replace(b",[null,1.0],", b"]],[[").split(b",[null,2.0],")
    forms = (
        b'{"type":"Polygon","coordinates":[[%s]]}',
        b'{"type":"MultiPolygon","coordinates":[[[%s]]]}',
    )
    has_parts = (np.diff(outlines.label_starts) > 1).tolist()
    return [forms[several] % text for several, text in zip(has_parts, texts, strict=True)]
