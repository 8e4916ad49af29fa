"""One picture in memory, from checked settings to its result."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from meanseg.core.fit import fit, resolve
from meanseg.core.form import Form
from meanseg.core.painting import Painter, measure, spread
from meanseg.core.palette import Palette
from meanseg.core.pieces import Pieces
from meanseg.core.result import Result
from meanseg.core.segments import Segments
from meanseg.core.source import InMemory, Samples
from meanseg.crew import Crew
from meanseg.kernels.pieces import connect
from meanseg.methods.protocol import SpatialMethod
from meanseg.picture import Picture
from meanseg.settings import Settings


@dataclass(frozen=True)
class _Subject:
    """A picture, with what every pass over it needs."""

    picture: Picture
    samples: Samples
    form: Form
    crew: Crew

    @classmethod
    def of(cls, picture: Picture, crew: Crew) -> _Subject:
        samples = Samples.of(picture)
        return cls(picture, samples, Form.of_all(InMemory(samples, Crew())), crew)

    @property
    def source(self) -> InMemory:
        return InMemory(self.samples, self.crew)

    def pieces(self, numbers: NDArray[np.int32]) -> Pieces:
        return Pieces.of(numbers, self.picture, self.samples, self.form)


def segment_picture(
    picture: Picture, given: Settings, crew: Crew, *, is_image: bool = True
) -> Result:
    """Run any method on one picture."""
    subject = _Subject.of(picture, crew)
    if given.method.family == "spatial":
        return _by_place(subject, resolve(subject.source, subject.form, given))
    found = fit(subject.source, subject.form, given, crew, is_image=is_image)
    labels = spread(found.painter().label(subject.samples.values, crew), picture)
    result = Result(
        found.settings, found.segments, found.iterations, found.converged, labels, picture
    )
    return _tidy(result, subject)


def apply_palette(
    picture: Picture, palette: Palette, crew: Crew, painter: Painter | None = None
) -> Result:
    """Label a picture with a palette's classes. A `painter` of its own batch is faster."""
    subject = _Subject.of(picture, crew)
    labels = (painter or palette.painter(subject.form)).label(subject.samples.values, crew)
    totals = measure(labels, subject.samples, subject.form, len(palette.classes))
    segments = Segments.of_palette(totals, subject.form, palette.legend)
    placed = spread(labels, picture)
    return _tidy(
        Result(palette.settings, segments, palette.iterations, palette.converged, placed, picture),
        subject,
    )


def _tidy(result: Result, subject: _Subject) -> Result:
    """Split colour classes into regions and absorb the small ones, as the settings ask."""
    settings = result.settings
    if not (settings.connected or settings.min_size):
        return result
    numbers, owners = connect(result.labels)
    pieces = subject.pieces(numbers)
    groups = np.arange(len(owners), dtype=np.int32)
    if settings.min_size:
        groups = pieces.absorb(groups, settings.min_size, settings.space)
    if settings.connected:
        labels, segments = pieces.regions(groups, subject.crew)
    else:
        labels, segments = pieces.classes(owners[groups], result.segments.legend, subject.crew)
    return replace(result, labels=labels, segments=segments)


def _by_place(subject: _Subject, settings: Settings) -> Result:
    method: SpatialMethod = settings.method.load()
    split = method.split(replace(subject.picture, range=subject.form.range), settings, subject.crew)
    pieces, picture, crew = subject.pieces(split.pieces), subject.picture, subject.crew

    def cut(settings: Settings) -> Result:
        groups = np.arange(len(pieces.totals), dtype=np.int32)
        if split.cut:
            groups[1:] = split.cut(settings) + 1
        if settings.min_size:
            groups = pieces.absorb(groups, settings.min_size, settings.space)[groups]
        labels, segments = pieces.regions(groups, crew)
        recut = cut if split.cut else None
        return Result(settings, segments, split.iterations, split.converged, labels, picture, recut)

    return cut(settings)
