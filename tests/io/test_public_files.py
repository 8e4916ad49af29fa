"""The public test files, against the library call that reads each kind right."""

import io
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pi_heif
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps

from meanseg.errors import InputError
from meanseg.io.options import looks_like_image
from meanseg.io.read import peek, read_image, read_labels, read_pages

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

PAGES = {
    "chi.gif": 31,
    "multipage.tiff": 3,
    "rotating-squares.webp": 9,
    "shapes_multi_size.tif": 2,
    "shapes_tiled_multi.tif": 3,
    "zPug_3.heic": 3,
}


def files(data, *patterns):
    found = [path for pattern in patterns for path in sorted((data / "files").glob(pattern))]
    assert found
    return found


def shown(image):
    image = ImageOps.exif_transpose(image)
    if (profile := image.info.get("icc_profile")) and image.mode in ("RGB", "CMYK"):
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    return image if image.mode == "LAB" else image.convert("RGBA")


def assert_valid(picture, expected):
    assert_array_equal(True if picture.valid is None else picture.valid, expected)


def test_all_files_but_one_are_read_in_threads_and_in_silence(data, capfd, recwarn):
    def count_pages(path):
        try:
            shapes = [page.shape for page in read_pages(path)]
        except InputError as error:
            return str(error)
        header = peek(path)
        assert (header.height, header.width, header.pages) == (*shapes[0], len(shapes))
        return len(shapes)

    paths = files(data, "*/*")
    with ThreadPoolExecutor(4) as pool:
        counts = dict(zip((path.name for path in paths), pool.map(count_pages, paths), strict=True))
    assert "no valid pixel" in counts.pop("all-nodata.tif")
    assert {name: count for name, count in counts.items() if count != 1} == PAGES
    assert all(map(looks_like_image, paths))
    assert capfd.readouterr().err == "" and not recwarn


@pytest.mark.parametrize(
    "pattern",
    [
        *(f"{folder}/*" for folder in ("avif", "bmp", "exif", "gif", "jpeg", "mpo", "webp")),
        "icc/*.jpg",
        "pngsuite/*[23][cp]0?.png",
        "pngsuite/bas*0?.png",
        "tiff_layout/[ht]*",
    ],
)
def test_eight_bit_files_show_as_in_pillow(data, pattern):
    for path in files(data, pattern):
        picture, expected = read_image(path, page=1), shown(Image.open(path))
        pixels = np.broadcast_to(picture.pixels, (*picture.shape, 3))
        assert np.array_equal(pixels, expected.convert("RGB")), path
        assert_valid(picture, expected.mode != "RGBA" or np.asarray(expected)[..., 3] > 0)


def test_deep_and_transparent_pngs(data):
    for path in files(data, "pngsuite/*16.png", "pngsuite/tb*"):
        picture, expected = read_image(path), np.atleast_3d(imagecodecs.imread(path))
        assert_array_equal(picture.pixels, expected[..., : picture.channels], strict=True)
        assert_valid(picture, expected.shape[2] in (1, 3) or expected[..., -1] > 0)
        assert picture.valid is not None or not path.name.startswith("tb")


def test_measurements_are_those_of_gdal(data):
    paths = files(data, "geotiff/[Rrw]*", "tiff16/1*", "tiff16/*RGB.tiff", "tiff_multiband/*")
    for path in paths + files(data, "tiff_float/[1f]*", "ppm/*16bit.pgm", "../cases/two-bands.tif"):
        picture = read_image(path)
        with rasterio.open(path) as file:
            assert_array_equal(picture.pixels, np.moveaxis(file.read(picture.metadata.bands), 0, 2))
            if path.name != "RGBA.uint16.tif":
                assert_valid(picture, file.dataset_mask() > 0)
            else:
                assert_valid(picture, file.read(4) > 0)


def test_one_picture_in_many_layouts(data):
    patterns = [f"tiff_layout/shapes_{c}*" for c in ("uncompressed", "lzw", "deflate", "zstd")]
    first, *rest = (read_image(p) for p in files(data, *patterns) if "palette" not in p.name)
    assert len(rest) == 7
    for picture in rest:
        assert_array_equal(picture.pixels, first.pixels)


def test_heic_is_upright_deep_and_in_srgb(data):
    for path in files(data, "heic/*"):
        picture = read_image(path, page=1)
        expected = np.asarray(shown(pi_heif.open_heif(path)[0].to_pillow()))[::7, ::7, :3]
        deep = "_10_" in path.name
        assert picture.range == (0, 1023 if deep else 255)
        assert_allclose(
            picture.pixels[::7, ::7] * (255 / picture.range[1]), expected, atol=3 * deep
        )


def test_a_cut_file_fails_unless_all_of_its_picture_is_left(data, tmp_path):
    for path in files(data, "heic/*", "mpo/*", "tiff_*/*", "geotiff/[Rrw]*"):
        (tmp_path / "cut").write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
        try:
            pages = list(read_pages(tmp_path / "cut"))
        except InputError as error:
            assert "truncated" in str(error), path
        else:
            assert np.array_equal(pages[-1].pixels, read_image(path).pixels), path


def test_cases_that_leave_pixels_out(data):
    assert read_image(data / "cases/hidden.png").valid.ravel().tolist() == [False, False, True]
    assert read_image(data / "cases/nan.tif").valid.sum() == 3
    labels, valid = read_labels(data / "cases/void/truth.png")
    assert_array_equal(valid, np.asarray(Image.open(data / "cases/void/truth.png")) != 255)
    assert labels.shape == read_image(data / "cases/void/image.png").shape
