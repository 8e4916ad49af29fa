"""TIFF: which of a file's directories are pages, and what their tags say about the samples."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from meanseg.errors import InputError
from meanseg.image import TiffTag
from meanseg.io.formats.frame import TRUNCATED, Bands, Frame, Model, Page, upright_size
from meanseg.io.formats.planes import Raster, Window

Directory = tuple[Sequence[int], Sequence[int]]
"""The offsets and byte counts of one image file directory."""

NODATA_TAG = 42113
_ORIENTATION_TAG = 274
# Pixel scale, tie points, transformation, the three tags of geo keys, and RPC coefficients.
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_COLOUR_MAP_TAG, _PROFILE_TAG = 320, 34675
_MEANINGFUL_TAGS = (_COLOUR_MAP_TAG, _PROFILE_TAG, NODATA_TAG, *_GEO_TAGS)
_MODELS: dict[int, Model] = {
    PHOTOMETRIC.MINISWHITE: "negative",
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.MASK: "grey",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.YCBCR: "rgb",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.CIELAB: "lab",
}
_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG)
_MOST_UNNAMED_BANDS = 16
_NOT_PAGES = ("Thumbnail", "Label", "Macro", "Overview", "Map")


class TiffImage:
    """One page, of which any window can be decoded. It holds no open file."""

    def __init__(self, key: Any, directories: Sequence[Directory], mask: Any = None):
        """Take a tifffile page, where its bands lie, and the page of its validity mask."""
        _check_supported(key)
        self.raster = Raster(key, directories)
        self._mask = None if mask is None else Raster(mask, [_directory(mask)])
        if self.raster.end() > key.parent.filehandle.size or _has_lost_tags(key):
            raise InputError(TRUNCATED)
        self.meaning = _meaning(key, self.raster)
        """A frame with no pixels."""
        self.index = key.index
        self.is_row = False
        """Whether this page and the rest are the rows of one picture, with bands as columns."""
        self.needs_libtiff = key.compression == COMPRESSION.OJPEG or (
            key.photometric == PHOTOMETRIC.YCBCR and key.compression != COMPRESSION.JPEG
        )
        bits = key.bitspersample
        shallow = self.meaning.palette is None and self.raster.dtype == np.uint8 and bits != 8
        self._levels = 2 ** np.array(bits) - 1 if shallow else None

    def decode(self, stream: BinaryIO, bands: Bands, window: Window | None = None) -> Frame:
        """The samples of a window, or of the whole page."""
        window = window or (0, 0, self.raster.height, self.raster.width)
        frame = replace(self.meaning)
        blank = 0 if frame.nodata is None else frame.nodata
        frame.samples = self.raster.read(stream, window, blank, self._channels_for(bands))
        if self._levels is not None:
            frame.samples = _widen(frame.samples, self._levels)
            if frame.nodata is not None:
                frame.nodata = _widen(np.array([frame.nodata]), self._levels.max())[0]
        if self._mask is not None:
            frame.valid = self._mask.read(stream, window)[..., 0] != 0
        return frame

    def _channels_for(self, bands: Bands) -> set[int] | None:
        if not bands or self.meaning.model not in ("grey", "rgb") or self.meaning.profile:
            return None
        alpha = self.meaning.alpha
        return {band - 1 for band in bands} | (set() if alpha is None else {alpha})


def images(stream: BinaryIO) -> list[TiffImage]:
    """Every page of the file, without thumbnails, overviews and masks."""
    with tifffile.TiffFile(stream, name="file", _multifile=False) as file:
        if not len(file.pages) or _chain_is_cut(file):
            raise InputError(TRUNCATED)
        if file.is_dng or (file.pages.first.is_reduced and file.pages.first.subifds):
            raise InputError("camera raw files are not supported: develop the picture first")
        if _is_plain(file):
            return _plain_images(file)
        stacks = [stack for stack in file.series if stack.name not in _NOT_PAGES]
        found = [image for stack in stacks for image in _stack_images(stack)]
        if len(stacks) == 1 and _is_stored_by_rows(stacks[0]):
            found[0].is_row = True
        return found or _plain_images(file)


def _is_stored_by_rows(stack: Any) -> bool:
    """Whether tifffile, given an H x W x C array and no hint, saved it as H pages of W x C."""
    if stack.kind != "shaped" or len(stack.shape) != 3 or _count(stack) != stack.shape[0]:
        return False
    narrow = stack.shape[2] <= _MOST_UNNAMED_BANDS < min(stack.shape[:2])
    return bool(stack.axes.endswith("C") or (stack.axes.startswith("Q") and narrow))


def _is_plain(file: Any) -> bool:
    """Whether the file has no metadata that arranges its directories into stacks."""
    if file.series[0].kind == "shaped":
        return all(_count(stack) == 1 for stack in file.series)
    return file.series[0].kind in ("generic", "uniform")


def pages(stream: BinaryIO) -> list[Page]:
    """The file's pages, to be decoded whole."""
    found = images(stream)
    if found[0].is_row:
        row = found[0].raster
        decode = partial(_decode_rows, found, stream)
        return [Page(row.height, len(found), row.width * row.pixel_bytes, decode)]
    return [_page(stream, image) for image in found]


