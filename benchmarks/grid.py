"""The default method against OpenCV's pyrMeanShiftFiltering(image, 10, 30)."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import harness

import meanseg

OPENCV_SCRIPT = """
import sys, cv2
cv2.imwrite(sys.argv[2], cv2.pyrMeanShiftFiltering(cv2.imread(sys.argv[1]), 10, 30))
"""
SETTINGS = {"h = 20, r = 1": {"h": 20}, "defaults": {}, "h = 6, r = 5": {"h": 6, "r": 5}}


def in_python(name, images, targets, repeats):
    works = {label: partial(meanseg.segment, **options) for label, options in SETTINGS.items()}
    works["opencv"] = lambda image: cv2.pyrMeanShiftFiltering(image, 10, 30)
    times = harness.side_by_side(works, images, repeats)
    for label, target in zip(SETTINGS, targets, strict=True):
        harness.faster(f"`meanseg.segment`, {name}, {label}", times[label], times["opencv"], target)


def as_command(large, out):
    small = Path(__file__).parent.parent / "sample_images/photo.jpg"
    segment = [harness.MEANSEG, "segment", "-o", out]
    ours, imports = harness.commands(
        [*segment, small], [sys.executable, "-c", "import numpy, PIL.Image, typer"], repeats=21
    )
    harness.within("command, small photo, against importing", ours.seconds, imports.seconds, 1.2)
    ours, opencv = harness.commands(
        [*segment, large], [sys.executable, "-c", OPENCV_SCRIPT, large, f"{out}/opencv.png"]
    )
    harness.faster("command, 12 MP, against an OpenCV script", ours.seconds, opencv.seconds, 5)
    harness.memory("command, 12 MP, peak memory", ours.megabytes, 250)


def main():
    given = harness.arguments(__doc__)
    large = harness.large_photo(given.data)
    harness.header()
    in_python("BSDS500", harness.bsds(given.data, given.limit), [200, 100, 75], repeats=3)
    in_python("12 MP", [harness.load(large)], [100, None, None], repeats=11)
    with tempfile.TemporaryDirectory() as out:
        as_command(large, out)


if __name__ == "__main__":
    main()
