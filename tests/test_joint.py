"""`joint` against the brute-force transcription of its definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import comaniciu, same_partition
from skimage.color import rgb2lab
from skimage.measure import label

import meanseg
from meanseg.errors import InputError, UsageError


def joint(image, **options):
    return meanseg.segment(image, "joint", **{"min_size": 1, **options})


def assert_as_defined(result, colours, valid=None):
    used = result.parameters
    labels, steps, ended = comaniciu.segment(
        np.atleast_3d(colours), used["spatial"], used["bandwidth"], valid, used["max_iter"]
    )
    assert same_partition(result.labels, labels)
    assert np.array_equal(result.labels == 0, labels == 0)
    assert (result.iterations, result.converged) == (steps, ended)


@pytest.fixture
def small(photo):
    return photo[40:330:12, 100:500:14]


@pytest.mark.parametrize(
    ("spatial", "bandwidth"), [(10, 30), (1, 40), (2.5, 64), (5, 7.3), (14, 30), (1000, 20)]
)
def test_photo(small, spatial, bandwidth):
    result = joint(small, spatial=spatial, bandwidth=bandwidth)
    assert result.labels.max() > 5
    assert_as_defined(result, small)


def test_lab(small):
    assert_as_defined(joint(small, space="lab", spatial=4, bandwidth=9), rgb2lab(small))


def test_picture_taller_than_a_strip(photo):
    column = photo[:300:2, 250:255]
    assert_as_defined(joint(column, spatial=6), column)


def test_window_too_wide_for_16_bit_sums():
    row = np.repeat([0, 20, 200], [420, 60, 20]).astype(np.uint8)[None]
    assert_as_defined(joint(row, spatial=400, bandwidth=21), row)


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 2, 3, 4, 5, 12])),
    dtype=st.sampled_from([np.int16, np.int64, np.float32, np.float64]),
    spatial=st.sampled_from([1, 1.5, 3, 20]),
    bandwidth=st.sampled_from([3, 12, 25, 64]),
    hidden=st.sampled_from([0, 0.3]),
    seed=st.integers(0, 1000),
)
def test_any_samples(shape, dtype, spatial, bandwidth, hidden, seed):
    random = np.random.default_rng(seed)
    image = random.normal(-500, 20 / shape[2] ** 0.5, shape).astype(dtype)
    valid = random.random(shape[:2]) >= hidden
    valid[-1, -1] = True
    bands = tuple(range(1, shape[2] + 1))
    result = joint(image, spatial=spatial, bandwidth=bandwidth, mask=valid, bands=bands)
    assert_as_defined(result, image, valid)


@pytest.mark.parametrize("jump", [16_300, 16_384, 65_536, 10**9])
def test_values_far_apart(small, jump):
    image = small[:14, :14].astype(np.int32)
    image[:, 7:] += jump
    image[10:, :7] -= jump
    assert_as_defined(joint(image, spatial=4, bandwidth=32), image)


@pytest.mark.parametrize("bandwidth", [1e-9, 1e-320])
def test_values_too_far_apart(small, bandwidth):
    with pytest.raises(InputError, match="larger `bandwidth`"):
        joint(small, bandwidth=bandwidth)


@pytest.mark.parametrize("max_iter", [1, 3])
def test_climbs_cut_short(small, max_iter):
    result = joint(small, spatial=5, bandwidth=30, max_iter=max_iter)
    assert not result.converged
    assert_as_defined(result, small)


def test_a_climb_that_circles_ends():
    columns = [[107, 15, 33, 14, 109], [75, 59, 78, 59, 92], [37, 58, 73, 53, 43]]
    image = np.array([*columns, [49, 5, 95, 126, 124]], np.uint8).T
    points = np.array([(y, x, grey) for (y, x), grey in np.ndenumerate(image)])
    paths = [comaniciu.climb(tuple(start), points, 2, 50)[0] for start in points.tolist()]
    assert any(path[-1] != path[-2] for path in paths)
    result = joint(image, spatial=2, bandwidth=32)
    assert result.converged
    assert_as_defined(result, image)


def test_masked_pixels_influence_nothing(small):
    valid = np.ones(small.shape[:2], bool)
    valid[:9, :12] = False
    expected = joint(small, mask=valid).labels
    holed = np.where(valid[..., None], small / 255, np.nan)
    assert np.array_equal(joint(holed, bandwidth=30).labels, joint(small, mask=valid, h=30).labels)
    assert np.array_equal(joint(small * valid[..., None], mask=valid).labels, expected)


def test_units_do_not_matter(small):
    expected = joint(small, bandwidth=64).labels
    assert np.array_equal(joint(small.astype(np.uint16) * 257, bandwidth=64).labels, expected)
    assert np.array_equal(joint(small * 3.7, bandwidth=64 * 3.7).labels, expected)


@pytest.mark.parametrize("min_size", [1, None])
@pytest.mark.parametrize("turn", [np.flipud, np.fliplr, lambda image: image.swapaxes(0, 1)])
def test_no_direction_is_favoured(photo, turn, min_size):
    part = photo[100:260, 200:400]
    expected = turn(joint(part, min_size=min_size).labels)
    assert same_partition(joint(turn(part), min_size=min_size).labels, expected)


def test_threads_do_not_matter(photo):
    assert np.array_equal(joint(photo, threads=1).labels, joint(photo, threads=3).labels)


def test_default_regions_are_connected_and_not_specks(photo):
    result = meanseg.segment(photo, "joint")
    assert result.converged
    assert label(result.labels, connectivity=1).max() == result.labels.max() > 10
    assert result.segments.pixels.min() >= result.parameters["min_size"] > 1


def test_progress_can_stop_it(photo):
    shares = []

    def stop_halfway(share):
        shares.append(share)
        if share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        joint(photo, progress=stop_halfway)
    assert shares == sorted(shares)
    assert shares[-1] < 0.8


def test_options_of_other_methods_are_refused(small):
    with pytest.raises(UsageError, match="joint does not take `k`"):
        joint(small, k=3)