def _decode_rows(rows: Sequence[TiffImage], stream: BinaryIO, _bands: Bands) -> Frame:
    samples = np.array([row.decode(stream, None).samples[..., 0] for row in rows])
    return replace(rows[0].meaning, samples=samples)


def _page(stream: BinaryIO, image: TiffImage) -> Page:
    raster = image.raster
    size = upright_size(raster.width, raster.height, image.meaning.orientation)
    pixel_bytes = raster.pixel_bytes + (2 if image.meaning.model == "palette" else 0)
    decode = partial(_decode_with_libtiff, image.index) if image.needs_libtiff else image.decode
    return Page(*size, pixel_bytes, partial(decode, stream))


def _decode_with_libtiff(index: int, stream: BinaryIO, _bands: Bands) -> Frame:
    """Pillow reads the old JPEG scheme and subsampled YCbCr, which tifffile does not."""
    from meanseg.io.formats import pillow

    stream.seek(0)
    image = pillow.open_image(stream, "TIFF")
    image.seek(index)
    return pillow.frame_of(image)


def _chain_is_cut(file: Any) -> bool:
    """Whether the last directory points past the end, where tifffile just stops counting pages."""
    file.filehandle.seek(file.pages.next_page_offset)
    (offset,) = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))
    return bool(offset >= file.filehandle.size)


def _has_lost_tags(page: Any) -> bool:
    """Whether tifffile dropped a tag that gives the samples meaning, as it does past the end."""
    file, form = page.parent.filehandle, page.parent.tiff
    file.seek(page.offset)
    (count,) = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
    entry = f"{form.byteorder}H{form.tagsize - 2}x"
    listed = {code for (code,) in struct.iter_unpack(entry, file.read(count * form.tagsize))}
    return any(code in listed and code not in page.tags for code in _MEANINGFUL_TAGS)


def _directory(page: Any) -> Directory:
    return page.dataoffsets, page.databytecounts


def _plain_images(file: Any) -> list[TiffImage]:
    """A page for each full-size directory, with the mask that GDAL may have put after it."""
    found: list[list[Any]] = []
    for page in (entry.aspage() for entry in file.pages):
        if not found or not (page.is_reduced or page.is_mask):
            found.append([page, None])
        elif page.is_mask and page.shaped[2:4] == found[-1][0].shaped[2:4]:
            found[-1][1] = page
    if len(found) > 1 and found[0][0].is_reduced:
        del found[0]
    return [TiffImage(page, [_directory(page)], mask) for page, mask in found]


