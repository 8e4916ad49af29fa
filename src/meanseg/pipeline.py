"""The stages from an image to its result.

    Image -> Histogram -> ColourModel -> labels -> RegionGraph -> Hierarchy -> SegmentTable

A colour method takes the first four, and the graph only for `connected` and `min_size`. A spatial
method starts at the graph. An array, a streamed file and a batch differ only in their blocks.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from meanseg.blocks import Raster, map_blocks
from meanseg.clustering.base import ColourMethod
from meanseg.clustering.fit import fit
from meanseg.clustering.model import ColourModel
from meanseg.errors import UsageError
from meanseg.image import Image, Labels, Window
from meanseg.measure.table import SegmentTable
from meanseg.measure.totals import label_totals
from meanseg.options import Method
from meanseg.parallel import Executor
from meanseg.result import Result
from meanseg.sample_info import SampleInfo
from meanseg.samples import Samples, samples_of
from meanseg.spatial.base import SpatialMethod

if TYPE_CHECKING:  # The spatial modules load only for the runs that need them.
    from meanseg.spatial.seams import Labelled


def segment(image: Image, method: Method | ColourModel, executor: Executor) -> Result:
    """Segment an image with any method, or with the classes of a palette."""
    source = samples_of(image, executor)
    info = SampleInfo.of_image(image, source)
    if isinstance(method, SpatialMethod):
        return _partition(image, info, method.resolved(source, info), executor).with_area(executor)
    model = fit(source, info, method, executor) if isinstance(method, ColourMethod) else method
    assert isinstance(model, ColourModel)
    label = _label_regions if model.method.connected or model.method.min_size else _label_pixels
    labels, segments = label(image, info, model, executor, is_palette=model is method)
    result = Result(labels, segments, model.method, model.iterations, model.converged, image, info)
    return result.with_area(executor)


def _label_pixels(
    image: Image, info: SampleInfo, model: ColourModel, executor: Executor, *, is_palette: bool
) -> tuple[Raster, SegmentTable]:
    """Each pixel gets its class. Those of a fit to this very image are measured already."""
    predict = partial(_predict_block, image, info, model, is_palette)
    labels, totals = map_blocks(predict, image.windows, executor, image.metadata.slices)
    if not is_palette:
        return labels, model.classes
    return labels, model.classes.occurring(reduce(np.add, totals), info)


def _predict_block(
    image: Image,
    info: SampleInfo,
    model: ColourModel,
    measure: bool,
    window: Window,
    executor: Executor,
) -> tuple[Labels, Any]:
    block, last = image.read(window), model.classes.last_label
    labels = model.predict(block.values, info, executor)
    totals = label_totals(labels, Samples.of(block), info, last) if measure else None
    return block.place(labels), totals


def _label_regions(
    image: Image, info: SampleInfo, model: ColourModel, executor: Executor, *, is_palette: bool
) -> tuple[Raster, SegmentTable]:
    """The classes fall into connected regions, of which the small ones are absorbed."""
    from meanseg.spatial.graph import Criteria
    from meanseg.spatial.merging import as_classes, as_objects
    from meanseg.spatial.seams import find_regions

    criteria = Criteria(info, model.method.space, model.method.least_size)
    classify = partial(_classify_block, image, info, model)
    regions, _ = find_regions(classify, image, criteria, executor)
    if model.method.connected:
        return as_objects(regions, model.classes, executor)
    return as_classes(regions, model.classes if is_palette else None, executor)


def _classify_block(
    image: Image, info: SampleInfo, model: ColourModel, window: Window, executor: Executor
) -> Labelled:
    from meanseg.spatial.seams import Labelled

    block = image.read(window)
    return Labelled(block, block.place(model.predict(block.values, info, executor)))


def _partition(image: Image, info: SampleInfo, method: SpatialMethod, executor: Executor) -> Result:
    """The method finds regions, and perhaps a hierarchy of them that is cut and then kept."""
    from meanseg.spatial.merging import RegionTree

    regions, iterations, converged, hierarchy = method.partition(image, info, executor)
    tree = RegionTree(regions, hierarchy)
    labels, segments = tree.cut(method, executor)
    kept = tree if hierarchy else None
    return Result(labels, segments, method, iterations, converged, image, info, kept)


def check_volume(method: Method | ColourModel, **options: object) -> None:
    """Refuse a method, or any of the `options` that is set, as one that takes no volume."""
    asked = [f"algo={method.name!r}"] if isinstance(method, SpatialMethod) else []
    asked += [name for name, value in options.items() if value]
    if asked:
        raise UsageError(f"`{asked[0]}` is for flat pictures: leave it out, or else `volume`")


def check_streamable(image: Image, method: Method | ColourModel) -> None:
    """Raise `NotStreamable` if `segment` would need the whole image in memory."""
    if not isinstance(method, ColourModel):
        method.check_streamable(image.channels * image.dtype.itemsize)
