"""A result's record as one line of JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from meanseg.io.columns import fill, json_cells, json_template
from meanseg.measure.table import SegmentTable

FORMAT = 1
MAX_SEGMENTS = 4_000_000
"""More go to a file of their own: each takes about a kilobyte of memory when a record is read."""
_LONG_RECORD_BYTES = 2**18


def digest(value: object) -> str:
    """A short fingerprint of anything that JSON can hold."""
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def record_parts(fields: Mapping[str, Any], segments: SegmentTable) -> Iterator[str]:
    """The text in pieces, so that millions of segments are never Python values all at once."""
    yield json.dumps(dict(fields), allow_nan=False).removesuffix("}") + ", "
    if fields.get("table"):
        yield '"segments": null}'
        return
    yield '"segments": ['
    for chunk in segments.chunks():
        columns = segments.fields(chunk)
        rows = fill(b"," + json_template(columns), [*map(json_cells, columns.values())]).decode()
        yield rows if chunk.start else rows[1:]
    yield "]}"


def without_segments(path: Path) -> bytes:
    """A file's text, but of a long record only the other fields, which are far quicker to parse."""
    with path.open("rb") as file:
        start = file.read(_LONG_RECORD_BYTES)
        fields, found, _ = start.partition(b', "segments": [')
        if found and len(start) == _LONG_RECORD_BYTES and b'"origin": {' in fields:
            return fields + b"}"
        return start + file.read()


def pop_segments(record: dict[str, Any], folder: Path) -> SegmentTable:
    """Take the segments out of a record that was read in `folder`, or from the file it names."""
    rows = record.pop("segments")
    if not record.get("table"):
        return SegmentTable.from_rows(rows)
    from meanseg.io.csv_file import read_segments

    return read_segments(folder / record["table"])
