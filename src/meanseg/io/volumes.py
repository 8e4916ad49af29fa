"""Stacks as volumes: pictures whose slices lie one below the other, and touch in depth."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from meanseg.errors import InputError
from meanseg.image import Image, Metadata, StreamedVolume
from meanseg.io.formats.frame import Page, page_numbers

Slice = TypeVar("Slice", Page, Image)


def stacks_of(pages: Iterable[Slice]) -> list[list[Slice]]:
    """The pages of each series and time point. A depth that comes again belongs to another."""
    stacks: dict[tuple[int, int | None, int], list[Slice]] = {}
    seen: Counter[tuple[int, int | None, int | None]] = Counter()
    for page in pages:
        series, t, z = page.metadata.series, page.metadata.t, page.metadata.z
        stacks.setdefault((series, t, seen[series, t, z]), []).append(page)
        seen[series, t, z] += z is not None
    return list(stacks.values())


def volumes_of(pages: Iterable[Image]) -> Iterator[StreamedVolume]:
    """The volumes of a file's pages. It keeps no slice of one that it has handed on."""
    stacks = stacks_of(pages)
    for number in page_numbers(len(stacks)):
        first, *others = slices = stacks.pop(0)
        for other in others:
            if (_kind(other), other.range) != (_kind(first), first.range):
                raise InputError(
                    f"the slices of a volume must be alike, but page {first.metadata.page} is "
                    f"{_kind(first)} and page {other.metadata.page} is {_kind(other)}"
                )
        yield StreamedVolume(tuple(slices), as_volume(first.metadata, len(slices), number))


def _kind(image: Image) -> str:
    return f"{image.shape[1]} x {image.shape[0]} x {image.channels} of {image.dtype}"


def as_volume(first: Metadata, slices: int, number: int | None) -> Metadata:
    """The metadata of a volume, from that of its first slice."""
    return replace(first, slices=slices, page=number, z=None)
