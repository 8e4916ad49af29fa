"""JPEG, the format of most inputs.

The few markers that matter are read here, which is several times quicker than opening the file
with Pillow, and spares a large photo the import of Pillow altogether.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from meanseg.errors import InputError
from meanseg.io.formats.frame import TRUNCATED, Bands, Frame, Model, Page, upright_size

# Both decoders are libjpeg-turbo. That of imagecodecs writes straight into the array, which
# repays its import from about this many pixels.
LARGE = 1_000_000

_APP1, _APP2, _START_OF_SCAN, _END_OF_IMAGE = 0xE1, 0xE2, 0xDA, b"\xff\xd9"
_START_OF_FRAME = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_WITHOUT_LENGTH = frozenset([0x00, 0x01, *range(0xD0, 0xDA)])
_MOST_MARKER_BYTES = 1 << 20
_ORIENTATION_TAG = 274
# By number of components: the colour model, and Pillow's mode and raw mode.
_LAYOUTS: dict[int, tuple[Model, str, str]] = {
    1: ("grey", "L", "L"),
    3: ("rgb", "RGB", "RGB"),
    4: ("cmyk", "CMYK", "CMYK;I"),
}


@dataclass(slots=True)
class _Header:
    bits: int = 0
    height: int = 0
    width: int = 0
    channels: int = 0
    orientation: int = 0
    profile: bytes = b""
    scan_offset: int = 0


def pages(stream: BinaryIO) -> list[Page]:
    """The file's one page: an MPO's other views, previews and gain maps are not read."""
    header = _read_header(stream)
    size = upright_size(header.width, header.height, header.orientation)
    pixel_bytes = header.channels * (2 if header.bits > 8 else 1)
    return [Page(*size, pixel_bytes, partial(_decode, stream, header))]


def _read_header(stream: BinaryIO) -> _Header:
    header = _Header()
    profile_parts = []
    for marker, body in _segments(stream):
        if marker in _START_OF_FRAME:
            frame = struct.unpack_from(">BHHB", body)
            header.bits, header.height, header.width, header.channels = frame
        elif marker == _APP1 and body.startswith(b"Exif\0\0"):
            header.orientation = header.orientation or _orientation(body[6:])
        elif marker == _APP2 and body.startswith(b"ICC_PROFILE\0"):
            profile_parts.append(body)
    if header.channels not in _LAYOUTS or header.bits not in (8, 12):
        raise InputError("the JPEG is damaged, or is not grey, RGB or CMYK of 8 or 12 bits")
    header.profile = b"".join(part[14:] for part in sorted(profile_parts))
    header.scan_offset = stream.tell()
    return header


def _segments(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Each marker with its body, up to the pixels. Like libjpeg, passes over stray bytes."""
    previous = 0
    for byte in itertools.islice(iter(partial(stream.read, 1), b""), _MOST_MARKER_BYTES):
        marker = byte[0]
        if previous == 0xFF and marker != 0xFF and marker not in _WITHOUT_LENGTH:
            if marker == _START_OF_SCAN:
                return
            length = int.from_bytes(stream.read(2)) - 2
            body = stream.read(max(length, 0))
            if len(body) != length:
                break
            yield marker, body
        previous = marker
    raise InputError(TRUNCATED)


def _orientation(exif: bytes) -> int:
    """The orientation in an EXIF block; 0 if it has none, or is too damaged to tell."""
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (start,) = struct.unpack_from(order + "I", exif, 4)
        (count,) = struct.unpack_from(order + "H", exif, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", exif, entry)
            if tag == _ORIENTATION_TAG:
                return int(struct.unpack_from(order + "IH"[kind == 3], exif, entry + 8)[0])
    except struct.error:
        pass
    return 0


def _decode(stream: BinaryIO, header: _Header, _bands: Bands) -> Frame:
    stream.seek(0)
    # An interrupted download may be padded with zeros, which would decode as pixels.
    data = stream.read().rstrip(b"\0")
    # imagecodecs fills a truncated picture with grey, so it only gets files that have their end.
    complete = data.rfind(_END_OF_IMAGE, header.scan_offset) >= 0
    deep = header.bits > 8
    if complete and header.channels < 4 and (deep or header.width * header.height >= LARGE):
        import imagecodecs

        samples = imagecodecs.jpeg8_decode(data)
    else:
        samples = _decode_with_pillow(data, header, complete)
    return Frame(
        samples.reshape(header.height, header.width, header.channels),
        _LAYOUTS[header.channels][0],
        white=2**header.bits - 1 if deep else None,
        profile=header.profile,
        orientation=header.orientation,
        lossy=True,
    )


def _decode_with_pillow(data: bytes, header: _Header, complete: bool) -> NDArray[Any]:
    from PIL import Image

    _, mode, raw_mode = _LAYOUTS[header.channels]
    image = Image.new(mode, (header.width, header.height), None)
    try:
        image.frombytes(data, "jpeg", raw_mode, "")
    except ValueError as error:
        raise InputError("the JPEG is damaged" if complete else TRUNCATED) from error
    return np.frombuffer(image.tobytes(), np.uint8)
