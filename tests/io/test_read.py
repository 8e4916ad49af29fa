"""Files of every format read as a viewer shows them, and bad ones fail with their cause."""

import io
import struct
import subprocess
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from meanseg.errors import InputError, UsageError
from meanseg.io.formats import jpeg
from meanseg.io.formats.guard import silence
from meanseg.io.options import ReadOptions, looks_like_image
from meanseg.io.read import peek, read_image, read_pages

FORMATS = ["JPEG", "PNG", "TIFF", "GIF", "BMP", "WEBP", "AVIF", "PPM", "JPEG2000", "QOI", "TGA"]


@pytest.fixture
def image(photo):
    return Image.fromarray(photo[100:170, 200:290])


@pytest.fixture(params=["small", "large"])
def either_decoder(request, monkeypatch):
    monkeypatch.setattr(jpeg, "LARGE", 1 if request.param == "large" else 10**9)


def saved(image, path, kind=None, **options):
    image.save(path, kind, **options)
    return path


@pytest.mark.parametrize("kind", FORMATS)
def test_content_decides_the_format(tmp_path, image, kind):
    path = saved(image, tmp_path / "é [1].PNG", kind)
    picture = read_image(path)
    assert_array_equal(picture.pixels, Image.open(path).convert("RGB"))
    assert (picture.valid, picture.range, picture.metadata.page) == (None, (0, 255), None)
    assert (peek(path).width, peek(path).height, peek(path).pages) == (90, 70, 1)
    assert looks_like_image(path.rename(tmp_path / "bare")) == (kind != "TGA")


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("share", [0.003, 0.3, 0.9])
def test_a_truncated_file_fails_quietly(tmp_path, image, kind, share, capfd, recwarn):
    path = saved(image, tmp_path / "cut", kind)
    whole = path.read_bytes()
    path.write_bytes(whole[: max(int(len(whole) * share), 30)])
    with pytest.raises(InputError, match="truncated") as caught:
        read_image(path)
    assert str(tmp_path) not in str(caught.value)
    assert capfd.readouterr().err == "" and not recwarn


@pytest.mark.parametrize("kind", FORMATS)
def test_damage_is_never_a_traceback(tmp_path, image, kind, capfd, recwarn):
    whole = np.fromfile(saved(image.crop((0, 0, 20, 10)), tmp_path / "a", kind), np.uint8)
    random, failures = np.random.default_rng(0), 0
    for _ in range(40):
        damaged = whole.copy()
        damaged[random.integers(0, min(len(whole), 200), 3)] = random.integers(0, 256, 3)
        damaged.tofile(tmp_path / "a")
        try:
            assert read_image(tmp_path / "a", ReadOptions(max_pixels=10**6)).pixels.size
        except InputError:
            failures += 1
    assert failures and capfd.readouterr().err == "" and not recwarn


def test_things_that_are_not_pictures(tmp_path):
    (tmp_path / "empty.JPG").touch()
    (tmp_path / "notes").write_text("BMW, P1 and II* are not pictures")
    (tmp_path / "film.mp4").write_bytes(b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom")
    (tmp_path / "map.tif.ovr").write_bytes(b"II*\0")
    np.save(tmp_path / "array.npy", np.zeros((4, 4)))
    assert [path.name for path in tmp_path.iterdir() if looks_like_image(path)] == ["empty.JPG"]
    causes = {"empty.JPG": "empty", "notes": "not a picture", "gone": "no such file", ".": "folder"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_image(tmp_path / name)


@pytest.mark.usefixtures("either_decoder")
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"subsampling": 1}, {"subsampling": 0, "keep_rgb": True}]
)
def test_both_jpeg_decoders_give_pillows_pixels(tmp_path, image, mode, options):
    path = saved(image.convert(mode), tmp_path / "a.jpg", **options)
    expected = np.atleast_3d(Image.open(path).convert("L" if mode == "L" else "RGB"))
    assert_array_equal(read_image(path).pixels, expected)


