"""Polygons cover exactly their pixels, and lie where the map does."""

import json

import numpy as np
import pytest
import rasterio
from rasterio import Affine, features, warp

from meanseg.errors import UsageError
from meanseg.io import geojson
from meanseg.io.read import read_image


def georeference(folder, **place):
    path = folder / "map.tif"
    with rasterio.open(path, "w", width=1, height=1, count=1, dtype="uint8", **place) as file:
        file.write(np.ones((1, 1, 1), np.uint8))
    return read_image(path).metadata.georeference


def polygons(feature):
    geometry = feature["geometry"]
    return [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]


def area(ring):
    x, y = (np.array(ring) - ring[0]).T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def assert_right_handed(collection):
    for feature in collection["features"]:
        for outer, *holes in polygons(feature):
            assert area(outer) > 0 and all(area(hole) < 0 for hole in holes)


@pytest.fixture
def labels():
    labels = np.ones((90, 120), np.uint32)
    labels[10:40, 10:50] = np.random.default_rng(0).choice([0, 1, 2, 70000], (30, 40))
    return labels


def test_pixel_polygons_cover_their_labels(labels):
    collection = json.loads(
        json.dumps(geojson.feature_collection(labels, {2: {"color": "#123456"}}))
    )
    found = collection["features"]
    assert [f["properties"] for f in found] == [
        {"label": 1},
        {"label": 2, "color": "#123456"},
        {"label": 70000},
    ]
    drawn = features.rasterize([(f["geometry"], f["id"]) for f in found], labels.shape)
    np.testing.assert_array_equal(drawn, labels)
    assert_right_handed(collection)


@pytest.mark.parametrize("north_up", [True, False])
def test_map_polygons_project_back_onto_their_pixels(tmp_path, labels, north_up):
    transform = Affine(3000, 0, 3e5, 0, -3000 if north_up else 3000, 6e6)
    tags = georeference(tmp_path, crs="EPSG:32633", transform=transform)
    collection = geojson.feature_collection(labels, {}, tags)
    longitude, latitude = polygons(collection["features"][0])[0][0][0]
    assert 10 < longitude < 19 and 50 < latitude < 58
    back = [
        (warp.transform_geom("EPSG:4326", "EPSG:32633", f["geometry"]), f["id"])
        for f in collection["features"]
    ]
    drawn = features.rasterize(back, labels.shape, transform=transform)
    np.testing.assert_array_equal(drawn, labels)
    assert_right_handed(collection)


@pytest.mark.parametrize(
    ("crs", "transform", "square_degrees"),
    [
        ("EPSG:32660", Affine(1000, 0, 7e5, 0, -1000, 5e6), 1.22),
        ("EPSG:4326", Affine(0.25, 0, 170, 0, -0.25, 10), 30 * 22.5),
        ("EPSG:4326", Affine(3, 0, 0, 0, -1, 45), 360 * 90),
    ],
)
def test_polygons_are_cut_at_the_180th_meridian(tmp_path, crs, transform, square_degrees):
    tags = georeference(tmp_path, crs=crs, transform=transform)
    (feature,) = geojson.feature_collection(np.ones((90, 120), np.uint8), {}, tags)["features"]
    rings = [np.array(polygon[0]) for polygon in polygons(feature)]
    assert all(np.abs(ring[:, 0]).max() <= 180 for ring in rings)
    assert sum(map(area, rings)) == pytest.approx(square_degrees, rel=0.02)


def test_a_transform_with_no_coordinate_system_gives_pixels(tmp_path):
    tags = georeference(tmp_path, transform=Affine(10, 0, 500, 0, -10, 900))
    (feature,) = geojson.feature_collection(np.ones((2, 3), np.uint8), {}, tags)["features"]
    assert set(polygons(feature)[0][0]) == {(0, 0), (3, 0), (3, 2), (0, 2)}


def test_the_missing_extra_is_named(monkeypatch, labels):
    monkeypatch.setattr(geojson, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"pip install .*\[geo\]"):
        geojson.feature_collection(labels, {})
