"""`joint` against OpenCV's pyrMeanShiftFiltering(image, 10, 30, maxLevel=0)."""

import tempfile
from functools import partial

import cv2
import harness

import meanseg

joint = partial(meanseg.segment, algo="joint", spatial=10, bandwidth=30)
WORKS = {
    "one thread": partial(joint, threads=1),
    "all cores": joint,
    "opencv": lambda image: cv2.pyrMeanShiftFiltering(image, 10, 30, maxLevel=0),
}


def in_python(name, images):
    times = harness.side_by_side(WORKS, images, repeats=1)
    for label in ("one thread", "all cores"):
        harness.faster(f"`joint`, {name}, {label}", times[label], times["opencv"], 2)


def main():
    given = harness.arguments(__doc__)
    large = harness.large_photo(given.data)
    harness.header()
    in_python("BSDS500", harness.bsds(given.data, given.limit))
    in_python("12 MP", [harness.load(large)])
    with tempfile.TemporaryDirectory() as out:
        options = ["--algo", "joint", "--spatial", 10, "--bandwidth", 30]
        command = harness.run(harness.MEANSEG, "segment", large, "-o", out, *options)
    harness.memory("`joint`, command, 12 MP, peak memory", command.megabytes)


if __name__ == "__main__":
    main()
