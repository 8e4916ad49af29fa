"""`regions` as a user meets it."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.measure import label as components
from sklearn.metrics import adjusted_rand_score, rand_score

import meanseg
from meanseg.evaluation.datasets import find_samples
from meanseg.evaluation.scores import pooled, score


def regions(image, **options):
    return meanseg.segment(image, algo="regions", **options)


def count_connected(labels):
    return components(labels.astype(np.int64), connectivity=1).max()


def same_partition(one, other):
    return rand_score(one.ravel(), other.ravel()) == 1


def is_nested(fine, coarse):
    return len(np.unique(fine.astype(np.int64) << 32 | coarse)) == len(np.unique(fine))


def scene(height, width):
    """A disc, a slanted half-plane and a background, as 0, 1 and 2."""
    y, x = np.mgrid[:height, :width] / height
    return np.where(np.hypot(y - 0.4, x - 0.4) < 0.25, 0, np.where(x + 0.13 * y > 1, 1, 2))


def painted(truth, noise=0):
    colours = np.array([[200, 40, 40], [40, 90, 200], [220, 220, 180]])
    grain = np.random.default_rng(0).normal(0, noise, (*truth.shape, 3))
    return (colours[truth] + grain).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def small(photo):
    return np.asarray(Image.fromarray(photo).reduce(2))


@pytest.mark.parametrize("size", ["small", "photo"])
def test_cuts_are_exact_nested_and_connected(request, size):
    result = regions(request.getfixturevalue(size))
    counts = [1, 2, 7, 40, 300]
    cuts = [result.cut(k=k).labels for k in counts]
    assert [labels.max() for labels in cuts] == counts
    assert [count_connected(labels) for labels in cuts] == counts
    assert all(is_nested(fine, coarse) for coarse, fine in pairwise(cuts))


def test_detail_runs_from_two_regions_to_every_superpixel(small):
    result = regions(small)
    counts = [result.cut(detail=detail).labels.max() for detail in (0, 0.25, 0.5, 0.75, 1)]
    assert counts == sorted(set(counts))
    assert counts[::2] == [2, result.labels.max(), result.cut(k=10**6).labels.max()]
    assert np.array_equal(result.cut(detail=0.7).labels, regions(small, detail=0.7).labels)


@given(
    st.integers(1, 24),
    st.integers(1, 24),
    st.integers(1, 5),
    st.sampled_from([0, 0.1, 0.5]),
    st.integers(1, 12),
    st.integers(0, 2**32),
)
def test_any_small_picture_gives_connected_regions(height, width, bands, masked, k, seed):
    rng = np.random.default_rng(seed)
    image = rng.normal(0, 1000, (height, width, bands))
    out = rng.random((height, width)) < masked
    out[0, 0] = False
    image[out] = np.nan
    result = regions(image, k=k)
    superpixels = result.cut(detail=1).labels.max()
    assert np.array_equal(result.labels == 0, out)
    assert result.labels.max() == max(min(k, superpixels), count_connected(~out))
    assert result.labels.max() == count_connected(result.labels)


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (30, 40, 3), (1, 300_000), (500, 500)])
def test_a_flat_picture_is_one_region(shape):
    assert (regions(np.full(shape, 77, np.uint8), k=3).labels == 1).all()


@pytest.mark.parametrize("shape", [(60, 80), (240, 320), (900, 1200)])
def test_flat_shapes_are_found_to_the_pixel(shape):
    truth = scene(*shape)
    assert same_partition(regions(painted(truth)).labels, truth)


def test_borders_of_a_large_noisy_picture_are_placed_at_full_size():
    truth = scene(1200, 1600)
    labels = regions(painted(truth, noise=8)).labels
    table = np.bincount((labels * 3 + truth).ravel())
    staircase = truth[1::4, 1::4].repeat(4, 0).repeat(4, 1)
    assert labels.max() == 3
    assert truth.size - np.sort(table)[-3:].sum() < (staircase != truth).sum() / 8


def test_the_squares_of_a_chessboard_stay_apart():
    y, x = np.mgrid[:200, :300] // 50
    labels = regions((200 + 50 * ((x + y) % 2)).astype(np.uint8)).labels
    assert same_partition(labels, 6 * y + x)


def test_a_small_specimen_on_a_noisy_backdrop():
    truth = np.full((1000, 1000), 2)
    truth[500:530, 500:530] = 0
    assert same_partition(regions(painted(truth, noise=2)).labels, truth)


def test_textures_of_the_same_colours_are_told_apart():
    y, x = np.mgrid[:240, :320]
    stripes = np.sin(np.where(x < 160, y, x) * 0.7)
    image = 128 + 60 * stripes + np.random.default_rng(0).normal(0, 6, x.shape)
    labels = regions(image.astype(np.uint8), k=2).labels
    assert adjusted_rand_score((x < 160).ravel(), labels.ravel()) > 0.85


@pytest.mark.parametrize(
    "recode",
    [
        lambda rgb: rgb[..., 1],
        lambda rgb: rgb[..., :2],
        lambda rgb: rgb.astype(np.uint16) + 300,
        lambda rgb: rgb * -1e-9 - 5,
        lambda rgb: rgb.astype(np.int32) * 1000 - 7,
        lambda rgb: np.dstack([np.zeros((*rgb.shape[:2], 6)), rgb * 10.0]),
    ],
    ids=["grey", "two bands", "narrow 16-bit", "tiny floats", "signed", "late bands"],
)
def test_any_kind_of_samples(recode):
    truth = scene(240, 320)
    labels = regions(recode(painted(truth, noise=4))).labels
    assert adjusted_rand_score(truth.ravel(), labels.ravel()) > 0.98


def test_depth_does_not_matter(small):
    expected = regions(small).labels
    assert np.array_equal(regions(small.astype(np.uint16) * 257).labels, expected)
    assert np.array_equal(regions(small / 255).labels, expected)


@pytest.mark.parametrize("size", ["small", "photo"])
def test_masked_pixels_influence_nothing(request, size):
    image = request.getfixturevalue(size)
    mask = scene(*image.shape[:2]) > 0
    mask[:, 200] = mask[:3] = False
    result = regions(image, mask=mask)
    other = regions(np.where(mask[..., None], image, 255 - image), mask=mask)
    assert np.array_equal(result.labels, other.labels)
    assert np.array_equal(result.labels > 0, mask)
    assert result.labels.max() == count_connected(result.labels)
    assert result.cut(k=1).labels.max() == count_connected(mask) == 2


def test_a_speckled_mask_on_a_large_picture(photo):
    mask = np.random.default_rng(0).random(photo.shape[:2]) < 0.6
    islands = count_connected(mask)
    labels = regions(photo, mask=mask, k=islands + 5).labels
    assert labels.max() == count_connected(labels) == islands + 5


def test_threads_do_not_matter(photo):
    assert np.array_equal(regions(photo, threads=1).labels, regions(photo, threads=3).labels)


def test_a_large_photo_gives_about_the_regions_of_a_small_copy(data):
    image = Image.open(data / "large/photo-12mp.jpg")
    large, copy = regions(np.asarray(image)), regions(np.asarray(image.reduce(8)))
    assert large.labels.max() == count_connected(large.labels)
    assert adjusted_rand_score(large.labels[4::8, 4::8].ravel(), copy.labels.ravel()) > 0.8


def test_quality_on_bsds500(data):
    cases = (sample.load() for sample in find_samples([data / "bsds500"], "val"))
    mean = pooled([score(regions(case.picture.pixels).labels, *case) for case in cases])
    assert mean.covering >= 0.61
    assert mean.pri >= 0.81
    assert mean.vi <= 1.52


@pytest.mark.parametrize(
    "name",
    [
        "microscopy/nuclei.tif",
        "microscopy/tissue.jpg",
        "scenes/landsat5.tif",
        "scenes/landsat7.tif",
    ],
)
def test_pictures_unlike_photos_take_their_scale_from_the_hierarchy(data, name):
    result = regions(data / name)
    assert 5 <= len(result.segments) <= 200
    assert result.segments[0].share < 0.8
    assert len(result.cut(detail=0).segments) == 2


@pytest.mark.parametrize("spread", [3, 60])
def test_noise_has_no_structure_to_find(spread):
    noise = np.random.default_rng(0).normal(128, spread, (200, 300, 3)).clip(0, 255)
    assert len(regions(noise.astype(np.uint8)).segments) == 1
