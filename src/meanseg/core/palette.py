"""Colour classes that outlive the pictures they were found in."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from meanseg import spaces
from meanseg.clustering import grid
from meanseg.clustering.protocol import Points
from meanseg.core.bins import Labels
from meanseg.core.fit import Fit
from meanseg.core.form import Form
from meanseg.core.painting import Painter
from meanseg.core.segments import Segment
from meanseg.core.source import chunks_of
from meanseg.errors import InputError, UsageError
from meanseg.image import Range
from meanseg.kernels.clustering import points, rows
from meanseg.settings import Settings, flag
from meanseg.spaces import BYTE_RANGE

RangeOrigin = Literal["option", "depth", "data"]

# Ball methods classify single colours. Cells this many halvings below the bandwidth hold one each.
_BALL_HALVINGS = 20


def _is_given(value: object) -> bool:
    return value is not None and value is not False


@dataclass(frozen=True)
class Palette:
    """The classes of a batch: the label of every cell seen, and a centre for all other colours."""

    settings: Settings
    channels: int
    bands: tuple[int, ...] | None
    """As given with `bands`, if they were."""
    range: Range | None
    range_origin: RangeOrigin
    is_8_bit: bool
    """Whether it was found in plain bytes. Deeper pictures are then rounded to match them."""
    iterations: int
    converged: bool
    classes: tuple[Segment, ...]
    centres: Points
    """The mean of each class, in the settings' space."""
    side: float
    cells: rows.RowTable
    labels: Labels
    """The label of each of `cells`."""

    @classmethod
    def of(cls, fit: Fit, bands: tuple[int, ...] | None, range_given: bool) -> Palette:
        settings, form, seen = fit.settings, fit.form, fit.binned.points
        side = settings.h
        if settings.method.family == "ball":
            side = 2.0 ** (math.frexp(settings.bandwidth)[1] - _BALL_HALVINGS)
        cells = rows.RowTable(seen.shape[1])
        keys = grid.locate(seen, side)[0]
        order = np.lexsort(keys.T[::-1])  # The same file, however the work was divided.
        numbers = cells.add(keys[order])
        labels = np.empty(cells.count, fit.labels.dtype)
        labels[numbers] = fit.labels[order]
        weighted = (seen * fit.binned.weights[:, None])[order]
        sums = np.stack([np.bincount(fit.labels[order], axis)[1:] for axis in weighted.T], axis=1)
        return cls(
            settings=settings,
            channels=form.channels,
            bands=bands,
            range=form.range,
            range_origin="option" if range_given else "depth" if form.declared else "data",
            is_8_bit=form.is_plain_bytes,
            iterations=fit.iterations,
            converged=fit.converged,
            classes=tuple(fit.segments),
            centres=sums / fit.segments.pixels[:, None],
            side=side,
            cells=cells,
            labels=labels,
        )

    @property
    def legend(self) -> NDArray[np.uint8]:
        """The RGB colour of labels 1, 2, ..."""
        digits = "".join(segment.color[1:] for segment in self.classes)
        return np.frombuffer(bytes.fromhex(digits), np.uint8).reshape(-1, 3)

    def with_options(self, algo: str, **options: Any) -> Palette:
        """The palette under options given beside it, of which only `min_size` can apply."""
        given = [
            flag(name) for name, value in options.items() if _is_given(value) and name != "min_size"
        ]
        given += ["--algo"] * (algo not in (Settings.algo, self.settings.algo))
        if given:
            raise UsageError(f"the palette has settled the classes: leave out {given[0]}")
        min_size = Settings.checked(min_size=options.get("min_size")).min_size
        return (
            replace(self, settings=replace(self.settings, min_size=min_size)) if min_size else self
        )

    def painter(self, form: Form) -> Painter:
        """What labels samples of `form`, which are read in the units that the palette's were."""
        if form.channels != self.channels and {form.channels, self.channels} != {1, 3}:
            raise InputError(
                f"it has {form.channels} bands and the palette {self.channels}: "
                "pick the same bands with --bands"
            )
        if form.channels > self.channels and self.settings.space == "rgb":
            raise InputError("it is in colour and the palette is grey: pick one band with --bands")
        # Floats are in the units that the batch had, wherever this picture's happen to lie.
        range_ = self.range if self.range_origin == "data" and not form.declared else form.range
        if range_ != self.range and (range_ is None or (not self.range and range_ != BYTE_RANGE)):
            raise InputError(
                "it is in other units than the palette: say how they match with --range"
            )
        return Painter(partial(self._paint, range_), self.labels.dtype)

    def _levels(self, values: NDArray[Any], range_: Range | None) -> NDArray[Any]:
        """Samples in 8-bit units, as bytes if and only if the palette's own were."""
        if self.is_8_bit and values.dtype == np.uint8 and range_ == BYTE_RANGE:
            return values
        levels = spaces.convert(values, "rgb", range_)
        return (levels.clip(0, 255) + 0.5).astype(np.uint8) if self.is_8_bit else levels

    def _paint(self, range_: Range | None, values: NDArray[Any], out: Labels) -> None:
        for chunk in chunks_of(values):
            colours = spaces.convert(self._levels(values[chunk], range_), self.settings.space, None)
            if colours.shape[1] < self.centres.shape[1]:
                colours = colours.repeat(3, axis=1)
            numbers = self.cells.find(grid.locate(colours, self.side)[0])
            labels = self.labels.take(numbers, out=out[chunk], mode="clip")
            unseen = numbers < 0
            labels[unseen] = points.nearest(colours.compress(unseen, axis=0), self.centres) + 1
