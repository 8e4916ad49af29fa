"""Folders, shared palettes and awkward inputs, through the whole command."""

import os
import shutil
import tempfile
from itertools import cycle, islice
from pathlib import Path

import harness
import numpy as np
import tifffile
from PIL import Image


def segment(source, *options):
    return [
        harness.MEANSEG,
        "segment",
        source,
        "-o",
        f"out-{Path(source).stem}",
        "--force",
        *options,
    ]


def folders(train):
    photos = sorted(train.glob("*.jpg"))
    Path("many").mkdir()
    for number, photo in enumerate(islice(cycle(photos), 10 * len(photos))):
        shutil.copy(photo, f"many/{number}.jpg")
    one, plain, shared = harness.commands(
        segment(photos[0]), segment(train), segment(train, "--shared"), repeats=7
    )
    (many,) = harness.commands(segment("many"), repeats=3)
    harness.within("200 photos, against one", plain.seconds, one.seconds, 6)
    harness.within("200 photos with `--shared`, against without", shared.seconds, plain.seconds, 2)
    harness.within("2,000 photos, against 200", many.seconds, plain.seconds, 10)
    harness.memory("200 photos, peak memory", plain.megabytes)
    harness.memory("2,000 photos, peak memory", many.megabytes)


def sizes(large):
    Image.fromarray(np.tile(harness.load(large), (5, 2, 1))).save("huge.jpg", quality=90)
    small, huge = harness.commands(segment(large), segment("huge.jpg"), repeats=3)
    harness.within("120 MP JPEG, against 12 MP", huge.seconds, small.seconds, 10)
    harness.memory("120 MP JPEG, peak memory", huge.megabytes)
    return small


def awkward(large, photo):
    rng = np.random.default_rng(0)
    colour = harness.load(large).astype(np.float32)
    seven = colour @ rng.uniform(0, 80, (3, 7)).astype(np.float32)
    seven += rng.integers(0, 600, seven.shape, np.uint16)
    pictures = {
        "12 MP of noise": rng.integers(0, 256, colour.shape, np.uint8),
        "12 MP in 7 bands of 16 bits": seven.astype(np.uint16),
        "1 MP of noise in 7 bands": rng.integers(0, 256, (1000, 1000, 7), np.uint8),
    }
    for name, pixels in pictures.items():
        tifffile.imwrite("awkward.tif", pixels, photometric="minisblack", planarconfig="contig")
        (run,) = harness.commands(segment("awkward.tif"), repeats=3)
        harness.within(f"{name}, against the 12 MP photo", run.seconds, photo.seconds)


def main():
    data = harness.arguments(__doc__).data.absolute()
    harness.header()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        folders(data / "bsds500/images/train")
        awkward(harness.large_photo(data), sizes(harness.large_photo(data)))


if __name__ == "__main__":
    main()