def _count(stack: Any) -> int:
    return int(stack.size // stack.keyframe.size)


def _stack_images(stack: Any) -> Iterator[TiffImage]:
    """The pages of a microscope's stack. Directories along its channel axis are bands of one."""
    key, count = stack.keyframe, _count(stack)
    if key.is_reduced or key.is_mask:
        return
    directories = [None if page is None else _directory(page) for page in stack.pages]
    if len(directories) < count:  # ImageJ describes only the first plane of a large stack.
        offsets, sizes = _directory(key)
        directories = [([at + i * key.nbytes for at in offsets], sizes) for i in range(count)]
    products = itertools.accumulate(stack.shape, lambda a, b: a * b, initial=1)
    shape = stack.shape[: list(products).index(count)]
    numbers = np.arange(count).reshape(shape)
    channel_axis = stack.axes.find("C", 0, len(shape))
    groups = numbers[..., None] if channel_axis < 0 else np.moveaxis(numbers, channel_axis, -1)
    for group in groups.reshape(-1, groups.shape[-1]):
        if present := [entry for number in group if (entry := directories[number])]:
            yield TiffImage(key, present)


def _check_supported(key: Any) -> None:
    if key.photometric not in _MODELS:
        name = getattr(key.photometric, "name", key.photometric)
        raise InputError(f"the TIFF colour model {name} is not supported")
    if key.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(key.compression, "name", key.compression)
        raise InputError(f"the TIFF compression {name} is not supported")


def _meaning(key: Any, raster: Raster) -> Frame:
    model = _MODELS[key.photometric]
    colours = {"rgb": 3, "lab": 3, "cmyk": 4}.get(model, 1)
    if key.samplesperpixel < colours or (model != "rgb" and raster.dtype.kind != "u"):
        model, colours = "grey", 1
    extras = key.extrasamples
    if not extras and model == "rgb" and key.samplesperpixel == 4:
        extras = (EXTRASAMPLE.UNASSALPHA,)  # OpenCV, for one, leaves the tag out.
    first_extra = key.samplesperpixel - len(extras)
    alpha = next((first_extra + i for i, kind in enumerate(extras) if kind), None)
    bits = key.bitspersample
    georeference = _georeference(key)
    return Frame(
        np.empty((0, 0, raster.channels), raster.dtype),
        model,
        white=2**bits - 1 if raster.dtype == np.uint16 and bits < 16 else None,
        alpha=alpha,
        premultiplied=EXTRASAMPLE.ASSOCALPHA in extras,
        palette=_palette(key.colormap) if model == "palette" else None,
        profile=key.iccprofile,
        nodata=_nodata(key.tags.valueof(NODATA_TAG), raster.dtype),
        # A map's transform describes the rows as they are stored, and that is how a GIS shows it.
        orientation=1 if georeference else int(key.tags.valueof(_ORIENTATION_TAG, 1)),
        lossy=key.compression in _JPEG,
        georeference=georeference,
    )


def _palette(colormap: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """Colour maps have 16 bits, but some writers fill in 8."""
    return (colormap.T >> (8 if colormap.max() > 255 else 0)).astype(np.uint8, order="C")


def _widen(samples: NDArray[Any], levels: NDArray[Any]) -> NDArray[np.uint8]:
    """Stretch samples of fewer than 8 bits, whose largest value is `levels`, to 0-255."""
    if levels.ndim == 0 and 255 % levels == 0:
        return np.asarray(samples * np.uint8(255 // levels))
    return np.asarray(np.rint(samples * (255 / levels)), np.uint8)


def _nodata(text: str | None, dtype: np.dtype[Any]) -> np.generic | None:
    """GDAL's no-data value in the samples' own type; None if no finite sample can equal it."""
    try:
        text = str(text).strip("\0 ").replace(",", ".")
        value = int(text) if text.lstrip("-").isdigit() else float(text)
        sample: np.generic = dtype.type(value)
    except (ValueError, OverflowError):
        return None
    return sample if math.isfinite(value) and (dtype.kind == "f" or sample == value) else None


def _georeference(key: Any) -> tuple[TiffTag, ...]:
    tags = [key.tags[code] for code in _GEO_TAGS if code in key.tags]
    return tuple((tag.code, int(tag.dtype), tag.count, _plain_value(tag), True) for tag in tags)


def _plain_value(tag: Any) -> Any:
    """Text as the bytes in the file, since geo keys point into it; numbers as a tuple."""
    if tag.dtype == tifffile.DATATYPE.ASCII:
        return tag.astuple()[3]
    return tuple(np.ravel(tag.value).tolist())
