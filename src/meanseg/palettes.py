"""One set of classes for many images: fitting it, and preparing it for use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from meanseg import pipeline
from meanseg.clustering.base import ColourMethod
from meanseg.clustering.model import ColourModel
from meanseg.errors import UsageError
from meanseg.io.options import ReadOptions, StrPath
from meanseg.io.palette_file import load_palette
from meanseg.methods import DEFAULT, create_method
from meanseg.options import Method
from meanseg.parallel import Executor
from meanseg.sample_info import SampleInfo
from meanseg.samples import Loader, OnDemand


def shareable(method: Method) -> ColourMethod:
    """The method, if a label of it can mean the same in every image."""
    if isinstance(method, ColourMethod) and not method.connected:
        return method
    culprit = "connected" if method.connected else f"algo={method.name!r}"
    raise UsageError(f"a palette holds colour classes, but `{culprit}` makes regions")


def fit_shared(
    loaders: Sequence[Loader],
    info: SampleInfo,
    method: ColourMethod,
    reading: ReadOptions,
    executor: Executor,
) -> ColourModel:
    """The classes of blocks that were read with `reading`, and that add up to `info`."""
    model = pipeline.fit(OnDemand(loaders, executor, info.conform), info, method, executor)
    origin = "option" if reading.range else model.units.range_origin
    return replace(model, units=model.units._replace(bands=reading.bands, range_origin=origin))


def prepare(
    palette: ColourModel | StrPath, reading: ReadOptions, algo: str, options: dict[str, Any]
) -> tuple[ColourModel, ReadOptions]:
    """A palette under the options that are given beside it, and how to read images for it."""
    if not isinstance(palette, ColourModel):
        palette = load_palette(palette)
    given = {name: v for name, v in options.items() if v is not None and v is not False}
    if algo not in (DEFAULT, palette.method.name):
        given["algo"] = algo
    if name := min(given.keys() - {"min_size"}, default=None):
        raise UsageError(f"the palette has settled the classes: leave out `{name}`")
    if given:
        method = replace(palette.method, min_size=create_method(**given).min_size)
        palette = replace(palette, method=method)
    units = palette.units
    range_ = reading.range or (units.range if units.range_origin == "option" else None)
    return palette, replace(reading, bands=reading.bands or units.bands, range=range_)
