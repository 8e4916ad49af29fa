"""What people may change in a palette's file: each class's `label`, `name` and `color`."""

from __future__ import annotations

import json
import re
from typing import Any

import numpy as np

from meanseg.errors import InputError
from meanseg.io.record import digest
from meanseg.measure.table import SegmentTable

EDITABLE = ("label", "name", "color")
MAX_LABEL = 65_535

Stored = dict[str, Any]


def checksums(stored: Stored) -> dict[str, str]:
    """Digests of the part of a file that cannot be edited, and of the part that can."""
    rows = in_fitted_order(stored["classes"])
    fitted = [{key: row[key] for key in row if key not in EDITABLE} for row in rows]
    editable = [[row.get(key) for key in EDITABLE] for row in rows]
    fixed = {**stored, "classes": fitted, "checksums": None}
    return {"fixed": _digest(fixed), "editable": _digest(editable)}


def _digest(value: object) -> str:
    # Some JSON tools write 250.0 as 250.
    return digest(json.loads(json.dumps(value), parse_int=float))


def in_fitted_order(rows: list[Stored]) -> list[Stored]:
    """The classes as the file's cells number them, wherever an editor has moved them."""
    return sorted(rows, key=lambda row: (-row["pixels"], row["mean"]))


def checked_classes(stored: Stored) -> list[Stored]:
    """The file's classes in fitted order. An edit that cannot be honoured is refused."""
    if "checksums" in stored and stored["checksums"]["fixed"] != checksums(stored)["fixed"]:
        raise InputError(
            "more was changed than can be: only a class's label, name and color can be edited. "
            "To merge classes, give them the same label"
        )
    rows = in_fitted_order(stored["classes"])
    for row in rows:
        label, name, colour = row["label"], row.setdefault("name", None), row["color"]
        if type(label) is not int or not 1 <= label <= MAX_LABEL:
            raise InputError(f"a label is a whole number from 1 to {MAX_LABEL:,}, not {label!r}")
        if name is not None and (not isinstance(name, str) or re.search("[\ud800-\udfff]", name)):
            raise InputError(f"the name of class {label} must be text in quotes, not {name!r}")
        if not (isinstance(colour, str) and re.fullmatch("#[0-9a-fA-F]{6}", colour)):
            raise InputError(f"the color of class {label} must be like #e07010, not {colour!r}")
        if unknown := row.keys() - {*EDITABLE, "pixels", "share", "mean", "centre"}:
            raise InputError(f"class {label} has the unknown field {min(unknown)!r}")
    return rows


def merged(classes: SegmentTable) -> SegmentTable:
    """A row for each label. Classes that share one share their name, and mix their colours."""
    labels, groups = np.unique(classes.labels, return_inverse=True)
    pixels = np.bincount(groups, classes.pixels).astype(np.int64)

    def mixed(values: Any) -> Any:
        weights = classes.pixels / pixels[groups]
        return np.column_stack([np.bincount(groups, weights * column) for column in values.T])

    colours = np.rint(mixed(classes.colors)).astype(np.uint8)
    table = SegmentTable.of(labels, pixels, colours, mixed(classes.means))
    names = np.full(len(labels), None)
    for group, name in zip(groups, classes.columns["name"], strict=True):
        if name and names[group] not in (None, name):
            raise InputError(f"label {labels[group]} is named both {names[group]!r} and {name!r}")
        names[group] = name or names[group]
    return table.with_columns(name=names) if any(names) else table
