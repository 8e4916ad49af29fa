"""The one reader: files, PIL images and arrays become pictures.

Every failure is an `InputError` whose message gives the cause, and leaves naming the input to the
caller. All functions may be called from several threads at once.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg.errors import InputError, NoValidPixel
from meanseg.image import ArrayImage
from meanseg.io.formats import arrays, open_pages
from meanseg.io.formats.frame import Bands, Frame, Page, check_size
from meanseg.io.formats.guard import decoding
from meanseg.io.masks import MaskRule, check_same_size, labels_of
from meanseg.io.normalise import Valid, evidence_rows, normalise, restricted, settle_alpha
from meanseg.io.options import MAX_PIXELS, ReadOptions, StrPath

PLAIN = ReadOptions()

MaskReader = Callable[[int | None, tuple[int, int]], NDArray[np.bool_]]
"""Gives the pixels that the mask keeps on a page of some shape."""


@dataclass(frozen=True)
class Header:
    """What a file holds, as far as its header tells."""

    width: int
    height: int
    """Width and height are those of the first page, upright."""
    nbytes: int
    """The size of the largest page, decoded."""
    pages: int
    has_blocks: bool
    """Whether its format can be read in windows."""


def peek(path: StrPath) -> Header:
    """Size up a file without decoding it."""
    with open_pages(path) as pages:
        nbytes = max(page.nbytes for page in pages)
        return Header(pages[0].width, pages[0].height, nbytes, len(pages), bool(pages[0].blocks))


def read_pages(path: StrPath, options: ReadOptions = PLAIN) -> Iterator[ArrayImage]:
    """Decode each page or frame of a file, when it is asked for.

    A page with no valid pixel does not stop the others: the error comes after the last.
    """
    blank = []
    with open_pages(path) as pages, open_mask(options) as mask:
        for number in range(1, len(pages) + 1):
            try:
                yield _read_page(pages, number, options, mask)
            except NoValidPixel:
                if len(pages) == 1:
                    raise
                blank.append(number)
    if blank:
        more = f" and {len(blank) - 1} more" if len(blank) > 1 else ""
        raise NoValidPixel(f"no valid pixel on page {blank[0]}{more}")


def read_image(source: Any, options: ReadOptions = PLAIN, *, page: int | None = None) -> ArrayImage:
    """The picture in a file, a PIL image or an array. A `ArrayImage` is returned as it is.

    `page`, from 1, chooses among the pages or frames of a file, and is needed if it has several.
    """
    if isinstance(source, ArrayImage):
        return source
    source = _file_behind(source)
    if not is_path(source):
        if page not in (None, 1):
            raise InputError(f"there is no page {page}: only a file can have several")
        frame = _frame_in_memory(source, options.bands)
        height, width, channels = frame.samples.shape
        check_size(width, height, channels * frame.samples.itemsize, options.max_pixels)
        with open_mask(options) as mask:
            return _finished(normalise(frame, options), options, mask)
    with open_pages(source) as pages, open_mask(options) as mask:
        count = len(pages)
        if page is None and count > 1:
            raise InputError(f"the file has {count} pages: choose one, with page=1 to {count}")
        if page is not None and not 1 <= page <= count:
            raise InputError(f"there is no page {page}: the file has {count}")
        return _read_page(pages, page or 1, options, mask)


def read_labels(path: StrPath, max_pixels: int = MAX_PIXELS) -> tuple[NDArray[Any], Valid]:
    """Ground truth as H x W integers, and where it is not void (None if nowhere)."""
    with open_pages(path) as pages, decoding():
        return labels_of(_decode(pages[0], None, max_pixels))


def mask_page(count: int, page: int | None) -> int:
    """The index of a page's mask: a single mask serves all pages, a stack of masks one each."""
    if count > 1 and (page is None or page > count):
        raise InputError(f"it has {count} pages, where it needs one, or one for each page")
    return page - 1 if page and count > 1 else 0


