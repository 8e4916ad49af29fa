"""Segments as a GeoPackage."""

from __future__ import annotations

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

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

_OPTIONS = {
    "driver": "GPKG",
    "layer": "segments",
    "geometry_type": "MultiPolygon",
    "dataset_options": {"VERSION": "1.2"},  # Older releases of GDAL warn of later ones.
}
_RUNS_AT_A_TIME = 1_000_000


def write_gpkg(
    path: Path, labels: Raster, segments: SegmentTable, georef: Georeference | None
) -> None:
    """Write a MultiPolygon for each segment, in the image's own coordinates or else in pixels."""
    # pyogrio takes a path for a URL, and would write elsewhere if a name had a `!` or a `;`.
    with TemporaryDirectory() as folder:
        draft = Path(folder, "segments.gpkg")
        try:
            _write_layer(draft, labels, segments, georef)
        except (DataLayerError, DataSourceError) as error:
            raise OutputError(f"cannot write the GeoPackage: {error}") from error
        shutil.move(draft, path)


def _write_layer(
    path: Path, labels: Raster, segments: SegmentTable, georef: Georeference | None
) -> None:
    matrix = affine_of(georef) if georef else None
    crs = georef.crs if georef and matrix is not None else None
    for index, outlines in enumerate(trace(labels, segments, batch=_RUNS_AT_A_TIME)):
        columns = segments.scalars(segments.rows_of(outlines.labels))
        fields = [c.astype(np.int64) if c.dtype.kind in "iu" else c for c in columns.values()]
        geometries = shapely.to_wkb(outlines.transformed(matrix).multipolygons())
        with silence():  # pyogrio warns of a missing coordinate system.
            raw.write(path, geometries, fields, [*columns], crs=crs, append=index > 0, **_OPTIONS)
