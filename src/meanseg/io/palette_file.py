"""A palette as a JSON file."""

from __future__ import annotations

import base64
import json
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg import spaces
from meanseg.core.palette import Palette
from meanseg.core.segments import Segment
from meanseg.errors import InputError
from meanseg.io.files import replacing
from meanseg.io.options import ReadOptions, StrPath
from meanseg.kernels.clustering.rows import table_of
from meanseg.settings import Settings

FORMAT = 1
_KIND = "meanseg palette"


def to_json(palette: Palette) -> dict[str, Any]:
    """The content of a palette's file."""
    classes = zip(palette.classes, palette.centres.tolist(), strict=True)
    table = np.column_stack([palette.cells.keys(), palette.labels])
    return {
        "format": FORMAT,
        "kind": _KIND,
        "algo": palette.settings.algo,
        "space": palette.settings.space,
        "channels": palette.channels,
        "bands": palette.bands,
        "range": palette.range,
        "range_origin": palette.range_origin,
        "parameters": palette.settings.parameters(),
        "is_8_bit": palette.is_8_bit,
        "iterations": palette.iterations,
        "converged": palette.converged,
        "classes": [{**segment.as_json(), "centre": centre} for segment, centre in classes],
        "cells": {"side": palette.side, "table": _pack(table)},
    }


def save_palette(palette: Palette, path: StrPath, **more: Any) -> None:
    """Write a palette's file, whole or not at all, with any `more` fields."""
    with replacing(Path(path)) as draft:
        draft.write_text(json.dumps({**to_json(palette), **more}, indent=1, allow_nan=False) + "\n")


def load_palette(path: StrPath) -> Palette:
    """Read a palette's file."""
    try:
        stored = json.loads(Path(path).read_bytes())
        if stored["kind"] != _KIND:
            raise ValueError
        if stored["format"] == FORMAT:
            return _from_json(stored)
        cause = f"it has format {stored['format']}, which needs a newer meanseg"
    except OSError as error:
        cause = error.strerror or str(error)
    except (ValueError, LookupError, TypeError, zlib.error):
        cause = "it is damaged, or is not a palette made by --shared"
    raise InputError(f"cannot read the palette {path}: {cause}")


def sources_of(path: Path) -> list[str] | None:
    """The ways from a palette's folder to the pictures of its batch; None for any other file."""
    try:
        return [str(source) for source in json.loads(path.read_bytes())["sources"]]
    except (OSError, ValueError, LookupError, TypeError):
        return None


def reading_for(palette: Palette, reading: ReadOptions) -> ReadOptions:
    """`reading`, with the bands and range that the palette was made with where it has none."""
    range_ = palette.range if palette.range_origin == "option" else None
    return replace(reading, bands=reading.bands or palette.bands, range=reading.range or range_)


def _from_json(stored: dict[str, Any]) -> Palette:
    parameters = dict(stored["parameters"])
    bandwidth = float(parameters.pop("bandwidth"))
    settings = replace(Settings.checked(stored["algo"], **parameters), bandwidth=bandwidth)
    reading = ReadOptions(bands=stored["bands"], range=stored["range"])
    classes = tuple(
        Segment(*map(row.__getitem__, Segment._fields[:5])) for row in stored["classes"]
    )
    centres = np.array([row["centre"] for row in stored["classes"]], np.float64, ndmin=2)
    table = _unpack(stored["cells"]["table"], centres.shape[1] + 1)
    palette = Palette(
        settings=settings,
        channels=int(stored["channels"]),
        bands=reading.bands,
        range=reading.range,
        range_origin=stored["range_origin"],
        is_8_bit=bool(stored["is_8_bit"]),
        iterations=int(stored["iterations"]),
        converged=bool(stored["converged"]),
        classes=classes,
        centres=centres,
        side=float(stored["cells"]["side"]),
        cells=table_of(np.ascontiguousarray(table[:, :-1])),
        labels=table[:, -1].astype(np.min_scalar_type(len(classes))),
    )
    # The kernels trust these, so a file that breaks one must not reach them.
    is_sound = (
        centres.shape == (len(palette.legend), spaces.axes(settings.space, palette.channels))
        and np.isfinite(centres).all()
        and 1 <= table[:, -1].min() <= table[:, -1].max() <= len(classes) == len(centres)
        and palette.cells.count == len(table)
        and palette.side > 0
    )
    if not is_sound:
        raise ValueError
    return palette


def _pack(table: NDArray[np.int64]) -> str:
    """Column after column, as little-endian 64-bit integers, deflated and in Base64."""
    return base64.b64encode(zlib.compress(table.T.astype("<i8").tobytes(), 3)).decode()


def _unpack(text: str, columns: int) -> NDArray[np.int64]:
    data = zlib.decompress(base64.b64decode(text))
    return np.frombuffer(data, "<i8").reshape(columns, -1).T.astype(np.int64)
