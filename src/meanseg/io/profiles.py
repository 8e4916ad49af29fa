"""Converting the colours of an embedded ICC profile to sRGB.

Nearly every RGB profile, such as Display P3 or Adobe RGB, is three curves and a matrix. Those are
applied here, to 8-bit pictures by a kernel that does Little CMS's arithmetic several times faster.
All other profiles go through Little CMS itself.
"""

from __future__ import annotations

import io
import struct
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_ONE = 1 << 14
_SPACES = {1: b"GRAY", 3: b"RGB ", 4: b"CMYK"}
# From XYZ under D50, as profiles state their primaries, to linear sRGB.
_SRGB_FROM_XYZ = (
    (3.134186364237, -1.617208958998, -0.490694064006),
    (-0.978748504191, 1.916130096774, 0.03343339916),
    (0.071963927802, -0.228993873453, 1.405753732896),
)
# How far the many copies of the sRGB profile stray from it: in light, and in 8-bit steps.
_SRGB_MATRIX_SLACK, _SRGB_CURVE_SLACK = 0.003, 1.0
_CHUNK_PIXELS = 1 << 17


def changes_colours(profile: bytes, channels: int) -> bool:
    """False for sRGB, and for a profile that does not suit the picture."""
    if profile[36:40] != b"acsp" or profile[16:20] != _SPACES.get(channels):
        return False
    return not _is_srgb(profile)


