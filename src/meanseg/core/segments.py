"""The table of a result's segments."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from meanseg import spaces
from meanseg.core.bins import Labels
from meanseg.core.form import Form
from meanseg.core.source import chunks_of
from meanseg.core.summary import Rows
from meanseg.image import Range

_LOOKS_BLACK = 32
_OUTLIERS = 0.005
_ROWS_AT_A_TIME = 20_000


def color_table(colors: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """RGBA by label, from the RGB of labels 1, 2, ...; label 0 is transparent."""
    table = np.zeros((len(colors) + 1, 4), np.uint8)
    table[1:, :3], table[1:, 3] = colors, 255
    return table


class Segment(NamedTuple):
    """One class or region."""

    label: int
    pixels: int
    share: float
    """Of the pixels that take part, from 0 to 1."""
    color: str
    """`#rrggbb`, as in the render."""
    mean: list[float]
    """By channel, in the picture's own units."""
    centroid: list[float] | None = None
    """x and y; only regions have one."""
    bbox: list[int] | None = None
    """Left, top, right and bottom, the last two exclusive; only regions have one."""

    def as_json(self) -> dict[str, Any]:
        """The fields that have a value."""
        return dict(zip(self._fields, self[:5] if self.bbox is None else self, strict=False))


@dataclass(frozen=True)
class Segments:
    """Segments by ascending label, as columns. Indexing and iterating give `Segment` rows."""

    form: Form
    labels: NDArray[np.integer[Any]]
    pixels: NDArray[np.int64]
    means: NDArray[np.float64]
    centroids: NDArray[np.float64] | None = None
    boxes: NDArray[np.int64] | None = None
    legend: NDArray[np.uint8] | None = None
    """A palette's colours for labels 1, 2, ..., which then stand in for the segments' own."""

    @classmethod
    def ranked(cls, totals: Rows, form: Form) -> tuple[Segments, Labels]:
        """Label rows of totals by falling area, ties by ascending mean. Also gives each's label."""
        pixels, means = totals[:, 0], form.means(totals)
        order = np.lexsort((*means.T[::-1], -pixels))
        numbers = np.arange(1, len(order) + 1, dtype=np.min_scalar_type(len(order)))
        labels = np.empty_like(numbers)
        labels[order] = numbers
        return cls(form, numbers, pixels[order], means[order]), labels

    @classmethod
    def of_palette(cls, totals: Rows, form: Form, legend: NDArray[np.uint8]) -> Segments:
        """Those of a palette's labels that occur, from the totals of labels 0, 1, ..."""
        labels = np.flatnonzero(totals[1:, 0]) + 1
        return cls(form, labels, totals[labels, 0], form.means(totals[labels]), legend=legend)

    @property
    def shown_range(self) -> Range:
        """The sample values that renders show as black and white.

        That is the data's own range, unless deep data would look black in it or leave it.
        """
        form, means = self.form, self.means[:, :3]
        if form.dtype == np.uint8:
            return spaces.BYTE_RANGE
        # A few pixels far below the rest, such as fill values, must not turn the rest white.
        lows = means.min(axis=1)
        darkest = float(np.quantile(lows, _OUTLIERS, weights=self.pixels, method="inverted_cdf"))
        brightest = float(means.max())
        black, white = form.range or spaces.BYTE_RANGE
        fits = form.range is not None or (darkest >= 0 and brightest <= 255)
        if fits and (brightest - black) * form.unit >= _LOOKS_BLACK:
            return black, white
        low = max(form.low, darkest - (brightest - darkest) / 4)
        if low < brightest:
            return low, brightest
        return (black, white) if fits else (low - abs(low), low + abs(low))

    def show(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """n x C samples as 8-bit RGB: the first three bands, grey for one, no blue for two."""
        shown_range = self.shown_range
        shown = np.zeros((len(values), 3), np.uint8)
        for chunk in chunks_of(values):
            levels = values[chunk, :3]
            if (
                values.dtype != np.uint8
            ):  # fmax, unlike clip, also turns the NaN of a missing pixel into 0.
                levels = np.fmin(np.fmax(spaces.convert(levels, "rgb", shown_range), 0), 255) + 0.5
            shown[chunk, : 2 if self.form.channels == 2 else 3] = levels
        return shown

    @property
    def colors(self) -> NDArray[np.uint8]:
        return self.show(self.means) if self.legend is None else self.legend[self.labels - 1]

    def color_table(self) -> NDArray[np.uint8]:
        return color_table(self.colors if self.legend is None else self.legend)

    def __len__(self) -> int:
        return len(self.labels)

    @overload
    def __getitem__(self, index: int) -> Segment: ...
    @overload
    def __getitem__(self, index: slice) -> list[Segment]: ...
    def __getitem__(self, index: int | slice) -> Segment | list[Segment]:
        if isinstance(index, slice):
            return [Segment(*row) for row in self._rows(index)]
        place = range(len(self))[index]
        return self[place : place + 1][0]

    def __iter__(self) -> Iterator[Segment]:
        return itertools.starmap(Segment, self._rows())

    def as_json(self) -> list[dict[str, Any]]:
        """As `Segment.as_json` for each, in half the time."""
        return [dict(zip(Segment._fields, row)) for row in self._rows()]  # noqa: B905

    def _rows(self, which: slice = slice(None)) -> Iterator[tuple[Any, ...]]:
        columns = [column[which] for column in self._columns()]
        for start in range(0, len(columns[0]), _ROWS_AT_A_TIME):
            part = [column[start : start + _ROWS_AT_A_TIME] for column in columns]
            colors = ("#" + part.pop(3).tobytes().hex(" ", 3).replace(" ", " #")).split()
            lists = [column.tolist() for column in part]
            yield from zip(*lists[:3], colors, *lists[3:], strict=True)

    def _columns(self) -> list[NDArray[Any]]:
        columns = [
            self.labels,
            self.pixels,
            self.pixels / self.pixels.sum(),
            self.colors,
            self.means,
        ]
        return columns + [place for place in (self.centroids, self.boxes) if place is not None]
