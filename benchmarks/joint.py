"""`joint` against OpenCV's pyrMeanShiftFiltering and, where it is installed, Orfeo ToolBox.

With `--large` it streams a 120 MP scene instead, which takes a few minutes.
"""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import harness
import numpy as np
import rasterio
import tifffile

import meanseg

ORFEO = shutil.which("otbcli_LargeScaleMeanShift")
SCENES = {"landsat5": (5, 15, 50), "landsat7": (5, 8, 50)}

joint = partial(meanseg.segment, algo="joint", spatial=10, bandwidth=30)
WORKS = {
    "one thread": partial(joint, threads=1),
    "all cores": joint,
    "opencv": lambda image: cv2.pyrMeanShiftFiltering(image, 10, 30),
}


def against_opencv(name, images):
    times = harness.side_by_side(WORKS, images, repeats=1)
    for label in ("one thread", "all cores"):
        harness.faster(
            f"`joint`, {name}, against OpenCV, {label}", times[label], times["opencv"], 2
        )


def ours(scene, out, spatial, bandwidth, min_size):
    options = "--spatial", spatial, "--bandwidth", bandwidth, "--min-size", min_size
    where = "-o", out, "--save", "labels", "--force"
    return harness.run(harness.MEANSEG, "segment", scene, "--algo", "joint", *options, *where)


def orfeo(scene, out, spatial, bandwidth, min_size):
    options = "-spatialr", spatial, "-ranger", bandwidth, "-minsize", min_size
    where = "-mode", "raster", "-mode.raster.out", out / "orfeo.tif", "uint32"
    return harness.run(ORFEO, "-in", scene, *options, *where)


def write_mosaic(scene, path, side):
    """The scene and its mirror images, side by side."""
    with rasterio.open(scene) as file:
        bands, profile = file.read(), file.profile
    rows, columns = (np.pad(np.arange(n), (0, side - n), "symmetric") for n in bands.shape[1:])
    layout = {"tiled": True, "blockxsize": 256, "blockysize": 256, "compress": "deflate"}
    profile.update(height=side, width=side, zlevel=1, **layout)
    with rasterio.open(path, "w", **profile) as file:
        for top in range(0, side, 256):
            strip = bands[:, rows[top : top + 256]][:, :, columns]
            file.write(strip, window=((top, top + strip.shape[1]), (0, side)))
    return path


def quality(scene, labels):
    """The share of the variance that the regions' means explain, and their number."""
    with rasterio.open(scene) as file:
        bands = file.read().reshape(file.count, -1).astype(float)
    bands -= bands.mean(axis=1, keepdims=True)
    _, regions, sizes = np.unique(tifffile.imread(labels), return_inverse=True, return_counts=True)
    between = sum((np.bincount(regions.ravel(), band) ** 2 / sizes).sum() for band in bands)
    return f"{between / (bands**2).sum():.3f}; {len(sizes)}"


def against_orfeo(scenes, out):
    mosaic = write_mosaic(scenes / "landsat5.tif", out / "mosaic.tif", 1732)
    times = [run(mosaic, out, *SCENES["landsat5"]).seconds for run in (ours, orfeo)]
    harness.faster("`joint`, command, 3 MP of 6 bands, against Orfeo", *times, 20)
    print("\n| Scene | meanseg | Orfeo |\n|---|---|---|")
    for name, numbers in SCENES.items():
        scene = scenes / f"{name}.tif"
        ours(scene, out, *numbers)
        orfeo(scene, out, *numbers)
        found = (quality(scene, out / each) for each in (f"{name}.labels.tif", "orfeo.tif"))
        print(f"| {name} | {' | '.join(found)} |")


def streamed(scenes, out):
    mosaic = write_mosaic(scenes / "landsat5.tif", out / "mosaic.tif", 10_955)
    command = ours(mosaic, out, *SCENES["landsat5"])
    name = f"`joint`, 120 MP of 6 bands in {harness.duration(command.seconds)}, peak memory"
    harness.memory(name, command.megabytes, 1500)


def main():
    is_large = "--large" in sys.argv
    sys.argv = [each for each in sys.argv if each != "--large"]
    given = harness.arguments(__doc__, limit=20)
    harness.header()
    with tempfile.TemporaryDirectory() as out:
        if is_large:
            streamed(given.data / "scenes", Path(out))
            return
        against_opencv("BSDS500", harness.bsds(given.data, given.limit))
        against_opencv("12 MP", [harness.load(harness.large_photo(given.data))])
        if ORFEO:
            against_orfeo(given.data / "scenes", Path(out))


if __name__ == "__main__":
    main()
