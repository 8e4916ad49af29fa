"""Stacks as volumes: pictures whose slices lie one below the other, and touch in depth."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from meanseg.errors import InputError
from meanseg.image import ArrayImage, Image, Metadata, StreamedVolume, read_whole
from meanseg.io.formats import open_pages
from meanseg.io.formats.frame import Page, check_size
from meanseg.io.normalise import restricted
from meanseg.io.options import ReadOptions, StrPath
from meanseg.io.read import Header, is_path, is_stacked, open_mask, read_image, read_pages

Slice = TypeVar("Slice", Page, Image)


def peek_volumes(path: StrPath) -> Header:
    """Size up a file whose volumes count as its pages, and are in memory together."""
    with open_pages(path) as pages:
        first, nbytes = pages[0], sum(page.nbytes for page in pages)
        return Header(first.width, first.height, nbytes, len(_stacks(pages)), bool(first.blocks))


def read_volumes(source: Any, options: ReadOptions) -> list[Image]:
    """Each volume of a file, or the one in an array."""
    if not is_path(source):
        return [read_stack(source, options)]
    with open_pages(source) as pages:
        first, voxels = pages[0], sum(page.width * page.height for page in pages)
        check_size(first.width, voxels // first.width, first.pixel_bytes, options.max_pixels)
    stacks = _stacks(list[Image](read_pages(source, options)))
    return [read_whole(volume) for volume in _volumes(stacks)]


def open_volumes(path: StrPath, options: ReadOptions) -> list[Image]:
    """Each volume of a file, ready to be read in windows. Raises `NotStreamable` if it cannot."""
    from meanseg.io.tiles import open_tiled

    return [*_volumes(_stacks(list[Image](open_tiled(path, options))))]


def _stacks(pages: Sequence[Slice]) -> list[list[Slice]]:
    """The pages of each series and time point. A depth that comes again belongs to another."""
    stacks: dict[tuple[int, int | None, int], list[Slice]] = {}
    seen: Counter[tuple[int, int | None, int | None]] = Counter()
    for page in pages:
        series, t, z = page.metadata.series, page.metadata.t, page.metadata.z
        stacks.setdefault((series, t, seen[series, t, z]), []).append(page)
        seen[series, t, z] += z is not None
    return list(stacks.values())


def _volumes(stacks: list[list[Image]]) -> Iterator[StreamedVolume]:
    """It empties `stacks`, so that slices in memory go once they are copied."""
    numbers = range(1, len(stacks) + 1) if len(stacks) > 1 else [None]
    for number in numbers:
        first, *others = slices = stacks.pop(0)
        for other in others:
            if (_kind(other), other.range) != (_kind(first), first.range):
                raise InputError(
                    f"the slices of a volume must be alike, but page {first.metadata.page} is "
                    f"{_kind(first)} and page {other.metadata.page} is {_kind(other)}"
                )
        yield StreamedVolume(tuple(slices), _described(first.metadata, len(slices), number))


def _kind(image: Image) -> str:
    return f"{image.shape[1]} x {image.shape[0]} x {image.channels} of {image.dtype}"


def _described(first: Metadata, slices: int, number: int | None) -> Metadata:
    return replace(first, slices=slices, page=number, z=None)


def read_stack(source: Any, options: ReadOptions) -> ArrayImage:
    """The volume in a Z x H x W or Z x H x W x C array."""
    try:
        array = np.asanyarray(source)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"the volume is not an array of numbers ({error})") from error
    if array.ndim not in (3, 4):
        raise InputError(f"a volume is Z x H x W or Z x H x W x C, not of shape {array.shape}")
    depth, height, *others = array.shape
    image = read_image(array.reshape(depth * height, *others), replace(options, mask=None))
    image = replace(image, metadata=_described(image.metadata, depth, None))
    if options.mask is None:
        return image
    if is_stacked(options.mask) and len(options.mask) != depth:
        raise InputError(f"the mask has {len(options.mask)} slices, and the volume {depth}")
    with open_mask(options) as mask:
        keeps = [mask(page, (height, others[0])) for page in range(1, depth + 1)]
    return restricted(image, np.concatenate(keeps))
