"""JPEG: Pillow reads the header, and simplejpeg the pixels, as only it reports a damaged scan."""

from __future__ import annotations

import io
import re
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile

from meanseg.errors import InputError
from meanseg.io.formats import pillow
from meanseg.io.formats.frame import TRUNCATED, Bands, Frame, Page, upright_size

# What libjpeg says when pixels are lost. Its other warnings are of files that cameras do write.
_DAMAGE = re.compile(
    "(?i)premature|bad .* code|instead of RST|inconsistent|before marker 0xd[0-79]"
)
_MARKER, _START_OF_SCAN = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]"), b"\xff\xda"
_PADDING = re.compile(r"(\d+) extraneous bytes before marker 0xd9")


def page(stream: BinaryIO) -> Page:
    """The file's one page: an MPO's other views, previews and gain maps are not read."""
    try:
        image = JpegImageFile(stream)
    except SyntaxError as error:
        if "12-bit" not in str(error):
            raise
        stream.seek(0)
        height, width, space, _ = simplejpeg.decode_jpeg_header(data := stream.read())
        return Page(width, height, 2 if space == "Gray" else 6, partial(_decode_deep, data))
    size = upright_size(*image.size, pillow.orientation(image))
    return Page(*size, len(image.getbands()), partial(_decode, stream, image))


def _decode(stream: BinaryIO, image: Any, _bands: Bands) -> Frame:
    stream.seek(0)
    # An interrupted download may be padded with zeros, which would decode as pixels.
    data = stream.read().rstrip(b"\0")
    try:
        samples = simplejpeg.decode_jpeg(_tidied(data), "GRAY" if image.mode == "L" else image.mode)
    except ValueError as error:
        return pillow.described(image, _decode_unusual(data, str(error)))
    return pillow.described(image, ~samples if image.mode == "CMYK" else samples)


def _tidied(data: bytes) -> bytes:
    """The file without the harmless flaws of a header, at which simplejpeg would stop looking."""
    parts, end = [data[:2]], 2
    while (marker := _MARKER.search(data, end)) and marker[0] != _START_OF_SCAN:
        end = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        segment = data[marker.start() : end]
        parts.append(re.sub(rb"(?s)^(\xff\xe0..JFIF\0).", b"\\1\x01", segment))  # The version.
    return b"".join([*parts, memoryview(data)[marker.start() :]]) if marker else data


def _decode_unusual(data: bytes, complaint: str) -> NDArray[Any]:
    """Pillow's pixels, unless simplejpeg's complaint is of damage."""
    padding = _PADDING.search(complaint)
    is_padded = padding and bytes(int(padding[1])) + b"\xff\xd9" in data
    if _DAMAGE.search(complaint) and not is_padded:
        raise InputError(f"{TRUNCATED} or damaged ({complaint})")
    return np.asarray(JpegImageFile(io.BytesIO(data)))


def _decode_deep(data: bytes, _bands: Bands) -> Frame:
    import imagecodecs

    if not data.rstrip(b"\0").endswith(b"\xff\xd9"):  # imagecodecs would fill the rest with grey.
        raise InputError(TRUNCATED)
    samples = np.atleast_3d(imagecodecs.jpeg8_decode(data))
    return Frame(samples, "grey" if samples.shape[2] == 1 else "rgb", white=4095, lossy=None)
