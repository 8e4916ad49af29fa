"""One CSV row for each segment of a batch."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from meanseg.batch.manifest import Record
from meanseg.io.files import writing
from meanseg.io.table import write_csv

_COLUMNS = ["source", "page", "label", "pixels", "share", "color"]
_PLACE = ["centroid_x", "centroid_y", "left", "top", "right", "bottom"]


class SegmentTable:
    """The columns depend on every picture, so the rows wait in a temporary file."""

    def __init__(self, path: Path) -> None:
        self._path, self._channels, self._has_places = path, 0, False
        self._waiting = tempfile.TemporaryFile("w+")  # noqa: SIM115 - `write` closes it.

    def add(self, source: str, record: Record) -> None:
        first = record["segments"][0]
        self._channels = max(self._channels, len(first["mean"]))
        self._has_places |= "bbox" in first
        with writing(self._path):
            print(json.dumps([source, record["page"], record["segments"]]), file=self._waiting)

    def write(self) -> None:
        means = [f"mean_{channel + 1}" for channel in range(self._channels)]
        with self._waiting:
            if means:  # With no picture done, an earlier table is worth more than a bare header.
                write_csv(self._path, _COLUMNS + means + _PLACE * self._has_places, self._rows())

    def _rows(self) -> Iterator[list[object]]:
        self._waiting.seek(0)
        for source, page, segments in map(json.loads, self._waiting):
            for segment in segments:
                mean = segment["mean"] + [None] * (self._channels - len(segment["mean"]))
                place = segment.get("centroid", []) + segment.get("bbox", [])
                yield [source, page, *(segment[name] for name in _COLUMNS[2:]), *mean, *place]
