"""The ways to put pixels in bins. Each summarises samples, and makes a painter for them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg.clustering import grid
from meanseg.clustering.protocol import Points
from meanseg.core.form import Form
from meanseg.core.source import Samples, chunks_of
from meanseg.core.summary import Rows, Summary, add_up
from meanseg.kernels import colour
from meanseg.kernels.clustering import levels, rows

Labels = NDArray[np.unsignedinteger[Any]]
Paint = Callable[[NDArray[Any], Labels], None]
"""Writes the labels of n x C samples into its second argument. It can be pickled."""

_DENSE_CELLS = 2**19
_LEVELS = np.arange(256, dtype=np.uint8)[:, None]


def pixel_totals(samples: Samples, form: Form, *more: Rows) -> Rows:
    """For each sample: its pixel count, then its fixed-point channels and `more`, times that."""
    totals: Rows = rows.weigh([*form.fixed(samples.values), *more], samples.weights)
    return totals


def _look_up(
    keys_of: Callable[[NDArray[Any]], Rows],
    table: rows.RowTable,
    labels: Labels,
    values: NDArray[Any],
    out: Labels,
) -> None:
    for chunk in chunks_of(values):
        labels.take(table.find(keys_of(values[chunk])), out=out[chunk], mode="clip")


@dataclass(frozen=True)
class Colours:
    """A bin for each distinct colour."""

    form: Form

    @staticmethod
    def keys(values: NDArray[Any]) -> Rows:
        keys: Rows = rows.pack(values.view(np.uint8))
        return keys

    def summarise(self, samples: Samples) -> Summary:
        chunks = [*samples.chunks()] or [samples]
        ones = np.ones((len(chunks[0].values), 1), np.int64)
        return add_up(Summary(self.keys(c.values), ones[: len(c.values)]) for c in chunks)

    def samples(self, summary: Summary) -> Samples:
        """The distinct colours, weighted by their pixels."""
        values = summary.keys.view(self.form.dtype)[:, : self.form.channels].copy()
        return Samples(values, self.form.declared, summary.totals[:, 0])

    def painter(self, summary: Summary, labels: Labels) -> Paint:
        return partial(_look_up, self.keys, rows.table_of(summary.keys), labels)


@dataclass(frozen=True)
class DenseColours(Colours):
    """The same bins, several times faster on large pictures of up to three bytes a pixel."""

    @staticmethod
    def suits(form: Form) -> bool:
        """Whether there are enough pixels to pay for clearing a table of all possible colours."""
        return form.is_compact and form.pixels >= 256**form.pixel_bytes // 32

    def summarise(self, samples: Samples) -> Summary:
        return Summary(*levels.count_places(samples.values.view(np.uint8), *self._table))

    def painter(self, summary: Summary, labels: Labels) -> Paint:
        return _dense_painter(*self._table, summary, labels)

    @property
    def _table(self) -> tuple[NDArray[np.uint32], int]:
        """A colour's place is its key in `Colours`."""
        width = self.form.pixel_bytes
        shares = self.keys(np.eye(3, width, dtype=np.uint8)) * _LEVELS.T
        return levels.places_of(shares.astype(np.uint32)), 256**width


class Chromas:
    """A bin for each U and V of 8-bit colours, which are far fewer than the colours."""

    @staticmethod
    def summarise(samples: Samples) -> Summary:
        return Summary(*colour.tally_uv(samples.values))

    @staticmethod
    def points(summary: Summary) -> Points:
        return np.hstack(np.divmod(summary.keys, 256), dtype=np.float64)

    @staticmethod
    def painter(summary: Summary, labels: Labels) -> Paint:
        table = np.zeros(2**16, labels.dtype)
        table[summary.keys[:, 0]] = labels
        return partial(_paint_chromas, table)


def _paint_chromas(table: Labels, values: NDArray[Any], out: Labels) -> None:
    for chunk in chunks_of(values):
        table.take(colour.uv_places(values[chunk]), out=out[chunk], mode="clip")


@dataclass(frozen=True)
class Cells:
    """A bin for each occupied grid cell, for samples of any kind."""

    form: Form
    space: str
    side: float

    def keys(self, values: NDArray[Any]) -> Rows:
        return grid.locate(self.form.convert(values, self.space), self.side)[0]

    def summarise(self, samples: Samples) -> Summary:
        return add_up(self._rows(samples))

    def _rows(self, samples: Samples) -> Iterator[Summary]:
        bits = grid.offset_bits(self.form.pixels)
        for chunk in [*samples.chunks()] or [samples]:
            points = self.form.convert(chunk.values, self.space)
            cells, offsets = grid.locate(points, self.side, bits)
            yield Summary(cells, pixel_totals(chunk, self.form, offsets))

    def points(self, summary: Summary) -> Points:
        """The mean of each cell."""
        offsets = summary.totals[:, self.form.columns :] / summary.totals[:, :1]
        one = 2.0 ** grid.offset_bits(self.form.pixels)
        # Offsets were rounded down, so half a unit more keeps each mean inside its cell.
        points: Points = (summary.keys + ((offsets + 0.5) / one - grid.SLACK)) * self.side
        return points

    def painter(self, summary: Summary, labels: Labels) -> Paint:
        return partial(_look_up, self.keys, rows.table_of(summary.keys), labels)


@dataclass(frozen=True)
class DenseCells:
    """The same cells as `Cells`, ten times faster, for three 8-bit channels as they are."""

    form: Form
    places: NDArray[np.uint32]
    size: int

    @classmethod
    def if_fitting(cls, form: Form, side: float) -> DenseCells | None:
        """None if the cells are too many for a table."""
        cells = grid.locate(form.convert(_LEVELS, "rgb"), side)[0][:, 0]
        ranks = np.zeros(256, np.uint32)
        (cells[1:] != cells[:-1]).cumsum(dtype=np.uint32, out=ranks[1:])
        across = int(ranks[-1]) + 1
        if across**3 > _DENSE_CELLS:
            return None
        shares = ranks * np.array([[across**2], [across], [1]], np.uint32)
        return cls(form, levels.places_of(shares), across**3)

    def summarise(self, samples: Samples) -> Summary:
        return Summary(*levels.tally(samples.values, self.places, self.size))

    def points(self, summary: Summary) -> Points:
        return self.form.convert(self.form.means(summary.totals), "rgb")

    def painter(self, summary: Summary, labels: Labels) -> Paint:
        return _dense_painter(self.places, self.size, summary, labels)


def _dense_painter(
    places: NDArray[np.uint32], size: int, summary: Summary, labels: Labels
) -> Paint:
    table = np.zeros(size, labels.dtype)
    table[summary.keys[:, 0]] = labels
    return partial(_paint_dense, places, table)


def _paint_dense(
    places: NDArray[np.uint32], table: Labels, values: NDArray[Any], out: Labels
) -> None:
    levels.paint(values.view(np.uint8), places, table, out)
