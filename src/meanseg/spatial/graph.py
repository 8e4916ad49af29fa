"""Connected regions as a graph: their additive sums, and who borders whom."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meanseg.image import ArrayImage, Labels
from meanseg.kernels.spatial import components
from meanseg.measure.table import SegmentTable
from meanseg.measure.totals import Groups, Rows, group_totals, label_totals
from meanseg.sample_info import SampleInfo
from meanseg.samples import Samples


@dataclass(frozen=True)
class RegionGraph:
    """Row i of each table describes region i. Region 0 is the pixels that take no part."""

    info: SampleInfo
    totals: Rows
    moments: Rows
    """The sums of 1, x and y."""
    boxes: Rows
    edges: NDArray[np.int32]
    """m x 2 regions that touch, of which one is small enough to be absorbed. Pairs may repeat."""

    @classmethod
    def of(
        cls, regions: NDArray[np.int32], image: ArrayImage, info: SampleInfo, min_size: int
    ) -> RegionGraph:
        """For H x W numbers from 1, with the edges of the regions under `min_size`."""
        count = int(regions.max())
        taking_part = regions.reshape(-1) if image.valid is None else regions[image.valid]
        totals = label_totals(taking_part, Samples.of(image), info, count)
        is_small = (totals[:, 0] < min_size).view(np.uint8)
        edges = components.borders(regions, is_small) if min_size else np.empty((0, 2), np.int32)
        moments, boxes = components.outline(regions, count)
        return cls(info, totals, moments, boxes, edges)

    def absorb_small(self, groups: Groups, min_size: int, space: str) -> Groups:
        """Let each group of regions under `min_size` join the neighbour of nearest mean colour.

        Groups are numbered from 1, with 0 for region 0. Each region's new group is one of them.
        """
        if not min_size:
            return groups
        totals = group_totals(groups, self.totals, int(groups.max()) + 1)
        sizes = totals[:, 0].copy()
        totals[0, 0] = 1
        sums = self.info.convert(self.info.means(totals), space) * sizes[:, None]
        hosts: Groups = components.absorb(groups[self.edges], sizes, sums, min_size)
        return hosts[groups]

    def ranked(self, groups: Groups) -> tuple[SegmentTable, Labels]:
        """The groups as segments, and the label of each region. Group 0 keeps that number."""
        groups = ((np.bincount(groups) > 0).cumsum(dtype=np.int32) - 1)[groups]
        totals = group_totals(groups, self.totals, int(groups.max()) + 1)
        segments, ranks = SegmentTable.ranked(totals[1:], self.info)
        return segments, np.insert(ranks, 0, 0)[groups]

    def located(self, segments: SegmentTable, labels: Labels) -> SegmentTable:
        """Segments that are `ranked`, with their centroids and boxes."""
        moments = group_totals(labels.astype(np.int32), self.moments, len(segments) + 1)[1:]
        boxes = np.zeros((len(segments) + 1, 4), np.int64)
        boxes[labels] = self.boxes
        for side, outermost in enumerate((np.minimum, np.minimum, np.maximum, np.maximum)):
            outermost.at(boxes[:, side], labels, self.boxes[:, side])
        return segments.with_columns(centroid=moments[:, 1:] / moments[:, :1], bbox=boxes[1:])
