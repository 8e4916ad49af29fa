"""`MeanShift` against scikit-learn's, and the time of a million points."""

import harness
import sklearn.cluster
from sklearn import datasets

import meanseg

SIZES = [(3000, 2), (3000, 10), (20_000, 5), (100_000, 2), (100_000, 10)]
SEEDS, QUERIES = 150, 100


def blobs(n, d):
    """Five blobs, and a bandwidth that takes in most of one."""
    return datasets.make_blobs(n, d, centers=5, random_state=0)[0], 1.5 * d**0.5


def scikit_learn_climbs(points, bandwidth):
    """A whole fit takes up to an hour, so the time of some seeds is scaled to all of them."""
    few, more = (
        harness.seconds(
            sklearn.cluster.MeanShift(bandwidth=bandwidth, seeds=points[:n]).fit, points
        )
        for n in (1, 1 + SEEDS)
    )
    return few + (more - few) * len(points) / SEEDS


def scikit_learn_estimate(points):
    """The time of `estimate_bandwidth`, scaled likewise from some points, and about its result."""
    search = sklearn.neighbors.NearestNeighbors(n_neighbors=int(0.3 * len(points))).fit(points)
    found = []
    seconds = harness.seconds(lambda: found.append(search.kneighbors(points[:QUERIES])[0]))
    return seconds * len(points) / QUERIES, found[0][:, -1].mean()


def speed(n, d):
    points, bandwidth = blobs(n, d)
    work, repeats = f"`MeanShift`, {n:,} points in {d}-D", 3 if n < 10_000 else 1
    ours = harness.seconds(meanseg.MeanShift(bandwidth=bandwidth).fit, points, repeats=repeats)
    harness.faster(f"{work}, given bandwidth", ours, scikit_learn_climbs(points, bandwidth), 200)
    if n * d < 10**6:
        ours = harness.seconds(meanseg.MeanShift().fit, points, repeats=repeats)
        seconds, bandwidth = scikit_learn_estimate(points)
        harness.faster(
            f"{work}, estimated", ours, seconds + scikit_learn_climbs(points, bandwidth), 50
        )


def main():
    harness.header()
    for n, d in SIZES:
        speed(n, d)
    points, bandwidth = blobs(10**6, 3)
    works = {
        "`MeanShift`, given bandwidth": meanseg.MeanShift(bandwidth=bandwidth).fit,
        "`MeanShift`, `zfms`": meanseg.MeanShift(bandwidth=bandwidth, algo="zfms").fit,
        "`cluster`": meanseg.cluster,
    }
    for name, work in works.items():
        harness.within(
            f"{name}, a million points in 3-D, against 10 s", harness.seconds(work, points), 10, 1
        )


if __name__ == "__main__":
    main()