@contextmanager
def naming_mask(mask: Any) -> Iterator[None]:
    """Make clear that a failure is the mask's, and not the picture's."""
    try:
        yield
    except InputError as error:
        name = f"mask {os.fspath(mask)}" if is_path(mask) else "mask"
        raise type(error)(f"{name}: {error}") from error


def is_path(source: Any) -> bool:
    """Whether a picture or mask is given as the name of a file."""
    return isinstance(source, str | os.PathLike)


def is_stacked(mask: Any) -> bool:
    """Whether a volume's mask is an array with a slice for each of its own."""
    return not hasattr(mask, "getbands") and np.ndim(mask) > 2


def _file_behind(source: Any) -> Any:
    """The path of a PIL image that is still just its file, which says more than Pillow keeps."""
    if not hasattr(source, "getbands"):
        return source
    from meanseg.io.formats import pillow

    return pillow.untouched_file(source) or source


def _frame_in_memory(source: Any, bands: Bands) -> Frame:
    if not hasattr(source, "getbands"):
        return _settled(arrays.frame_of(source, bands))
    from meanseg.io.formats import pillow

    with decoding():
        return _settled(pillow.frame_of(source))


def _decode(page: Page, bands: Bands, max_pixels: int) -> Frame:
    check_size(page.width, page.height, page.pixel_bytes, max_pixels)
    return _settled(page.decode(bands))


def _settled(frame: Frame) -> Frame:
    if not frame.alpha_in_doubt or not frame.samples.size:
        return frame
    return settle_alpha(frame, frame.samples[evidence_rows(len(frame.samples))])


@contextmanager
def open_mask(options: ReadOptions) -> Iterator[MaskReader]:
    """Open the mask once for all pages, when it is first needed. A single one is decoded once."""
    mask = _file_behind(options.mask)

    @cache
    def pages() -> Sequence[Any]:
        if is_path(mask):
            return files.enter_context(open_pages(mask))
        return mask if options.volume and is_stacked(mask) else [mask]

    @lru_cache(maxsize=1)
    def keeps(index: int) -> NDArray[np.bool_]:
        if is_path(mask):
            with decoding():
                frame = _decode(pages()[index], None, options.max_pixels)
        else:
            frame = _frame_in_memory(pages()[index], None)
        return MaskRule.of([frame]).keeps(frame)

    def on_page(page: int | None, shape: tuple[int, int]) -> NDArray[np.bool_]:
        with naming_mask(options.mask):
            keep = keeps(mask_page(len(pages()), page))
        check_same_size("mask", keep.shape, shape)
        return keep

    with ExitStack() as files:
        yield on_page


def _read_page(
    pages: Sequence[Page], number: int, options: ReadOptions, mask: MaskReader
) -> ArrayImage:
    with decoding():
        frame = _decode(pages[number - 1], options.bands, options.max_pixels)
        picture = normalise(frame, options, number if len(pages) > 1 else None)
    del frame
    return _finished(picture, options, mask)


def _finished(picture: ArrayImage, options: ReadOptions, mask: MaskReader) -> ArrayImage:
    """Apply the mask, backdrop and selection. Something must be left, but of a slice."""
    _require_pixels(picture, options, "all are transparent, NaN or no-data")
    if options.mask is not None:
        picture = restricted(picture, mask(picture.metadata.page, picture.shape))
        _require_pixels(picture, options, "the mask keeps none")
    if options.background:
        from meanseg.spatial.backdrop import foreground

        picture = restricted(picture, foreground(picture, options.background))
        _require_pixels(picture, options, "all are backdrop")
    if options.subject:
        from meanseg.spatial.subject import select

        picture = restricted(picture, select(picture, options.hints))
        _require_pixels(picture, options, "none is selected")
    return picture


def _require_pixels(picture: ArrayImage, options: ReadOptions, why: str) -> None:
    if picture.valid is not None and not (options.volume or picture.valid.any()):
        raise NoValidPixel(f"the picture has no valid pixel: {why}")
