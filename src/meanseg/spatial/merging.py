"""From connected regions to segments: cut their hierarchy, absorb small ones, and number them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from meanseg.blocks import Raster
from meanseg.measure.table import SegmentTable
from meanseg.measure.totals import group_totals
from meanseg.parallel import Executor
from meanseg.spatial.absorption import absorb_small
from meanseg.spatial.base import SpatialMethod
from meanseg.spatial.hierarchy import Hierarchy
from meanseg.spatial.region_map import RegionMap


class RegionTree(NamedTuple):
    """The finest regions of a spatial method, which can be cut into segments again and again."""

    regions: RegionMap
    hierarchy: Hierarchy | None

    def cut(self, method: SpatialMethod, executor: Executor) -> tuple[Raster, SegmentTable]:
        regions, hierarchy = self
        groups = np.arange(len(regions.graph), dtype=np.int32)
        if hierarchy:
            groups[1:] = hierarchy.cut(method.region_count(hierarchy)) + 1
        if method.least_size:
            groups = absorb_small(regions.graph.grouped(groups))[1][groups]
        segments, labels = regions.graph.ranked(groups)
        return regions.paint(labels, executor), regions.located(segments, labels)


def as_objects(
    regions: RegionMap, classes: SegmentTable, executor: Executor
) -> tuple[Raster, SegmentTable]:
    """Each region as a segment, with the label and the name of its colour class."""
    graph = regions.graph
    segments, labels = graph.ranked(np.arange(len(graph), dtype=np.int32))
    columns = {"class": graph.classes[np.argsort(labels, kind="stable")[1:]]}
    if classes.has_names:
        columns["name"] = classes.columns["name"][classes.rows_of(columns["class"])]
    segments = regions.located(segments, labels).with_columns(**columns)
    return regions.paint(labels, executor), segments


def as_classes(
    regions: RegionMap, palette: SegmentTable | None, executor: Executor
) -> tuple[Raster, SegmentTable]:
    """The regions of each colour class as one segment. A palette's classes keep their labels."""
    graph = regions.graph
    if palette:
        totals = group_totals(graph.classes, graph.totals, palette.last_label + 1)
        segments = palette.occurring(totals, graph.criteria.info)
        labels = graph.classes.astype(np.min_scalar_type(palette.last_label))
    else:
        segments, labels = graph.ranked(graph.classes)
    return regions.paint(labels, executor), segments
