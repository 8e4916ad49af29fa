"""Segments as GeoJSON features."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from meanseg.errors import UsageError, needs_extra

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.typing import NDArray

    from meanseg.image import Georeference


def require_shapely() -> None:
    """Refuse if the geo extra is missing. It imports nothing, so call it before any work."""
    if find_spec("shapely") is None:
        raise UsageError(needs_extra("`save='geojson'`", "geo"))


def write_geojson(
    path: Path,
    labels: NDArray[Any],
    rows: Iterable[Mapping[str, Any]],
    georeference: Georeference | None = None,
) -> None:
    """Write a feature for each row of properties whose `label` occurs in the H x W labels.

    Coordinates are longitude and latitude, as RFC 7946 has them, if the georeference places the
    picture on Earth. Otherwise they are the x and y of pixel corners, from the top left.
    """
    require_shapely()
    import shapely

    from meanseg.io import polygons

    found = georeference and polygons.in_degrees(labels, georeference)
    if not found:
        outlines = polygons.trace(labels)
        found = outlines.labels, outlines.polygons()
    texts = shapely.to_geojson(shapely.orient_polygons(found[1]))
    geometries = dict(zip(found[0].tolist(), texts, strict=True))
    encode = json.JSONEncoder(allow_nan=False, check_circular=False, separators=(",", ":")).encode
    features = (
        f'{{"type":"Feature","id":{label},"properties":{encode(row)},"geometry":{geometry}}}'
        for row in rows
        if (geometry := geometries.get(label := row["label"]))
    )
    with path.open("w", encoding="utf-8") as file:
        file.write(f'{{"type":"FeatureCollection","features":[\n{next(features, "")}')
        file.writelines(f",\n{feature}" for feature in features)
        file.write("\n]}\n")
