"""Summarise a source, climb once, and return what paints any part of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from meanseg import spaces
from meanseg.clustering.protocol import Clustering
from meanseg.core.binning import Binned, choose_binning
from meanseg.core.bins import Labels
from meanseg.core.climb import climb, coarsen
from meanseg.core.form import Form
from meanseg.core.painting import Painter
from meanseg.core.segments import Segments
from meanseg.core.source import Source
from meanseg.core.summary import totals_by
from meanseg.core.survey import Survey
from meanseg.parallel import Executor
from meanseg.settings import Settings

_HALVINGS = 6


class _Attempt(NamedTuple):
    settings: Settings
    binned: Binned
    found: Clustering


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


def fit(
    source: Source, form: Form, given: Settings, executor: Executor, *, is_image: bool = True
) -> Fit:
    """Find the classes of all the pixels in `source`, which are of the one `form`."""
    source, bin_by = choose_binning(source, form, given, executor)

    def attempt(settings: Settings) -> _Attempt:
        binned = bin_by(settings)
        return _Attempt(settings, binned, climb(binned.points, binned.weights, settings, executor))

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
        found = coarsen(found, binned.weights, given.k, settings, executor)
    totals = totals_by(found.classes, binned.totals, len(found.modes))
    segments, labels = Segments.ranked(totals, form)
    return Fit(
        settings, form, binned, found.iterations, found.converged, labels[found.classes], segments
    )
