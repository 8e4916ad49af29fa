"""The stages from an image to its result.

    Image -> Histogram -> ColourModel -> labels -> RegionGraph -> Hierarchy -> SegmentTable

A colour method takes the first four, and the graph only for `connected` and `min_size`. A spatial
method starts at the graph. An array, a streamed file and a batch differ only in their blocks.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from meanseg.blocks import map_blocks
from meanseg.clustering.base import ColourMethod
from meanseg.clustering.fit import fit
from meanseg.clustering.model import ColourModel
from meanseg.errors import UsageError
from meanseg.image import Image, Labels, Window
from meanseg.measure.totals import label_totals
from meanseg.options import Method
from meanseg.parallel import Executor
from meanseg.result import Result
from meanseg.sample_info import SampleInfo
from meanseg.samples import Samples, samples_of
from meanseg.spatial.base import SpatialMethod
from meanseg.spatial.graph import Criteria
from meanseg.spatial.merging import RegionTree, as_classes, as_objects
from meanseg.spatial.seams import Labelled, find_regions


def segment(image: Image, method: Method | ColourModel, executor: Executor) -> Result:
    """Segment an image with any method, or with the classes of a palette."""
    return _label(image, method, executor).with_area(executor)


def _label(image: Image, method: Method | ColourModel, executor: Executor) -> Result:
    source = samples_of(image, executor)
    info = SampleInfo.of_image(image, source)
    if isinstance(method, SpatialMethod):
        return _partition(image, info, method.resolved(source, info), executor)
    if isinstance(method, ColourModel):
        return _find_classes(image, info, method, executor, is_palette=True)
    assert isinstance(method, ColourMethod)
    model = fit(source, info, method, executor)
    return _find_classes(image, info, model, executor, is_palette=False)


def check_volume(method: Method | ColourModel, **options: object) -> None:
    """Refuse a method, or any of the `options` that is set, as one that takes no volume."""
    asked = [f"algo={method.name!r}"] if isinstance(method, SpatialMethod) else []
    for name in asked + [name for name, value in options.items() if value]:
        raise UsageError(f"`{name}` is for flat pictures: leave it out, or else `volume`")


def check_streamable(image: Image, method: Method | ColourModel) -> None:
    """Raise `NotStreamable` if `segment` would need the whole image in memory."""
    if not isinstance(method, ColourModel):
        method.check_streamable(image.channels * image.dtype.itemsize)


def _find_classes(
    image: Image, info: SampleInfo, model: ColourModel, executor: Executor, *, is_palette: bool
) -> Result:
    """Label every block. The classes of a fit to this very image are measured already."""
    method, segments = model.method, model.classes
    if method.connected or method.min_size:
        criteria = Criteria(info, method.space, method.least_size)
        regions, _ = find_regions(partial(_classify, image, info, model), image, criteria, executor)
        if method.connected:
            labels, segments = as_objects(regions, segments, executor)
        else:
            labels, segments = as_classes(regions, segments if is_palette else None, executor)
    else:
        predict = partial(_predict_block, image, info, model, is_palette)
        labels, totals = map_blocks(predict, image.windows, executor, image.metadata.slices)
        if is_palette:
            segments = segments.occurring(reduce(np.add, totals), info)
    return Result(labels, segments, method, model.iterations, model.converged, image, info)


def _classify(
    image: Image, info: SampleInfo, model: ColourModel, window: Window, executor: Executor
) -> Labelled:
    block = image.read(window)
    return Labelled(block, block.place(model.predict(block.values, info, executor)))


def _predict_block(
    image: Image,
    info: SampleInfo,
    model: ColourModel,
    measure: bool,
    window: Window,
    executor: Executor,
) -> tuple[Labels, Any]:
    block = image.read(window)
    labels = model.predict(block.values, info, executor)
    totals = (
        label_totals(labels, Samples.of(block), info, model.classes.last_label) if measure else 0
    )
    return block.place(labels), totals


def _partition(image: Image, info: SampleInfo, method: SpatialMethod, executor: Executor) -> Result:
    partition = method.partition(image, info, executor)
    tree = RegionTree(partition.regions, partition.hierarchy)
    labels, segments = tree.cut(method, executor)
    kept = tree if partition.hierarchy else None
    return Result(
        labels, segments, method, partition.iterations, partition.converged, image, info, kept
    )
