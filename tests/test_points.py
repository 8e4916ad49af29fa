import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import meanseg


def blobs(n=300, d=2):
    return datasets.make_blobs(n, centers=10 * np.eye(3, d), random_state=0)


def assert_finds(points, truth, least=0.99, **options):
    result = meanseg.cluster(points, **options)
    assert len(result.segments) == len(set(truth))
    assert adjusted_rand_score(truth, result.labels[: len(truth)]) >= least


@pytest.mark.parametrize(("n", "d"), [(1, 2), (500, 1), (100, 2), (1000, 2), (6000, 3), (2000, 30)])
def test_one_gaussian_is_one_cluster(n, d):
    assert (meanseg.cluster(np.random.default_rng(0).normal(size=(n, d))).labels == 1).all()


def test_rounded_values_are_not_clusters():
    points = np.random.default_rng(0).normal(0, 4, (3000, 2)).round()
    assert (meanseg.cluster(points).labels == 1).all()


@pytest.mark.parametrize(("n", "d"), [(15, 2), (300, 10), (300, 100), (9000, 3)])
def test_blobs_are_found(n, d):
    assert_finds(*blobs(n, d))


@pytest.mark.parametrize("algo", ["mspp", "meanshift", "gms", "pams", "zfms"])
def test_every_method_finds_them(algo):
    assert_finds(*blobs(), algo=algo)


@pytest.mark.parametrize("far", [1e3, 1e9, -3.4e38])
def test_a_far_point_changes_nothing(far):
    points, truth = blobs()
    assert_finds(np.vstack([points, [far, far]]), truth)


def test_overlapping_blobs_are_parted():
    centres = [[1, 1], [-1, -1], [1, -1]]
    assert_finds(
        *datasets.make_blobs(10_000, centers=centres, cluster_std=0.6, random_state=0), 0.75
    )


def test_a_small_distinct_cluster_stays():
    assert_finds(*datasets.make_blobs([9000, 5000, 60], centers=12 * np.eye(3, 2), random_state=0))


def test_min_share_applies_to_the_joined_clusters():
    points, _ = datasets.make_blobs([500, 400, 50], centers=12 * np.eye(3, 2), random_state=0)
    assert len(meanseg.cluster(points, min_share=0.1).segments) == 2


def test_components_choose_what_is_clustered():
    corners = [[0, 0], [0, 9], [40, 0], [40, 9]]
    points, truth = datasets.make_blobs(800, centers=corners, random_state=0)
    assert_finds(points, truth)
    assert_finds(points, truth // 2, components=1)


def test_neither_a_common_weight_nor_a_huge_one_hides_clusters():
    points, truth = blobs()
    assert_finds(points, truth, weights=np.full(300, 50))
    assert_finds(np.vstack([points, [-20, -20]]), [*truth, 3], weights=[1] * 300 + [10**5])


def test_the_wines_make_a_few_clusters():
    assert 2 <= len(meanseg.cluster(scale(datasets.load_wine().data)).segments) <= 5


def test_rings_are_found_and_label_new_points():
    rings = (datasets.make_circles(800, noise=0.04, factor=0.5, random_state=i) for i in (0, 1))
    (points, truth), (new, new_truth) = rings
    result = meanseg.cluster(points)
    assert adjusted_rand_score(truth, result.labels) == 1
    np.testing.assert_array_equal(result.predict(points), result.labels)
    assert adjusted_rand_score(new_truth, pickle.loads(pickle.dumps(result)).predict(new)) == 1
    assert result.predict([[np.nan, 0]]).tolist() == [0]
    with pytest.raises(meanseg.InputError, match="2 columns"):
        result.predict([1, 2])


@pytest.mark.parametrize(("factor", "offset"), [(1e-200, 0), (1e80, 0), (1, 1e9)])
def test_units_and_order_do_not_matter(factor, offset):
    points, _ = datasets.make_blobs([300, 200, 100], centers=4 * np.eye(3, 2), random_state=0)
    moved = meanseg.cluster(points[::-1] * factor + offset, "gms").labels[::-1]
    np.testing.assert_array_equal(moved, meanseg.cluster(points, "gms").labels)


@pytest.mark.parametrize("algo", ["alpha", "gms"])
@pytest.mark.parametrize("options", [{}, {"bandwidth": 1}, {"k": 4}])
def test_whole_weights_are_repeated_rows(algo, options):
    points, weights = blobs()[0], np.random.default_rng(0).integers(0, 4, 300)
    weighted = meanseg.cluster(points, algo, weights=weights, **options)
    repeated = meanseg.cluster(points.repeat(weights, axis=0), algo, **options)
    np.testing.assert_array_equal(weighted.labels, repeated.predict(points))
    np.testing.assert_array_equal(weighted.segments.pixels, repeated.segments.pixels)
    np.testing.assert_allclose(weighted.segments.means, repeated.segments.means)


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_fractional_weights_rank_and_move_the_clusters(unit):
    points, truth = blobs()
    weights = np.random.default_rng(0).uniform(0.5, 1, 300) * (truth + 1) * unit
    result = meanseg.cluster(points, weights=weights)
    np.testing.assert_array_equal(result.labels, 3 - truth)
    first, members = result.segments[0], truth == 2
    assert first.pixels == pytest.approx(weights[members].sum(), rel=1e-7, abs=0)
    assert first.mean == pytest.approx(np.average(points[members], 0, weights[members]), abs=1e-6)


@pytest.mark.parametrize("weights", [[1], [1, -1], [1, np.nan], [0, 0], ["a", "b"]])
def test_unusable_weights_are_refused(weights):
    with pytest.raises(meanseg.InputError, match="weights"):
        meanseg.cluster([1, 2], weights=weights)


def test_nullable_columns():
    columns = {"a": [0, 0, None, 9], "b": [0.5, 0.5, 1, 9], "c": [True, True, True, False]}
    frame = pd.DataFrame(columns).convert_dtypes()
    result = meanseg.cluster(frame, bandwidth=2, weights=pd.Series([1, 1, 1, 1], dtype="Int64"))
    assert result.labels.tolist() == result.predict(frame).tolist() == [1, 1, 0, 2]
    with pytest.raises(meanseg.InputError, match="numbers only"):
        meanseg.cluster(frame.assign(name="7"))


def test_the_benchmark_sets(data):
    scores = []
    for path in sorted((data / "points").glob("*.npz")):
        with np.load(path) as problem:
            labels, truth = meanseg.cluster(problem["points"]).labels, problem["labels"]
        scores.append(adjusted_rand_score(truth[truth > 0], labels[truth > 0]))
    assert np.mean(scores) > 0.6
