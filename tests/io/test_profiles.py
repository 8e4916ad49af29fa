"""Embedded profiles convert as Little CMS converts them."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms

from meanseg.io.read import read_image

D65 = (0.3127, 0.3290, 1.0)
P3 = (0.68, 0.32, 1.0, 0.265, 0.69, 1.0, 0.15, 0.06, 1.0)
RAMP = np.linspace(0, 1, 1024)
PROFILES = {
    "adobe": imagecodecs.cms_profile("adobergb"),
    "linear": imagecodecs.cms_profile("rgb", whitepoint=D65, primaries=P3, gamma=1.0),
    "table": imagecodecs.cms_profile(
        "rgb", whitepoint=D65, primaries=P3, transferfunction=(RAMP**1.8 * 65535).astype("u2")
    ),
    "raised black": imagecodecs.cms_profile(
        "rgb", whitepoint=D65, primaries=P3, transferfunction=(RAMP**2 * 6e4 + 900).astype("u2")
    ),
    "grey": imagecodecs.cms_profile("gray", whitepoint=D65, gamma=1.8),
}
COLOURS = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)


def by_little_cms(image, profile):
    srgb = ImageCms.createProfile("sRGB")
    return np.asarray(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF"])
def test_eight_bits_equal_little_cms(tmp_path, name, kind):
    image = Image.fromarray(COLOURS[..., 0] if name == "grey" else COLOURS)
    image.save(tmp_path / "a", kind, icc_profile=PROFILES[name])
    expected = by_little_cms(Image.open(tmp_path / "a"), PROFILES[name])
    expected = expected[..., 1:2] if name == "grey" else expected
    assert_array_equal(read_image(tmp_path / "a").pixels, expected)
    assert_array_equal(read_image(Image.open(tmp_path / "a")).pixels, expected)


@pytest.mark.parametrize("name", ["adobe", "grey"])
@pytest.mark.parametrize(("dtype", "white"), [(np.uint16, 65535), (np.float32, 1)])
def test_deep_samples_stay_deep(tmp_path, name, dtype, white):
    colours = COLOURS[..., 0] if name == "grey" else COLOURS // 3 + 100
    samples = (colours / 255 * white).astype(dtype)
    model = "minisblack" if name == "grey" else "rgb"
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric=model, iccprofile=PROFILES[name])
    pixels = read_image(tmp_path / "a.tif").pixels
    expected = by_little_cms(Image.fromarray(colours), PROFILES[name])[..., : pixels.shape[2]]
    assert pixels.dtype == dtype
    assert_allclose(pixels / white * 255, expected, atol=2)


def test_alpha_and_palettes_survive_a_profile(tmp_path):
    image = Image.fromarray(COLOURS).quantize(16)
    image.save(tmp_path / "a.png", transparency=3, icc_profile=PROFILES["adobe"])
    picture = read_image(tmp_path / "a.png")
    assert_array_equal(picture.pixels, by_little_cms(image.convert("RGB"), PROFILES["adobe"]))
    assert_array_equal(picture.valid, np.asarray(image) != 3)


@pytest.mark.parametrize(
    "profile",
    [imagecodecs.cms_profile("srgb"), PROFILES["grey"], PROFILES["adobe"][:200], b"nonsense"],
    ids=["srgb", "unsuited", "cut", "nonsense"],
)
def test_some_profiles_change_nothing(tmp_path, profile):
    Image.fromarray(COLOURS).save(tmp_path / "a.png", icc_profile=profile)
    assert_array_equal(read_image(tmp_path / "a.png").pixels, COLOURS)


def test_nan_survives_a_profile(tmp_path):
    samples = np.array([[[0.5, np.nan, 0.5], [0.5, 0.5, 0.5]]], np.float32)
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", iccprofile=PROFILES["linear"])
    assert read_image(tmp_path / "a.tif").valid.tolist() == [[False, True]]


def test_deep_inks_follow_their_profile(data, tmp_path):
    image = Image.open(data / "files/jpeg/Channel_digital_image_CMYK_color.jpg").reduce(8)
    profile, inks = image.info["icc_profile"], np.asarray(image) * np.uint16(257)
    tifffile.imwrite(tmp_path / "a.tif", inks, photometric="separated", iccprofile=profile)
    error = read_image(tmp_path / "a.tif").pixels / 257 - by_little_cms(image, profile)
    assert np.abs(error).mean() < 1
