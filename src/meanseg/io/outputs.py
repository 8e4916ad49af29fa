"""The files that `save` can ask for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from meanseg.blocks import Raster
from meanseg.errors import OutputError
from meanseg.image import ArrayImage, nodata
from meanseg.io import png
from meanseg.measure.display import Colours
from meanseg.parallel import Executor
from meanseg.result import Result

Writer = Callable[[Path], object]
File = tuple[str, Writer]
"""The end of a file's name, and what writes it."""

MAX_MASKS = 256
VOLUME_KINDS = ("labels", "mean", "npy")
STREAMED_KINDS = ("labels", "mean", "filtered", "geojson", "gpkg")


def writers(result: Result, kinds: tuple[str, ...], executor: Executor) -> dict[str, Writer]:
    """What writes each file of these kinds, by the end of its name."""
    outputs = _Outputs(result, executor)
    return dict(file for kind in kinds for file in getattr(outputs, kind)())


class _Outputs:
    """A method for each kind, which yields its files."""

    def __init__(self, result: Result, executor: Executor) -> None:
        self._result, self._executor = result, executor
        is_streamed, metadata = not isinstance(result.image, ArrayImage), result.image.metadata
        self._needs_tiff = is_streamed or bool(metadata.georeference or metadata.slices)

    def labels(self) -> Iterator[File]:
        result = self._result
        if self._needs_tiff or result.labels.dtype.itemsize > 2:
            yield "labels.tif", self._tiff(lambda: result.labels)
        else:
            yield "labels.png", _png(lambda: self._label_png)

    def mean(self) -> Iterator[File]:
        """Where it can be, the render is the labels' own compressed data under a colour map."""
        result, colours = self._result, self._result.segments.colour_map()
        is_mapped = result.labels.dtype == np.uint8 and not result.image.metadata.slices
        render = partial(result.render, threads=self._executor.threads)
        if self._needs_tiff and is_mapped and result.is_solid:
            yield "mean.tif", self._tiff(lambda: result.labels, colours)
        elif self._needs_tiff:
            yield "mean.tif", self._tiff(render)
        elif is_mapped:
            coloured = partial(png.with_palette, transparent_zero=not result.is_solid)
            yield "mean.png", _png(lambda: coloured(self._label_png, colours))
        else:
            yield "mean.png", self._plain_png(render)

    def filtered(self) -> Iterator[File]:
        """A PNG for a whole 8-bit picture, and else a TIFF of the image's own bands."""
        result, image = self._result, self._result.image
        filtered = partial(result.filtered, threads=self._executor.threads)
        is_plain = image.dtype == np.uint8 and image.channels in (1, 3) and result.is_solid
        if is_plain and not (self._needs_tiff or image.metadata.calibration):
            yield "filtered.png", self._plain_png(filtered)
            return
        from meanseg.io.write_tiff import write_bands

        missing = None if result.is_solid else nodata(image.dtype)
        yield "filtered.tif", lambda path: write_bands(path, filtered(), image.metadata, missing)

    def overlay(self) -> Iterator[File]:
        yield "overlay.png", self._plain_png(self._result.overlay)

    def cutout(self) -> Iterator[File]:
        yield "cutout.png", self._plain_png(self._result.cutout)

    def masks(self) -> Iterator[File]:
        segments, labels = self._result.segments, np.asarray(self._result.labels)
        if len(segments) > MAX_MASKS:
            raise OutputError(
                f"{len(segments):,} segments are too many for `save='masks'`, which writes up to "
                f"{MAX_MASKS}: absorb the small ones with `min_size`"
            )

        def mask(label: int) -> Raster:
            return np.asarray((labels == label) * np.uint8(255))

        for label in segments.labels.tolist():
            yield f"mask{label:03}.png", self._plain_png(partial(mask, label))

    def npy(self) -> Iterator[File]:
        def write(path: Path) -> None:
            with path.open("wb") as file:
                np.save(file, self._result.labels)

        yield "labels.npy", write

    def table(self) -> Iterator[File]:
        from meanseg.io.csv_file import write_segments

        yield "segments.csv", partial(write_segments, segments=self._result.segments)

    def geojson(self) -> Iterator[File]:
        from meanseg.io.geojson import write_geojson

        yield "geojson", self._polygons(write_geojson)

    def gpkg(self) -> Iterator[File]:
        from meanseg.io.gpkg import write_gpkg

        yield "gpkg", self._polygons(write_gpkg)

    def _polygons(self, write: Callable[..., None]) -> Writer:
        result, place = self._result, self._result.image.metadata.georeference
        return lambda path: write(path, result.labels, result.segments, place)

    @cached_property
    def _label_png(self) -> bytes:
        return png.encode(np.asarray(self._result.labels))

    def _plain_png(self, pixels: Callable[[], Raster]) -> Writer:
        return _png(lambda: png.encode(np.asarray(pixels())))

    def _tiff(self, pixels: Callable[[], Raster], colour_map: Colours | None = None) -> Writer:
        from meanseg.io.write_tiff import write_tiff

        return lambda path: write_tiff(path, pixels(), self._result.image.metadata, colour_map)


def _png(encoded: Callable[[], bytes]) -> Writer:
    return lambda path: path.write_bytes(encoded())
