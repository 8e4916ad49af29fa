"""Pixels as weighted points, by way of the bins that are fastest for them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanseg.clustering.bandwidth import Spread
from meanseg.clustering.base import Points, Weights
from meanseg.clustering.bins import Cells, Colours, DenseCells, DenseColours, Lookup, merge
from meanseg.image import Labels
from meanseg.measure.totals import Rows, pixel_totals
from meanseg.parallel import Executor
from meanseg.sample_info import SampleInfo
from meanseg.samples import InMemory, SampleSource
from meanseg.spaces import Projection, Space

_MOST_CONVERTED = 2**20
"""More pixels than this are sooner reduced to their distinct colours than converted."""


class Histogram(NamedTuple):
    """The occupied cells, or the distinct colours, of some pixels, in an order of their own."""

    points: Points
    totals: Rows
    lookup: Callable[[Labels], Lookup]
    """Given a label for each point, makes the table that labels those pixels."""
    space: Space
    side: float
    """Of the cells; 0 for distinct colours."""

    @property
    def weights(self) -> Weights:
        return self.totals[:, 0].copy()


@dataclass
class Binning:
    """Samples to be counted in a space. The choice of bins never changes a label."""

    source: SampleSource
    info: SampleInfo
    space: Space
    uses_cells: bool
    executor: Executor
    trims: bool
    """Whether `spread` leaves outliers out."""
    sorts_colours: bool
    """Whether `colours` must come in an order that does not depend on the blocks."""

    @cached_property
    def spread(self) -> Spread:
        is_direct = self._is_dense or (self.uses_cells and not self.info.is_compact)
        source = self.source if is_direct else self._distinct[0]
        return Spread.of(source, self.info, self.space, trims=self.trims)

    def projected(self, projection: Projection) -> Binning:
        """The same samples along other axes."""
        binning = replace(self, space=projection)
        binning.spread = self.spread.projected(projection)
        return binning

    def colours(self) -> Histogram:
        """A point for each distinct colour."""
        if self.space == "uv" and self._is_dense:  # Chromas are far fewer than colours.
            return self.cells(1.0)._replace(side=0)
        colours, lookup = self._distinct
        points = self.info.convert(colours.samples.values, self.space)
        return Histogram(points, pixel_totals(colours.samples, self.info), lookup, self.space, 0)

    def cells(self, side: float) -> Histogram:
        """A point for each occupied cell: its mean."""
        dense = DenseCells.if_fitting(self.info, self.space, side) if self._is_dense else None
        bins = dense or Cells(self.info, self.space, side)
        is_direct = dense or not self.info.is_compact
        counts = merge((self.source if is_direct else self._distinct[0]).map(bins.count))
        lookup: Callable[[Labels], Lookup] = partial(bins.lookup, counts)
        if not is_direct:
            colours, by_colour = self._distinct
            lookup = partial(_through_cells, colours.samples.values, lookup, by_colour)
        return Histogram(bins.points(counts), counts.totals, lookup, self.space, side)

    @property
    def _is_dense(self) -> bool:
        pays = self.space == "rgb" or self.info.pixels < _MOST_CONVERTED
        return pays and DenseCells.suits(self.info, self.space)

    @cached_property
    def _distinct(self) -> tuple[InMemory, Callable[[Labels], Lookup]]:
        """The distinct colours with their counts, so that each is converted once."""
        bins = DenseColours(self.info) if DenseColours.suits(self.info) else Colours(self.info)
        counts = merge(self.source.map(bins.count), ordered=self.sorts_colours)
        return InMemory(bins.samples(counts), self.executor), partial(bins.lookup, counts)


def _through_cells(
    colours: NDArray[Any],
    by_cell: Callable[[Labels], Lookup],
    by_colour: Callable[[Labels], Lookup],
    labels: Labels,
) -> Lookup:
    """Label each distinct colour by its cell once, so that no pixel is converted."""
    of_colours = np.empty(len(colours), labels.dtype)
    by_cell(labels)(colours, of_colours)
    return by_colour(of_colours)
