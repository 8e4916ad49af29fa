"""A small chart as inline SVG, so that the report needs no plotting library."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from itertools import cycle
from typing import NamedTuple

_WIDTH, _HEIGHT = 560, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 545, 12, 334
# Paul Tol's muted colours, which stay apart for colour-blind readers.
_COLOURS = ("#332288", "#cc6677", "#117733", "#88ccee", "#882255", "#ddcc77", "#44aa99", "#aa4499")
_LINE, _LETTER = 13, 7


class Dot(NamedTuple):
    x: float
    y: float
    name: str
    """Shown when the pointer is on the dot."""


class Axis(NamedTuple):
    title: str
    is_log: bool = False


class _Scale:
    """Round ticks that span some values, and where a value lies between two pixels."""

    def __init__(self, axis: Axis, values: Sequence[float], start: int, end: int) -> None:
        self._is_log, self._start, self._end = axis.is_log, start, end
        low, high = self._warped(min(values)), self._warped(max(values))
        step = 1 if axis.is_log else _round_step((high - low) / 6 or 0.1)
        self._low, self._high = math.floor(low / step) * step, (math.floor(high / step) + 1) * step
        count = round((self._high - self._low) / step)
        places = [round(self._low + step * index, 12) for index in range(count + 1)]
        self.ticks = [10.0**place for place in places] if axis.is_log else places

    def _warped(self, value: float) -> float:
        return math.log10(max(value, 1e-6)) if self._is_log else value

    def __call__(self, value: float) -> float:
        share = (self._warped(value) - self._low) / (self._high - self._low)
        return round(self._start + share * (self._end - self._start), 1)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(max(least, 1e-4)))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def chart(series: Mapping[str, Sequence[Dot]], across: Axis, up: Axis) -> str:
    """Each series as joined dots, with its name beside the highest."""
    dots = [dot for line in series.values() for dot in line]
    x = _Scale(across, [dot.x for dot in dots], _LEFT, _RIGHT)
    y = _Scale(up, [dot.y for dot in dots], _BOTTOM, _TOP)
    parts = list(_frame(x, y, across, up))
    names = _Names([(x(dot.x), y(dot.y)) for dot in dots])
    for (name, line), colour in zip(series.items(), cycle(_COLOURS), strict=False):
        path = " ".join(f"{x(dot.x)},{y(dot.y)}" for dot in line)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}"/>')
        parts += [
            f'<circle cx="{x(dot.x)}" cy="{y(dot.y)}" r="4" fill="{colour}">'
            f"<title>{escape(dot.name)}</title></circle>"
            for dot in line
        ]
        top = max(line, key=lambda dot: dot.y)
        parts.append(_text(name, *names.place(name, x(top.x), y(top.y))))
    title = escape(f"{up.title} against {across.title}")
    opening = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{title}">'
    return "\n".join([opening, *parts, "</svg>"])


def _frame(x: _Scale, y: _Scale, across: Axis, up: Axis) -> Iterator[str]:
    for tick in x.ticks:
        yield f'<path d="M{x(tick)} {_TOP}V{_BOTTOM}" stroke="#e4e4e4"/>'
        yield _text(f"{tick:g}", x(tick), _BOTTOM + 16, "middle")
    for tick in y.ticks:
        yield f'<path d="M{_LEFT} {y(tick)}H{_RIGHT}" stroke="#e4e4e4"/>'
        yield _text(f"{tick:zg}", _LEFT - 6, y(tick) + 4, "end")
    yield _text(across.title, (_LEFT + _RIGHT) / 2, _HEIGHT - 8, "middle")
    yield f'<g transform="rotate(-90)">{_text(up.title, -(_TOP + _BOTTOM) / 2, 14, "middle")}</g>'


def _text(text: str, x: float, y: float, anchor: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(text)}</text>'


class _Names:
    """Finds each name a place by its dot that covers no dot and no other name, if there is one."""

    def __init__(self, dots: Sequence[tuple[float, float]]) -> None:
        self._taken = [(x - 4, x + 4, y + 4) for x, y in dots]

    def place(self, name: str, x: float, y: float) -> tuple[float, float, str]:
        width = len(name) * _LETTER
        places = [
            (left, y + 4 + lines * _LINE)
            for lines in (0, -1, 1, -2, 2)
            for left in (x + 7, x - 7 - width)
        ]
        left, base = min(places, key=lambda place: self._clashes(place[0], place[1], width))
        self._taken.append((left, left + width, base))
        return (left, base, "start") if left > x else (left + width, base, "end")

    def _clashes(self, left: float, base: float, width: float) -> float:
        if left < _LEFT or left + width > _WIDTH or not _LINE <= base <= _BOTTOM:
            return math.inf
        return sum(
            start < left + width and left < end and abs(base - line) < _LINE - 1
            for start, end, line in self._taken
        )
