"""What a user says about the subject: a box round it, and points on it and off it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from meanseg.errors import InputError, UsageError

Point = tuple[int, int]
"""x and y of a pixel in the upright picture, from 0."""


class Box(NamedTuple):
    """A rectangle of pixels. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def holds(self, point: Point) -> bool:
        return self.left <= point[0] < self.right and self.top <= point[1] < self.bottom

    def grown(self, share: float, least: int = 0) -> Box:
        """Wider on each side by a share of its own width or height, and `least` pixels or more."""
        x, y = (max(round(share * side), least) for side in (self.width, self.height))
        return Box(self.left - x, self.top - y, self.right + x, self.bottom + y)

    def within(self, other: Box) -> Box:
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))


@dataclass(frozen=True)
class Hints:
    """With none, the subject is chosen unaided."""

    box: Box | None = None
    keep: tuple[Point, ...] = ()
    drop: tuple[Point, ...] = ()

    @classmethod
    def of(cls, box: Any, keep: Any, drop: Any) -> Hints:
        """From a caller's keywords. Raises `UsageError` for what no picture could satisfy."""
        hints = cls(
            None if box is None else _box(box), _points("keep", keep), _points("drop", drop)
        )
        for point in hints.keep:
            if point in hints.drop:
                raise UsageError(f"the point {_spelt(point)} is in both `keep` and `drop`")
            if hints.box and not hints.box.holds(point):
                raise UsageError(f"`keep` {_spelt(point)} lies outside `box` {_spelt(hints.box)}")
        return hints

    def as_json(self) -> dict[str, Any]:
        points = {"keep": [*map(list, self.keep)] or None, "drop": [*map(list, self.drop)] or None}
        return {"box": self.box and list(self.box), **points}

    def check_inside(self, height: int, width: int) -> None:
        """Raise `InputError` unless all lie in a picture of this size."""
        frame, size = Box(0, 0, width, height), f"the picture, which is {width} x {height} pixels"
        if self.box and self.box.within(frame) != self.box:
            raise InputError(f"`box` {_spelt(self.box)} reaches outside {size}")
        for name, points in (("keep", self.keep), ("drop", self.drop)):
            for point in points:
                if not frame.holds(point):
                    raise InputError(f"`{name}` {_spelt(point)} lies outside {size}")


def _box(given: Any) -> Box:
    numbers = _pixels(given)
    if len(numbers) != 4:
        raise UsageError(f"`box` takes four numbers, left, top, right and bottom, not {given!r}")
    box = Box(*numbers)
    if box.width <= 0 or box.height <= 0:
        raise UsageError(f"`box` is left, top, right and bottom, so {_spelt(box)} is empty")
    return box


def _points(name: str, given: Any) -> tuple[Point, ...]:
    listed = given if isinstance(given, Iterable) else [] if given is None else [given]
    points = [_pixels(point) for point in listed]
    if any(len(point) != 2 for point in points):
        raise UsageError(f"`{name}` takes points of two numbers each, x and y, not {given!r}")
    return tuple(dict.fromkeys((x, y) for x, y in points))


def _pixels(given: Any) -> list[int]:
    """The pixels in which some coordinates fall, or none if they are not finite numbers."""
    try:
        return [math.floor(number) for number in given]
    except (TypeError, ValueError, OverflowError):
        return []


def _spelt(numbers: tuple[int, ...]) -> str:
    return ",".join(map(str, numbers))
