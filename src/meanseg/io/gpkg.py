"""Segments as a GeoPackage."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import shapely
from pyogrio import raw
from pyogrio.errors import DataLayerError, DataSourceError

from meanseg.blocks import Raster
from meanseg.errors import OutputError
from meanseg.image import Georeference
from meanseg.io.formats.guard import silence
from meanseg.io.outlines import trace
from meanseg.measure.ground import affine_of
from meanseg.measure.table import SegmentTable

# Releases of GDAL before 3.7 warn of any later version.
_OPTIONS = {"driver": "GPKG", "layer": "segments", "dataset_options": {"VERSION": "1.2"}}


def write_gpkg(
    path: Path, labels: Raster, segments: SegmentTable, place: Georeference | None
) -> None:
    """Write a MultiPolygon for each segment, in the image's own coordinates or else in pixels."""
    matrix = affine_of(place) if place else None
    crs = place.crs if place and matrix is not None else None
    path.unlink(missing_ok=True)  # GDAL would add the layer to what a killed run left.
    for index, outlines in enumerate(trace(labels, segments)):
        placed = outlines if matrix is None else outlines.transformed(matrix)
        columns = segments.scalars(segments.rows_of(outlines.labels))
        fields = [c.astype(np.int64) if c.dtype.kind in "iu" else c for c in columns.values()]
        try:
            with silence():  # GDAL warns of a draft's suffix, and of a missing CRS.
                raw.write(
                    str(path),
                    shapely.to_wkb(placed.multipolygons()),
                    fields,
                    list(columns),
                    geometry_type="MultiPolygon",
                    crs=crs,
                    append=index > 0,
                    **_OPTIONS,
                )
        except (DataLayerError, DataSourceError) as error:
            raise OutputError(f"cannot write the GeoPackage: {error}") from error
