"""What a segmentation gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg.core.bins import Labels
from meanseg.core.painting import recolour
from meanseg.core.segments import Segments
from meanseg.errors import UsageError
from meanseg.image import ArrayImage
from meanseg.parallel import Executor
from meanseg.settings import Settings

_BORDER_COLOUR = (255, 230, 0)
_PIXELS_PER_BORDER_WIDTH = 1000


@dataclass(frozen=True)
class Outcome:
    """All that is known of a segmentation but its labels, which need not fit in memory."""

    settings: Settings
    segments: Segments
    iterations: int
    converged: bool

    @property
    def parameters(self) -> dict[str, Any]:
        """Every setting as resolved, and the range of samples that counted as 0 to 255."""
        range_ = self.segments.form.range
        return {**self.settings.parameters(), "range": range_ and list(range_)}


@dataclass(frozen=True)
class Result(Outcome):
    """A segmented picture, or clustered points."""

    labels: Labels = field(repr=False)
    """From 1 by falling area, 0 where a pixel took no part; of the smallest type that fits."""
    picture: ArrayImage = field(repr=False)
    recut: Callable[[Settings], Result] | None = field(default=None, repr=False)

    def render(self) -> NDArray[np.uint8]:
        """Each segment in its mean colour: H x W x 3, or x 4 if some pixels took no part."""
        table = self.segments.color_table()
        return recolour(self.labels, table[:, : 3 if self.picture.valid is None else 4], Executor())

    def overlay(self) -> NDArray[np.uint8]:
        """The picture with the segments' borders drawn on it: H x W x 3."""
        shown = self.segments.show(self.picture.pixels.reshape(-1, self.picture.channels))
        shown = shown.reshape(*self.picture.shape, 3)
        if self.picture.valid is not None:
            shown[~self.picture.valid] = 0
        # A border of one pixel would vanish when a large photo is fitted to a screen.
        reach = max(1, max(self.picture.shape) // _PIXELS_PER_BORDER_WIDTH)
        labels = self.labels.reshape(self.picture.shape)
        border = np.zeros(labels.shape, bool)
        back = reach // 2
        for along, marks in ((labels, border), (labels.T, border.T)):
            marks[back : max(back, len(along) - reach + back)] |= along[reach:] != along[:-reach]
        shown[border] = _BORDER_COLOUR
        return shown

    def cut(self, *, detail: float | None = None, k: int | None = None) -> Result:
        """Another cut of the tree that `algo="regions"` built, at almost no cost."""
        if self.recut is None:
            raise UsageError(f"{self.settings.algo} builds no tree to cut: use algo='regions'")
        algo, min_size = self.settings.algo, self.settings.min_size
        return self.recut(Settings.checked(algo, detail=detail, k=k, min_size=min_size))
