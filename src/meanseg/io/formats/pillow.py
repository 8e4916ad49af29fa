"""PNG, GIF, WebP, AVIF, BMP and the other formats whose headers Pillow reads."""

from __future__ import annotations

import contextlib
import importlib
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageMode, UnidentifiedImageError

from meanseg.errors import InputError
from meanseg.io.formats.frame import TRUNCATED, Bands, Frame, Model, Page, upright_size

# Opening a file through its plugin loads no other, and leaves the size limit to us.
_PLUGINS = {
    "AVIF": "Avif",
    "BMP": "Bmp",
    "GIF": "Gif",
    "JPEG2000": "Jpeg2K",
    "PNG": "Png",
    "PPM": "Ppm",
    "QOI": "Qoi",
    "TIFF": "Tiff",
    "WEBP": "WebP",
}
_WITHOUT_SIGNATURE = ("DIB", "TGA")
_MODELS: dict[str, Model] = {"RGB": "rgb", "CMYK": "cmyk", "LAB": "lab", "P": "palette"}
_CONVERSIONS = {"1": "L", "La": "LA", "PA": "RGBA", "RGBX": "RGB", "YCbCr": "RGB", "HSV": "RGB"}


def open_image(stream: BinaryIO, kind: str | None) -> Any:
    """The Pillow image in a stream whose format is `kind`, with only its header read."""
    if kind is None:
        try:
            return Image.open(stream, formats=_WITHOUT_SIGNATURE)
        except UnidentifiedImageError:
            raise InputError("not a picture in a format that meanseg reads") from None
    plugin = importlib.import_module(f"PIL.{_PLUGINS[kind]}ImagePlugin")
    return getattr(plugin, f"{_PLUGINS[kind]}ImageFile")(stream)


def pages(stream: BinaryIO, kind: str | None) -> list[Page]:
    """The picture in a file, or the frames of an animation as they are shown."""
    image = open_image(stream, kind)
    # An animated PNG may start with a still for viewers that cannot play it.
    indices = range(bool(image.info.get("default_image")), getattr(image, "n_frames", 1)) or [0]
    size = upright_size(image.width, image.height, _orientation(image))
    depth = 2 if _is_deep(image) else np.dtype(ImageMode.getmode(image.mode).typestr).itemsize
    pixel_bytes = 4 if image.mode == "P" else len(image.getbands()) * depth
    return [Page(*size, pixel_bytes, partial(_decode, stream, image, i)) for i in indices]


def frame_of(image: Image.Image) -> Frame:
    """The current frame of any Pillow image."""
    image.load()
    orientation = _orientation(image)
    mode = _CONVERSIONS.get(image.mode, image.mode)
    if mode in ("L", "RGB") and "transparency" in image.info:
        mode += "A"
    samples = np.asarray(image if mode == image.mode else image.convert(mode))
    frame = _frame(image, samples, _MODELS.get(mode.rstrip("Aa") if mode != "LAB" else mode))
    frame.orientation = orientation
    frame.premultiplied = mode == "RGBa"
    if mode == "P":
        frame.palette = _palette(image)
    elif mode == "I;16" and "transparency" in image.info:
        frame.valid = samples != image.info["transparency"]
    return frame


def _frame(image: Image.Image, samples: NDArray[Any], model: Model | None = None) -> Frame:
    samples = np.atleast_3d(samples)
    channels = samples.shape[2]
    return Frame(
        samples,
        model or ("grey" if channels < 3 else "rgb"),
        alpha=channels - 1 if channels in (2, 4) and model != "cmyk" else None,
        profile=image.info.get("icc_profile"),
        orientation=_orientation(image),
        lossy=image.format in ("JPEG", "MPO", "AVIF"),
    )


def _orientation(image: Image.Image) -> int:
    with contextlib.suppress(Exception):  # Viewers show a picture whose EXIF block is damaged.
        # A PNG's own `getexif` would decode the whole picture.
        return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))
    return 1


def _palette(image: Image.Image) -> NDArray[np.uint8]:
    """The colour of each of the 256 indices, with alpha if the picture has transparency."""
    ramp = image.resize((256, 1), Image.Resampling.NEAREST)  # It keeps palette and transparency.
    ramp.frombytes(bytes(range(256)))
    colours: NDArray[np.uint8] = np.asarray(
        ramp.convert("RGBA" if image.has_transparency_data else "RGB")
    )[0]
    return colours


def _is_deep(image: Any) -> bool:
    """Whether a file holds 9 to 16 bits per sample, which Pillow would cut or widen."""
    if image.format == "PNG":
        return ";16" in image.tile[0].args
    if image.format == "JPEG2000":
        return _jpeg2000_bits(image.fp) > 8
    return bool(image.format == "PPM" and _netpbm_white(image) > 255)


def _netpbm_white(image: Any) -> int:
    tile = image.tile[0]
    if tile.codec_name == "raw":
        return 65535 if image.mode == "I" else 255
    return tile.args[-1] if isinstance(tile.args, tuple) and image.mode != "1" else 255


def _decode(stream: BinaryIO, image: Any, index: int, _bands: Bands) -> Frame:
    if image.format == "PNG" and image.mode != "P" and not image.is_animated:
        import imagecodecs

        # This keeps 16 bits and every kind of transparency, and takes half of Pillow's time.
        stream.seek(0)
        return _frame(image, imagecodecs.png_decode(stream.read()))
    if image.format == "PPM" and _is_deep(image):
        return _deep_netpbm(stream, image)
    if image.format == "JPEG2000":
        return _jpeg2000(stream, image)
    image.seek(index)
    frame = frame_of(image)
    if image.format == "WEBP":
        stream.seek(0)
        frame.lossy = b"VP8L" not in stream.read(4096)
    return frame


def _deep_netpbm(stream: BinaryIO, image: Any) -> Frame:
    tile = image.tile[0]
    shape = image.height, image.width, len(image.getbands())
    count = shape[0] * shape[1] * shape[2]
    stream.seek(tile.offset)
    if tile.codec_name == "ppm_plain":
        samples = np.fromstring(stream.read(), np.uint16, sep=" ")[:count]
    else:
        samples = np.fromfile(stream, ">u2", count)
    if samples.size < count:
        raise InputError(TRUNCATED)
    frame = _frame(image, samples.reshape(shape))
    frame.white = _netpbm_white(image)
    return frame


def _jpeg2000(stream: BinaryIO, image: Any) -> Frame:
    import imagecodecs

    stream.seek(0)
    samples = imagecodecs.jpeg2k_decode(stream.read())
    frame = _frame(image, samples, "cmyk" if image.mode == "CMYK" else None)
    bits = _jpeg2000_bits(stream)
    frame.white = 2**bits - 1 if 8 < bits < 16 and samples.dtype == np.uint16 else None
    return frame


def _jpeg2000_bits(stream: BinaryIO) -> int:
    """The first component's precision, which lies 42 bytes into the code stream."""
    stream.seek(0)
    code_stream = stream.read(1 << 20).partition(b"\xff\x4f\xff\x51")[2]
    return (code_stream[38] & 0x7F) + 1 if len(code_stream) > 38 else 8
