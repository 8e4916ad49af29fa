"""Microscopy files keep their images, channels, names and sizes."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from meanseg.errors import InputError
from meanseg.image import Calibration
from meanseg.io.read import read_image, read_pages

STACK = np.random.default_rng(0).integers(0, 256, (2, 3, 2, 6, 7), np.uint8)
GREEN = np.uint16([[0], [257], [0]]) * np.arange(256, dtype=np.uint16)
SIZES = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize(
    ("options", "notes"),
    [
        ({"ome": True}, {**SIZES, "Channel": {"Name": ["DAPI", "GFP"]}}),
        (
            {"imagej": True, "resolution": (4, 2)},
            {"unit": "micron", "spacing": 2, "Labels": ["DAPI", "GFP"] * 6},
        ),
    ],
)
def test_pages_know_their_place_size_and_channels(path, options, notes):
    tifffile.imwrite(path, STACK, metadata={"axes": "TZCYX", **notes}, **options)
    found = [page.metadata for page in read_pages(path)]
    assert [(m.t, m.z) for m in found] == list(np.ndindex(2, 3))
    assert {m.calibration for m in found} == {Calibration(0.25, 0.5, "µm", 2)}
    assert {m.band_names for m in found} == {("DAPI", "GFP")}


def test_a_slide_is_calibrated_and_a_photo_is_not(path):
    notes = "Aperio Image Library v10\n7x6 |AppMag = 20|MPP = 0.499"
    tifffile.imwrite(path, STACK[0, 0, 0], description=notes, tile=(16, 16), metadata=None)
    assert read_image(path).metadata.calibration == Calibration(0.499, 0.499, "µm")
    Image.fromarray(STACK[0, 0, 0]).save(path, dpi=(300, 300))
    assert read_image(path).metadata.calibration is None
    tifffile.imwrite(
        path, STACK[0, 0, 0], imagej=True, resolution=(72, 72), metadata={"unit": "inch"}
    )
    assert read_image(path).metadata.calibration is None


def test_every_named_image_is_a_page_with_its_own_depth(path):
    with tifffile.TiffWriter(path, ome=True) as file:
        for name, bits in [("Overview", 10), ("Label", 12)]:
            file.write(np.ones((4, 5), np.uint16), metadata={"Name": name, "SignificantBits": bits})
    assert [(p.metadata.series, p.range) for p in read_pages(path)] == [
        (0, (0, 1023)),
        (1, (0, 4095)),
    ]


@pytest.mark.parametrize("channels", [1, 2])
def test_a_display_lut_is_not_data(path, channels):
    planes = STACK[0, 0, :channels]
    tifffile.imwrite(path, planes, imagej=True, colormap=GREEN, metadata={"axes": "CYX"})
    assert_array_equal(read_image(path).pixels, np.moveaxis(planes, 0, 2))
    notes = f"ImageJ=1.54\nimages={channels}\nchannels={channels}\n"
    tifffile.imwrite(path, planes, photometric="miniswhite", description=notes, metadata=None)
    assert_array_equal(read_image(path).pixels, np.moveaxis(planes, 0, 2))


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_a_plane_that_pillow_saved_again_is_read(path, tmp_path, compression):
    tifffile.imwrite(path, STACK, imagej=True)
    Image.open(path).save(tmp_path / "b.tif", compression=compression)
    assert_array_equal(read_image(tmp_path / "b.tif").pixels[..., 0], STACK[0, 0, 0])


def test_a_cut_stack_that_lists_one_plane_is_truncated(path):
    tifffile.imwrite(path, np.ones((9, 500, 500), np.uint8), imagej=True, truncate=True)
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(InputError, match="truncated"):
        read_image(path, page=1)
