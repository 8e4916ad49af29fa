"""Streaming a 120 MP tile of 12 bands. It takes 3 GB of temporary space."""

import os
import tempfile

import harness
import numpy as np
import tifffile

SIDE, TILE = 10_980, 512


def write_mosaic(path, scene):
    """Copies of a scene, each under other light and with noise."""
    rng = np.random.default_rng(0)
    copies = np.tile(scene, (3, 3, 1))[:TILE, :TILE]
    noise = rng.integers(0, 60, (2 * TILE, *copies.shape[1:]), np.uint16)
    tiles = (
        copies + noise[rng.integers(TILE) :][:TILE] + rng.integers(0, 200, 12, np.uint16)
        for _ in range((SIDE // TILE + 1) ** 2)
    )
    layout = {"tile": (TILE, TILE), "photometric": "minisblack", "planarconfig": "contig"}
    tifffile.imwrite(path, tiles, shape=(SIDE, SIDE, 12), dtype=np.uint16, bigtiff=True, **layout)


def main():
    scene = tifffile.imread(harness.arguments(__doc__).data / "scenes/sentinel2.tif")
    harness.header()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_mosaic("tile.tif", scene)
        for options in ("--stream", "--stream --k 16"):
            run = harness.run(harness.MEANSEG, "segment", "tile.tif", "--force", *options.split())
            work = f"120 MP of 12 bands, `{options}`, in {harness.duration(run.seconds)}"
            harness.memory(work, run.megabytes, 1000)


if __name__ == "__main__":
    main()
