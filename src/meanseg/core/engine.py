"""One picture in memory, from checked settings to its result."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from meanseg.clustering.protocol import SpatialMethod
from meanseg.core.fit import fit, resolve
from meanseg.core.form import Form
from meanseg.core.painting import Painter, measure, spread
from meanseg.core.palette import Palette
from meanseg.core.pieces import Pieces
from meanseg.core.result import Result
from meanseg.core.segments import Segments
from meanseg.core.source import InMemory, Samples
from meanseg.image import ArrayImage
from meanseg.kernels.spatial.components import connect
from meanseg.parallel import Executor
from meanseg.settings import Settings


@dataclass(frozen=True)
class _Subject:
    """A picture, with what every pass over it needs."""

    picture: ArrayImage
    samples: Samples
    form: Form
    executor: Executor

    @classmethod
    def of(cls, picture: ArrayImage, executor: Executor) -> _Subject:
        samples = Samples.of(picture)
        return cls(picture, samples, Form.of_all(InMemory(samples, Executor())), executor)

    @property
    def source(self) -> InMemory:
        return InMemory(self.samples, self.executor)

    def pieces(self, numbers: NDArray[np.int32]) -> Pieces:
        return Pieces.of(numbers, self.picture, self.samples, self.form)


def segment_picture(
    picture: ArrayImage, given: Settings, executor: Executor, *, is_image: bool = True
) -> Result:
    """Run any method on one picture."""
    subject = _Subject.of(picture, executor)
    if given.method.family == "spatial":
        return _by_place(subject, resolve(subject.source, subject.form, given))
    found = fit(subject.source, subject.form, given, executor, is_image=is_image)
    labels = spread(found.painter().label(subject.samples.values, executor), picture)
    result = Result(
        found.settings, found.segments, found.iterations, found.converged, labels, picture
    )
    return _tidy(result, subject)


def apply_palette(
    picture: ArrayImage, palette: Palette, executor: Executor, painter: Painter | None = None
) -> Result:
    """Label a picture with a palette's classes. A `painter` of its own batch is faster."""
    subject = _Subject.of(picture, executor)
    labels = (painter or palette.painter(subject.form)).label(subject.samples.values, executor)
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
        labels, segments = pieces.regions(groups, subject.executor)
    else:
        labels, segments = pieces.classes(owners[groups], result.segments.legend, subject.executor)
    return replace(result, labels=labels, segments=segments)


def _by_place(subject: _Subject, settings: Settings) -> Result:
    method: SpatialMethod = settings.method.load()
    split = method.split(
        replace(subject.picture, range=subject.form.range), settings, subject.executor
    )
    pieces, picture, executor = subject.pieces(split.pieces), subject.picture, subject.executor

    def cut(settings: Settings) -> Result:
        groups = np.arange(len(pieces.totals), dtype=np.int32)
        if split.cut:
            groups[1:] = split.cut(settings) + 1
        if settings.min_size:
            groups = pieces.absorb(groups, settings.min_size, settings.space)[groups]
        labels, segments = pieces.regions(groups, executor)
        recut = cut if split.cut else None
        return Result(settings, segments, split.iterations, split.converged, labels, picture, recut)

    return cut(settings)
