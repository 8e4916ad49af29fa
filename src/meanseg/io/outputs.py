"""The files that `--save` can ask for."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from meanseg.core.result import Result
from meanseg.errors import OutputError
from meanseg.io.png import Png
from meanseg.parallel import Executor

Writer = Callable[[Path], object]

MAX_MASKS = 256


def writers(result: Result, kinds: tuple[str, ...], executor: Executor) -> dict[str, Writer]:
    """What writes each file of these kinds, by the end of its name."""
    labels = result.labels
    compressed = cache(lambda: Png(labels, executor))

    def mean() -> list[bytes]:
        if labels.dtype != np.uint8:
            return Png(result.render(), executor).plain()
        has_holes = result.picture.valid is not None
        return compressed().indexed(result.segments.color_table(), transparent_zero=has_holes)

    files: dict[str, Writer] = {}
    if "labels" in kinds and (result.picture.metadata.georeference or labels.itemsize > 2):
        files["labels.tif"] = partial(_write_tiff, result)
    elif "labels" in kinds:
        files["labels.png"] = _png(lambda: compressed().plain())
    if "mean" in kinds:
        files["mean.png"] = _png(mean)
    if "overlay" in kinds:
        files["overlay.png"] = _png(lambda: Png(result.overlay(), executor).plain())
    if "masks" in kinds:
        files.update(_masks(result, executor))
    if "npy" in kinds:
        files["labels.npy"] = partial(_write_npy, result)
    if "geojson" in kinds:
        files["geojson"] = partial(_write_geojson, result)
    return files


def _png(parts: Callable[[], list[bytes]]) -> Writer:
    return lambda path: path.write_bytes(b"".join(parts()))


def _masks(result: Result, executor: Executor) -> Iterator[tuple[str, Writer]]:
    if len(result.segments) > MAX_MASKS:
        raise OutputError(
            f"{len(result.segments):,} segments are too many for --save masks, which writes up to "
            f"{MAX_MASKS}: absorb the small ones with --min-size"
        )

    def mask(label: int) -> list[bytes]:
        return Png((result.labels == label) * np.uint8(255), executor).plain()

    for label in result.segments.labels.tolist():
        yield f"mask{label:03}.png", _png(partial(mask, label))


def _write_tiff(result: Result, path: Path) -> None:
    from meanseg.io.write_tiff import write_labels

    write_labels(path, result.labels, result.picture.metadata.georeference)


def _write_npy(result: Result, path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, result.labels)


def _write_geojson(result: Result, path: Path) -> None:
    from meanseg.io.geojson import feature_collection

    properties = {segment.label: segment.as_json() for segment in result.segments}
    collection = feature_collection(result.labels, properties, result.picture.metadata.georeference)
    path.write_text(json.dumps(collection, allow_nan=False))
