"""The quality of `cluster` with no setting given, beside scikit-learn's HDBSCAN."""

from functools import partial

import harness
import numpy as np
import sklearn.cluster
from sklearn.metrics import adjusted_rand_score

import meanseg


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


if __name__ == "__main__":
    quality(harness.arguments(__doc__).data)
