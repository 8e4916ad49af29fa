"""A table's columns as the text of JSON and CSV, many times faster than row by row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

Columns = Mapping[str, NDArray[Any]]


def json_text(numbers: NDArray[Any]) -> bytes:
    """An array as nested lists, with `null` for NaN."""
    return orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)


def json_cells(column: NDArray[Any]) -> list[bytes]:
    """The text of each row of numbers or strings. A row of several numbers gets no brackets."""
    if column.dtype.kind not in "iuf":
        return list(map(orjson.dumps, column.tolist()))
    text = json_text(column)
    return text[1:-1].split(b",") if column.ndim == 1 else text[2:-2].split(b"],[")


def json_template(columns: Columns) -> bytes:
    """A JSON object with a `%s` for the `json_cells` of each column."""
    slots = (f'"{name}":{"%s" if c.ndim == 1 else "[%s]"}' for name, c in columns.items())
    return f"{{{','.join(slots)}}}".encode()


def fill(template: bytes, cells: Sequence[list[bytes]]) -> bytes:
    """The template once for each row, with each `%s` replaced from its own list of cells."""
    values = [b""] * (len(cells) * len(cells[0]))
    for index, column in enumerate(cells):
        values[index :: len(cells)] = column
    return template * len(cells[0]) % tuple(values)
