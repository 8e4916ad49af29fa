"""Summaries: integer totals by key. They add, in any order, to the same result."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanseg.kernels.clustering.rows import RowTable, add_rows

Rows = NDArray[np.int64]


class Summary(NamedTuple):
    keys: Rows
    """One row for each bin of pixels."""
    totals: Rows
    """The bin's pixel count, followed by any sums over its pixels."""


def add_up(parts: Iterable[Summary]) -> Summary:
    """Total the rows of equal key, within and across `parts`, of which there is at least one."""
    parts = iter(parts)
    first = next(parts)
    table = RowTable(first.keys.shape[1])
    totals = np.zeros((0, first.totals.shape[1]), np.int64)
    for part in chain([first], parts):
        numbers = table.add(part.keys)
        if table.count > len(totals):
            grown = np.zeros((2 * table.count, totals.shape[1]), np.int64)
            grown[: len(totals)] = totals
            totals = grown
        add_rows(totals, numbers, part.totals)
    return Summary(table.keys(), totals[: table.count])


def merge(summaries: Iterable[Summary]) -> Summary:
    """Add up summaries whose own keys are distinct, so that a lone one is done."""
    if isinstance(summaries, list) and len(summaries) == 1:
        return summaries[0]  # type: ignore[no-any-return]
    return add_up(summaries)


def totals_by(groups: NDArray[np.int32], totals: Rows, count: int) -> Rows:
    """The sums of the rows of `totals` in each of `count` groups."""
    result = np.zeros((count, totals.shape[1]), np.int64)
    add_rows(result, groups, totals)
    return result