def to_srgb(colours: NDArray[Any], profile: bytes, full: float) -> NDArray[Any] | None:
    """Convert C-contiguous H x W x 1, 3 or 4 samples, in place if they are writeable RGB.

    Grey stays grey and CMYK becomes RGB, in the same type and with `full` still white. The result
    is None if the profile is damaged, in which case viewers do without it.
    """
    height, width, channels = colours.shape
    in_place = channels < 4 and colours.flags.writeable
    out = colours if in_place else np.empty((height, width, min(channels, 3)), colours.dtype)
    if colours.dtype == np.uint8 and channels == 3 and (tables := _kernel_tables(profile)):
        from meanseg.kernels import raster

        raster.mix_light(colours.reshape(-1, 3), *tables, out.reshape(-1, 3))
        return out
    convert = {1: _convert_bytes, 2: _convert_words}.get(colours.itemsize, _convert_floats)
    step = max(1, _CHUNK_PIXELS // width)
    for top in range(0, height, step):
        converted = convert(colours[top : top + step], profile, full)
        if converted is None:
            return None
        out[top : top + step] = converted[..., 1:2] if channels == 1 else converted
    return out


def lab_to_srgb(samples: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Convert H x W x 3 CIELAB, whose a and b are signed bytes, to RGB."""
    from PIL import Image

    size = samples.shape[1], samples.shape[0]
    return np.asarray(Image.frombytes("LAB", size, samples.tobytes()).convert("RGB"))


def _convert_bytes(colours: NDArray[Any], profile: bytes, _full: float) -> NDArray[Any] | None:
    from PIL import Image

    height, width, channels = colours.shape
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[channels]
    transform = _transform(profile, mode)
    if transform is None:
        return None
    return np.asarray(transform.apply(Image.frombytes(mode, (width, height), colours.data)))


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> Any:
    from PIL import ImageCms

    try:
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None


def _convert_words(colours: NDArray[Any], profile: bytes, full: float) -> NDArray[Any] | None:
    """Little CMS would interpolate 16-bit colours in a coarse grid, several 8-bit steps out."""
    model = _curves_and_matrix(profile, int(full))
    if model is None:
        converted = _convert_floats(colours / np.float32(full), profile, 1.0)
    else:
        curves, matrix = model
        planes = [curve.take(colours[..., c], mode="clip") for c, curve in enumerate(curves)]
        light = np.dstack(planes) if len(planes) == 3 else np.dstack(planes * 3)
        converted = _srgb_encode((light @ matrix.T).astype(np.float32).clip(0, 1))
    return None if converted is None else np.rint(converted * np.float32(full))


def _convert_floats(colours: NDArray[Any], profile: bytes, _full: float) -> NDArray[Any] | None:
    """Pixels within 0-1 stay within it, brighter ones are not clipped, and NaN stays NaN."""
    import imagecodecs

    space = {1: "gray", 3: "rgb", 4: "cmyk"}[colours.shape[2]]
    source = colours.astype(np.float32) * (100 if space == "cmyk" else 1)  # Inks are percentages.
    try:
        converted: NDArray[Any] = imagecodecs.cms_transform(
            source[..., 0] if space == "gray" else source,
            profile,
            imagecodecs.cms_profile("srgb"),
            colorspace=space,
            planar=False,
            outcolorspace="rgb",
        )
    except imagecodecs.CmsError:
        return None
    np.clip(converted, 0, 1, out=converted, where=(colours <= 1).all(axis=2, keepdims=True))
    converted[~np.isfinite(colours).all(axis=2)] = np.nan
    return converted


@lru_cache(maxsize=32)
def _is_srgb(profile: bytes) -> bool:
    model = _curves_and_matrix(profile)
    if model is None:
        return False
    curves, matrix = model
    return bool(
        np.abs(matrix - np.eye(3)).max() < _SRGB_MATRIX_SLACK
        and np.abs(255 * _srgb_encode(curves) - np.arange(256)).max() < _SRGB_CURVE_SLACK
    )


@lru_cache(maxsize=32)
def _kernel_tables(profile: bytes) -> tuple[NDArray[np.int32], NDArray[np.uint8]] | None:
    """The `shares` and `encode` of `raster.mix_light`, if its integers can hold this profile."""
    model = _curves_and_matrix(profile)
    if model is None:
        return None
    curves, matrix = model
    # Little CMS also compensates for a black that is not zero.
    if curves[:, 0].any() or not np.abs(matrix).sum(axis=1).max() * np.abs(curves).max() < 7:
        return None
    shares = np.zeros((3, 256, 4), np.int32)
    shares[..., :3] = np.rint(curves * _ONE)[:, :, None] * np.rint(matrix.T * _ONE)[:, None, :]
    shares[0] += _ONE // 2
    encode = np.rint(255 * _srgb_encode(np.arange(_ONE + 1) / _ONE)).astype(np.uint8)
    return shares, np.pad(encode, (8 * _ONE, 7 * _ONE - 1), mode="edge")


def _srgb_encode(light: NDArray[Any]) -> NDArray[Any]:
    power = 1.055 * np.abs(light) ** (1 / 2.4) - 0.055
    return np.asarray(np.where(light <= 0.0031308, 12.92 * light, power))


@lru_cache(maxsize=8)
def _curves_and_matrix(profile: bytes, white: int = 255) -> tuple[Floats, Floats] | None:
    """The light of each channel's values up to `white`, and the matrix from there to linear sRGB.

    None for a profile that is built from look-up tables, or is damaged.
    """
    try:
        (count,) = struct.unpack_from(">I", profile, 128)
        entries = struct.iter_unpack(">4sII", profile[132 : 132 + 12 * count])
        tags = {name: profile[start : start + size] for name, start, size in entries}
        if b"A2B0" in tags:
            return None
        if b"kTRC" in tags:
            return _curve(tags[b"kTRC"], white)[None], np.eye(3)
        curves = np.array([_curve(tags[name], white) for name in (b"rTRC", b"gTRC", b"bTRC")])
        primaries = np.array([_numbers(tags[name], 8)[:3] for name in (b"rXYZ", b"gXYZ", b"bXYZ")])
        return curves, np.einsum("ij,kj->ik", _SRGB_FROM_XYZ, primaries)
    except (struct.error, KeyError, IndexError, ValueError):
        return None


def _numbers(tag: bytes, offset: int) -> Floats:
    return np.frombuffer(tag, ">i4", (len(tag) - offset) // 4, offset).astype(np.float64) / 65536


def _curve(tag: bytes, white: int) -> Floats:
    """Evaluate a `curv` or `para` tag at each value up to `white`."""
    x = np.arange(white + 1) / white
    if tag.startswith(b"curv"):
        table = np.frombuffer(tag, ">u2", int.from_bytes(tag[8:12]), 12)
        if table.size < 2:
            return np.asarray(x ** (float(table[0]) / 256 if table.size else 1.0))
        return np.asarray(np.interp(x, np.linspace(0, 1, table.size), table).round() / 65535)
    kind = int.from_bytes(tag[8:10])
    given = _numbers(tag, 12)[: (1, 3, 4, 5, 7)[kind]].tolist()
    gamma, a, b, c, d, e, f = given + [1, 1, 0, 0, 0, 0, 0][len(given) :]
    power: Floats = np.maximum(a * x + b, 0) ** gamma
    return np.asarray(power + c if kind < 3 else np.where(x >= d, power + e, c * x + f))
