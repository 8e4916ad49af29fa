"""All seven scores against scikit-learn's three calls, on BSDS500 images and their first truth."""

import harness
from sklearn import metrics

import meanseg
from meanseg.evaluation.datasets import find_samples
from meanseg.evaluation.scores import score

SETTINGS = {
    "colour classes": {},
    "hundreds of classes": {"h": 3},
    "thousands of regions": {"connected": True},
}


def ours(pair):
    result, truth = pair
    score(result.labels, result.image, [truth])


def scikit_learn(pair):
    found, true = (side.labels.ravel() for side in pair)
    metrics.adjusted_rand_score(true, found)
    metrics.adjusted_mutual_info_score(true, found)
    metrics.fowlkes_mallows_score(true, found)


def main():
    given = harness.arguments(__doc__, limit=20)
    cases = [each.load() for each in find_samples([given.data / "bsds500"], "val")[: given.limit]]
    harness.header()
    for label, options in SETTINGS.items():
        pairs = [(meanseg.segment(picture, **options), truths[0]) for picture, truths in cases]
        times = harness.side_by_side({"ours": ours, "theirs": scikit_learn}, pairs)
        harness.faster(f"all scores, {label}", times["ours"], times["theirs"], 10)


if __name__ == "__main__":
    main()
