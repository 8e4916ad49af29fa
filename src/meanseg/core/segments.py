"""The table of a result's segments."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanseg import spaces
from meanseg.core.bins import Labels
from meanseg.core.form import Form
from meanseg.core.source import chunks_of
from meanseg.core.summary import Rows
from meanseg.picture import Range

_LOOKS_BLACK = 32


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

    def placed(self, centroids: NDArray[np.float64], boxes: NDArray[np.int64]) -> Segments:
        return replace(self, centroids=centroids, boxes=boxes)

    @property
    def shown_range(self) -> Range:
        """The sample values that renders show as black and white.

        That is the data's own range, unless deep data would look black in it or leave it.
        """
        form, means = self.form, self.means[:, :3]
        black, white = form.range or spaces.BYTE_RANGE
        darkest, brightest = (float(means.min()), float(means.max()))
        fits = form.range is not None or (darkest >= 0 and brightest <= 255)
        if form.dtype == np.uint8 or (fits and (brightest - black) * form.unit >= _LOOKS_BLACK):
            return black, white
        if brightest <= form.low:
            return (black, white) if fits else (form.low - abs(form.low), form.low + abs(form.low))
        return form.low, brightest

    def show(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """n x C samples as 8-bit RGB: the first three bands, grey for one, no blue for two."""
        shown_range = self.shown_range
        shown = np.zeros((len(values), 3), np.uint8)
        as_it_is = values.dtype == np.uint8 and shown_range == spaces.BYTE_RANGE
        for chunk in chunks_of(values):
            levels = values[chunk, :3]
            if not as_it_is:  # fmax, unlike clip, also turns the NaN of a missing pixel into 0.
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

    def __getitem__(self, index: int) -> Segment:
        return self._rows([range(len(self))[index]])[0]

    def __iter__(self) -> Iterator[Segment]:
        return iter(self._rows(slice(None)))

    def _rows(self, which: slice | list[int]) -> list[Segment]:
        digits = self.colors[which].tobytes().hex()
        columns = [self.labels, self.pixels, self.pixels / self.pixels.sum(), self.means]
        if self.centroids is not None and self.boxes is not None:
            columns += [self.centroids, self.boxes]
        rows = zip(*(column[which].tolist() for column in columns), strict=True)
        return [
            Segment(label, pixels, share, "#" + digits[6 * i : 6 * i + 6], *rest)
            for i, (label, pixels, share, *rest) in enumerate(rows)
        ]
