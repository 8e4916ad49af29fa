"""Summarise a source, climb once, and return what paints any part of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from meanseg import spaces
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
from meanseg.core.climb import climb, coarsen
from meanseg.core.form import Form
from meanseg.core.painting import Painter
from meanseg.core.segments import Segments
from meanseg.core.source import InMemory, Source
from meanseg.core.summary import Rows, merge, totals_by
from meanseg.core.survey import Survey
from meanseg.crew import Crew
from meanseg.methods import grid
from meanseg.methods.protocol import Climb, Points, Weights
from meanseg.settings import Settings

_HALVINGS = 6


class Binned(NamedTuple):
    """Pixels as weighted points, and how to paint the pixels given a label for each point."""

    points: Points
    totals: Rows
    painter: Callable[[Labels], Paint]

    @property
    def weights(self) -> Weights:
        return self.totals[:, 0].copy()


class _Attempt(NamedTuple):
    settings: Settings
    binned: Binned
    found: Climb


@dataclass(frozen=True)
class Fit:
    """The colour classes of a source."""

    settings: Settings
    form: Form
    binned: Binned
    iterations: int
    converged: bool
    labels: Labels
    """The label of each of the binned points."""
    segments: Segments

    def painter(self) -> Painter:
        return Painter(self.binned.painter(self.labels), self.labels.dtype)


def resolve(source: Source, form: Form, given: Settings, *, is_image: bool = True) -> Settings:
    """Fill in the settings that follow from the data."""
    spaces.check_channels(given.space, form.channels)
    if given.kappa == "auto":
        given = replace(given, kappa=Survey.of(source, form).kappa)
    auto = Survey.of(source, form, given.space).bandwidth(form) if given.needs_bandwidth else 0
    return given.resolved(form.pixels, auto, whole_h=is_image)


def fit(source: Source, form: Form, given: Settings, crew: Crew, *, is_image: bool = True) -> Fit:
    """Find the classes of all the pixels in `source`, which are of the one `form`."""
    bin_by: Callable[[Settings], Binned] = partial(_in_cells, source, form)
    if given.method.family == "ball" and given.space == "uv" and _suits_chromas(form):
        bin_by = partial(_in_chromas, source)
    elif given.method.family == "ball" or (form.is_compact and not _is_dense(form, given)):
        colours = _DistinctColours(source, form, crew)
        source, bin_by = colours.source, colours.binned

    def attempt(settings: Settings) -> _Attempt:
        binned = bin_by(settings)
        return _Attempt(settings, binned, climb(binned.points, binned.weights, settings, crew))

    best = first = attempt(resolve(source, form, given, is_image=is_image))
    # The hierarchy only merges, so an automatic bandwidth first shrinks until it leaves enough.
    for halving in range(_HALVINGS if given.needs_bandwidth else 0):
        if len(best.found.modes) >= (given.k or 0):
            break
        bandwidth = first.settings.bandwidth / 2 ** (halving + 1)
        narrow = replace(given, kappa=first.settings.kappa, bandwidth=bandwidth)
        trial = attempt(resolve(source, form, narrow, is_image=is_image))
        best = max(best, trial, key=lambda tried: len(tried.found.modes))

    settings, binned, found = best
    if given.k:
        found = coarsen(found, binned.weights, given.k, settings, crew)
    totals = totals_by(found.classes, binned.totals, len(found.modes))
    segments, labels = Segments.ranked(totals, form)
    return Fit(
        settings, form, binned, found.iterations, found.converged, labels[found.classes], segments
    )


def _is_dense(form: Form, settings: Settings) -> bool:
    return form.is_compact and form.dtype == np.uint8 and settings.space == "rgb"


def _suits_chromas(form: Form) -> bool:
    """Plain 8-bit colour. A large picture is surveyed faster through its distinct colours."""
    is_plain = form.dtype == np.uint8 and form.channels == 3 and form.range == spaces.BYTE_RANGE
    return is_plain and not DenseColours.suits(form)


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

    def __init__(self, source: Source, form: Form, crew: Crew) -> None:
        bins = DenseColours(form) if DenseColours.suits(form) else Colours(form)
        summary = merge(source.map(bins.summarise))
        self.form, self.source = form, InMemory(bins.samples(summary), crew)
        self.painter = partial(bins.painter, summary)

    def binned(self, settings: Settings) -> Binned:
        colours = self.source.samples
        if settings.method.family == "ball":
            points = self.form.convert(colours.values, settings.space)
            return Binned(points, pixel_totals(colours, self.form), self.painter)
        cells = _in_cells(self.source, self.form, settings)

        def painter(labels: Labels) -> Paint:
            by_cell = Painter(cells.painter(labels), labels.dtype)
            return self.painter(by_cell.label(colours.values, self.source.crew))

        return cells._replace(painter=painter)
