"""A picture in connected pieces, which can be grouped into segments again and again."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from meanseg.clustering.protocol import Classes
from meanseg.core.bins import Labels
from meanseg.core.form import Form
from meanseg.core.painting import measure, recolour
from meanseg.core.segments import Segments
from meanseg.core.source import Samples
from meanseg.core.summary import Rows, totals_by
from meanseg.image import ArrayImage
from meanseg.kernels.spatial import components as kernels
from meanseg.parallel import Executor


@dataclass(frozen=True)
class Pieces:
    """Row i of each table describes piece i; piece 0 is the pixels that take no part."""

    numbers: NDArray[np.int32]
    form: Form
    totals: Rows
    moments: Rows
    boxes: Rows

    @classmethod
    def of(
        cls, numbers: NDArray[np.int32], picture: ArrayImage, samples: Samples, form: Form
    ) -> Pieces:
        count = int(numbers.max())
        taking_part = numbers.reshape(-1) if picture.valid is None else numbers[picture.valid]
        totals = measure(taking_part, samples, form, count)
        return cls(numbers, form, totals, *kernels.outline(numbers, count))

    def absorb(self, groups: Classes, least: int, space: str) -> Classes:
        """For groups numbered from 1, with 0 for piece 0: the group that each ends in.

        A group under `least` pixels joins the neighbour of nearest mean colour in `space`.
        """
        totals = totals_by(groups, self.totals, int(groups.max()) + 1)
        sizes = totals[:, 0].copy()
        totals[0, 0] = 1
        sums = self.form.convert(self.form.means(totals), space) * sizes[:, None]
        pairs = kernels.borders(self.numbers, (sizes < least)[groups].view(np.uint8))
        hosts: Classes = kernels.absorb(groups[pairs], sizes, sums, least)
        return hosts

    def regions(self, groups: Classes, executor: Executor) -> tuple[Labels, Segments]:
        """Labels and segments, with their places, for any numbering of groups that has 0 at 0."""
        groups = _without_gaps(groups)
        count = int(groups.max()) + 1
        segments, ranks = Segments.ranked(totals_by(groups, self.totals, count)[1:], self.form)
        labels = np.insert(ranks, 0, 0)[groups]
        moments = totals_by(labels.astype(np.int32), self.moments, count)[1:]
        boxes = np.zeros((count, 4), np.int64)
        boxes[labels] = self.boxes
        for side, outermost in enumerate((np.minimum, np.minimum, np.maximum, np.maximum)):
            outermost.at(boxes[:, side], labels, self.boxes[:, side])
        placed = replace(segments, centroids=moments[:, 1:] / moments[:, :1], boxes=boxes[1:])
        return recolour(self.numbers, labels, executor), placed

    def classes(
        self, groups: Classes, legend: NDArray[np.uint8] | None, executor: Executor
    ) -> tuple[Labels, Segments]:
        """Labels and segments for the class of each piece. A palette's labels are kept."""
        if legend is None:
            labels, segments = self.regions(groups, executor)
            return labels, Segments(self.form, segments.labels, segments.pixels, segments.means)
        totals = totals_by(groups, self.totals, len(legend) + 1)
        labels = recolour(self.numbers, groups.astype(np.min_scalar_type(len(legend))), executor)
        return labels, Segments.of_palette(totals, self.form, legend)


def _without_gaps(groups: Classes) -> Classes:
    is_used = np.bincount(groups) > 0
    renumbered: Classes = (is_used.cumsum(dtype=np.int32) - 1)[groups]
    return renumbered
