"""From connected regions to segments: cut their hierarchy, absorb small ones, and number them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanseg.image import ArrayImage, Labels
from meanseg.kernels.spatial.components import connect
from meanseg.measure.render import look_up
from meanseg.measure.table import SegmentTable
from meanseg.measure.totals import group_totals
from meanseg.options import Method
from meanseg.parallel import Executor
from meanseg.sample_info import SampleInfo
from meanseg.spatial.base import SpatialMethod
from meanseg.spatial.graph import RegionGraph
from meanseg.spatial.hierarchy import Hierarchy


class RegionTree(NamedTuple):
    """The finest regions of a spatial method, which can be cut into segments again and again."""

    regions: NDArray[np.int32]
    graph: RegionGraph
    hierarchy: Hierarchy | None

    def cut(self, method: SpatialMethod, executor: Executor) -> tuple[Labels, SegmentTable]:
        graph, hierarchy = self.graph, self.hierarchy
        groups = np.arange(len(graph.totals), dtype=np.int32)
        if hierarchy:
            groups[1:] = hierarchy.cut(method.region_count(hierarchy)) + 1
        segments, labels = graph.ranked(graph.absorb_small(groups, method.least_size, method.space))
        return look_up(self.regions, labels, executor), graph.located(segments, labels)


def merge_components(
    classes: Labels,
    image: ArrayImage,
    info: SampleInfo,
    method: Method,
    palette: SegmentTable | None,
    executor: Executor,
) -> tuple[Labels, SegmentTable]:
    """Apply `connected` and `min_size` to colour classes. A palette's classes keep their labels."""
    regions, region_classes = connect(classes)
    graph = RegionGraph.of(regions, image, info, method.least_size)
    alone = np.arange(len(graph.totals), dtype=np.int32)
    hosts = graph.absorb_small(alone, method.least_size, method.space)
    if method.connected:
        segments, labels = graph.ranked(hosts)
        segments = graph.located(segments, labels)
    elif palette:
        totals = group_totals(region_classes[hosts], graph.totals, palette.last_label + 1)
        segments = palette.occurring(totals, info)
        labels = region_classes[hosts].astype(classes.dtype)
    else:
        segments, labels = graph.ranked(region_classes[hosts])
    return look_up(regions, labels, executor), segments
