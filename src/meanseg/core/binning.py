"""Summarising a source as weighted points, with the bins that are fastest for it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from meanseg import spaces
from meanseg.clustering import grid
from meanseg.clustering.protocol import Points, Weights
from meanseg.core.bins import (
    Cells,
    Chromas,
    Colours,
    DenseCells,
    DenseColours,
    Labels,
    Paint,
    pixel_totals,
)
from meanseg.core.form import Form
from meanseg.core.painting import Painter
from meanseg.core.source import InMemory, Source
from meanseg.core.summary import Rows, merge
from meanseg.parallel import Executor
from meanseg.settings import Settings


class Binned(NamedTuple):
    """Pixels as weighted points, and how to paint the pixels given a label for each point."""

    points: Points
    totals: Rows
    painter: Callable[[Labels], Paint]

    @property
    def weights(self) -> Weights:
        return self.totals[:, 0].copy()


def choose_binning(
    source: Source, form: Form, given: Settings, executor: Executor
) -> tuple[Source, Callable[[Settings], Binned]]:
    """The source to survey, which may be a boiled-down one, and what bins it once that is done.

    The choice never changes a label.
    """
    if given.space == "uv" and _suits_chromas(form):
        return source, partial(_in_chromas, source)
    if given.method.family == "ball" or (form.is_compact and not _is_dense(form, given)):
        colours = _DistinctColours(source, form, executor)
        return colours.source, colours.binned
    return source, partial(_in_cells, source, form)


def _is_dense(form: Form, settings: Settings) -> bool:
    return form.dtype == np.uint8 and form.channels == 3 and settings.space == "rgb"


def _suits_chromas(form: Form) -> bool:
    """Plain 8-bit colour. A large picture is surveyed faster through its distinct colours."""
    return form.is_plain_bytes and form.channels == 3 and not DenseColours.suits(form)


def _in_chromas(source: Source, _settings: Settings) -> Binned:
    summary = merge(source.map(Chromas.summarise))
    return Binned(Chromas.points(summary), summary.totals, partial(Chromas.painter, summary))


def _in_cells(source: Source, form: Form, settings: Settings) -> Binned:
    zero = (form.range or spaces.BYTE_RANGE)[0]
    grid.check_reach(max(zero - form.low, form.high - zero) * form.unit, settings.h)
    dense = DenseCells.if_fitting(form, settings.h) if _is_dense(form, settings) else None
    bins = dense or Cells(form, settings.space, settings.h)
    summary = merge(source.map(bins.summarise))
    return Binned(bins.points(summary), summary.totals, partial(bins.painter, summary))


class _DistinctColours:
    """A source boiled down, so that later passes see each colour once instead of each pixel."""

    def __init__(self, source: Source, form: Form, executor: Executor) -> None:
        bins = DenseColours(form) if DenseColours.suits(form) else Colours(form)
        summary = merge(source.map(bins.summarise))
        self.form, self.source = form, InMemory(bins.samples(summary), executor)
        self.painter = partial(bins.painter, summary)

    def binned(self, settings: Settings) -> Binned:
        colours = self.source.samples
        if settings.method.family == "ball":
            points = self.form.convert(colours.values, settings.space)
            return Binned(points, pixel_totals(colours, self.form), self.painter)
        cells = _in_cells(self.source, self.form, settings)

        def painter(labels: Labels) -> Paint:
            by_cell = Painter(cells.painter(labels), labels.dtype)
            return self.painter(by_cell.label(colours.values, self.source.executor))

        return cells._replace(painter=painter)
