"""Pixels as weighted points, by way of the bins that are fastest for them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanseg import spaces
from meanseg.clustering import grid
from meanseg.clustering.base import ColourMethod, Points, Weights
from meanseg.clustering.bins import Cells, Chromas, Colours, DenseCells, DenseColours, Lookup, merge
from meanseg.image import Labels
from meanseg.measure.totals import Rows, pixel_totals
from meanseg.parallel import Executor
from meanseg.sample_info import SampleInfo
from meanseg.samples import InMemory, SampleSource


class Histogram(NamedTuple):
    """The occupied cells, or the distinct colours, of some pixels."""

    points: Points
    """In the method's colour space."""
    totals: Rows
    lookup: Callable[[Labels], Lookup]
    """Given a label for each point, makes the table that labels those pixels."""

    @property
    def weights(self) -> Weights:
        return self.totals[:, 0].copy()


def choose_bins(
    source: SampleSource, info: SampleInfo, method: ColourMethod, executor: Executor
) -> tuple[SampleSource, Callable[[ColourMethod], Histogram]]:
    """The samples to resolve a method on, and what makes its histogram once that is done.

    The samples may be the distinct colours with their counts. The choice never changes a label.
    """
    if method.space == "uv" and _suits_chromas(info):
        return source, partial(_of_chromas, source)
    if method.uses_cells and (_is_dense(info, method) or not info.is_compact):
        return source, partial(_of_cells, source, info)
    bins = DenseColours(info) if DenseColours.suits(info) else Colours(info)
    counts = merge(source.map(bins.count))
    colours = InMemory(bins.samples(counts), executor)
    return colours, partial(_of_colours, colours, partial(bins.lookup, counts), info)


def _is_dense(info: SampleInfo, method: ColourMethod) -> bool:
    return info.dtype == np.uint8 and info.channels == 3 and method.space == "rgb"


def _suits_chromas(info: SampleInfo) -> bool:
    """Plain 8-bit colour. A large picture is counted faster through its distinct colours."""
    return info.is_plain_bytes and info.channels == 3 and not DenseColours.suits(info)


def _of_chromas(source: SampleSource, _method: ColourMethod) -> Histogram:
    counts = merge(source.map(Chromas.count))
    return Histogram(Chromas.points(counts), counts.totals, partial(Chromas.lookup, counts))


def _of_cells(source: SampleSource, info: SampleInfo, method: ColourMethod) -> Histogram:
    side, zero = float(method.h), (info.range or spaces.BYTE_RANGE)[0]
    grid.check_reach(max(zero - info.low, info.high - zero) * info.unit, side)
    dense = DenseCells.if_fitting(info, side) if _is_dense(info, method) else None
    bins = dense or Cells(info, method.space, side)
    counts = merge(source.map(bins.count))
    return Histogram(bins.points(counts), counts.totals, partial(bins.lookup, counts))


def _of_colours(
    colours: InMemory, lookup: Callable[[Labels], Lookup], info: SampleInfo, method: ColourMethod
) -> Histogram:
    samples = colours.samples
    if not method.uses_cells:
        points = info.convert(samples.values, method.space)
        return Histogram(points, pixel_totals(samples, info), lookup)
    cells = _of_cells(colours, info, method)
    return cells._replace(lookup=partial(_through_cells, samples.values, cells, lookup))


def _through_cells(
    colours: NDArray[Any], cells: Histogram, lookup: Callable[[Labels], Lookup], labels: Labels
) -> Lookup:
    """Label each distinct colour by its cell once, so that no pixel is converted."""
    by_colour = np.empty(len(colours), labels.dtype)
    cells.lookup(labels)(colours, by_colour)
    return lookup(by_colour)