@pytest.mark.usefixtures("either_decoder")
@pytest.mark.parametrize("padding", [0, 50_000])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_cut_jpeg_is_not_saved_by_its_thumbnail(tmp_path, image, padding, progressive):
    thumbnail = saved(image.resize((8, 8)), io.BytesIO(), "JPEG").getvalue()
    path = saved(image, tmp_path / "a.jpg", comment=thumbnail, progressive=progressive)
    whole = path.read_bytes()
    path.write_bytes(whole + b"a phone's trailer" + bytes(padding))
    assert read_image(path).shape == (70, 90)
    path.write_bytes(whole[:-200] + bytes(padding))
    with pytest.raises(InputError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied(tmp_path, image, kind, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    if kind != "JPEG":
        image.putalpha(image.getchannel(0).point(lambda value: 255 * (value % 3 > 0)))
    path = saved(image.crop((0, 0, 24, 16)), tmp_path / "a", kind, exif=exif)
    with path.open("rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
        for picture in (read_image(path), read_image(Image.open(file))):
            assert_array_equal(picture.pixels, expected[..., :3])
            assert kind == "JPEG" or np.array_equal(picture.valid, expected[..., 3] > 0)
    assert (peek(path).height, peek(path).width) == expected.shape[:2]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_damaged_exif_is_passed_over(tmp_path, image, kind, recwarn):
    path = saved(image, tmp_path / "a", kind, exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xffshort")
    assert read_image(path).shape == (70, 90) and not recwarn


@pytest.mark.parametrize(
    ("bits", "encode"),
    [
        (16, imagecodecs.png_encode),
        (12, lambda a: imagecodecs.jpeg2k_encode(a, bitspersample=12, reversible=True)),
        (12, lambda a: imagecodecs.jpeg8_encode(a, bitspersample=12, lossless=True)),
        (10, lambda a: b"P6\n# a camera\n5 4\n1023\n" + a.astype(">u2").tobytes()),
        (10, lambda a: b"P3 5 4 1023\n" + " ".join(map(str, a.ravel())).encode()),
    ],
)
def test_deep_samples_keep_their_depth(tmp_path, bits, encode):
    samples = np.random.default_rng(0).integers(0, 2**bits, (4, 5, 3), np.uint16)
    (tmp_path / "a").write_bytes(encode(samples))
    picture = read_image(tmp_path / "a")
    assert_array_equal(picture.pixels, samples, strict=True)
    assert picture.range == (0, 2**bits - 1)
    assert peek(tmp_path / "a").nbytes == samples.nbytes


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF"])
def test_each_frame_is_a_page(tmp_path, kind):
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    first, *rest = (Image.new("RGB", (6, 4), colour) for colour in colours)
    path = saved(first, tmp_path / "a", kind, save_all=True, append_images=rest, lossless=True)
    assert [(p.metadata.page, tuple(p.pixels[0, 0])) for p in read_pages(path)] == [
        *enumerate(colours, 1)
    ]
    assert tuple(read_image(path, page=3).pixels[0, 0]) == colours[2]
    assert peek(path).pages == 3
    with pytest.raises(InputError, match="3 pages"):
        read_image(path)
    with pytest.raises(InputError, match="no page 4"):
        read_image(path, page=4)


def test_a_blank_page_does_not_stop_the_rest(tmp_path):
    first, *rest = (Image.new("RGBA", (6, 4), (1, 2, 3, alpha)) for alpha in (9, 0, 255))
    path = saved(first, tmp_path / "a.tif", save_all=True, append_images=rest)
    pages = read_pages(path)
    assert [next(pages).metadata.page, next(pages).metadata.page] == [1, 3]
    with pytest.raises(InputError, match="no valid pixel on page 2"):
        next(pages)


def test_the_limit_is_applied_from_the_header(tmp_path):
    def claiming(side, bits):
        data = bytearray(imagecodecs.png_encode(np.zeros((1, 1, 3), np.uint8)))
        data[16:25] = struct.pack(">IIB", side, side, bits)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
        (tmp_path / "a.png").write_bytes(data)
        return tmp_path / "a.png"

    limit = Image.MAX_IMAGE_PIXELS
    assert peek(claiming(20_000, 8)).nbytes == 1_200_000_000
    with pytest.raises(InputError, match=r"30000 x 30000 .* --max-pixels 900000000 would"):
        read_image(claiming(30_000, 8))
    with pytest.raises(InputError, match=r"of 6 bytes .* --max-pixels 600000000 would"):
        read_image(claiming(20_000, 16))
    assert limit == Image.MAX_IMAGE_PIXELS


def test_pillows_own_limit_does_not_apply(tmp_path, image, monkeypatch):
    paths = [saved(image, tmp_path / kind, kind) for kind in ("JPEG", "PNG", "TIFF", "BMP")]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 300)
    assert {read_image(path).shape for path in paths} == {(70, 90)}


def test_other_threads_keep_their_warnings(recwarn):
    with silence(), ThreadPoolExecutor(1) as pool:
        warnings.warn("a decoder's", stacklevel=1)
        pool.submit(warnings.warn, "another thread's").result()
    warnings.warn("afterwards", stacklevel=1)
    assert [str(warning.message) for warning in recwarn] == ["another thread's", "afterwards"]


def test_heic_names_its_extra(tmp_path, monkeypatch):
    (tmp_path / "a.jpg").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    with pytest.raises(InputError, match=r"pip install .*\[heic\]"):
        read_image(tmp_path / "a.jpg")


def test_a_small_jpeg_needs_no_heavy_import(samples):
    code = f"""
import sys, meanseg.io.options
assert "numpy" not in sys.modules
from meanseg.io.read import read_image
read_image({str(samples / "photo.jpg")!r})
print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"imagecodecs", "tifffile", "scipy", "PIL.ImageCms"} & set(loaded)


@pytest.mark.parametrize(
    "wrong",
    [
        {"bands": ()},
        {"bands": (0, 1)},
        {"bands": (1.5,)},
        {"bands": 3},
        {"range": (5, 5)},
        {"range": (0, float("inf"))},
        {"range": (1,)},
        {"background": "white"},
        {"background": 7},
        {"max_pixels": 0},
    ],
)
def test_wrong_options_are_usage_errors(wrong):
    (name,) = wrong
    with pytest.raises(UsageError, match="--" + name.replace("_", "-")):
        ReadOptions(**wrong)
