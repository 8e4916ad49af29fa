"""`MeanShift` against scikit-learn's, and the quality of `cluster` with no setting given."""

from functools import partial

import harness
import numpy as np
import sklearn.cluster
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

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


def mean_ari(problems, fit_predict):
    """Label 0 of a truth is noise, which is not scored."""
    return np.mean([adjusted_rand_score(y[y > 0], fit_predict(X)[y > 0]) for X, y in problems])


def generated(count):
    """Mixtures of 2 to 10 skewed, stretched or heavy-tailed clusters, with 5% noise in half."""
    rng = np.random.default_rng(2027)
    for i in range(count):
        d, k, n = rng.choice([1, 2, 3, 6, 15]), rng.integers(2, 11), int(10 ** rng.uniform(2, 4))
        draws = rng.normal, partial(rng.standard_t, 4), partial(rng.gamma, 2, 0.7)
        truth = rng.choice(k, n, p=rng.dirichlet(np.full(k, 3)))
        shapes = rng.normal(size=(k, d, d)) / d**0.5
        points = np.einsum("ij,ijk->ik", draws[i % 3](size=(n, d)), shapes[truth])
        points += rng.uniform(0, 10 * k ** (1 / d), (k, d))[truth]
        noise = rng.uniform(points.min(axis=0), points.max(axis=0), (i % 2 * n // 20, d))
        yield np.vstack([points, noise]), np.pad(truth + 1, (0, len(noise)))


def quality(data):
    files = map(np.load, sorted((data / "points").glob("*.npz")))
    suites = {"suite": [(f["points"], f["labels"]) for f in files], "generated": [*generated(40)]}
    hdbscan = sklearn.cluster.HDBSCAN(copy=True).fit_predict
    print("\n| Mean ARI | `cluster` | `HDBSCAN` |\n|---|---|---|")
    for name, problems in suites.items():
        ours = mean_ari(problems, lambda points: meanseg.cluster(points).labels)
        print(f"| {name}, {len(problems)} | {ours:.2f} | {mean_ari(problems, hdbscan):.2f} |")


def main():
    given = harness.arguments(__doc__)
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
    quality(given.data)


if __name__ == "__main__":
    main()
