"""A result's record as one line of JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from meanseg.measure.table import SegmentTable

FORMAT = 1


def record_parts(fields: Mapping[str, Any], segments: SegmentTable) -> Iterator[str]:
    """The text in pieces, so that millions of segments are never Python values all at once.

    orjson writes the numbers several times faster, but refuses file names that are not UTF-8.
    """
    yield "{"
    for name, value in fields.items():
        yield f'"{name}": {json.dumps(value, allow_nan=False)}, '
    yield '"segments": ['
    for chunk in segments.chunks():
        rows = b",".join(map(orjson.dumps, segments.rows(chunk))).decode()
        yield f",{rows}" if chunk.start else rows
    yield "]}"
