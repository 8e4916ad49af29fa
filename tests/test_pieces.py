"""`connected` and `min_size` against scikit-image's labelling."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from commands import records, run
from hypothesis import given
from hypothesis import strategies as st
from oracles import same_partition
from PIL import Image
from skimage import measure

import meanseg

SEEDS = st.integers(0, 10**6)


def speckle(seed):
    """Three greys, each its own class at h = 10, and a mask with a few holes."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 25, 2)
    keep = rng.random(shape) > 0.1
    keep[0, 0] = True
    return rng.choice(np.uint8([0, 90, 250]), shape, p=[0.55, 0.3, 0.15]), keep


@given(SEEDS)
def test_regions_are_the_connected_pieces(seed):
    image, keep = speckle(seed)
    result = meanseg.segment(image, h=10, mask=keep, connected=True)
    assert same_partition(result.labels, measure.label((image + 1) * keep, connectivity=1))
    for segment, region in zip(result.segments, measure.regionprops(result.labels), strict=True):
        top, left, bottom, right = region.bbox
        assert (segment.pixels, segment.bbox) == (region.area, [left, top, right, bottom])
        assert segment.centroid == pytest.approx(region.centroid[::-1])


@given(SEEDS, st.integers(2, 40), st.booleans())
def test_no_region_stays_small_unless_it_is_alone(seed, least, connected):
    image, keep = speckle(seed)
    result = meanseg.segment(image, h=10, mask=keep, connected=connected, min_size=least)
    pieces, islands = measure.label(result.labels, connectivity=1), measure.label(keep, 0, False, 1)
    sizes, island_sizes = np.bincount(pieces.ravel()), np.bincount(islands.ravel())
    assert (sizes[pieces] >= np.minimum(least, island_sizes[islands]))[keep].all()
    assert ((result.labels > 0) == keep).all()
    assert same_partition(pieces, result.labels) or not connected
    for segment in result.segments:
        assert segment.mean == pytest.approx([image[result.labels == segment.label].mean()])


def test_a_speck_joins_the_neighbour_of_nearest_colour():
    row = np.uint8([[0, 0, 0, 0, 200, 250, 250, 250, 0, 0, 0, 0, 0]])
    regions = meanseg.segment(row, h=5, min_size=2, connected=True)
    assert regions.labels.tolist() == [[2] * 4 + [3] * 4 + [1] * 5]
    classes = meanseg.segment(row, h=5, min_size=2)
    assert classes.labels.tolist() == [[1] * 4 + [2] * 4 + [1] * 5]


@given(SEEDS, st.sampled_from([None, 5]))
def test_a_region_has_the_class_of_its_pixels(seed, least):
    image, keep = speckle(seed)
    options = {"palette": ["#fafafa", "#5a5a5a", "black"], "mask": keep, "min_size": least}
    classes = meanseg.segment(image, **options).labels
    regions = meanseg.segment(image, connected=True, **options)
    assert (
        np.r_[0, [region.class_ for region in regions.segments]][regions.labels] == classes
    ).all()


def test_objects_of_a_class_are_counted_across_a_folder(here):
    Path("in").mkdir()
    for count in (1, 3):
        Image.fromarray(np.uint8([[0, 0, 200] * count])).save(f"in/{count}.png")
    shared = records("in", "-o", "out", "--shared", "--connected", "--h", 20)
    assert [[row["class"] for row in each["segments"]] for each in shared] == [
        [1, 2],
        [1, 1, 1, 2, 2, 2],
    ]
    palette = json.loads(Path("out/palette.json").read_text())
    palette["classes"][1]["name"] = "seed"
    Path("named.json").write_text(json.dumps(palette))
    assert len(records("in/3.png", "--palette", "named.json")[0]["segments"]) == 2
    for state in ("2 pictures", "2 up to date"):
        options = "--palette", "named.json", "--connected", "--skip-existing", "--csv", "all.csv"
        assert state in run("segment", "in", "-o", "named", *options).stdout
        rows = csv.DictReader(Path("all.csv").read_text().splitlines())
        assert [row["class"] for row in rows if row["name"] == "seed"] == ["2"] * 4
